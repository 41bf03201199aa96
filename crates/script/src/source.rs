//! A script's text, and the paths that it names. No I/O.

use std::sync::Arc;

use covey_model::Vpath;

use crate::{MAX_SOURCE_BYTES, ScriptError};

/// A script.
#[derive(Debug, Clone)]
pub struct Source {
    /// Its path on a drive, or the name of a local file.
    pub name: String,
    /// Its text.
    pub text: Arc<str>,
}

impl Source {
    /// The script that a file with these bytes holds.
    pub fn from_bytes(name: String, bytes: &[u8]) -> Result<Self, ScriptError> {
        if bytes.len() > MAX_SOURCE_BYTES {
            return Err(ScriptError::TooLong(name));
        }
        match str::from_utf8(bytes) {
            Ok(text) => Ok(Self { name, text: text.trim_start_matches('\u{feff}').into() }),
            Err(error) => {
                let line = 1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
                Err(ScriptError::NotText { name, line })
            }
        }
    }
}

/// Whether a path names neither a drive nor the top of one.
pub(crate) fn is_relative(path: &str) -> bool {
    !path.starts_with('/') && drive_of(path).is_none()
}

pub(crate) fn drive_of(path: &str) -> Option<(&str, &str)> {
    path.split_once(':')
        .filter(|(drive, rest)| !drive.contains('/') && (rest.is_empty() || rest.starts_with('/')))
}

/// What a script in `folder` means by `path`. `..` stops at the top of the drive.
pub(crate) fn resolve(folder: Option<&Vpath>, path: &str) -> Result<Vpath, ScriptError> {
    let (drive, base, rest) = match (drive_of(path), folder) {
        (Some((drive @ ("user" | "cluster"), rest)), _) => (drive, "", rest),
        (Some((drive, _)), _) => return Err(ScriptError::NoDrive(drive.to_owned())),
        _ if path.starts_with('/') => ("cluster", "", path),
        (None, Some(folder)) => (folder.space.as_str(), folder.path.as_str(), path),
        (None, None) => return Err(ScriptError::Relative(path.to_owned())),
    };
    let mut names = Vec::new();
    for name in base.split('/').chain(rest.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    Ok(format!("{drive}:/{}", names.join("/")).parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_resolve_from_the_folder_and_stay_on_their_drive() {
        let folder = "user:/a/b".parse().unwrap();
        let cases = [
            ("c.agi", "user:/a/b/c.agi"),
            ("./../c", "user:/a/c"),
            ("../../../../c", "user:/c"),
            ("12:30.txt", "user:/a/b/12:30.txt"),
            ("/c", "cluster:/c"),
            ("cluster:", "cluster:/"),
        ];
        for (path, meant) in cases {
            assert_eq!(resolve(Some(&folder), path).unwrap().to_string(), meant);
        }
        assert!(matches!(resolve(None, "c"), Err(ScriptError::Relative(_))));
        assert!(matches!(resolve(Some(&folder), "tmp:/c"), Err(ScriptError::NoDrive(_))));
    }
}
