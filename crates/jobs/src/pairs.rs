//! A map's pairs on its node's disk: `scratch/maps/PARENT/DIGEST`, batches of groups with a length before each.
//!
//! They are not synced. The record has their digest, and a map whose pairs are lost runs again.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use covey_index::job::Output;
use covey_model::{Digest, JobId};
use covey_script::Group;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use tokio::task::spawn_blocking;

use crate::jobs::Shared;
use crate::{Config, JobError};

impl Config {
    fn maps(&self) -> PathBuf {
        self.data.join("scratch/maps")
    }

    /// Holds all that this node keeps for one map/reduce.
    pub(crate) fn folder_of(&self, parent: JobId) -> PathBuf {
        self.maps().join(parent.to_string())
    }
}

struct Draft {
    file: tempfile::NamedTempFile,
    hasher: Sha256,
    bytes: u64,
}

pub(crate) struct PairWriter {
    folder: PathBuf,
    limit: u64,
    draft: Arc<Mutex<Option<Draft>>>,
}

impl PairWriter {
    pub(crate) async fn create(config: &Config, parent: JobId) -> Result<Self, JobError> {
        let folder = config.folder_of(parent);
        let draft = Draft { file: scratch_file(&folder).await?, hasher: Sha256::new(), bytes: 0 };
        Ok(Self { folder, limit: config.map_limit, draft: Arc::new(Mutex::new(Some(draft))) })
    }

    pub(crate) async fn append(&self, groups: Vec<Group>) -> Result<(), JobError> {
        let (draft, limit, failed) = (self.draft.clone(), self.limit, JobError::scratch(&self.folder));
        let append = move || {
            let Some(draft) = &mut *draft.lock() else { return Ok(()) };
            let batch =
                covey_index::encode(&groups.iter().map(|it| (&it.key, &it.values)).collect::<Vec<_>>());
            let frame = [&(batch.len() as u64).to_be_bytes()[..], &batch].concat();
            draft.bytes += frame.len() as u64;
            if draft.bytes > limit {
                return Err(JobError::TooManyPairs(limit));
            }
            draft.hasher.update(&frame);
            draft.file.write_all(&frame).map_err(failed)
        };
        spawn_blocking(append).await?
    }

    pub(crate) async fn finish(&self) -> Result<Output, JobError> {
        let (draft, folder) = (self.draft.clone(), self.folder.clone());
        let finish = move || {
            let Draft { file, hasher, bytes } = draft.lock().take().ok_or(io::ErrorKind::NotFound)?;
            let digest = Digest(hasher.finalize().into());
            file.persist(folder.join(digest.to_string()))?;
            Ok(Output::Pairs { digest, bytes })
        };
        spawn_blocking(finish).await?.map_err(JobError::scratch(&self.folder))
    }
}

/// A file that goes when it is dropped, or at the latest with its folder.
pub(crate) async fn scratch_file(folder: &Path) -> Result<tempfile::NamedTempFile, JobError> {
    let (failed, folder) = (JobError::scratch(folder), folder.to_owned());
    let create =
        move || std::fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder));
    spawn_blocking(create).await?.map_err(failed)
}

/// Checks a file of pairs against its digest, and gives its batches of keys and values. This blocks.
pub(crate) fn read(
    file: &Path,
    digest: Digest,
) -> io::Result<impl Iterator<Item = io::Result<Vec<(String, String)>>>> {
    let (mut hasher, mut reader, mut buffer) = (Sha256::new(), File::open(file)?, vec![0; 64 << 10]);
    while let length @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    if Digest(hasher.finalize().into()) != digest {
        return Err(io::Error::other("they do not match their digest"));
    }
    let mut reader = BufReader::new(File::open(file)?);
    Ok(std::iter::from_fn(move || {
        let (mut length, mut batch) = ([0; 8], Vec::new());
        match reader.read_exact(&mut length) {
            Err(end) if end.kind() == io::ErrorKind::UnexpectedEof => None,
            begun => Some(begun.and_then(|()| {
                reader.by_ref().take(u64::from_be_bytes(length)).read_to_end(&mut batch)?;
                covey_index::decode(&batch).map_err(io::Error::other)
            })),
        }
    }))
}

/// Removes the folders of map/reduces that have ended or expired.
pub(crate) async fn sweep(shared: &Shared) -> Result<(), JobError> {
    let (maps, index) = (shared.config.maps(), shared.drive.index().clone());
    let sweep = move || {
        for folder in std::fs::read_dir(&maps).into_iter().flatten().flatten() {
            let id = folder.file_name().to_str().and_then(|name| name.parse().ok());
            let parent = id.map(|id| index.read_blocking(|view| view.job(id))).transpose()?.flatten();
            if parent.is_none_or(|parent| parent.state.status.has_ended()) {
                std::fs::remove_dir_all(folder.path()).map_err(JobError::scratch(&maps))?;
            }
        }
        Ok(())
    };
    spawn_blocking(sweep).await?
}
