//! The leader's next step towards the seating that the cluster should have: three voters where there are
//! three machines, else one, and everyone else a learner. A witness counts as a machine, but votes only for
//! want of a third node, and leads only until a node can.

use raft::eraftpb::ConfChangeTransition;

use super::seating::{Seat, Seating};
use super::{ELECTION_TICKS, Liveness, Member};
use crate::{Store, pack};

/// A learner within this many entries of the commit has caught up.
const NEAR: u64 = 64;

/// How a seat's member is doing, from the best to the worst for a vote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Leads,
    CaughtUp,
    Lagging,
    Offline,
    /// Its machine has a new member now.
    Replaced,
    /// Its machine is about to leave the cluster.
    Leaving,
    /// Its machine is not in the cluster.
    Gone,
}

#[derive(Debug, PartialEq, Eq)]
enum Move {
    Reseat(Seating),
    HandOver(u64),
}

fn plan(
    seating: &Seating,
    newcomer: Option<Seat>,
    shape: impl Fn(&Seat) -> Shape,
    leader: u64,
) -> Option<Move> {
    let reseat = |seats| Some(Move::Reseat(Seating { seats, outgoing: Vec::new() }));
    let seats = || seating.seats.iter();
    let is_spent = |seat: &&Seat| !seat.votes && matches!(shape(seat), Shape::Replaced | Shape::Gone);
    if !seating.outgoing.is_empty() {
        return reseat(seating.seats.clone());
    } else if let Some(newcomer) = newcomer {
        return reseat(seats().cloned().chain([newcomer]).collect());
    } else if let Some(spent) = seats().find(is_spent) {
        return reseat(seats().filter(|seat| seat.id != spent.id).cloned().collect());
    }

    // A voter keeps its vote until it has been away for long; a learner gets one only once it has caught up.
    let mut fit: Vec<_> = seats()
        .filter(|seat| shape(seat) <= if seat.votes { Shape::Offline } else { Shape::CaughtUp })
        .collect();
    fit.sort_by_key(|seat| (shape(seat) == Shape::Offline, seat.is_witness(), !seat.votes, shape(seat)));
    let machines = seats().filter(|seat| shape(seat) <= Shape::Offline).count();
    let loses_a_voter = seats().any(|seat| seat.votes && shape(seat) >= Shape::Leaving);
    let chosen: Vec<_> = match fit.iter().find(|seat| !seat.is_witness() && shape(seat) <= Shape::CaughtUp)? {
        heir if heir.id != leader && heir.votes => return Some(Move::HandOver(heir.id)),
        // No node that votes can take over, so the heir needs a vote first.
        heir if heir.id != leader => vec![leader, heir.id],
        _ if fit.len() >= 3 => fit[..3].iter().map(|seat| seat.id).collect(),
        _ if machines < 3 || loses_a_voter => vec![leader],
        _ => return None,
    };
    let next: Vec<_> =
        seats().map(|seat| Seat { votes: chosen.contains(&seat.id), ..seat.clone() }).collect();
    (next != seating.seats)
        .then(|| Move::Reseat(Seating { seats: next, outgoing: seating.voters().collect() }))
}

impl<S: Store> Member<S> {
    pub(super) fn tend_seats(&mut self) {
        let raft = &self.node.raft;
        if !self.leads() || self.roster.is_none() || raft.has_pending_conf() || raft.lead_transferee.is_some()
        {
            return;
        }
        match plan(&self.disk.seating, self.newcomer(), |seat| self.shape(seat), raft.id) {
            None => {}
            Some(Move::HandOver(heir)) => self.node.transfer_leader(heir),
            Some(Move::Reseat(next)) => {
                let change = self.disk.seating.change_to(&next);
                debug_assert!(
                    change.transition == ConfChangeTransition::Explicit || change.changes.len() <= 1
                );
                // One that is dropped is planned again at the next tick.
                let _ = self.node.propose_conf_change(pack(&next), change);
                self.wake();
            }
        }
    }

    fn shape(&self, seat: &Seat) -> Shape {
        let raft = &self.node.raft;
        let matched = raft.prs().get(seat.id).map_or(0, |progress| progress.matched);
        let is_near = matched > 0 && matched + NEAR >= raft.raft_log.committed;
        let is_heard =
            self.peers.get(&seat.host).is_some_and(|peer| peer.heard + ELECTION_TICKS >= self.ticks);
        match self.liveness(&seat.host) {
            None => Shape::Gone,
            _ if self.is_replaced(seat) => Shape::Replaced,
            _ if self.serving.leaving.contains_key(&seat.host) => Shape::Leaving,
            _ if seat.id == raft.id => Shape::Leads,
            _ if is_near && is_heard => Shape::CaughtUp,
            Some(Liveness::Offline) => Shape::Offline,
            _ => Shape::Lagging,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Shape::{CaughtUp, Gone, Lagging, Leads, Leaving, Offline, Replaced};
    use super::*;
    use crate::Key;

    /// The move of the first seat's member, as the ids of the next voters or as a hand-over.
    fn next(members: &[(bool, Shape)]) -> Option<Result<Vec<u64>, u64>> {
        let seat = |(id, &(votes, _))| Seat {
            id,
            host: String::new(),
            anchor: Key([0; 32]),
            effects: Key([0; 32]),
            votes,
        };
        let seating = Seating { seats: (1..).zip(members).map(seat).collect(), outgoing: Vec::new() };
        plan(&seating, None, |seat| members[seat.id as usize - 1].1, 1).map(|step| match step {
            Move::Reseat(next) => Ok(next.conf_state().voters),
            Move::HandOver(heir) => Err(heir),
        })
    }

    #[test]
    fn two_machines_have_one_voter_and_three_have_three_once_all_have_caught_up() {
        assert_eq!(next(&[(true, Leads), (false, CaughtUp)]), None);
        assert_eq!(next(&[(true, Leads), (false, CaughtUp), (false, Lagging)]), None);
        assert_eq!(next(&[(true, Leads), (false, CaughtUp), (false, CaughtUp)]), Some(Ok(vec![1, 2, 3])));
        assert_eq!(next(&[(true, Leads), (true, Lagging), (true, CaughtUp), (false, CaughtUp)]), None);
    }

    #[test]
    fn an_absent_voter_is_swapped_for_another_and_never_just_dropped() {
        for absent in [Offline, Replaced] {
            assert_eq!(next(&[(true, Leads), (true, absent), (true, CaughtUp), (false, Lagging)]), None);
            assert_eq!(
                next(&[(true, Leads), (true, absent), (true, Lagging), (false, CaughtUp)]),
                Some(Ok(vec![1, 3, 4]))
            );
        }
        assert_eq!(next(&[(true, Leads), (true, Offline), (true, CaughtUp)]), None);
    }

    #[test]
    fn a_machine_that_leaves_passes_on_its_vote() {
        assert_eq!(next(&[(true, Leads), (true, Gone), (true, CaughtUp)]), Some(Ok(vec![1])));
        assert_eq!(next(&[(true, Leaving), (true, Lagging), (true, CaughtUp)]), Some(Err(3)));
        assert_eq!(next(&[(true, Leaving), (false, CaughtUp)]), Some(Ok(vec![1, 2])));
        assert_eq!(next(&[(true, Leaving), (false, Lagging)]), None);
    }
}
