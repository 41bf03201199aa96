//! Finding out, before anything is installed, whether this disk can hold a snapshot's names.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use super::{Entry, Error, disk};

/// Every common file system takes an ASCII name of this length.
const SAFE_NAME_BYTES: usize = 128;

/// Makes each doubtful name in `scratch`, which is on the disk of `top`, and removes it again.
pub(super) fn rehearse(top: &Path, scratch: &Path, entries: &[Entry]) -> Result<(), Error> {
    for group in doubtful(entries) {
        fs::create_dir(scratch).map_err(Error::io("make", scratch))?;
        let made = group.iter().try_for_each(|place| match File::create_new(scratch.join(name(place))) {
            Ok(_) => Ok(()),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                Err(Error::Twins { first: group[0].into(), second: place.into() })
            }
            Err(cause) if cause.kind() == ErrorKind::StorageFull => {
                Err(Error::io("write in", scratch)(cause))
            }
            Err(cause) => Err(Error::UnfitName { place: place.into(), cause }),
        });
        disk::remove(scratch)?;
        made?;
    }
    let longest = entries.iter().map(|entry| entry.place.path()).max_by_key(|place| place.as_os_str().len());
    match longest.map(|place| (place, top.join(place).symlink_metadata())) {
        Some((place, Err(cause))) if cause.kind() == ErrorKind::InvalidFilename => {
            Err(Error::UnfitName { place: place.into(), cause })
        }
        _ => Ok(()),
    }
}

fn name(place: &Path) -> &OsStr {
    place.file_name().unwrap_or_default()
}

/// Each long or non-UTF-8 name, and the names of one folder that differ only in case or Unicode form.
fn doubtful(entries: &[Entry]) -> Vec<Vec<&Path>> {
    let mut groups = HashMap::<_, Vec<&Path>>::new();
    for place in entries.iter().map(|entry| &entry.place) {
        let folded: String = name(place.path()).to_string_lossy().to_uppercase().nfd().collect();
        groups.entry((place.parent(), folded)).or_default().push(place.path());
    }
    let is_odd = |name: &OsStr| name.len() > SAFE_NAME_BYTES || name.to_str().is_none();
    groups.into_values().filter(|group| group.len() > 1 || is_odd(name(group[0]))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::tests::entries;

    #[test]
    fn names_that_some_disks_take_for_one_are_tried_together() {
        let entries = entries(&["README", "Readme", "a/", "a/readme", "caf\u{e9}", "cafe\u{301}", "cafe"]);
        let mut groups = doubtful(&entries);
        groups.sort();
        assert_eq!(
            groups,
            [["README", "Readme"], ["caf\u{e9}", "cafe\u{301}"]].map(|pair| pair.map(Path::new))
        );
    }

    #[test]
    fn names_that_the_disk_takes_for_one_are_refused() {
        let top = tempfile::tempdir().unwrap();
        let refused = rehearse(top.path(), &top.path().join("scratch"), &entries(&["same", "same"]));
        assert!(matches!(refused, Err(Error::Twins { .. })), "{refused:?}");
    }
}
