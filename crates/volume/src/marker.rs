//! The file that says which volume a folder is. Without it a folder is only an empty mount point.

use std::io;
use std::path::Path;

use covey_model::{ClusterId, RESERVED_NAME, VolumeId};
use serde::{Deserialize, Serialize};

use crate::VolumeError;
use crate::disk::{DAMAGED, DIGESTS, HISTORY, STAGING};
use crate::error::About;
use crate::{Dir, Machine, Os};

pub(crate) const FILE: &str = "volume.json";
const DRAFT: &str = "volume.json.new";
const MAX_BYTES: usize = 4096;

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
        match Os.open(folder).and_then(|root| Self::read_in(&*root.child(RESERVED_NAME.as_ref())?)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).about(folder, Path::new(RESERVED_NAME).join(FILE)),
        }
    }

    pub(crate) fn read_in(own: &dyn Dir) -> io::Result<Self> {
        Ok(serde_json::from_slice(&own.open_file(FILE.as_ref())?.read_at(0, MAX_BYTES)?)?)
    }

    /// Makes `folder` this volume, and creates it if need be. This blocks.
    pub fn write(&self, folder: &Path) -> Result<(), VolumeError> {
        std::fs::create_dir_all(folder).about(folder, "")?;
        self.write_on(&Os, folder)?;
        // The folder may be new too. Its parent need not be readable, and then was not changed.
        Os.open(&folder.join("..")).map_or(Ok(()), |parent| parent.sync()).about(folder, "..")
    }

    /// Makes a folder that exists on `machine` this volume.
    pub fn write_on(&self, machine: &dyn Machine, folder: &Path) -> Result<(), VolumeError> {
        let write = || {
            let root = machine.open(folder)?;
            root.make_child(RESERVED_NAME.as_ref())?;
            let own = root.child(RESERVED_NAME.as_ref())?;
            for area in [STAGING, HISTORY, DIGESTS, DAMAGED] {
                own.make_child(area.as_ref())?;
            }
            own.remove_file(DRAFT.as_ref())?;
            let draft = own.open_draft(DRAFT.as_ref())?;
            draft.write_at(0, &serde_json::to_vec(self)?)?;
            draft.sync()?;
            own.rename_over(DRAFT.as_ref(), &*own, FILE.as_ref())?;
            own.sync()?;
            root.sync()
        };
        write().about(folder, "")
    }
}
