//! Asking a node to fetch files.

use covey_acn::{CallError, Request};
use covey_drive::{Needed, SharedDrive};
use covey_index::{Copy, CopyState, IndexError, decode, encode};
use covey_model::{Body, DrivePath, NodeId, Time, VolumeId};
use serde::{Deserialize, Serialize};

/// Takes a list of [`Task`], and gives a [`Progress`] for each.
pub(crate) const PULL: &str = "repl/pull";

/// The format of those messages. Fields may be added without changing it.
pub(crate) const FORMAT: u32 = 1;

/// The most tasks in one request.
pub(crate) const BATCH: usize = 64;

/// One file for one volume to fetch. It says all that is needed, as the node's index may be behind.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) target: VolumeId,
    pub(crate) path: DrivePath,
    pub(crate) body: Body,
    modified: Time,
    live: bool,
    sources: Vec<VolumeId>,
}

impl Task {
    pub(crate) fn new(file: &Needed, target: VolumeId) -> Self {
        let (path, sources) = (file.path.clone(), file.holders().collect());
        Self { target, path, body: file.body, modified: file.modified, live: file.live, sources }
    }

    pub(crate) fn into_file(self) -> Needed {
        let Self { path, body, modified, live, sources, .. } = self;
        let copy = |volume| Copy { body, volume, state: CopyState::Held, since: modified };
        Needed { path, body, modified, live, copies: sources.into_iter().map(copy).collect() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Progress {
    /// Still copying; ask again.
    Running,
    /// The copy is made, and the asker's index has been told.
    Done,
    /// With the node's own words.
    Failed(String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AskError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Answer(#[from] IndexError),
}

pub(crate) async fn ask(
    drive: &SharedDrive,
    node: &NodeId,
    tasks: &[Task],
) -> Result<Vec<Progress>, AskError> {
    let request = Request::post(PULL, encode(&tasks).into()).query("format", FORMAT);
    Ok(decode(&drive.membership().transport().call(node, request).await?)?)
}

/// Asks until each task has ended, and gives for each the reason why it failed, if it did.
pub(crate) async fn until_ended<F>(tasks: &[Task], ask: impl Fn(Vec<Task>) -> F) -> Vec<Option<String>>
where
    F: Future<Output = Result<Vec<Progress>, AskError>>,
{
    let mut failures = vec![None; tasks.len()];
    let mut running: Vec<usize> = (0..tasks.len()).collect();
    while !running.is_empty() {
        let answers = ask(running.iter().map(|at| tasks[*at].clone()).collect()).await;
        let mut answers = answers
            .unwrap_or_else(|error| vec![Progress::Failed(error.to_string()); running.len()])
            .into_iter();
        running.retain(|at| match answers.next() {
            Some(Progress::Running) => true,
            Some(Progress::Done) => false,
            Some(Progress::Failed(reason)) => failures[*at].replace(reason).is_some(),
            None => failures[*at].replace("the node's answer left it out".to_owned()).is_some(),
        });
    }
    failures
}
