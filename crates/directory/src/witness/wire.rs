//! Adoption, which is JSON, and the messages on a line, which are [packed](crate::pack).

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::HOST;
use crate::member::Envelope;
use crate::{Hash, Key, Refusal, Signature};

/// The number of this protocol.
pub const FORMAT: u32 = 1;
/// What all of the witness's routes begin with.
pub const PREFIX: &str = "/witness/";
/// `POST` an [`Adoption`] here, logged in as `admin` with HTTP Basic.
pub const ADOPT: &str = "/witness/adopt";
/// Where a node opens its WebSocket.
pub const LINE: &str = "/witness/line";
/// One message on a line, or an adoption.
pub const MESSAGE_BYTES: usize = 4 << 20;
/// The text message with which a node tests an idle line. The host answers it without waking the member.
pub const PING: &str = "ping";
/// That answer.
pub const PONG: &str = "pong";
/// The purpose under which a node key signs for the witness.
pub const PURPOSE: &str = "witness";

const NODES: usize = 1 << 10;
const REMOVED: usize = 1 << 14;
const NODE_ID_BYTES: usize = 128;

/// Makes an empty hosted member a cluster's witness. The same cluster may send it again, to replace the roster.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Adoption {
    /// [`FORMAT`].
    pub format: u32,
    /// The cluster's id.
    pub cluster: String,
    /// Its nodes.
    pub roster: Roster,
}

/// A cluster's nodes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// Their ids, by their keys.
    pub nodes: BTreeMap<Key, String>,
    /// The keys of those that have left or been removed. Only an [`Adoption`] lets such a key return.
    pub removed: BTreeSet<Key>,
}

impl Roster {
    /// A node that is behind takes nothing away. But news of a removal comes with all who are left, so that
    /// a key for which only the removed node had spoken goes with it. Otherwise an id stays with its key.
    pub(super) fn merged(&self, told: Self) -> Self {
        let Self { mut nodes, removed } = told;
        if removed.is_subset(&self.removed) {
            nodes.retain(|_, id| !self.nodes.values().any(|taken| taken == id));
            nodes.extend(self.nodes.clone());
        }
        let removed = &removed | &self.removed;
        nodes.retain(|key, _| !removed.contains(key));
        Self { nodes, removed }
    }

    pub(super) fn is_sound(&self) -> bool {
        let is_node = |(key, id): (&Key, &String)| {
            (1..=NODE_ID_BYTES).contains(&id.len()) && id != HOST && !self.removed.contains(key)
        };
        (1..=NODES).contains(&self.nodes.len())
            && self.removed.len() <= REMOVED
            && self.nodes.iter().all(is_node)
            && self.nodes.values().collect::<BTreeSet<_>>().len() == self.nodes.len()
    }
}

/// What a node says on its line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum FromNode {
    /// First, and once.
    Hello {
        /// Its node key.
        key: Key,
        /// Of the [`hello_text`].
        signature: Signature,
    },
    /// Once it is welcome, and after each change.
    Roster(Roster),
    /// For the witness's member: envelopes that were packed one by one.
    Mail(Vec<ByteBuf>),
}

/// What the witness says on a line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum FromWitness {
    /// First, and once.
    Challenge {
        /// [`FORMAT`].
        format: u32,
        /// No other line has had it, so what is signed for this one is good on no other.
        challenge: Hash,
    },
    /// The node has proved itself.
    Welcome,
    /// Why the line is about to close.
    Refused(Refusal),
    /// For the node's member.
    Mail(Vec<Envelope>),
}

/// What a node signs to be let in.
pub fn hello_text(challenge: Hash, cluster: &str) -> String {
    format!("hello\n{challenge}\n{cluster}")
}
