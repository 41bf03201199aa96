//! What can go wrong with events and hooks.

use std::path::PathBuf;

use covey_index::IndexError;
use covey_script::ScriptError;

/// Why a call failed. Each message is meant for the user.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message explains it")]
pub enum EventError {
    #[error("{0:?} is not an event type; write one like file.created, app.my-event, file.* or *")]
    Type(String),
    #[error("give from 1 to {0} event types")]
    TypeCount(usize),
    #[error("the event's data is {bytes} bytes long and the limit is {limit}; put it in a file instead")]
    TooLarge { bytes: usize, limit: usize },
    #[error("the event's data is nested more than {0} deep; flatten it")]
    TooDeep(usize),
    #[error("hook not found; `covey hook` lists those on this node")]
    NoHook,
    #[error("an account can have {0} hooks on a node; remove some")]
    TooManyHooks(usize),
    #[error("too many event feeds are open on this node; close some")]
    TooManyFeeds,
    #[error("the account has changed since the feed was opened; open it again")]
    Lapsed,
    #[error("this node is in no cluster; run `covey create` or `covey join`")]
    NoCluster,
    #[error("cannot use {file}: {cause}; check the data folder's disk, or move the file away")]
    File { file: PathBuf, cause: std::io::Error },
    #[error("{0} was written by a later release of Covey; run that release")]
    NewerFormat(PathBuf),
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error(transparent)]
    Index(#[from] IndexError),
}
