//! What can go wrong with one file. [`Error::File`](crate::error::Error::File) adds its name.

use std::io;

use covey_model::PathError;

use crate::client::ClientError;
use crate::error::Exit;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Client(#[from] ClientError),
    /// The drive takes no writes now, of this file or the next.
    #[error(transparent)]
    Unwritable(ClientError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("is a symbolic link, which Covey neither stores nor follows")]
    Symlink,
    #[error("is neither a file nor a folder")]
    Special,
    #[error("the name is not UTF-8; rename it")]
    NotUtf8,
    #[error(
        "another source has the same name, or one that the destination takes for the same, and one would replace the other"
    )]
    SameName,
    #[error(
        "is on this machine, but the last path is the destination on the drive; add one, such as cluster:/"
    )]
    LooksLocal,
    #[error("is a folder")]
    IsFolder,
    #[error("is a folder with something in it; add -r to remove all of that")]
    NotEmpty,
    #[error("a folder of that name is in the way; remove or rename it first")]
    FolderInTheWay,
    #[error("a file of that name is in the way; remove or rename it first")]
    FileInTheWay,
    #[error("is the source itself, or lies inside it")]
    Itself,
    #[error("changed while it was being copied; run the command again")]
    Changed,
    #[error("appeared or changed here during the download and was kept; run the command again to replace it")]
    TargetChanged,
    #[error("another `covey get` is fetching this file")]
    Busy,
    #[error("the bytes that arrived do not have the file's SHA-256; run the command again")]
    Garbled,
    #[error("the node listed this although it is not inside the folder that was asked for")]
    Outside,
}

impl FileError {
    pub(crate) fn exit(&self) -> Exit {
        match self {
            Self::Io(cause) => cause.into(),
            Self::Client(error) | Self::Unwritable(error) => error.exit(),
            Self::Path(_) | Self::Symlink | Self::Special | Self::NotUtf8 | Self::Itself => Exit::Invalid,
            Self::SameName | Self::IsFolder | Self::NotEmpty | Self::Changed | Self::Busy => Exit::Conflict,
            Self::FolderInTheWay | Self::FileInTheWay | Self::TargetChanged => Exit::Conflict,
            Self::LooksLocal => Exit::Invalid,
            Self::Garbled | Self::Outside => Exit::Failed,
        }
    }
}
