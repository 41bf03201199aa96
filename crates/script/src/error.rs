//! Why a script did not run, or not to its end.

use std::io;
use std::time::Duration;

use covey_drive::DriveError;
use covey_model::PathError;

use crate::{MAX_OUTPUT_BYTES, MAX_SOURCE_BYTES};

/// Its message is for the script's owner.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message explains it")]
pub enum ScriptError {
    #[error("{0} may not run scripts; an admin can allow it with `covey group set GROUP --scripts`")]
    NotAllowed(String),
    #[error("the account {0} no longer exists, or is not admitted on this node")]
    NoAccount(String),
    #[error("{0} is longer than the {MAX_SOURCE_BYTES} bytes that a script may have; split it up")]
    TooLong(String),
    #[error("{name} is not UTF-8 text (line {line}); save it as UTF-8")]
    NotText { name: String, line: usize },
    #[error("{0:?} is a relative path, and this script has no folder; begin it with cluster:/ or user:/")]
    Relative(String),
    #[error("there is no drive {0}:/; use cluster:/ or user:/")]
    NoDrive(String),
    #[error("{0} was not sent along with the script; name it in one quoted string, and keep it beside it")]
    NotSent(String),
    #[error("{message} ({name}, line {line})")]
    Syntax { name: String, line: u32, message: String },
    #[error("{message}")]
    Thrown { message: String, stack: Option<String> },
    #[error(
        "the script ran out of memory at its limit of {} MiB; work in smaller pieces, or raise --script-memory",
        .0 >> 20
    )]
    Memory(u64),
    #[error("the script was stopped at its time limit of {0:?}; run long work as a job")]
    Time(Duration),
    #[error("the script's output is over the limit of {} MiB; write it to a file", MAX_OUTPUT_BYTES >> 20)]
    Output,
    #[error("the script's output is nested more than {0} deep; flatten it")]
    Nested(usize),
    #[error("the script was cancelled")]
    Cancelled,
    #[error("{0}")]
    Job(String),
    #[error("{0}")]
    Image(String),
    #[error("this node is running as many scripts as it may; try again shortly")]
    Busy,
    #[error("the node is stopping; try again when it is back")]
    Stopping,
    #[error("there is no such endpoint on this node")]
    NoEndpoint,
    #[error("an account may have {0} endpoints on a node; remove some")]
    TooManyEndpoints(usize),
    #[error("cannot start a process for scripts: {0}; check the machine's memory and process limits")]
    Spawn(io::Error),
    #[error("the script's process ended unexpectedly ({0}); the machine may have run out of memory")]
    Crashed(io::Error),
    #[error("cannot use scripts.db in the data folder: {0}; check its disk")]
    Store(#[from] rusqlite::Error),
    #[error("scripts.db has format {found} and this release reads format {known}; run the newer Covey")]
    NewerFormat { found: u32, known: u32 },
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Drive(Box<DriveError>),
}

impl ScriptError {
    /// Where a thrown error came from, a call a line.
    pub fn stack(&self) -> Option<&str> {
        if let Self::Thrown { stack, .. } = self { stack.as_deref() } else { None }
    }
}

impl From<DriveError> for ScriptError {
    fn from(error: DriveError) -> Self {
        Self::Drive(Box::new(error))
    }
}
