//! The node's side of one run: it answers the child's calls as the script's owner.

mod accounts;
mod ffmpeg;
mod files;
mod recipe;

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::files::Files;
use crate::job::check_json;
use crate::wire::{self, Args, Ending, Fault, Frame, MAX_LINE_BYTES, Start};
use crate::{Caller, Group, JobSide, ScriptError, Source, Task, tables};

/// The lines of `console` that one run may write.
const MAX_CONSOLE_LINES: usize = 1000;

/// Notes are not answered, so only a pause after so many keeps a flood of them from occupying the node.
const NOTES_AT_ONCE: u64 = 200;
const PAUSE: Duration = Duration::from_millis(5);

/// Why a child is at work, which decides what it may ask for.
pub(crate) enum Purpose {
    Check,
    Thumbnail,
    Script,
    Job { side: Arc<dyn JobSide>, task: Task },
}

pub(crate) struct Run {
    caller: Caller,
    purpose: Purpose,
    name: String,
    files: Files,
    pub(crate) stop: CancellationToken,
    pub(crate) console: Vec<String>,
}

pub(crate) struct Ended {
    pub(crate) content_type: String,
    pub(crate) output: Vec<u8>,
    pub(crate) exited: bool,
}

impl Ended {
    pub(crate) fn of(ending: Ending, output: Vec<u8>, memory: u64) -> Result<Self, ScriptError> {
        match ending {
            Ending::Finished { content_type, exited } => Ok(Self { content_type, output, exited }),
            Ending::Threw { message, stack } => Err(ScriptError::Thrown {
                message: wire::cut(message, MAX_LINE_BYTES),
                stack: stack.map(|stack| wire::cut(stack, MAX_LINE_BYTES)),
            }),
            Ending::Memory => Err(ScriptError::Memory(memory)),
            Ending::Output => Err(ScriptError::Output),
        }
    }
}

/// What a call returns, and the bytes that go with that.
pub(crate) type Answer = Result<(String, Bytes), Fault>;

pub(crate) fn plain(value: impl Into<Value>) -> Answer {
    Ok((value.into().to_string(), Bytes::new()))
}

impl Run {
    pub(crate) fn new(caller: Caller, purpose: Purpose) -> Self {
        let (name, files, stop, console) = Default::default();
        Self { caller, purpose, name, files, stop, console }
    }

    /// Runs a script. `setting` is an object, as `core.js` describes it.
    pub(crate) async fn script(&mut self, source: &Source, mut setting: Value) -> Result<Ended, ScriptError> {
        self.name.clone_from(&source.name);
        setting["file"] = json!(source.name);
        setting["user"] = json!(self.caller.who.user);
        setting["id"] = json!(uuid::Uuid::new_v4());
        setting["version"] = json!(env!("CARGO_PKG_VERSION"));
        let setting = serde_json::value::to_raw_value(&setting).map_err(garbled)?;
        self.execute(&Start::Run { name: source.name.clone(), setting }, &source.text).await
    }

    /// Dropping the future kills the child.
    pub(crate) async fn execute(&mut self, start: &Start, text: &str) -> Result<Ended, ScriptError> {
        let shared = self.caller.scripts.0.clone();
        let mut worker = shared.pool.take(&self.caller.who.id).await?;
        worker.send(wire::START, &serde_json::to_vec(start).map_err(garbled)?, text.as_bytes()).await?;
        let mut notes = 0;
        let last = loop {
            let frame = worker.receive().await?;
            if frame.name == wire::END {
                break frame;
            }
            self.admit(&frame.name)?;
            if wire::NOTES.contains(&&*frame.name) {
                self.note(frame);
                notes += 1;
                if notes % NOTES_AT_ONCE == 0 {
                    tokio::time::sleep(PAUSE).await;
                }
                continue;
            }
            match self.answer(frame).await? {
                Ok((json, data)) => worker.send(wire::OK, json.as_bytes(), &data).await?,
                Err(fault) => worker.send(wire::FAULT, json!(fault).to_string().as_bytes(), &[]).await?,
            }
        };
        let ending = serde_json::from_slice(&last.json).map_err(garbled)?;
        if !matches!(ending, Ending::Memory | Ending::Finished { exited: true, .. }) {
            shared.pool.put_back(worker);
        }
        Ended::of(ending, last.data, shared.memory)
    }

    /// Brings the owner's rights up to date, and ends a run that has no right to make this call.
    fn admit(&mut self, call: &str) -> Result<(), ScriptError> {
        let Caller { scripts, who, .. } = &mut self.caller;
        *who = match self.purpose {
            Purpose::Script | Purpose::Job { .. } => scripts.permitted(who)?,
            Purpose::Thumbnail if matches!(call, "open" | "next") => scripts.current(who)?,
            _ => return Err(ScriptError::Crashed(std::io::Error::other("it made a call that it may not"))),
        };
        Ok(())
    }

