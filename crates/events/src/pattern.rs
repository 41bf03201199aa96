//! Choosing events by their type.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::EventError;

const MAX_PATTERNS: usize = 32;
const MAX_TYPE_BYTES: usize = 128;

/// Event types in lower case. `*` is every type, and `file.*` every one that begins with `file.`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patterns(Vec<String>);

impl Patterns {
    /// Every type.
    pub fn all() -> Self {
        Self(vec!["*".to_owned()])
    }

    /// Each as it is written.
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn matches(&self, kind: &str) -> bool {
        self.0
            .iter()
            .any(|pattern| pattern.strip_suffix('*').map_or(pattern == kind, |it| kind.starts_with(it)))
    }
}

/// Takes a list with commas.
impl FromStr for Patterns {
    type Err = EventError;

    fn from_str(text: &str) -> Result<Self, EventError> {
        let pattern = |text: &str| match text.strip_suffix(".*") {
            _ if text == "*" => Ok(text.to_owned()),
            Some(family) => Ok(format!("{}.*", type_name(family)?)),
            None => type_name(text),
        };
        let given = text.split(',').map(str::trim).filter(|it| !it.is_empty());
        let patterns: Vec<_> = given.take(MAX_PATTERNS + 1).map(pattern).collect::<Result<_, _>>()?;
        if (1..=MAX_PATTERNS).contains(&patterns.len()) {
            Ok(Self(patterns))
        } else {
            Err(EventError::TypeCount(MAX_PATTERNS))
        }
    }
}

pub(crate) fn type_name(text: &str) -> Result<String, EventError> {
    let name = text.trim().to_lowercase();
    if (1..=MAX_TYPE_BYTES).contains(&name.len())
        && !name.contains(|it: char| it.is_control() || "*,".contains(it))
    {
        Ok(name)
    } else {
        Err(EventError::Type(text.chars().take(80).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_type_a_family_or_everything() {
        let patterns: Patterns = " File.* , job.failed,".parse().unwrap();
        let kinds = ["file.created", "files.created", "job.failed", "job.failed.not", "app.file.x"];
        assert_eq!(kinds.map(|kind| patterns.matches(kind)), [true, false, true, false, false]);
        assert!(kinds.iter().all(|kind| Patterns::all().matches(kind)));
        for text in ["", ",", "fi*", "*.created", "a\nb", &"x,".repeat(33)] {
            assert!(text.parse::<Patterns>().is_err(), "{text:?}");
        }
    }
}
