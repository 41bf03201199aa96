//! What can go wrong with a job.

use std::path::PathBuf;

use covey_drive::DriveError;
use covey_index::IndexError;
use covey_model::{NodeId, PathError};
use covey_script::ScriptError;

/// Why a call failed, or a job did. Each message is meant for the user.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message explains it")]
pub enum JobError {
    #[error("job not found")]
    NotFound,
    #[error("a job's {field} can be at most {limit}; {remedy}")]
    Limit { field: &'static str, limit: String, remedy: &'static str },
    #[error("no node has the id or name {0:?}; `covey node` lists them")]
    UnknownNode(String),
    #[error("this account exists on one node only, so its jobs can run nowhere else")]
    LocalAccount,
    #[error("a dataset must be on cluster:/, since user:/ differs from node to node")]
    PrivateDataset,
    #[error("this account already has {0} jobs in the queue; wait for some, or cancel them")]
    QueueFull(u32),
    #[error("job timed out after {0}s")]
    TimedOut(u64),
    #[error("the job's script has not reached node {0}; submit it again")]
    NoScript(NodeId),
    #[error("the maps gave more than {0} bytes; add a combiner, or raise --map-limit")]
    TooManyPairs(u64),
    #[error("cannot use the scratch folder {folder}: {cause}; check the data folder's disk")]
    Scratch { folder: PathBuf, cause: std::io::Error },
    #[error("cannot group the maps' pairs: {0}; check the room on the data folder's disk")]
    Grouping(#[from] rusqlite::Error),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error(transparent)]
    Drive(#[from] DriveError),
    #[error(transparent)]
    Index(#[from] IndexError),
}

impl JobError {
    pub(crate) fn scratch(folder: &std::path::Path) -> impl FnOnce(std::io::Error) -> Self + use<> {
        let folder = folder.to_owned();
        |cause| Self::Scratch { folder, cause }
    }
}

/// Tasks are cancelled only when the node stops.
impl From<tokio::task::JoinError> for JobError {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::Index(IndexError::Closed)
    }
}
