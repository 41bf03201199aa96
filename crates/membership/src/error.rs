//! What can go wrong with membership.

use std::io;
use std::path::PathBuf;

use covey_acn::{CallError, HelloError, SealError, UrlError};
use covey_model::{IdError, NodeId};

use crate::TokenError;

/// What to do about a data folder that was copied from a node that still runs.
pub(crate) const CLONE_REMEDY: &str =
    "stop the copy, then start it with an empty data folder and a new join token";

/// An operation that changed nothing.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the variants are")]
pub enum MembershipError {
    #[error("cannot use {}: {cause}; check the data folder's permissions and free space", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is damaged ({cause}); restore it from a backup, or use an empty data folder", path.display())]
    Damaged { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("{} has format {format}, written by a newer Covey; upgrade this one", path.display())]
    NewerFormat { path: PathBuf, format: u32 },
    #[error(
        "{} is missing or is not the key that this node joined with; restore it from a backup, or use an \
         empty data folder and a new join token",
        .0.display()
    )]
    KeyMismatch(PathBuf),
    #[error(
        "this data folder belongs to node {stored}, not {given}; drop --uuid, or use an empty data folder"
    )]
    IdMismatch { stored: NodeId, given: NodeId },
    #[error("this node is in no cluster; create one, or join one with a token")]
    NoCluster,
    #[error("this node is already in the cluster {0:?}")]
    AlreadyMember(String),
    #[error("this node is in the cluster {0:?} with other nodes; leave it before joining another")]
    InAnotherCluster(String),
    #[error(
        "the join token was issued with this node's own key, so this data folder is a copy; {CLONE_REMEDY}"
    )]
    OwnToken,
    #[error("two running nodes share this node's key, and leaving would remove both; {CLONE_REMEDY}")]
    Cloned,
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("cannot join: {0}")]
    JoinRefused(String),
    #[error("cannot join: {0}")]
    JoinFailed(#[from] CallError),
    #[error("cannot join: {0}")]
    Seal(#[from] SealError),
    #[error(
        "this node has no URL, so no node could join through it; set one, or ask another member for a token"
    )]
    NoUrl,
    #[error("there are already {0} unused join tokens; revoke some")]
    TooManyTokens(usize),
    #[error("this node issued no join token with the id {0:?}; list its tokens to see their ids")]
    UnknownToken(String),
    #[error("node {0} is not a member of this cluster; list the nodes to see their ids")]
    UnknownNode(NodeId),
    #[error("a node cannot remove itself; make it leave instead")]
    RemoveSelf,
    #[error("{0:?} is not a node state; use normal, maintenance or draining")]
    UnknownState(String),
    #[error("a name must have 1 to {0} characters, none of them a control character")]
    Name(usize),
    #[error(transparent)]
    Url(#[from] UrlError),
    #[error(transparent)]
    Id(#[from] IdError),
    #[error(transparent)]
    Hello(#[from] HelloError),
    #[error("this node is shutting down")]
    Stopped,
}
