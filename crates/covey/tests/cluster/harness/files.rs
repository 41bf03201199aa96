//! Files on disk, as a user would make and inspect them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use covey_model::{Digest, Time};

/// Bytes that differ from place to place and from seed to seed.
pub(crate) fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// Writes a file, and the folders above it.
pub(crate) fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub(crate) fn set_date(path: impl AsRef<Path>, unix_seconds: i64) {
    File::open(path).unwrap().set_modified(Time::from_seconds(unix_seconds).into()).unwrap();
}

/// The digest and date of each file below `root` by its relative path, but for those in `.covey`.
/// A file that vanishes meanwhile is left out.
pub(crate) fn tree(root: impl AsRef<Path>) -> BTreeMap<String, (Digest, Time)> {
    let mut files = BTreeMap::new();
    let mut folders = vec![root.as_ref().to_owned()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path()) {
            let Ok(found) = path.symlink_metadata() else { continue };
            if found.is_dir() && !path.ends_with(".covey") {
                folders.push(path);
            } else if let Some(bytes) = found.is_file().then(|| fs::read(&path).ok()).flatten() {
                let name = path.strip_prefix(&root).unwrap().to_string_lossy().into_owned();
                files.insert(name, (Digest::of(&bytes), found.modified().unwrap().into()));
            }
        }
    }
    files
}
