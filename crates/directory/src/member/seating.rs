//! Who is in the group, and who of them votes.

use std::collections::BTreeSet;

use raft::eraftpb::{ConfChangeSingle, ConfChangeTransition, ConfChangeType, ConfChangeV2, ConfState};
use serde::{Deserialize, Serialize};

use crate::{Key, Role, witness};

/// One member's place. A machine that lost its store gets another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seat {
    pub(super) id: u64,
    pub(super) host: String,
    pub(super) anchor: Key,
    pub(super) effects: Key,
    pub(super) votes: bool,
}

impl Seat {
    pub(super) fn is_witness(&self) -> bool {
        self.host == witness::HOST
    }
}

/// Every entry that changes it holds all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seating {
    pub(super) seats: Vec<Seat>,
    /// While the voters change, the earlier ones. A majority of both is needed until the next entry.
    pub(super) outgoing: Vec<u64>,
}

impl Seating {
    pub(super) fn seat(&self, id: u64) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.id == id)
    }

    /// Those whose votes are needed, the outgoing ones too.
    pub(super) fn voters(&self) -> impl Iterator<Item = u64> {
        self.seats.iter().filter(|seat| seat.votes || self.outgoing.contains(&seat.id)).map(|seat| seat.id)
    }

    /// Whether the seats that pass `counts` could commit an entry.
    pub(super) fn has_majority(&self, counts: impl Fn(&Seat) -> bool) -> bool {
        let among = |is_voter: &dyn Fn(&&Seat) -> bool| {
            let voters = || self.seats.iter().filter(is_voter);
            2 * voters().filter(|seat| counts(seat)).count() > voters().count()
        };
        among(&|seat| seat.votes)
            && (self.outgoing.is_empty() || among(&|seat| self.outgoing.contains(&seat.id)))
    }

    /// Whether Raft can be given it.
    pub(super) fn is_sound(&self) -> bool {
        let ids: BTreeSet<_> =
            self.seats.iter().map(|seat| seat.id).filter(|&id| id != raft::INVALID_ID).collect();
        ids.len() == self.seats.len()
            && (ids.is_empty() || self.seats.iter().any(|seat| seat.votes))
            && self.outgoing.iter().filter(|id| ids.contains(id)).collect::<BTreeSet<_>>().len()
                == self.outgoing.len()
    }

    /// The keys that the seats give a role in the evaluator.
    pub(super) fn keys(&self) -> impl Iterator<Item = (Key, Role)> {
        self.seats.iter().flat_map(|seat| [(seat.anchor, Role::Anchor), (seat.effects, Role::Effects)])
    }

    pub(super) fn conf_state(&self) -> ConfState {
        let ids =
            |is_one: &dyn Fn(&&Seat) -> bool| self.seats.iter().filter(is_one).map(|seat| seat.id).collect();
        ConfState {
            voters: ids(&|seat| seat.votes),
            voters_outgoing: self.outgoing.clone(),
            learners: ids(&|seat| !seat.votes && !self.outgoing.contains(&seat.id)),
            learners_next: ids(&|seat| !seat.votes && self.outgoing.contains(&seat.id)),
            ..ConfState::default()
        }
    }

    /// The step from this seating to `next`, in Raft's terms.
    pub(super) fn change_to(&self, next: &Self) -> ConfChangeV2 {
        let single = |change_type, seat: &Seat| ConfChangeSingle {
            change_type,
            node_id: seat.id,
            ..Default::default()
        };
        let changed = next.seats.iter().filter(|seat| self.seat(seat.id) != Some(seat)).map(|seat| {
            single(if seat.votes { ConfChangeType::AddNode } else { ConfChangeType::AddLearnerNode }, seat)
        });
        let removed = self.seats.iter().filter(|seat| next.seat(seat.id).is_none());
        ConfChangeV2 {
            transition: match next.outgoing.is_empty() {
                true => ConfChangeTransition::Auto,
                false => ConfChangeTransition::Explicit,
            },
            changes: changed.chain(removed.map(|seat| single(ConfChangeType::RemoveNode, seat))).collect(),
            ..ConfChangeV2::default()
        }
    }
}
