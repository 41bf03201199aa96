//! What a member knows of its group. It is for showing: only a reply is sure to be current.

use serde::{Deserialize, Serialize};

use super::Member;
use crate::Store;

/// A member's own view.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The machine whose member it follows, or its own.
    pub leader: Option<String>,
    /// Whether it leads, and has applied an entry of its own term.
    pub is_leader: bool,
    /// Raft's term.
    pub term: u64,
    /// The index of the last entry that it has applied.
    pub applied: u64,
    /// Empty until it has been given one.
    pub seats: Vec<SeatView>,
    /// Whether it knows of no identity.
    pub is_empty: bool,
    /// Why its host has stopped it.
    pub fault: Option<String>,
}

/// One seat in the group. For a moment a machine can have two: that of a store that it lost, and a new one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeatView {
    /// The id of its machine.
    pub host: String,
    /// Whether it is a voter's, or a learner's.
    pub votes: bool,
    /// Whether the store that it was given to is known to be gone.
    pub is_lost: bool,
}

impl<S: Store> Member<S> {
    /// See [`Status`].
    pub fn status(&self) -> Status {
        let seating = &self.disk.seating;
        let seats = seating.seats.iter().map(|seat| SeatView {
            host: seat.host.clone(),
            // In the middle of a change, the smaller of the two claims is the one to rely on.
            votes: seat.votes && (seating.outgoing.is_empty() || seating.outgoing.contains(&seat.id)),
            is_lost: self.is_replaced(seat),
        });
        Status {
            leader: self.leader().and_then(|id| self.host_of(id)).map(str::to_owned),
            is_leader: self.leads() && self.node.raft.apply_to_current_term(),
            term: self.node.raft.term,
            applied: self.disk.progress.applied,
            seats: seats.collect(),
            is_empty: self.is_empty(),
            fault: None,
        }
    }
}
