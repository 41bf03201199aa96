//! What can go wrong on a drive.

use std::path::PathBuf;

use covey_acn::CallError;
use covey_index::{IndexError, MAX_COPIES, SyncError};
use covey_membership::MembershipError;
use covey_model::{PathError, VolumeId, Vpath};
use covey_volume::VolumeError;
use http::StatusCode;

use crate::{Checksum, RuleError};

/// What a door needs to know of an error to choose its status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// Nothing is at the path.
    NotFound,
    /// The parent folder is missing or is a file.
    NoParent,
    /// Something is already there.
    Exists,
    /// A file where a folder is needed, or the reverse.
    WrongType,
    /// The thing to be removed still holds something.
    NotEmpty,
    /// The caller's condition does not hold.
    Precondition,
    /// Not allowed.
    Forbidden,
    /// Bad input.
    Invalid,
    /// No room.
    Full,
    /// Not now, but perhaps later.
    Unavailable,
    /// A disk or the index has failed.
    Internal,
}

/// Why a call on the drive failed. Each message is meant for the user.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message explains it")]
pub enum DriveError {
    #[error("{0} does not exist")]
    NotFound(Vpath),
    #[error("there is no folder {0}; create it first")]
    NoParent(Vpath),
    #[error("{0} already exists; remove it or choose another name")]
    Exists(Vpath),
    #[error("{0} is a folder, and a file is needed here")]
    IsFolder(Vpath),
    #[error("{0} is a file, and a folder is needed here")]
    IsFile(Vpath),
    #[error("{0} is not empty; remove it recursively")]
    NotEmpty(Vpath),
    #[error("{0} is not in the state that the request expects; read it again and retry")]
    Precondition(Vpath),
    #[error("nothing that was at or below {0} is in the trash; `covey trash` lists what is")]
    NotInTrash(Vpath),
    #[error("{at} has no version {id:?}; `covey versions` lists those that are kept")]
    NoSuchVersion { at: Vpath, id: String },
    #[error("nothing was at {at} at {time}; check the path, or give a later time")]
    NothingThen { at: Vpath, time: covey_model::Time },
    #[error("that version of {0} is no longer kept; it has expired, or the trash was emptied")]
    Expired(Vpath),
    #[error("the top of a drive cannot be changed, moved or removed")]
    Root,
    #[error("{from} and {to} are the same, or one is inside the other; choose another destination")]
    Overlap { from: Vpath, to: Vpath },
    #[error("only an admin may do this")]
    NotAdmin,
    #[error("you may not change {0}; an admin can allow it with `covey permission set`")]
    ReadOnly(Vpath),
    #[error("`/.covey-workspaces` is reserved for the encrypted data of workspaces; choose another name")]
    FrameArea,
    #[error("{0} holds a folder that you may not change; ask an admin, or take the rest one by one")]
    Guarded(Vpath),
    #[error("{0} has permissions of its own, which would move with it; ask an admin")]
    HasPermissions(Vpath),
    #[error("you may read only parts of {0}; name one of those")]
    Passage(Vpath),
    #[error("the account has changed since this request began; send it again")]
    Lapsed,
    #[error("{0} has no such permission of its own; `covey permission` lists those that are set")]
    NoPermission(Vpath),
    #[error("there are already {0} permissions; unset some, or use groups")]
    TooManyPermissions(usize),
    #[error("there is no such link; it has expired or was revoked, or what it led to is gone")]
    NoShare,
    #[error("a link can last from 1 second to 366 days")]
    ShareLifetime,
    #[error("a whole drive cannot be shared; choose a folder in it")]
    SharedRoot,
    #[error("an app password cannot make links; log in with your own password")]
    DelegatedShare,
    #[error("you already have {0} links; revoke some")]
    TooManyShares(usize),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(
        "{at} was to have {expected} bytes, but {received} were sent; nothing was changed, send it again"
    )]
    WrongSize { at: Vpath, expected: u64, received: u64 },
    #[error("{at} was to have the checksum {expected}, but has {found}; nothing was changed, send it again")]
    WrongChecksum { at: Vpath, expected: Checksum, found: Checksum },
    #[error("the upload of {0} was interrupted; nothing was changed, send it again")]
    Interrupted(Vpath),
    #[error("the properties of {at} would take more than {limit} bytes; remove some")]
    TooManyProperties { at: Vpath, limit: usize },
    #[error(
        "a policy needs 1 to {MAX_COPIES} copies and no more write copies than copies, \
         not {copies} and {write_copies}"
    )]
    BadPolicy { copies: u8, write_copies: u8 },
    #[error("this node is in no cluster; run `covey create` or `covey join`")]
    NoCluster,
    #[error("this node runs with --disable-cluster and has no cluster drive; restart it without")]
    ClusterDisabled,
    #[error("this node is leaving the cluster and takes no changes; use another node")]
    Leaving,
    #[error(
        "this node has not yet fetched the drive's index from another; start one, or `covey node remove --force` those that are lost for good"
    )]
    NotCaughtUp,
    #[error("the cluster has no volume that takes writes; add one with `covey volume add FOLDER`")]
    NoVolume,
    #[error(
        "{at} must be stored on {needed} node(s) and only {reached} could take it{}; \
         bring a node back or lower the folder's write copies",
        because(.cause)
    )]
    TooFewNodes { at: Vpath, needed: u8, reached: usize, cause: Option<Box<DriveError>> },
    #[error("the change to {at} was made but could not be confirmed on another node ({cause}); repeat it")]
    Unconfirmed { at: Vpath, cause: Box<SyncError> },
    #[error("no sound copy of {at} can be reached{}; `covey stat` shows where its copies are", because(.cause))]
    NoCopy { at: Vpath, cause: Option<Box<DriveError>> },
    #[error("node {0} sent bytes that do not match their digest; check its disk and memory")]
    BadChunk(covey_model::NodeId),
    #[error("a file that is already at {0} on the volume is being checked first")]
    BeingChecked(Vpath),
    #[error("{folder} and {other} are nested, one inside the other; a volume must be a folder of its own")]
    Nested { folder: PathBuf, other: PathBuf },
    #[error("{0} cannot be a volume: it must be a folder with an absolute path in UTF-8")]
    BadFolder(PathBuf),
    #[error("{0} is already a volume")]
    VolumeExists(PathBuf),
    #[error(
        "{folder} is a volume of node {node}; remove it there first or, if this is a copy of it, \
         delete .covey/volume.json in it"
    )]
    ForeignVolume { folder: PathBuf, node: String },
    #[error("{0} was marked by a later release of Covey; run that release")]
    NewerVolume(PathBuf),
    #[error("this node has no volume {0}; run the command on the node that has it")]
    NoSuchVolume(VolumeId),
    #[error(
        "{folder} holds the only copy of {count} file(s) or version(s); add another volume first, or force it"
    )]
    SoleCopies { folder: PathBuf, count: u64 },
    #[error(
        "node {node} holds the only reachable copy of {count} file(s) or version(s); run `covey leave` \
         there to hand them over or, if the node is lost for good, remove it with --force"
    )]
    SoleCopiesOnNode { node: String, count: u64 },
    #[error("the volume at {0} is not missing; to take a working disk out, use `covey volume evacuate`")]
    NotMissing(PathBuf),
    #[error("the volume that took {0} was removed meanwhile; nothing was changed, send it again")]
    VolumeRemoved(Vpath),
    #[error("node {0} is outside its daily window for background copies")]
    OutsideWindow(covey_model::NodeId),
    #[error(transparent)]
    Rule(#[from] RuleError),
    #[error("this node has too many transfers open, or has dropped this one; try again")]
    NoTransfer,
    #[error("cannot create {folder}: {cause}; check the data folder's disk and permissions")]
    DataFolder { folder: PathBuf, cause: std::io::Error },
    #[error(
        "cannot use {file}, the list of folders that are no longer volumes: {cause}; check its disk, or delete it"
    )]
    RetiredList { file: PathBuf, cause: std::io::Error },
    #[error(transparent)]
    Volume(#[from] VolumeError),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error(transparent)]
    Peer(#[from] CallError),
    #[error(transparent)]
    Membership(Box<MembershipError>),
}

fn because(cause: &Option<Box<DriveError>>) -> String {
    cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
}

impl DriveError {
    /// The broad kind of failure.
    pub fn kind(&self) -> ErrorKind {
        use DriveError as E;
        match self {
            E::NotFound(_) | E::NoSuchVolume(_) | E::ClusterDisabled => ErrorKind::NotFound,
            E::NotInTrash(_) | E::NoSuchVersion { .. } | E::NothingThen { .. } | E::Expired(_) => {
                ErrorKind::NotFound
            }
            E::NoParent(_) => ErrorKind::NoParent,
            E::ReadOnly(_) | E::Guarded(_) | E::HasPermissions(_) | E::Passage(_) | E::Lapsed => {
                ErrorKind::Forbidden
            }
            E::NoPermission(_) | E::NoShare => ErrorKind::NotFound,
            E::DelegatedShare | E::FrameArea => ErrorKind::Forbidden,
            E::ShareLifetime | E::SharedRoot | E::TooManyShares(_) => ErrorKind::Invalid,
            E::TooManyPermissions(_) => ErrorKind::Invalid,
            E::Rule(RuleError::NoSuchNode(_)) => ErrorKind::NotFound,
            E::Rule(_) | E::NotMissing(_) => ErrorKind::Invalid,
            E::VolumeRemoved(_) | E::OutsideWindow(_) => ErrorKind::Unavailable,
            E::Exists(_) | E::VolumeExists(_) => ErrorKind::Exists,
            E::IsFolder(_) | E::IsFile(_) => ErrorKind::WrongType,
            E::NotEmpty(_) | E::SoleCopies { .. } | E::SoleCopiesOnNode { .. } => ErrorKind::NotEmpty,
            E::Precondition(_) => ErrorKind::Precondition,
            E::Root | E::Overlap { .. } | E::NotAdmin | E::Volume(VolumeError::Symlink(_)) => {
                ErrorKind::Forbidden
            }
            E::Path(_) | E::WrongSize { .. } | E::WrongChecksum { .. } | E::Interrupted(_) => {
                ErrorKind::Invalid
            }
            E::TooManyProperties { .. } | E::BadPolicy { .. } => ErrorKind::Invalid,
            E::Nested { .. } | E::BadFolder(_) | E::ForeignVolume { .. } | E::NewerVolume(_) => {
                ErrorKind::Invalid
            }
            E::Volume(VolumeError::Full(_)) | E::Index(IndexError::Full) => ErrorKind::Full,
            E::Volume(VolumeError::Index(IndexError::Full)) => ErrorKind::Full,
            E::Peer(CallError::Refused { status: StatusCode::INSUFFICIENT_STORAGE, .. }) => ErrorKind::Full,
            E::Peer(CallError::Refused { status: StatusCode::UNPROCESSABLE_ENTITY, .. }) => {
                ErrorKind::Forbidden
            }
            E::TooFewNodes { cause: Some(cause), .. } if cause.kind() == ErrorKind::Full => ErrorKind::Full,
            E::NoCluster | E::NotCaughtUp | E::NoVolume | E::TooFewNodes { .. } => ErrorKind::Unavailable,
            E::Unconfirmed { .. } | E::NoCopy { .. } | E::BeingChecked(_) | E::NoTransfer => {
                ErrorKind::Unavailable
            }
            E::Leaving | E::Peer(_) | E::Index(IndexError::Closed) => ErrorKind::Unavailable,
            E::Volume(VolumeError::Missing(_) | VolumeError::Busy(_) | VolumeError::Stopped) => {
                ErrorKind::Unavailable
            }
            E::BadChunk(_)
            | E::DataFolder { .. }
            | E::RetiredList { .. }
            | E::Volume(_)
            | E::Index(_)
            | E::Membership(_) => ErrorKind::Internal,
        }
    }

    /// The status that tells another node the [`DriveError::kind`], as far as it matters there.
    pub(crate) fn peer_status(&self) -> StatusCode {
        match self.kind() {
            ErrorKind::Full => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Forbidden => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl From<MembershipError> for DriveError {
    fn from(cause: MembershipError) -> Self {
        Self::Membership(cause.into())
    }
}

impl From<rusqlite::Error> for DriveError {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Index(cause.into())
    }
}

/// Tasks are cancelled only when the node stops.
impl From<tokio::task::JoinError> for DriveError {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::Index(IndexError::Closed)
    }
}
