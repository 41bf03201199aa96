//! Submitting jobs and waiting for them.

use std::path::PathBuf;

use covey_api::wire::{Job, JobStatus};
use covey_model::JobId;
use serde_json::{Value, json};

use super::{Node, until_some};

/// Long enough that no node of a busy machine is taken for silent.
pub(crate) const STEADY: [&str; 2] = ["--timing=online_window=2m", "--timing=offline_window=3m"];

/// Waits, in a job, until a file exists.
pub(crate) const AWAIT_FILE: &str = "requirelib('filelib'); function awaitFile(path) { while (!filelib.fileExists('cluster:' + path)) delay(20); }\n";

/// A file of the project's examples.
pub(crate) fn example(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../examples", path].iter().collect()
}

pub(crate) fn output(job: &Job) -> Value {
    assert_eq!(job.status, JobStatus::Succeeded, "{job:?}");
    serde_json::from_str(job.output.as_ref().map_or("null", |output| output.get())).unwrap()
}

impl Node {
    pub(crate) fn args<const N: usize>(self, args: [&str; N]) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    /// Submits `source` as `admin`, with further fields of the request.
    #[track_caller]
    pub(crate) fn submit(&self, source: &str, mut fields: Value) -> JobId {
        (fields["script"], fields["source"]) = (json!("test.agi"), json!(source));
        self.request("POST", "/api/v1/jobs").body(fields.to_string()).send().json::<Job>().id
    }

    /// The job, once it is here and `holds` of it.
    #[track_caller]
    pub(crate) fn job_once(&self, id: JobId, holds: impl Fn(&Job) -> bool) -> Job {
        until_some("the job is as expected", || {
            let answer = self.request("GET", &format!("/api/v1/jobs/{id}")).send();
            (answer.status != 404).then(|| answer.json::<Job>()).filter(&holds)
        })
    }

    #[track_caller]
    pub(crate) fn ended(&self, id: JobId) -> Job {
        self.job_once(id, |job| job.status.has_ended())
    }

    #[track_caller]
    pub(crate) fn jobs(&self, query: &str) -> Vec<Job> {
        self.request("GET", &format!("/api/v1/jobs?limit=1000&{query}")).send().json()
    }

    /// Runs a launcher with the `cluster` library, and reads what it sends as JSON.
    #[track_caller]
    pub(crate) fn launch(&self, source: &str) -> Value {
        std::fs::write(self.path("launcher.agi"), format!("requirelib('cluster');\n{source}")).unwrap();
        serde_json::from_str(&self.cli(&["run", "launcher.agi"]).ok()).unwrap()
    }

    /// The name of the node that leads.
    #[track_caller]
    pub(crate) fn leader(&self) -> String {
        until_some("a node leads", || {
            let status: Value = self.request("GET", "/system/cluster/meta/status").send().json();
            status["leaderName"].as_str().filter(|name| !name.is_empty()).map(str::to_owned)
        })
    }
}
