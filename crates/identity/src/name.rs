//! The names and ids of users and groups.

use unicode_normalization::UnicodeNormalization;

use crate::AccountError;

pub(crate) const MAX_NAME_CHARS: usize = 48;

/// One spelling for all the ways in which people and their phones type a name.
pub(crate) fn normal(name: &str) -> String {
    name.trim().to_lowercase().nfc().collect()
}

/// A new name must fit into HTTP Basic, and into the name of a folder on any disk.
pub(crate) fn check(name: &str) -> Result<String, AccountError> {
    let name = normal(name);
    let is_fit = |it: char| match it.is_ascii() {
        true => it.is_ascii_alphanumeric() || "._-@".contains(it),
        false => !it.is_control() && !it.is_whitespace(),
    };
    let fits = name.starts_with(char::is_alphanumeric) && name.chars().count() <= MAX_NAME_CHARS;
    if fits && name.chars().all(is_fit) { Ok(name) } else { Err(AccountError::Name) }
}

/// An id that people can still read, and that no namesake has had or will have.
pub(crate) fn new_id(name: &str) -> String {
    format!("{name}-{}", hex::encode(rand::random::<[u8; 5]>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_tidied_or_refused() {
        for (typed, name) in [(" Alice ", "alice"), ("Zoe\u{308}", "zo\u{eb}"), ("a.b@c", "a.b@c")] {
            assert_eq!(check(typed).unwrap(), name);
        }
        for typed in ["", ".covey", "..", "a/b", "a:b", "a\\b", "a b", "a\nb", &"a".repeat(49)] {
            assert!(check(typed).is_err(), "{typed:?}");
        }
    }
}
