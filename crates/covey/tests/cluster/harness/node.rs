//! One `covey serve` process and its folders.

use std::path::PathBuf;
use std::process::Command;

use covey_api::wire::{Stat, Status};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::http::Response;
use super::{Outcome, Request, Running, covey, run, until_some};

/// The password of `admin`.
pub(crate) const PASSWORD: &str = "correct horse battery";

pub(super) const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Short enough to wait for, long enough for a busy machine. A `--timing` in `args` wins.
const TIMINGS: [(&str, &str); 8] = [
    ("COVEY_TIMING_HEARTBEAT", "300ms"),
    ("COVEY_TIMING_ONLINE_WINDOW", "3s"),
    ("COVEY_TIMING_OFFLINE_WINDOW", "5s"),
    ("COVEY_TIMING_LEASE", "3s"),
    ("COVEY_TIMING_LEASE_RENEW", "500ms"),
    ("COVEY_TIMING_VOLUME_REFRESH", "500ms"),
    ("COVEY_TIMING_SETTLE", "100ms"),
    ("COVEY_TIMING_PLAN", "1s"),
];

/// The public fields may be changed between starts.
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) data: PathBuf,
    pub(crate) volumes: Vec<PathBuf>,
    /// Further arguments of `serve`.
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(&'static str, String)>,
    process: Option<Running>,
    /// The line that the latest start printed.
    started: Value,
    log: String,
    home: TempDir,
}

impl Node {
    /// A node with one volume. It does not run yet, and none of its folders exist.
    pub(crate) fn new(name: &str) -> Self {
        let home = TempDir::with_prefix(format!("covey-{name}-")).unwrap();
        let real = home.path().canonicalize().unwrap();
        let given = [("COVEY_ADMIN_PASSWORD", PASSWORD), ("COVEY_HOSTNAME", name), ("COVEY_PORT", "0")];
        Self {
            name: name.to_owned(),
            data: real.join("data"),
            volumes: vec![real.join("volume")],
            args: Vec::new(),
            env: TIMINGS.into_iter().chain(given).map(|(name, value)| (name, value.to_owned())).collect(),
            process: None,
            started: Value::Null,
            log: String::new(),
            home,
        }
    }

    pub(crate) fn without_volume(mut self) -> Self {
        self.volumes.clear();
        self
    }

    pub(crate) fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    #[track_caller]
    pub(crate) fn started(mut self) -> Self {
        self.start();
        self
    }

    /// Starts with a fresh token from `member`.
    #[track_caller]
    pub(crate) fn join(self, member: &Self) -> Self {
        self.arg(format!("--join={}", member.token())).started()
    }

    /// Starts, or starts again, and waits until the node serves.
    #[track_caller]
    pub(crate) fn start(&mut self) {
        if let Err(outcome) = self.try_start() {
            panic!("node {} did not start: {}", self.name, outcome.stderr);
        }
    }

    /// Asserts that the node refuses to start.
    #[track_caller]
    pub(crate) fn refusal(&mut self) -> Outcome {
        self.try_start().expect_err("the node started")
    }

    #[track_caller]
    fn try_start(&mut self) -> Result<(), Outcome> {
        assert!(self.process.is_none(), "node {} is running", self.name);
        let mut command = self.command(&["serve", "--json", "--host=127.0.0.1", "--stop-with-stdin"]);
        for volume in &self.volumes {
            command.arg("--volume").arg(volume);
        }
        let mut process = Running::start(command.args(&self.args).envs(self.env.iter().cloned()));
        self.started = until_some("the node serves or gives up", || {
            let (has_ended, outcome) = (process.has_ended(), process.so_far());
            match serde_json::from_slice(&outcome.stdout) {
                Ok(started) => Some(Ok(started)),
                Err(_) => has_ended.then_some(Err(outcome)),
            }
        })?;
        self.process = Some(process);
        Ok(())
    }

