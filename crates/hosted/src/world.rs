//! What the tasks share, and how they wait. There are no wakers: a task waits for a condition on the [`State`],
//! and a step polls all tasks until none of them has anything to add.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::Poll;

use bytes::Bytes;
use covey_directory::member::{self, Reply};
use covey_directory::witness::Witness;
use covey_directory::{Code, Mailbox, Refusal, Signer};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::events::{Errand, Output};
use crate::login::Password;
use crate::table::Table;
use crate::watch::Seat;

pub(crate) const SECOND: u64 = 1000;

/// An errand's result and blob, or why it has failed.
type Outcome = Result<(Value, Bytes), String>;

pub(crate) struct World {
    /// The id of the cluster that this member is while it is nobody's witness.
    pub(crate) cluster: String,
    pub(crate) password: Option<Password>,
    pub(crate) table: Table,
    /// The time of this step, in Unix milliseconds.
    pub(crate) now: Cell<u64>,
    /// The earliest deadline among the tasks that have been polled.
    pub(crate) wake_at: Cell<Option<u64>>,
    /// Whether a task has gone on, and so may have met the condition of one that was polled before it.
    pub(crate) is_stirred: Cell<bool>,
    state: RefCell<State>,
}

pub(crate) struct State {
    pub(crate) witness: Witness,
    pub(crate) outputs: Vec<(Output, Bytes)>,
    /// For the member's next turn.
    pub(crate) inputs: Vec<member::Input>,
    /// What tasks await of the member, and of the host, by ticket.
    pub(crate) replies: BTreeMap<u64, Option<Result<Reply, Refusal>>>,
    pub(crate) results: BTreeMap<u64, Option<Outcome>>,
    /// The member's effects key and anchor key.
    pub(crate) keys: [Signer; 2],
    /// Whether the member knows of no identity.
    pub(crate) is_empty: bool,
    pub(crate) has_duties: bool,
    pub(crate) mailbox: Mailbox,
    pub(crate) long_polls: usize,
    pub(crate) watches: BTreeMap<u64, Seat>,
    /// The bytes that are set aside for the bodies of requests: small ones, and frames.
    pub(crate) reserved: [BTreeMap<u64, usize>; 2],
    entropy: [u8; 32],
    tickets: u64,
}

impl State {
    pub(crate) fn new(witness: Witness, entropy: [u8; 32]) -> Self {
        Self {
            witness,
            outputs: Vec::new(),
            inputs: Vec::new(),
            replies: BTreeMap::new(),
            results: BTreeMap::new(),
            keys: [(); 2].map(|()| Signer::from_seed(&entropy)),
            is_empty: true,
            has_duties: true,
            mailbox: Mailbox::default(),
            long_polls: 0,
            watches: BTreeMap::new(),
            reserved: Default::default(),
            entropy,
            tickets: 0,
        }
    }

    /// A secret that has not been drawn before.
    pub(crate) fn draw(&mut self) -> [u8; 32] {
        derive(self.entropy, self.ticket())
    }

    pub(crate) fn emit(&mut self, output: Output) {
        self.outputs.push((output, Bytes::new()));
    }

    fn ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }
}

/// A value that depends on `entropy` and on `label`, and betrays neither.
pub(crate) fn derive(entropy: [u8; 32], label: impl serde::Serialize) -> [u8; 32] {
    covey_directory::Hash::of(&covey_directory::pack(&("covey hosted 1", entropy, label))).0
}

pub(crate) fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::new(Code::Unavailable, cause)
}

impl World {
    pub(crate) fn new(cluster: String, password: Option<Password>, table: Table, state: State) -> Self {
        let (now, wake_at, is_stirred) = Default::default();
        Self { cluster, password, table, now, wake_at, is_stirred, state: RefCell::new(state) }
    }

    /// Never held across an `await`.
    pub(crate) fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    pub(crate) fn now(&self) -> u64 {
        self.now.get()
    }

    pub(crate) fn wake_by(&self, time: u64) {
        self.wake_at.set(Some(self.wake_at.get().map_or(time, |known| known.min(time))));
    }

    /// What `look` finds first, or nothing once the `deadline` has come.
    pub(crate) async fn until<T>(
        &self,
        deadline: Option<u64>,
        mut look: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        let found = poll_fn(|_| match (look(&mut self.state()), deadline) {
            (None, None) => Poll::Pending,
            (None, Some(deadline)) if self.now() < deadline => {
                self.wake_by(deadline);
                Poll::Pending
            }
            (found, _) => Poll::Ready(found),
        });
        let found = found.await;
        self.is_stirred.set(true);
        found
    }

    /// The same, for at most `millis`.
    pub(crate) async fn within<T>(
        &self,
        millis: u64,
        look: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        self.until(Some(self.now() + millis), look).await
    }

    /// Asks the member, on behalf of a relay on its own. The member replies within its patience.
    pub(crate) async fn ask(&self, request: member::Request) -> Result<Reply, Refusal> {
        let ticket = {
            let mut state = self.state();
            if state.witness.cluster().is_some() {
                return Err(Witness::no_door());
            }
            let ticket = state.ticket();
            state.replies.insert(ticket, None);
            state.inputs.push(member::Input::Ask(ticket, request));
            ticket
        };
        let reply = self.until(None, |state| state.replies.get_mut(&ticket)?.take()).await;
        self.state().replies.remove(&ticket);
        reply.unwrap_or_else(|| Err(Code::Unavailable.into()))
    }

    /// Has the host run an errand, and gives up on it after `millis`.
    pub(crate) async fn send_for<T: DeserializeOwned>(
        &self,
        errand: Errand,
        blob: Bytes,
        millis: u64,
    ) -> Result<(T, Bytes), String> {
        let ticket = self.state().ticket();
        self.state().results.insert(ticket, None);
        self.state().outputs.push((Output::Errand { ticket, errand }, blob));
        let outcome = self.within(millis, |state| state.results.get_mut(&ticket)?.take()).await;
        self.state().results.remove(&ticket);
        let (result, blob) = outcome.ok_or("it took too long")??;
        Ok((serde_json::from_value(result).map_err(|cause| cause.to_string())?, blob))
    }
}
