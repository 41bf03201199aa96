//! A directory of one member that lives in memory and never waits, for tests of the routes and of clients.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{self, Poll, Waker};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request, Response, StatusCode};

use super::{FrameName, Gateway, Host, Origin, Reply, lock};
use crate::evaluate::{Stop, sift};
use crate::limits::SKEW;
use crate::records::{RelayKey, Row};
use crate::store::Rows;
use crate::wire::Door;
use crate::{
    Answer, Applicant, Batch, Code, Context, Evaluated, Hash, IdentityId, LinkCall, LinkView, Mailbox, Query,
    Refusal, Role, Sender, Signed, Signer, Store, Survey, View, canonical, dependencies, evaluate, view,
};

type Table = BTreeMap<String, Vec<u8>>;

/// The host for [`Gateway::call`].
pub struct MemoryHost {
    cluster: String,
    clock: Box<dyn Fn() -> u64 + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) rows: Table,
    committed: u64,
    /// How far the time has been put forward.
    skipped: u64,
    /// Passwords by account.
    accounts: BTreeMap<String, String>,
    frames: BTreeMap<FrameName, Bytes>,
    pub(super) mailbox: Mailbox,
    /// How many more reads and commands find a majority. None for all.
    pub(super) majority_for: Option<u32>,
    /// The reads and commands that have been answered.
    pub(super) turns: u32,
    pub(super) has_duties: bool,
}

impl MemoryHost {
    /// The id of its cluster.
    pub const CLUSTER: &str = "memory";

    /// An empty directory without accounts. `clock` gives Unix milliseconds.
    pub fn new(clock: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self::named(Self::CLUSTER, clock)
    }

    /// The same in another cluster.
    pub fn named(cluster: &str, clock: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        let host = Self { cluster: cluster.to_owned(), clock: Box::new(clock), state: Mutex::default() };
        for (signer, role) in [(host.effects(), Role::Effects), (host.anchor(), Role::Anchor)] {
            let key = RelayKey::shared_key(signer.key().device());
            host.state().rows.insert(key, canonical::pack(&RelayKey { role }));
        }
        host
    }

    /// Makes an account, whose id is its name.
    pub fn add_account(&self, name: &str, password: &str) {
        self.state().accounts.insert(name.to_owned(), password.to_owned());
    }

    /// Removes one.
    pub fn remove_account(&self, name: &str) {
        self.state().accounts.remove(name);
    }

    /// Puts the time forward.
    pub fn skip(&self, millis: u64) {
        self.state().skipped += millis;
    }

    /// Without a majority, every read and command is `unavailable`.
    pub fn set_majority(&self, has_majority: bool) {
        self.state().majority_for = (!has_majority).then_some(0);
    }

    /// Every frame that is stored.
    pub fn frames(&self) -> Vec<Bytes> {
        self.state().frames.values().cloned().collect()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The state, with the time committed.
    fn turn(&self) -> Result<MutexGuard<'_, State>, Refusal> {
        let (now, mut state) = (self.now(), self.state());
        state.majority_for =
            state.majority_for.map(|left| left.checked_sub(1).ok_or(Code::Unavailable)).transpose()?;
        (state.committed, state.turns) = (state.committed.max(now), state.turns + 1);
        Ok(state)
    }

    fn read(&self, read: impl FnOnce(Rows<'_, Table>, u64) -> Result<View, Stop>) -> Result<View, Refusal> {
        let state = self.turn()?;
        Ok(sift(read(Rows(&state.rows), state.committed)).map_err(failed)??)
    }
}

fn failed(cause: impl ToString) -> Refusal {
    Refusal::new(Code::Unavailable, cause)
}

impl Host for MemoryHost {
    type Frame = Bytes;

    fn cluster(&self) -> Result<String, Refusal> {
        Ok(self.cluster.clone())
    }

    fn now(&self) -> u64 {
        (self.clock)() + self.state().skipped
    }

    fn effects(&self) -> Signer {
        Signer::from_seed(&Hash::of(b"effects").0)
    }

    fn anchor(&self) -> Signer {
        Signer::from_seed(&Hash::of(b"anchor").0)
    }

    fn doors(&self) -> Vec<Door> {
        Vec::new()
    }