    /// Ends the node as `kill -9` does.
    pub(crate) fn kill(&mut self) {
        assert_eq!(self.end(Signal::KILL).code, None, "node {} had already ended", self.name);
    }

    /// Asks the node to stop, and asserts that it does so cleanly.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.end(Signal::TERM).ok();
    }

    #[track_caller]
    pub(crate) fn restart(&mut self) {
        self.stop();
        self.start();
    }

    #[track_caller]
    pub(crate) fn end(&mut self, signal: Signal) -> Outcome {
        let mut process = self.process.take().expect("the node is not running");
        process.signal(signal);
        let outcome = process.wait();
        self.log += &format!("{}(ended by {signal:?})\n", outcome.stderr);
        outcome
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().expect("the node is not running").pid()
    }

    /// A field of the line that the latest start printed.
    pub(crate) fn said(&self, field: &str) -> &Value {
        &self.started[field]
    }

    pub(crate) fn id(&self) -> &str {
        self.said("node").as_str().unwrap()
    }

    pub(crate) fn port(&self) -> u16 {
        self.said("port").as_u64().unwrap().try_into().unwrap()
    }

    /// The first volume.
    pub(crate) fn volume(&self) -> PathBuf {
        self.volumes[0].clone()
    }

    /// A path in the node's scratch folder, which is also where its commands run.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().canonicalize().unwrap().join(name)
    }

    /// `covey --data DATA ARGS`, not yet started.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = covey();
        command.current_dir(&self.home).arg("--data").arg(&self.data).args(args);
        command
    }

    /// Runs `covey --data DATA ARGS`.
    #[track_caller]
    pub(crate) fn cli(&self, args: &[&str]) -> Outcome {
        run(&mut self.command(args))
    }

    /// A request as `admin`.
    pub(crate) fn request(&self, method: &str, target: &str) -> Request {
        Request::new(self.port(), method, target).login("admin", PASSWORD)
    }

    /// A WebDAV request as `admin`, for a `path` on the cluster drive that is not yet encoded.
    pub(crate) fn dav(&self, method: &str, path: &str) -> Request {
        self.request(method, &format!("/webdav/cluster{}", utf8_percent_encode(path, PATH)))
    }

    /// Writes a file through WebDAV.
    #[track_caller]
    pub(crate) fn put(&self, path: &str, bytes: impl AsRef<[u8]>) -> Response {
        self.dav("PUT", path).body(bytes).send().ok()
    }

    /// Reads a file through WebDAV; none if it cannot be had.
    pub(crate) fn get(&self, path: &str) -> Option<Vec<u8>> {
        self.dav("GET", path).try_send().ok().filter(|answer| answer.status == 200).map(|answer| answer.body)
    }

    #[track_caller]
    pub(crate) fn status(&self) -> Status {
        self.request("GET", "/api/v1/status").send().json()
    }

    #[track_caller]
    pub(crate) fn stat(&self, path: &str) -> Stat {
        self.request("GET", &format!("/api/v1/files/stat?path={}", utf8_percent_encode(path, PATH)))
            .send()
            .json()
    }

    #[track_caller]
    pub(crate) fn token(&self) -> String {
        self.cli(&["token"]).ok().trim().to_owned()
    }

    /// The state that this node shows for `other`; none if that is not a member.
    #[track_caller]
    pub(crate) fn state_of(&self, other: &Self) -> Option<String> {
        self.status().nodes.into_iter().find(|node| node.id.as_str() == other.id()).map(|node| node.state)
    }

    /// Whether `other` is online in this node's eyes. A busy machine makes it degraded.
    #[track_caller]
    pub(crate) fn sees(&self, other: &Self) -> bool {
        matches!(self.state_of(other).as_deref(), Some("online" | "degraded"))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let latest = self.process.take().map(|mut process| process.so_far().stderr).unwrap_or_default();
        if std::thread::panicking() {
            eprintln!("---- the log of node {} ----\n{}{latest}", self.name, self.log);
        }
    }
}
