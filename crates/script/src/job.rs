//! Running one attempt at a job.

use std::sync::Arc;
use std::time::Duration;

use covey_model::{JsonShape, NodeId, Principal};
use futures_util::future::BoxFuture;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::caller::Home;
use crate::host::{Purpose, Run};
use crate::{Caller, ScriptError, Scripts, Source, wire};

/// How long a script that polls `job.cancelled()` has to tidy up.
pub(crate) const GRACE: Duration = Duration::from_millis(400);

/// Which of a script's functions to call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// `setup`, if there is one, and `run`.
    Run,
    /// `mapper`.
    Map,
    /// `reducer`, once a key.
    Reduce,
}

/// What a script learns of its job.
#[derive(Debug, Clone, Serialize)]
pub struct JobInput {
    /// What to call.
    pub task: Task,
    /// The job's id.
    pub id: String,
    /// The job's name.
    pub name: String,
    /// Its arguments, as JSON.
    pub args: Option<String>,
    /// The files that it reads. A mapper is given these.
    pub inputs: Vec<String>,
    /// This node.
    pub node: NodeId,
}

/// Some of the values that were emitted under one key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// The key.
    pub key: String,
    /// Orders the groups of one key. A mapper's are all 0.
    pub part: u64,
    /// The values, as a JSON array.
    pub values: String,
}

/// Where a running job's news go, and where a reducer's input comes from.
pub trait JobSide: Send + Sync {
    /// Takes a line of at most 4 KiB.
    fn log(&self, line: String);

    /// Takes a number from 0 to 1.
    fn progress(&self, share: f64);

    /// Takes a few MiB of a mapper's output. An error fails the job.
    fn emit(&self, groups: Vec<Group>) -> BoxFuture<'_, Result<(), String>>;

    /// The next groups in (key, part) order; none at the end. An error fails the job.
    fn groups(&self, after: Option<(String, u64)>) -> BoxFuture<'_, Result<Vec<Group>, String>>;
}

impl Scripts {
    /// Runs a job and gives its output as JSON. It takes as long as it takes: `stop` tells the script at once
    /// and kills it 400 ms later, and dropping the future kills it now.
    pub async fn run_job(
        &self,
        who: &Principal,
        source: &Source,
        job: JobInput,
        side: Arc<dyn JobSide>,
        stop: CancellationToken,
    ) -> Result<String, ScriptError> {
        let caller = Caller::new(self, self.permitted(who)?, Home::Nowhere);
        let mut run = Run::new(caller, Purpose::Job { side, task: job.task });
        run.stop = stop.clone();
        let killed = async {
            stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let ended = tokio::select! {
            ended = run.script(source, json!({ "job": job })) => ended?,
            () = killed => return Err(ScriptError::Cancelled),
        };
        let output = wire::text(ended.output);
        check_json(&output).map(|()| output)
    }
}

/// What a child says is JSON goes into records that every node reads.
pub(crate) fn check_json(text: &str) -> Result<(), ScriptError> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| ScriptError::Crashed(error.into()))?;
    if JsonShape::of(text.as_bytes()).depth > JsonShape::MAX_DEPTH {
        Err(ScriptError::Nested(JsonShape::MAX_DEPTH))
    } else {
        Ok(())
    }
}
