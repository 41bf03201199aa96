//! The file that says which volume a folder is. Without it a folder is only an empty mount point.

use std::io::{self, Read};
use std::path::Path;

use covey_model::{ClusterId, RESERVED_NAME, VolumeId, replace_state_file};
use serde::{Deserialize, Serialize};

use crate::VolumeError;
use crate::disk::{DAMAGED, DIGESTS, HISTORY, STAGING};
use crate::error::About;
use crate::os::Dir;

const FILE: &str = "volume.json";
const MAX_BYTES: u64 = 4096;

/// The contents of `.covey/volume.json`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The format of everything in `.covey`.
    pub format: u32,
    /// The volume.
    pub volume: VolumeId,
    /// Its cluster; none for a node's private files, and for a node outside any cluster.
    pub cluster: Option<ClusterId>,
}

impl Marker {
    /// The format that this release reads and writes.
    pub const FORMAT: u32 = 1;

    /// A marker in this release's format.
    pub fn new(volume: VolumeId, cluster: Option<ClusterId>) -> Self {
        Self { format: Self::FORMAT, volume, cluster }
    }

    /// The marker in `folder`, if there is one. This blocks.
    pub fn read(folder: &Path) -> Result<Option<Self>, VolumeError> {
        match Dir::open(folder).and_then(|root| Self::read_in(&root.child(RESERVED_NAME)?)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).about(folder, Path::new(RESERVED_NAME).join(FILE)),
        }
    }

    pub(crate) fn read_in(own: &Dir) -> io::Result<Self> {
        let mut text = Vec::with_capacity(256);
        own.open_file(FILE)?.take(MAX_BYTES).read_to_end(&mut text)?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// Makes `folder` this volume, and creates it if need be. This blocks.
    pub fn write(&self, folder: &Path) -> Result<(), VolumeError> {
        let write = || {
            std::fs::create_dir_all(folder)?;
            let root = Dir::open(folder)?;
            root.make_child(RESERVED_NAME)?;
            let own = root.child(RESERVED_NAME)?;
            for area in [STAGING, HISTORY, DIGESTS, DAMAGED] {
                own.make_child(area)?;
            }
            replace_state_file(&folder.join(RESERVED_NAME).join(FILE), &serde_json::to_vec(self)?)?;
            root.sync()?;
            // The folder may be new too. Its parent need not be readable, and then was not changed.
            root.child("..").map_or(Ok(()), |parent| parent.sync())
        };
        write().about(folder, "")
    }
}
