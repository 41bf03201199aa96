//! Running a script that is no job: a launcher, a hook, or one that `execd` started.

use std::collections::BTreeMap;
use std::sync::Arc;

use covey_model::{Principal, Vpath};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use crate::caller::Home;
use crate::host::{Purpose, Run};
use crate::{Caller, ScriptError, Scripts, Source, source, wire};

/// Launchers and detached runs at once.
pub(crate) const MAX_RUNS: usize = 24;
/// How many of those may come from requests without a login.
pub(crate) const MAX_ANONYMOUS_RUNS: usize = 8;
/// Or else a script that starts itself would outlive every time limit.
const MAX_DETACHED_DEPTH: u8 = 16;

/// The script to launch.
pub enum Program {
    /// One on a drive.
    Stored(Vpath),
    /// One from elsewhere, with the scripts that it names, by their relative paths.
    Sent(Source, BTreeMap<String, String>),
}

/// What a launcher is told of the request for it.
#[derive(Debug, Default, Serialize)]
pub struct Request {
    /// `REQ_METHOD`.
    pub method: String,
    /// For `getPara`.
    pub query: Vec<(String, String)>,
    /// For `postPara`.
    pub form: Vec<(String, String)>,
    /// For `readBody`.
    pub body: String,
    /// Whether the body's fields also become global variables.
    pub globals: bool,
}

/// What a launcher answers.
#[derive(Debug)]
pub struct Reply {
    /// `HTTP_HEADER`, unchecked.
    pub content_type: String,
    /// `HTTP_RESP`.
    pub body: String,
    /// Whether it ended by `exit()`.
    pub exited: bool,
}

/// A launcher that has started, and how it ended.
#[derive(Debug)]
pub struct Launched {
    /// Its answer, or why it has none.
    pub reply: Result<Reply, ScriptError>,
    /// What it wrote to `console`.
    pub console: Vec<String>,
}

type Place = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

impl Scripts {
    /// Runs a launcher, within `script_limit`. An error here means that it never started.
    pub async fn launch(
        &self,
        who: &Principal,
        program: Program,
        request: Request,
    ) -> Result<Launched, ScriptError> {
        self.launch_for(who, program, request, false).await
    }

    pub(crate) async fn launch_for(
        &self,
        who: &Principal,
        program: Program,
        request: Request,
        anonymous: bool,
    ) -> Result<Launched, ScriptError> {
        let (who, _place) = (self.permitted(who)?, self.place(anonymous)?);
        let (source, home) = match program {
            Program::Stored(at) => (self.load(&who, &at).await?, Home::of(&at)),
            Program::Sent(source, others) => (source, Home::Sent(Arc::new(others))),
        };
        let launched =
            Caller { anonymous, ..Caller::new(self, who, home) }.run(&source, json!({ "request": request }));
        self.0.stopping.run_until_cancelled(launched).await.ok_or(ScriptError::Stopping)
    }

    /// Runs a hook's script as it is now, within `script_limit`. The caller bounds how many run at once.
    pub async fn run_hook(
        &self,
        who: &Principal,
        script: &Vpath,
        event_json: String,
    ) -> Result<(), ScriptError> {
        let who = self.permitted(who)?;
        let source = self.load(&who, script).await?;
        let request = Request { form: vec![("event".into(), event_json)], ..Request::default() };
        let caller = Caller::new(self, who, Home::of(script));
        caller.run(&source, json!({ "request": request })).await.reply.map(drop)
    }

    fn place(&self, anonymous: bool) -> Result<Place, ScriptError> {
        let share = anonymous.then(|| self.0.anonymous_runs.clone().try_acquire_owned()).transpose();
        let place = share.and_then(|share| Ok((self.0.runs.clone().try_acquire_owned()?, share)));
        place.map_err(|_| ScriptError::Busy)
    }
}

impl Caller {
    async fn run(self, source: &Source, setting: Value) -> Launched {
        let limit = self.scripts.0.timing.script_limit;
        let mut run = Run::new(self, Purpose::Script);
        let ended = tokio::time::timeout(limit, run.script(source, setting)).await;
        let reply = ended.unwrap_or(Err(ScriptError::Time(limit))).map(|ended| Reply {
            content_type: ended.content_type,
            body: wire::text(ended.output),
            exited: ended.exited,
        });
        Launched { reply, console: run.console }
    }

    /// `execd`: starts another script and does not wait for it.
    pub(crate) async fn detach(&self, path: &str, payload: &str) -> Result<(), ScriptError> {
        if self.depth >= MAX_DETACHED_DEPTH {
            return Err(ScriptError::Busy);
        }
        let (place, source) = (self.scripts.place(self.anonymous)?, self.load(path).await?);
        let home = match &self.home {
            Home::Sent(_) if source::is_relative(path) => self.home.clone(),
            _ => Home::of(&self.resolve(path)?),
        };
        Self { home, depth: self.depth + 1, ..self.clone() }.spawn(
            source,
            json!({ "payload": payload }),
            place,
        );
        Ok(())
    }

    fn spawn(self, source: Source, setting: Value, place: Place) {
        let shared = self.scripts.0.clone();
        shared.detached.spawn(shared.stopping.clone().run_until_cancelled_owned(async move {
            if let Err(error) = self.run(&source, setting).await.reply {
                tracing::warn!(script = source.name, %error, "a detached script failed");
            }
            drop(place);
        }));
    }
}
