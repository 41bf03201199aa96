//! Patterns over paths.

use covey_model::DrivePath;

use crate::{IndexError, Shown, View};

/// How many entries one call of [`View::glob`] looks at.
const SCAN: u32 = 1000;

/// A pattern in which `*` matches within a name, `?` one character, and `**` any number of folders.
#[derive(Debug, Clone)]
pub struct Glob {
    /// The folder above the first wildcard; nothing outside it can match.
    base: DrivePath,
    names: Vec<Vec<char>>,
}

impl Glob {
    /// Every path is a pattern; one without wildcards matches itself.
    pub fn new(pattern: &DrivePath) -> Self {
        let plain = |folder: &DrivePath| !folder.as_str().contains(['*', '?']);
        let base = pattern.ancestors().find(plain).unwrap_or_else(DrivePath::root);
        Self { base, names: pattern.names().map(|name| name.chars().collect()).collect() }
    }

    /// Whether `path` matches.
    pub fn matches(&self, path: &DrivePath) -> bool {
        let names: Vec<Vec<char>> = path.names().map(|name| name.chars().collect()).collect();
        let name_matches = |pattern: &Vec<char>, name: &Vec<char>| {
            wildcard(pattern, name, |it| *it == '*', |wanted, it| *wanted == '?' || wanted == it)
        };
        wildcard(&self.names, &names, |pattern| *pattern == ['*', '*'], name_matches)
    }
}

/// Matches items against a pattern whose stars take any run of them. Going back to the last star alone
/// is enough, which keeps the time within the product of the two lengths.
fn wildcard<T>(
    pattern: &[T],
    items: &[T],
    is_star: impl Fn(&T) -> bool,
    fits: impl Fn(&T, &T) -> bool,
) -> bool {
    let (mut wanted, mut item, mut last_star) = (0, 0, None);
    while item < items.len() {
        match (pattern.get(wanted), last_star) {
            (Some(star), _) if is_star(star) => {
                wanted += 1;
                last_star = Some((wanted, item));
            }
            (Some(one), _) if fits(one, &items[item]) => (wanted, item) = (wanted + 1, item + 1),
            (_, Some((after_star, taken))) => {
                (wanted, item) = (after_star, taken + 1);
                last_star = Some((wanted, item));
            }
            (_, None) => return false,
        }
    }
    pattern[wanted..].iter().all(is_star)
}

impl View<'_> {
    /// The matching files among the next entries after `after`, and where to go on, if there are more.
    pub fn glob(
        &self,
        glob: &Glob,
        after: Option<&DrivePath>,
    ) -> Result<(Vec<Shown>, Option<DrivePath>), IndexError> {
        let mut page = self.walk(&glob.base, after, SCAN)?;
        let next = page.last().filter(|_| page.len() == SCAN as usize).map(|last| last.path.clone());
        page.retain(|shown| shown.version.body.is_some() && glob.matches(&shown.path));
        Ok((page, next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_names_characters_and_folders() {
        for (pattern, path, expected) in [
            ("/p/*.jpg", "/p/a.jpg", true),
            ("/p/*.jpg", "/p/q/a.jpg", false),
            ("/p/**/*.jpg", "/p/a.jpg", true),
            ("/p/**/*.jpg", "/p/q/r/a.jpg", true),
            ("/p/**", "/p/q/r", true),
            ("/p/a**b", "/p/a/b", false),
            ("/?.txt", "/語.txt", true),
            ("/?.txt", "/ab.txt", false),
            ("/[a]{b}", "/[a]{b}", true),
            ("/*a*a*b", "/aaaaaaaa", false),
        ] {
            let glob = Glob::new(&pattern.parse().unwrap());
            assert_eq!(glob.matches(&path.parse().unwrap()), expected, "{pattern} on {path}");
        }
    }
}
