//! The HTTP routes, and a member's duties. They are async, but own no runtime, clock or socket: all of that
//! comes from a [`Host`], so every kind of member answers alike.

mod access;
mod commands;
mod duties;
mod frames;
mod host;
mod links;
mod memory;
mod moving;
mod route;
#[cfg(test)]
mod tests;
mod v1;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

use http::StatusCode;
use http::request::Parts;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::access::Accounts;
pub use self::host::{Body, FrameName, Host, Origin};
use self::links::Visitors;
pub use self::memory::MemoryHost;
use self::route::Route;
pub use self::route::{ROUTES, serves};
pub use self::watch::Watch;
use crate::wire::{Doors, Info};
use crate::{Code, Query, Refusal, SCHEMA, Sender, View, canonical};

/// The directory's routes, which [`ROUTES`] lists, on one member.
pub struct Gateway<H> {
    host: H,
    accounts: Mutex<Accounts>,
    visitors: Mutex<Visitors>,
}

/// What a host is to answer.
#[derive(Debug)]
pub enum Reply<F> {
    /// JSON, under this status.
    Json(StatusCode, Vec<u8>),
    /// A frame's bytes, under 200.
    Frame(F),
    /// A WebSocket, which the host opens and then runs as [`Watch`] says.
    Watch(Watch),
}

impl<F> Reply<F> {
    fn json(value: &impl Serialize) -> Self {
        Self::Json(StatusCode::OK, canonical::text(value))
    }
}

impl<F> From<Refusal> for Reply<F> {
    fn from(refusal: Refusal) -> Self {
        Self::Json(refusal.err.status(), refusal.to_json())
    }
}

impl Refusal {
    /// The body that carries it.
    pub fn to_json(&self) -> Vec<u8> {
        canonical::text(self)
    }
}

impl<H: Host> Gateway<H> {
    /// The routes over `host`.
    pub fn new(host: H) -> Self {
        Self { host, accounts: Mutex::default(), visitors: Mutex::default() }
    }

    /// What it runs on.
    pub fn host(&self) -> &H {
        &self.host
    }

    /// Answers one request.
    pub async fn handle(&self, head: &Parts, body: impl Body, origin: Origin) -> Reply<H::Frame> {
        self.answer(head, body, origin).await.unwrap_or_else(Reply::from)
    }

    async fn answer(
        &self,
        head: &Parts,
        body: impl Body,
        origin: Origin,
    ) -> Result<Reply<H::Frame>, Refusal> {
        Ok(match Route::of(head)? {
            Route::Info => Reply::json(&Info { cluster: self.host.cluster()?, schema: SCHEMA }),
            Route::Command => Reply::json(&self.command(body).await?),
            Route::Found => Reply::json(&self.found(head, body, origin).await?),
            Route::AskToLink => Reply::json(&self.ask_to_link(body, origin).await?),
            Route::Link { code, wait } => Reply::json(&self.link(&code, wait, origin).await?),
            Route::Join { code } => Reply::json(&self.join(access::sender(head, b"")?, &code).await?),
            Route::Doors => {
                self.device_or_worker(access::sender(head, b"")?, Query::Caller).await?;
                Reply::json(&Doors { doors: self.host.doors() })
            }
            Route::Read(query) => self.read(access::sender(head, b"")?, query).await?,
            Route::ChangeV1 => self.change_v1(head, body).await?,
            Route::Arrive => Reply::json(&self.arrive(head, body, origin).await?),
            Route::ListFrames { after } => {
                Reply::json(&self.list_frames(access::sender(head, b"")?, after).await?)
            }
            Route::Watch { holds } => Reply::Watch(self.watch(access::sender(head, b"")?, holds).await?),
            Route::PutFrame { shelf, rid, sha256 } => {
                self.put_frame(access::sender_of_hashed(head, sha256)?, (shelf, rid), sha256, body).await?;
                Reply::json(&serde_json::Map::new())
            }
            Route::GetFrame { shelf, rid, range } => {
                Reply::Frame(self.get_frame(access::sender(head, b"")?, (shelf, rid), range).await?)
            }
            Route::Receipt => Reply::json(&self.receipt(head, body).await?),
            Route::RunReceipt => Reply::json(&self.run_receipt(head, body).await?),
        })
    }

    async fn read(&self, sender: Sender, query: Query) -> Result<Reply<H::Frame>, Refusal> {
        Ok(match self.query(sender, query).await? {
            View::Caller(view) => Reply::json(&view),
            View::Listing(view) => Reply::json(&view),
            View::Cell(view) => Reply::json(&view),
            View::Session(view) => Reply::json(&view),
            View::Presence(view) => Reply::json(&view),
            View::Rotation(view) => Reply::json(&view),
            View::Enrollment(view) => Reply::json(&view),
            View::Workers(view) => Reply::json(&view),
            View::Runs(view) => Reply::json(&view),
            View::Run(view) => Reply::json(&view),
            View::Export(view) => Reply::json(&view),

            _ => return Err(wrong_view()),
        })
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let malformed =
        |cause| Refusal::new(Code::BadRequest, format_args!("the body is not the JSON expected: {cause}"));
    serde_json::from_slice(body).map_err(malformed)
}

fn wrong_view() -> Refusal {
    Refusal::new(Code::Unavailable, "a member answered another question; run one release on every node")
}

/// Nothing that is kept behind these locks is ever half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
