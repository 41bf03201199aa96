//! The frames and keys that a workspace shares with its children.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use covey_directory::{Cell, Rid};

use crate::snapshot::{self, ContentKeys, Frames, Head, Pointer, Snapshot, StoreError};
use crate::{Device, Directory, Error};

pub(crate) struct Shelf<'a> {
    pub(crate) id: String,
    pub(crate) keys: ContentKeys,
    directory: &'a Directory,
    uploaded: AtomicU64,
    downloaded: AtomicU64,
}

impl<'a> Shelf<'a> {
    pub(crate) fn generate(device: &'a Device) -> Self {
        Self::with(&device.directory, hex::encode(rand::random::<[u8; 16]>()), ContentKeys::generate())
    }

    pub(crate) fn of(device: &'a Device, cell: &Cell) -> Result<Self, Error> {
        let keys = device.state.keys.content_keys(cell).ok_or(Error::Forged("a workspace's keys"))?;
        Ok(Self::with(&device.directory, cell.shelf.clone(), keys))
    }

    pub(crate) fn with(directory: &'a Directory, id: String, keys: ContentKeys) -> Self {
        Self { id, keys, directory, uploaded: 0.into(), downloaded: 0.into() }
    }

    pub(crate) fn snapshot(&self, pointer: Pointer) -> Result<Snapshot, Error> {
        Ok(Snapshot::read(&self.keys, self, pointer)?)
    }

    /// From `newest` back.
    pub(crate) fn history(&self, newest: Pointer) -> impl Iterator<Item = Result<(Pointer, Head), Error>> {
        snapshot::history(&self.keys, self, newest).map(|step| Ok(step?))
    }

    /// The bytes sent and fetched so far.
    pub(crate) fn traffic(&self) -> (u64, u64) {
        (self.uploaded.load(Relaxed), self.downloaded.load(Relaxed))
    }
}

impl Frames for Shelf<'_> {
    fn put(&self, frame: Rid, bytes: Bytes) -> Result<(), StoreError> {
        self.uploaded.fetch_add(bytes.len() as u64, Relaxed);
        Ok(self.directory.put_frame(&self.id, frame, bytes)?)
    }

    fn get(&self, frame: Rid, range: Range<u64>) -> Result<Bytes, StoreError> {
        let bytes = self.directory.frame(&self.id, frame, range)?;
        self.downloaded.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes)
    }
}
