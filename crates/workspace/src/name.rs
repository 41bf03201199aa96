//! What people call their workspaces and devices.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

const MAX_BYTES: usize = 128;

/// In NFC and without space around it, so that it is the same however it was typed. Case matters.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(String);

/// Why some text cannot be a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the variants are")]
pub enum NameError {
    #[error("a name cannot be empty")]
    Empty,
    #[error("a name can have at most {MAX_BYTES} bytes")]
    TooLong,
    #[error("a name cannot have a line break, a tab or another control character in it")]
    Control,
}

impl Name {
    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `NAME-DEVICE-DATE`, and after the first a number, cut to fit.
    pub(crate) fn child(&self, device: &Self, date: impl fmt::Display, number: u32) -> Self {
        let cut = |text: &str, bytes| text[..text.floor_char_boundary(bytes)].to_owned();
        let number = if number > 1 { format!("-{number}") } else { String::new() };
        let ending = format!("-{}-{date}{number}", cut(&device.0, MAX_BYTES / 4));
        Self(cut(&self.0, MAX_BYTES - ending.len()) + &ending)
    }

    /// `NAME-run-ID`, cut to fit.
    pub(crate) fn of_run(&self, id: &str) -> Self {
        self.child(&Self("run".to_owned()), id, 1)
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let name: String = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').nfc().collect();
        match name.len() {
            0 => Err(NameError::Empty),
            length if length > MAX_BYTES => Err(NameError::TooLong),
            _ if name.contains(char::is_control) => Err(NameError::Control),
            _ => Ok(Self(name)),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_same_however_it_was_typed() {
        assert_eq!("\u{feff} the\u{300}se \r\n".parse::<Name>().unwrap().as_str(), "thèse");
        assert_eq!(" ".parse::<Name>(), Err(NameError::Empty));
        assert_eq!("a\u{1b}b".parse::<Name>(), Err(NameError::Control));
        assert_eq!("è".repeat(65).parse::<Name>(), Err(NameError::TooLong));
    }

    #[test]
    fn a_child_of_the_longest_name_can_be_typed() {
        let long: Name = "論".repeat(42).parse().unwrap();
        let child = long.child(&long, "2026-03-01", 12);
        assert!(child.as_str().ends_with("論-2026-03-01-12"));
        assert_eq!(child.as_str().parse(), Ok(child));
    }
}