    async fn submit(&self, signed: Signed) -> Result<Answer, Refusal> {
        let mut state = self.turn()?;
        let now = state.committed;
        if signed.command().now.abs_diff(now) > SKEW {
            return Err(Code::Skew.into());
        }
        let rows = dependencies(&signed).into_iter().map(|key| (key.clone(), state.rows.get(&key).cloned()));
        let context = Context { cluster: &self.cluster, committed: now, ingress: now };
        let Evaluated { answer, writes, .. } = evaluate(context, &signed, &rows.collect()).map_err(failed)?;
        state.rows.commit(&Batch { cleared: Vec::new(), writes }).map_err(failed)?;
        Ok(answer)
    }

    async fn query(&self, sender: Sender, query: Query) -> Result<View, Refusal> {
        self.read(|rows, now| match sender.time().unwrap_or(now).abs_diff(now) {
            0..=SKEW => view::query(rows, &sender, &query, now),
            _ => Err(Code::Skew.into()),
        })
    }

    async fn survey(&self, survey: Survey) -> Result<View, Refusal> {
        self.read(|rows, now| view::survey(rows, &survey, now))
    }

    async fn login(&self, headers: &HeaderMap, _: Origin) -> Result<String, Refusal> {
        let basic =
            |name, password| format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}")));
        let (state, given) = (self.state(), headers.get(AUTHORIZATION));
        let found =
            state.accounts.iter().find(|(name, word)| given.is_some_and(|it| *it == basic(*name, *word)));
        let wrong = || Refusal::new(Code::Unauthorized, "the user name or password is wrong");
        found.map(|(name, _)| name.clone()).ok_or_else(wrong)
    }

    async fn has_account(&self, id: &str) -> Result<bool, Refusal> {
        Ok(self.state().accounts.contains_key(id))
    }

    async fn put_frame(&self, name: &FrameName, bytes: Bytes, sha256: Hash) -> Result<(), Refusal> {
        if Hash::of(&bytes) != sha256 {
            return Err(Code::BadRequest.into());
        }
        let is_same = *self.state().frames.entry(name.clone()).or_insert_with(|| bytes.clone()) == bytes;
        if is_same { Ok(()) } else { Err(Code::Exists.into()) }
    }

    async fn get_frame(&self, name: &FrameName, range: Range<u64>) -> Result<Bytes, Refusal> {
        let frame = self.state().frames.get(name).ok_or(Code::NotFound)?.clone();
        let [from, to] = [range.start, range.end].map(|at| at.min(frame.len() as u64) as usize);
        Ok(frame.slice(from..to))
    }

    async fn require_frames(&self, names: &[FrameName]) -> Result<(), Refusal> {
        let state = self.state();
        if names.iter().all(|name| state.frames.contains_key(name)) {
            Ok(())
        } else {
            Err(Code::NotFound.into())
        }
    }

    async fn list_frames(
        &self,
        store: IdentityId,
        after: Option<&FrameName>,
    ) -> Result<Vec<FrameName>, Refusal> {
        let is_next = |name: &&FrameName| name.store == store && Some(*name) > after;
        // Few, so that tests meet more than one page.
        Ok(self.state().frames.keys().filter(is_next).take(3).cloned().collect())
    }

    fn post_link(&self, applicant: Applicant, address: &str) -> Result<LinkView, Refusal> {
        let now = self.now();
        Ok(self.state().mailbox.post(applicant, address, now)?)
    }

    async fn call_link(&self, code: &str, call: LinkCall) -> Result<LinkView, Refusal> {
        let now = self.now();
        Ok(self.state().mailbox.call(code, &call, now)?)
    }

    async fn await_decision(&self, code: &str, _: u64) -> Result<LinkView, Refusal> {
        self.call_link(code, LinkCall::Look).await
    }

    fn wake_duties(&self) {
        self.state().has_duties = true;
    }
}

impl Gateway<MemoryHost> {
    /// Answers a request at once, and then does the duties that it woke. A long poll does not wait, and a watch
    /// gets its first notice as the body of a 101.
    pub fn call(&self, request: Request<Bytes>) -> Response<Bytes> {
        let (head, body) = request.into_parts();
        let origin = Origin { address: Ipv4Addr::LOCALHOST.into(), tls: false };
        let (status, body) = match at_once(self.handle(&head, body, origin)) {
            Reply::Json(status, json) => (status, json.into()),
            Reply::Frame(bytes) => (StatusCode::OK, bytes),
            Reply::Watch(watch) => (StatusCode::SWITCHING_PROTOCOLS, canonical::text(&watch.notice()).into()),
        };
        if std::mem::take(&mut self.host.state().has_duties) {
            // What fails is done at the next wake.
            _ = at_once(self.do_duties());
        }
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response
    }
}

pub(super) fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut task::Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a host in memory never waits"),
    }
}