    fn note(&mut self, frame: Frame) {
        let line = wire::cut(wire::text(frame.data), MAX_LINE_BYTES);
        match (&*frame.name, &self.purpose) {
            ("log", Purpose::Job { side, .. }) => side.log(line),
            ("progress", Purpose::Job { side, .. }) => {
                side.progress(Args::parse(&frame.json).map_or(0.0, |args| args.number(0).clamp(0.0, 1.0)));
            }
            _ => self.write_console(line),
        }
    }

    fn write_console(&mut self, mut line: String) {
        if self.console.len() == MAX_CONSOLE_LINES {
            line = format!("(the console takes {MAX_CONSOLE_LINES} lines a run; the rest are dropped)");
        }
        if self.console.len() <= MAX_CONSOLE_LINES {
            tracing::info!(script = %self.name, user = %self.caller.who.user, "{line}");
            self.console.push(line);
        }
    }

    /// The outer error ends the run; the inner one is thrown in it.
    async fn answer(&mut self, frame: Frame) -> Result<Answer, ScriptError> {
        let args = match Args::parse(&frame.json) {
            Ok(args) => args,
            Err(fault) => return Ok(Err(fault)),
        };
        match (&*frame.name, &self.purpose) {
            ("emit", Purpose::Job { side, task: Task::Map }) => {
                let groups: Vec<Group> = serde_json::from_slice(&frame.data).map_err(garbled)?;
                groups.iter().try_for_each(|group| check_json(&group.values))?;
                side.emit(groups).await.map(|()| plain(true)).map_err(ScriptError::Job)
            }
            ("groups", Purpose::Job { side, task: Task::Reduce }) => {
                let after = (!args.0.is_empty()).then(|| (wire::text(frame.data), args.count(0)));
                side.groups(after).await.map(|groups| plain(json!(groups))).map_err(ScriptError::Job)
            }
            // A mapper that is told `false` would count on, and the total would be wrong without a word.
            (name, Purpose::Job { task: Task::Map, .. }) => match self.call(name, args, frame.data).await {
                Err(fault) if fault.is_outage => Err(ScriptError::Job(fault.message)),
                answer => Ok(answer),
            },
            (name, _) => Ok(self.call(name, args, frame.data).await),
        }
    }

    async fn call(&mut self, name: &str, args: Args, data: Vec<u8>) -> Answer {
        let (caller, shared) = (&self.caller, &self.caller.scripts.0);
        if let Some(function) = name.strip_prefix("cluster.") {
            let result = match shared.cluster.get().and_then(Weak::upgrade) {
                Some(library) => library.call(caller, function, args.0).await,
                None if function == "inCluster" => return plain(false),
                None => Err("this node runs with --disable-cluster; restart it without".to_owned()),
            };
            let json = result.map_err(|message| Fault::new("ClusterError", message))?;
            return Ok((Box::<str>::from(json).into(), Bytes::new()));
        }
        if let Some(function) = tables::FUNCTIONS.into_iter().find(|function| *function == name) {
            let account = caller.who.id.clone();
            let result = shared.store.with(move |db| tables::call(db, &account, function, &args)).await?;
            return plain(result.map_err(|limit| Fault::new("RangeError", limit))?);
        }
        match name {
            "cancelled" => plain(self.stop.is_cancelled()),
            "source" => {
                let source = caller.load(args.text(0)).await?;
                plain(json!([source.name, source.text]))
            }
            "execd" => plain(caller.detach(args.text(0), args.text(1)).await.is_ok()),
            "ffmpeg.present" => plain(ffmpeg::find().await.is_some()),
            "ffmpeg.cancel" => plain(ffmpeg::cancel(caller, args.text(0))?),
            "ffmpeg.run" => {
                let converted = ffmpeg::convert(caller, &args, &self.stop).await;
                // The script sees only `false`.
                if let Err(fault) = &converted {
                    let data = format!("ffmpeg: {}", fault.message).into_bytes();
                    self.note(Frame { name: "log".into(), data, ..Frame::default() });
                }
                converted.and_then(|()| plain(true))
            }
            _ if accounts::FUNCTIONS.contains(&name) => plain(accounts::call(caller, name, &args).await),
            _ => self.files.call(caller, name, &args, data).await,
        }
    }
}

pub(crate) fn garbled(error: serde_json::Error) -> ScriptError {
    ScriptError::Crashed(error.into())
}
