//! The clients that need special treatment.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::USER_AGENT;

/// Windows cannot hold some characters in a name, and one such name makes its whole folder unreadable.
/// It is shown each of them this far up, in the private use area, as Cygwin and WSL do.
const SHIFT: u32 = 0xF000;

/// Precedes a character of a real name that would otherwise be taken for a shifted one.
const LITERAL: char = '\u{F000}';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Client {
    /// The macOS file system behind Finder.
    Finder,
    /// Windows Explorer and Office.
    Microsoft,
    Other,
}

impl Client {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let agent = headers.get(USER_AGENT).map_or(&[][..], |agent| agent.as_bytes());
        if agent.starts_with(b"WebDAVFS") || agent.starts_with(b"WebDAVLib") {
            Self::Finder
        } else if agent.starts_with(b"Microsoft") {
            Self::Microsoft
        } else {
            Self::Other
        }
    }

    /// A name or path as this client is shown it.
    pub(crate) fn shown(self, path: &str) -> Cow<'_, str> {
        if self != Self::Microsoft {
            return path.into();
        }
        let mut shown = String::with_capacity(path.len());
        let mut characters = path.chars().peekable();
        while let Some(character) = characters.next() {
            let last = characters.peek().is_none_or(|next| *next == '/');
            if windows_refuses(character, last) {
                shown.extend(char::from_u32(SHIFT + u32::from(character)));
            } else if character == LITERAL || unshifted(character, last).is_some() {
                shown.extend([LITERAL, character]);
            } else {
                shown.push(character);
            }
        }
        shown.into()
    }

    /// The path that this client means: the reverse of [`Client::shown`].
    pub(crate) fn meant(self, shown: &str) -> Cow<'_, str> {
        if self != Self::Microsoft || shown.is_ascii() {
            return shown.into();
        }
        let mut path = String::with_capacity(shown.len());
        let mut characters = shown.chars().peekable();
        while let Some(character) = characters.next() {
            let last = characters.peek().is_none_or(|next| *next == '/');
            path.push(match character {
                LITERAL if !last => characters.next().unwrap_or(LITERAL),
                _ => unshifted(character, last).unwrap_or(character),
            });
        }
        path.into()
    }
}

fn windows_refuses(character: char, ends_name: bool) -> bool {
    matches!(character, '\u{1}'..='\u{1f}' | '<' | '>' | ':' | '"' | '\\' | '|' | '?' | '*')
        || (ends_name && matches!(character, '.' | ' '))
}

fn unshifted(character: char, ends_name: bool) -> Option<char> {
    let original = char::from_u32(u32::from(character).checked_sub(SHIFT)?)?;
    windows_refuses(original, ends_name).then_some(original)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_windows_is_shown_other_names() {
        assert_eq!(Client::Microsoft.shown("/end./a:b.txt"), "/end\u{f02e}/a\u{f03a}b.txt");
        assert_eq!(Client::Microsoft.shown("/é b.txt"), "/é b.txt");
        assert_eq!(Client::Finder.shown("/end./a:b.txt"), "/end./a:b.txt");
        assert_eq!(Client::Other.meant("/a\u{f03a}b"), "/a\u{f03a}b");
    }

    proptest! {
        #[test]
        fn windows_can_hold_and_reach_every_name(path in "[a/.:* \n\u{f000}\u{f02e}\u{f02f}\u{f03a}]{0,10}") {
            let shown = Client::Microsoft.shown(&path);
            prop_assert!(!shown.contains([':', '*', '\n']));
            prop_assert!(!shown.split('/').any(|name| name.ends_with(['.', ' '])));
            prop_assert_eq!(Client::Microsoft.meant(&shown), &*path);
        }
    }
}
