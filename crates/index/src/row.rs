//! Rows and how they merge.
//!
//! Merging is commutative, associative and idempotent, so nodes that have seen the same rows agree,
//! whatever the order and however often. It never looks inside a payload: a node merges, hashes and
//! passes on kinds and fields that it does not know exactly as a node that knows them does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One run of one node's process. A restored database never reuses a counter, as it never reuses a writer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WriterId(pub i64);

/// A writer's nth act: a change in the log, or a value in one row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dot {
    /// Who acted.
    pub writer: WriterId,
    /// Counts from one.
    pub counter: i64,
}

/// For each writer, the counter up to which everything has been seen.
pub type Positions = BTreeMap<WriterId, i64>;

/// Hybrid logical time: Unix microseconds, but always past the stamps that the row already had.
pub type Stamp = i64;

/// What a row is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind(pub u16);

impl Kind {
    /// The versions at a path.
    pub const ENTRY: Self = Self(1);
    /// A version that was replaced, deleted or moved away.
    pub const PAST: Self = Self(2);
    /// One volume's copy of one body.
    pub const COPY: Self = Self(3);
    /// A folder's number of copies.
    pub const POLICY: Self = Self(4);
    /// A cluster-wide setting.
    pub const SETTING: Self = Self(5);
    /// A body that left a path before its history row arrived. Only snapshots carry it, and no digest counts it.
    pub const DEPARTED: Self = Self(6);
    /// What someone may do in a folder.
    pub const PERMISSION: Self = Self(7);
    /// A share link.
    pub const SHARE: Self = Self(8);
    /// What happened in a change. It lives in the log alone.
    pub const EVENTS: Self = Self(0x8000);
    /// Part of a job's script or output.
    pub const TEXT: Self = Self(0x8001);
    /// A job.
    pub const JOB: Self = Self(0x8002);

    /// Whether each node drops such rows by itself once they are old, so that no digest can count them.
    pub fn is_fleeting(self) -> bool {
        self >= Self::EVENTS
    }
}

/// The unit of replication.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// What it is about.
    pub kind: Kind,
    /// Unique within the kind.
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    /// Everything known about the key.
    pub state: State,
}

/// An opaque value and when it was written. The greater value wins where one must.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Value {
    /// When.
    pub stamp: Stamp,
    /// Breaks ties.
    pub writer: WriterId,
    /// Read by the row's kind alone.
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
}

/// A row's state, which also says by which rule it merges.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// The last writer wins.
    #[serde(rename = "l")]
    Latest(Value),
    /// Values written without sight of each other all stay.
    #[serde(rename = "c")]
    Causal(Causal),
}

impl State {
    /// The least state that includes both.
    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Latest(ours), Self::Latest(theirs)) => Self::Latest(ours.max(theirs)),
            (Self::Causal(ours), Self::Causal(theirs)) => Self::Causal(ours.merge(theirs)),
            // No kind uses both rules. Should one ever change, nodes must still agree.
            (Self::Causal(causal), Self::Latest(_)) | (Self::Latest(_), Self::Causal(causal)) => {
                Self::Causal(causal)
            }
        }
    }
}

/// A dotted version vector set. A value that is seen and not live has been removed, for good.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Causal {
    seen: Positions,
    live: BTreeMap<Dot, Value>,
}

impl Causal {
    /// The values that nobody has removed.
    pub fn live(&self) -> impl Iterator<Item = (Dot, &Value)> {
        self.live.iter().map(|(dot, value)| (*dot, value))
    }

    /// Whether nothing was ever written.
    pub fn is_blank(&self) -> bool {
        self.seen.is_empty()
    }

    /// Adds a value beside the live ones.
    pub fn add(&mut self, value: Value) {
        let counter = self.seen.entry(value.writer).or_default();
        *counter = counter.saturating_add(1);
        self.live.insert(Dot { writer: value.writer, counter: *counter }, value);
    }

    /// Removes a value.
    pub fn remove(&mut self, dot: Dot) {
        self.live.remove(&dot);
    }

    /// Keeps each value that both sides hold, or that one holds and the other has not seen.
    pub fn merge(mut self, mut other: Self) -> Self {
        let unseen = |seen: &Positions, dot: &Dot| seen.get(&dot.writer).is_none_or(|n| *n < dot.counter);
        self.live.retain(|dot, value| match other.live.remove(dot) {
            Some(theirs) => {
                if theirs > *value {
                    *value = theirs;
                }
                true
            }
            None => unseen(&other.seen, dot),
        });
        self.live.extend(other.live.into_iter().filter(|(dot, _)| unseen(&self.seen, dot)));
        for (writer, counter) in other.seen {
            let ours = self.seen.entry(writer).or_default();
            *ours = counter.max(*ours);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::codec::pack;
    use crate::tests::seeded;

    fn value(writer: usize, stamp: i64) -> Value {
        Value { stamp, writer: WriterId(writer as i64), payload: vec![stamp as u8] }
    }

    /// Three replicas after a random history of adds, removals and merges, or plain values.
    fn states() -> impl Strategy<Value = [State; 3]> {
        let steps = prop::collection::vec((0..3usize, 0..3u8, 0..3usize, 0..4i64), 0..40);
        let plain = prop::array::uniform3(prop::option::weighted(0.25, (0..2usize, 0..3i64)));
        (steps, plain).prop_map(|(steps, plain)| {
            let mut replicas: [Causal; 3] = Default::default();
            for (at, act, other, stamp) in steps {
                match (act, replicas[at].live.keys().nth(other).copied()) {
                    (0, _) => replicas[at].add(value(at, stamp)),
                    (1, Some(dot)) => replicas[at].remove(dot),
                    _ => replicas[at] = replicas[at].clone().merge(replicas[other].clone()),
                }
            }
            std::array::from_fn(|at| match plain[at] {
                Some((writer, stamp)) => State::Latest(value(writer, stamp)),
                None => State::Causal(replicas[at].clone()),
            })
        })
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn merging_is_commutative([a, b, _] in states()) {
            prop_assert_eq!(a.clone().merge(b.clone()), b.merge(a));
        }

        #[test]
        fn merging_is_associative([a, b, c] in states()) {
            prop_assert_eq!(a.clone().merge(b.clone()).merge(c.clone()), a.merge(b.merge(c)));
        }

        #[test]
        fn merging_is_idempotent([a, b, _] in states()) {
            let both = a.clone().merge(b.clone());
            prop_assert_eq!(a.clone().merge(a.clone()), a);
            prop_assert_eq!(both.clone().merge(b), both);
        }
    }

    #[test]
    fn the_encoding_is_pinned() {
        let mut causal = Causal::default();
        causal.add(value(7, 300));
        let row = |state| hex::encode(pack(&Row { kind: Kind::ENTRY, key: b"/a".to_vec(), state }));
        assert_eq!(row(State::Causal(causal)), "9301c4022f6181a163928107018192070193cd012c07c4012c");
        assert_eq!(row(State::Latest(value(7, 1))), "9301c4022f6181a16c930107c40101");
    }
}
