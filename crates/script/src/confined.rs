//! Running a job that reaches one folder and nothing else, without a node.
//!
//! The child is the same as a node's. Everything here blocks, and only the pipe is waited for on a runtime.

mod folder;
mod record;

use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::json;
use tokio::runtime::Runtime;

use self::folder::Folder;
pub use self::record::Record;
use crate::host::{Answer, Ended, garbled, plain};
use crate::job::{GRACE, check_json};
use crate::pool::Worker;
use crate::scripts::{ERRAND_LIMIT, syntax_error};
use crate::wire::{self, Args, Fault, Frame, Start};
use crate::{DEFAULT_MEMORY_BYTES, ScriptError, Source};

/// How often a silent script's deadline, and whether it is to stop, are looked at.
const TICK: Duration = Duration::from_millis(50);

/// A job whose files are those of one folder.
pub struct Confined<'a> {
    /// Canonical. Nothing else may change it meanwhile.
    pub folder: &'a Path,
    /// The script.
    pub source: &'a Source,
    /// `job.id`.
    pub id: &'a str,
    /// `job.name`.
    pub name: &'a str,
    /// `job.owner`.
    pub owner: &'a str,
    /// `job.node`.
    pub node: &'a str,
    /// `job.args`, as JSON.
    pub args: Option<&'a str>,
    /// `job.inputs`.
    pub inputs: &'a [String],
    /// How long it may take.
    pub time: Duration,
    /// The bytes that it may allocate.
    pub memory: u64,
    /// The bytes that it may write, in all.
    pub writes: u64,
}

impl Confined<'_> {
    /// Gives the output as JSON, and fills `record` however it ends. Once `is_stopped`, or at its time limit,
    /// the script is told, its files are shut to it, and it is killed 400 ms later.
    pub fn run(&self, is_stopped: &dyn Fn() -> bool, record: &mut Record) -> Result<String, ScriptError> {
        let mut folder = Folder::new(self.folder, self.writes);
        let mut child = Child::start(self.memory, self.time, is_stopped)?;
        let Self { source, id, name, owner, node, args, inputs, .. } = self;
        let job =
            json!({ "task": "run", "id": id, "name": name, "args": args, "inputs": inputs, "node": node });
        let setting = json!({
            "job": job, "file": source.name, "user": owner, "id": id, "version": env!("CARGO_PKG_VERSION"),
        });
        let setting = serde_json::value::to_raw_value(&setting).map_err(garbled)?;
        let start = Start::Run { name: source.name.clone(), setting };
        let ended = child.converse(&start, &source.text, |frame, is_ending| match &*frame.name {
            "progress" => None,
            "log" | "console" => {
                record.note(frame.data);
                None
            }
            "cancelled" => Some(plain(is_ending)),
            name => {
                let answer = match is_ending {
                    true => Err(Fault::new(Fault::DENIED, "this run has been stopped")),
                    false => {
                        Args::parse(&frame.json).and_then(|args| call(&mut folder, name, &args, &frame.data))
                    }
                };
                record.call(name, &frame.json, answer.as_ref().err());
                Some(answer)
            }
        });
        let output = wire::text(child.verdict(ended)?.output);
        check_json(&output).map(|()| output)
    }
}

fn call(folder: &mut Folder, name: &str, args: &Args, data: &[u8]) -> Answer {
    match name {
        "cluster.inCluster" | "ffmpeg.present" => plain(false),
        _ if folder::CALLS.contains(&name) => folder.call(name, args, data),
        _ => Err(Fault::new(
            Fault::DENIED,
            format!("{name}: this run reaches only the files of its workspace"),
        )),
    }
}

impl Source {
    /// Refuses a script with a syntax error, and runs none of it. It needs no node, and blocks.
    pub fn check(&self) -> Result<(), ScriptError> {
        let mut child = Child::start(DEFAULT_MEMORY_BYTES, ERRAND_LIMIT, &|| false)?;
        let ended = child.converse(&Start::Check, &self.text, |_, _| None);
        ended.map(drop).map_err(|error| syntax_error(self, error))
    }
}

/// Killed when this is dropped.
struct Child<'a> {
    process: Worker,
    runtime: Runtime,
    memory: u64,
    clock: Clock<'a>,
}

/// Says when a run is to end.
struct Clock<'a> {
    started: Instant,
    limit: Duration,
    is_stopped: &'a dyn Fn() -> bool,
    /// When it was first told to, and whether that was for its time limit.
    told: Option<(Instant, bool)>,
}

impl<'a> Child<'a> {
    fn start(memory: u64, limit: Duration, is_stopped: &'a dyn Fn() -> bool) -> Result<Self, ScriptError> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(ScriptError::Spawn)?;
        let process =
            runtime.block_on(async { Worker::start("".into(), memory) }).map_err(ScriptError::Spawn)?;
        let clock = Clock { started: Instant::now(), limit, is_stopped, told: None };
        Ok(Self { process, runtime, memory, clock })
    }

    /// `answer` is told whether the run is to end, and gives nothing for a note.
    fn converse(
        &mut self,
        start: &Start,
        text: &str,
        mut answer: impl FnMut(Frame, bool) -> Option<Answer>,
    ) -> Result<Ended, ScriptError> {
        let Self { process, runtime, memory, clock } = self;
        let start = serde_json::to_string(start).map_err(garbled)?;
        let mut next = Some((wire::START, (start, Bytes::copy_from_slice(text.as_bytes()))));
        loop {
            let frame = runtime.block_on(clock.limit(async {
                if let Some((name, (json, data))) = &next {
                    process.send(name, json.as_bytes(), data).await?;
                }
                process.receive().await
            }))?;
            if frame.name == wire::END {
                return Ended::of(serde_json::from_slice(&frame.json).map_err(garbled)?, frame.data, *memory);
            }
            next = answer(frame, clock.is_up()).map(|answer| match answer {
                Ok(result) => (wire::OK, result),
                Err(fault) => (wire::FAULT, (json!(fault).to_string(), Bytes::new())),
            });
        }
    }

    /// What a script makes of being stopped does not count.
    fn verdict(&self, ended: Result<Ended, ScriptError>) -> Result<Ended, ScriptError> {
        match self.clock.told {
            Some((_, true)) => {
                Err(ScriptError::Job(format!("the run was stopped at its timeout of {:?}", self.clock.limit)))
            }
            Some((_, false)) => Err(ScriptError::Cancelled),
            None => ended,
        }
    }
}

impl Clock<'_> {
    fn is_up(&mut self) -> bool {
        let is_late = self.started.elapsed() >= self.limit;
        if self.told.is_none() && (is_late || (self.is_stopped)()) {
            self.told = Some((Instant::now(), is_late));
        }
        self.told.is_some()
    }

    /// Waits for `work` until the grace is over.
    async fn limit<T>(
        &mut self,
        work: impl Future<Output = Result<T, ScriptError>>,
    ) -> Result<T, ScriptError> {
        let mut work = std::pin::pin!(work);
        while !self.is_up() || self.told.is_some_and(|(at, _)| at.elapsed() < GRACE) {
            if let Ok(done) = tokio::time::timeout(TICK, &mut work).await {
                return done;
            }
        }
        Err(ScriptError::Cancelled)
    }
}
