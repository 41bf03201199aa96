//! What can go wrong on a volume.

use std::io;
use std::path::{Path, PathBuf};

use covey_index::IndexError;

/// A failure to read, write or tend a volume.
#[derive(Debug, thiserror::Error)]
pub enum VolumeError {
    /// The folder is gone, or is not this volume.
    #[error("the volume at {0} is missing (its .covey marker is not there); mount its disk again")]
    Missing(PathBuf),
    /// No room.
    #[error("the volume at {0} is full or nearly so; free some space on its disk or add another volume")]
    Full(PathBuf),
    /// A path runs through a symbolic link.
    #[error("{0} is a symbolic link, and Covey follows none; remove it or choose another name")]
    Symlink(PathBuf),
    /// A path is taken by something that Covey will not move.
    #[error("{0} is in the way of what the drive has at that path; move it aside")]
    Obstructed(PathBuf),
    /// A name must be escaped on this disk, and is too long for that.
    #[error(
        "{path} cannot be made: its disk does not allow {reason}, and the name is too long to be escaped; shorten it"
    )]
    Unnameable {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with its name.
        reason: String,
    },
    /// The volume has no file with the wanted bytes.
    #[error("the volume at {0} no longer has this file")]
    NoCopy(PathBuf),
    /// A copy failed its check.
    #[error("the copy in {0} has changed on disk or is damaged, and is being checked")]
    BadCopy(PathBuf),
    /// What was staged is not the body that it should be.
    #[error("the bytes that reached {0} do not match their digests; send the file again")]
    Incomplete(PathBuf),
    /// A file was open, and the disk would not give its bytes.
    #[error("a file in {folder} cannot be read ({cause}); the disk may be failing")]
    Unreadable {
        /// The volume's folder.
        folder: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Any other failure of the disk.
    #[error("cannot use {path}: {cause}; check the disk and the folder's permissions")]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The ledger could not be read or written.
    #[error(transparent)]
    Index(#[from] IndexError),
    /// The keeper's pass failed.
    #[error("the volume at {0} cannot be kept up to date; `covey volume list` shows why")]
    Untended(PathBuf),
    /// A surplus copy was edited meanwhile, or could not be removed.
    #[error("a surplus copy in {0} was changed or could not be removed; `covey volume` shows why")]
    NotDropped(PathBuf),
    /// Too many callers wait for it to be verified.
    #[error("the volume at {0} is already being verified; try again when that is done")]
    Busy(PathBuf),
    /// The volume has been closed.
    #[error("the volume is being closed; try again in a moment")]
    Stopped,
}

impl From<rusqlite::Error> for VolumeError {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Index(cause.into())
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait About<T> {
    fn about(self, root: &Path, relative: impl AsRef<Path>) -> Result<T, VolumeError>;
}

impl<T> About<T> for io::Result<T> {
    fn about(self, root: &Path, relative: impl AsRef<Path>) -> Result<T, VolumeError> {
        self.map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => VolumeError::Full(root.to_owned()),
            _ => VolumeError::Io { path: root.join(relative), cause },
        })
    }
}
