//! Thumbnails on disk, in two generations. When the young one is full, it becomes the old one in place of
//! the last. One that is used moves to the young one, so what goes is what nobody has looked at.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use covey_model::Digest;

/// Of one generation.
const MAX_BYTES: u64 = 128 << 20;

/// How a JPEG ends. The files are not synced, so a power cut can leave a short one.
const END: &[u8] = b"\xff\xd9";

#[derive(Clone)]
pub(crate) struct Cache(Arc<Folders>);

struct Folders {
    young: PathBuf,
    old: PathBuf,
    /// Of the young generation, once it has been counted. Held while that changes.
    bytes: Mutex<Option<u64>>,
}

impl Cache {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self(Arc::new(Folders {
            young: folder.join("young"),
            old: folder.join("old"),
            bytes: Mutex::default(),
        }))
    }

    pub(crate) async fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        let (folders, name) = (self.0.clone(), digest.to_string());
        let get = move || {
            let read =
                |folder: &PathBuf| fs::read(folder.join(&name)).ok().filter(|jpeg| jpeg.ends_with(END));
            read(&folders.young)
                .or_else(|| read(&folders.old).inspect(|jpeg| folders.put(&name, jpeg, MAX_BYTES)))
        };
        tokio::task::spawn_blocking(get).await.ok()?
    }

    /// Keeps a thumbnail if the disk allows, and gives it back.
    pub(crate) async fn put(&self, digest: Digest, jpeg: Vec<u8>) -> Vec<u8> {
        let (folders, copy) = (self.0.clone(), jpeg.clone());
        if !jpeg.is_empty() {
            _ = tokio::task::spawn_blocking(move || folders.put(&digest.to_string(), &copy, MAX_BYTES)).await;
        }
        jpeg
    }
}

impl Folders {
    fn put(&self, name: &str, jpeg: &[u8], limit: u64) {
        let Ok(mut counted) = self.bytes.lock() else { return };
        let bytes = counted.get_or_insert_with(|| {
            let files = fs::read_dir(&self.young).into_iter().flatten().flatten();
            files.filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum()
        });
        let mut store = || -> io::Result<()> {
            if *bytes > limit {
                _ = fs::remove_dir_all(&self.old);
                *bytes = 0;
                fs::rename(&self.young, &self.old)?;
            }
            *bytes += jpeg.len() as u64;
            fs::create_dir_all(&self.young)?;
            fs::write(self.young.join(name), jpeg)
        };
        if let Err(error) = store() {
            tracing::debug!(%error, "cannot keep a thumbnail");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_generations_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let Cache(folders) = Cache::new(folder.path().to_owned());
        (0..10).for_each(|number| folders.put(&number.to_string(), &[0; 10], 25));
        let count = |folder| fs::read_dir(folder).unwrap().count();
        assert_eq!((count(&folders.old), count(&folders.young)), (3, 1));
    }
}
