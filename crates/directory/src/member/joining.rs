//! How a member finds its group, founds one, or gives way to another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::apply::Logged;
use super::disk::Group;
use super::log::{Log, Position, is_seating};
use super::message::Body;
use super::seating::{Seat, Seating};
use super::{ELECTION_TICKS, Envelope, Halt, Liveness, Member, start_raft};
use crate::{Code, Key, Refusal, Store, witness};

const FIRST_EPOCH: u64 = 1;
/// The longest pause between knocks.
const KNOCK_TICKS: u64 = 4 * ELECTION_TICKS;

/// Where two groups meet, the members of the lesser start over. One that holds nothing is always the lesser.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Rank {
    has_identities: bool,
    group: Group,
}

/// What a member says of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Card {
    anchor: Key,
    effects: Key,
    /// The machine that it would have found a group.
    founder: String,
    last: Position,
}

/// The member on another machine, as last heard.
pub(super) struct Peer {
    id: u64,
    rank: Option<Rank>,
    card: Option<Card>,
    /// The tick at which it was.
    pub(super) heard: u64,
    /// What its clock said then.
    pub(super) clock: u64,
}

impl<S: Store> Member<S> {
    pub(super) fn rank(&self) -> Option<Rank> {
        self.disk.own.group.map(|group| Rank { has_identities: self.disk.has_identities, group })
    }

    /// None for a machine that is not in the cluster.
    pub(super) fn liveness(&self, host: &str) -> Option<Liveness> {
        if host == self.settings.host {
            Some(Liveness::Online)
        } else {
            self.roster.as_ref()?.get(host).copied()
        }
    }

    pub(super) fn host_of(&self, id: u64) -> Option<&str> {
        let heard = || self.peers.iter().find(|(_, peer)| peer.id == id).map(|(host, _)| host.as_str());
        self.disk.seating.seat(id).map(|seat| seat.host.as_str()).or_else(heard)
    }

    /// Whether another member has since spoken from the seat's machine.
    pub(super) fn is_replaced(&self, seat: &Seat) -> bool {
        let latest = self.peers.get(&seat.host).map(|peer| peer.id);
        (seat.host == self.settings.host)
            .then_some(self.disk.own.id)
            .or(latest)
            .is_some_and(|id| id != seat.id)
    }

    /// Followers seldom hear from each other. A seat that is new is later news of its machine than they have.
    pub(super) fn forget_predecessors(&mut self, next: &Seating) {
        for seat in next.seats.iter().filter(|seat| self.disk.seating.seat(seat.id).is_none()) {
            self.peers.retain(|host, peer| *host != seat.host || peer.id == seat.id);
        }
    }

    /// A member that has knocked and has no seat.
    pub(super) fn newcomer(&self) -> Option<Seat> {
        self.peers.iter().find_map(|(host, peer)| {
            let is_free = peer.rank.is_none_or(|rank| Some(rank.group) == self.disk.own.group);
            let card = peer.card.as_ref().filter(|_| is_free && self.disk.seating.seat(peer.id).is_none())?;
            Some(Seat {
                id: peer.id,
                host: host.clone(),
                anchor: card.anchor,
                effects: card.effects,
                votes: false,
            })
        })
    }

    /// Whether nothing would be lost with this copy.
    pub(super) fn is_empty(&self) -> bool {
        !self.disk.has_identities
            && !self.node.store().after(self.disk.progress.applied).any(Logged::is_command)
    }

    pub(super) fn follow_roster(&mut self, roster: BTreeMap<String, Liveness>) -> Result<(), Halt> {
        if self.roster.as_ref() == Some(&roster) {
            return Ok(());
        }
        self.peers.retain(|host, _| roster.contains_key(host));
        self.roster = Some(roster);
        // Under a leader that is there, the change is the leader's business.
        let leader = self.leader().and_then(|id| self.host_of(id)).and_then(|host| self.liveness(host));
        if self.leads() || leader != Some(Liveness::Online) {
            self.wake();
        }
        self.adrift = 0;
        self.seek_group()
    }

    /// Notes who has written, and returns the body if it is for this member from its own group.
    pub(super) fn admit(&mut self, host: &str, envelope: Envelope) -> Result<Option<Body>, Halt> {
        let Envelope { from, to, rank, clock, body, .. } = envelope;
        if self.liveness(host).is_none()
            || host == self.settings.host
            || [0, self.disk.own.id].contains(&from)
        {
            return Ok(None);
        }
        let card = match &body {
            Body::Knock(card) | Body::Greeting(card) => Some(card.clone()),
            _ => self.peers.remove(host).filter(|known| known.id == from).and_then(|known| known.card),
        };
        let peer = Peer { id: from, rank, card, heard: self.ticks, clock };
        self.peers.insert(host.to_owned(), peer);

        let is_for_me = to == Some(self.disk.own.id);
        let is_foreign = match (self.rank(), rank) {
            (Some(own), Some(other)) if own.group != other.group && own < other => {
                return Err(Halt::StartOver("the directory has been recovered on another machine"));
            }
            (None, Some(other)) if is_for_me && matches!(body, Body::Raft(_) | Body::Page(_)) => {
                self.disk.set_group(other.group);
                false
            }
            (Some(own), Some(other)) => own.group != other.group,
            _ => true,
        };
        if is_for_me && (!is_foreign || matches!(body, Body::Recover)) {
            return Ok(Some(body));
        }
        if !matches!(body, Body::Greeting(_)) {
            self.post(host.to_owned(), None, Body::Greeting(self.card()));
        }
        // The leader has a seat to give, and a follower may find that there is no leader.
        if matches!(body, Body::Knock(_)) {
            self.wake();
        }
        Ok(None)
    }

    /// While no leader is known: knocks, less and less often, and founds a group where nobody has one.
    pub(super) fn seek_group(&mut self) -> Result<(), Halt> {
        let Some(roster) = self.roster.as_ref().filter(|_| self.leader().is_none()) else {
            self.adrift = 0;
            return Ok(());
        };
        let is_blank = |host| {
            let peer = self
                .peers
                .get(host)
                .filter(|peer| peer.rank.is_none() && peer.heard + KNOCK_TICKS >= self.ticks);
            peer.and_then(|peer| peer.card.as_ref()).is_some_and(|card| card.founder == self.settings.host)
        };
        if self.disk.own.group.is_none()
            && self.founder() == self.settings.host
            && roster.keys().all(is_blank)
        {
            return self.go_alone(FIRST_EPOCH);
        } else if self.is_orphaned() && self.is_empty() {
            return Err(Halt::StartOver("it holds nothing, and its voters have left"));
        }
        let pause = (self.adrift / 2).next_power_of_two().clamp(ELECTION_TICKS / 2, KNOCK_TICKS);
        if self.adrift.is_multiple_of(pause) {
            self.knock();
        }
        self.adrift += 1;
        Ok(())
    }

    /// Whether no leader can ever be heard from again.
    fn is_orphaned(&self) -> bool {
        let seating = &self.disk.seating;
        if seating.seats.is_empty() {
            // Its leader went before it had sent anything.
            self.disk.own.group.is_some() && self.adrift > KNOCK_TICKS
        } else {
            !seating.has_majority(|seat| self.liveness(&seat.host).is_some() && !self.is_replaced(seat))
        }
    }

    pub(super) fn knock(&mut self) {
        let (card, hosts) =
            (self.card(), self.roster.iter().flat_map(BTreeMap::keys).cloned().collect::<Vec<_>>());
        hosts.into_iter().for_each(|host| self.post(host, None, Body::Knock(card.clone())));
    }

    /// Goes on alone, unless a majority answers or another machine has a better copy.
    pub(super) fn recover(&mut self) -> Result<Result<(), Refusal>, Halt> {
        let own = (self.rank(), self.node.store().last());
        let heard = || {
            let recent = self.peers.iter().filter(|(_, peer)| peer.heard + 3 * ELECTION_TICKS >= self.ticks);
            recent.filter_map(|(host, peer)| Some((host, peer.rank, peer.card.as_ref()?)))
        };
        let is_heard =
            |seat: &Seat| seat.host == self.settings.host || heard().any(|(host, ..)| *host == seat.host);
        let has_majority = self.disk.seating.has_majority(|seat| is_heard(seat) && !self.is_replaced(seat));
        let best = heard().max_by_key(|(host, rank, card)| (*rank, card.last, *host != witness::HOST));
        let better = best.filter(|(_, rank, card)| (*rank, card.last) > own).map(|(host, ..)| host.clone());
        Ok(if has_majority || self.leader().is_some() {
            Err(Refusal::new(
                Code::Conflict,
                "a majority of the directory's voters answers; there is nothing to recover",
            ))
        } else if better.as_deref() == Some(witness::HOST) {
            let id = self.peers.get(witness::HOST).map(|peer| peer.id);
            self.post(witness::HOST.to_owned(), id, Body::Recover);
            Err(Refusal::new(
                Code::Unavailable,
                "the witness has the newest copy of the directory, and has been asked to go on from it; \
                 see `covey directory status` in a moment",
            ))
        } else if let Some(host) = better {
            Err(Refusal::new(
                Code::Conflict,
                format!("node {host} has a newer copy of the directory; recover there"),
            ))
        } else {
            let epochs = self
                .peers
                .values()
                .map(|peer| peer.rank)
                .chain([own.0])
                .flatten()
                .map(|rank| rank.group.epoch);
            Ok(self.go_alone(epochs.max().unwrap_or(FIRST_EPOCH).saturating_add(1))?)
        })
    }

    /// Becomes the only member of a new group, with all that it has.
    fn go_alone(&mut self, epoch: u64) -> Result<(), Halt> {
        // Any of the entries that it does not know to be committed may have been acknowledged.
        let tail = self.node.store().after(self.disk.progress.applied).filter(|entry| !is_seating(entry));
        for entry in tail.cloned().collect::<Vec<_>>() {
            self.apply_logged(&entry)?;
        }
        let (Card { anchor, effects, last, .. }, host) = (self.card(), self.settings.host.clone());
        let seats = vec![Seat { id: self.disk.own.id, host, anchor, effects, votes: true }];
        self.reseat(Seating { seats, outgoing: Vec::new() });
        self.disk.set_group(Group { epoch, id: self.settings.draw_number(("group", epoch)) });
        // The log begins after an entry that nobody has, so every other member starts from a snapshot.
        let base = Position { term: self.node.raft.term + 1, index: last.index + 1 };
        self.disk.restart_log(base);
        (self.disk.progress.term, self.disk.progress.vote) = (base.term, raft::INVALID_ID);
        self.disk.commit()?;
        let log = Log::new(self.disk.progress.hard_state(), self.disk.seating.conf_state(), base);
        self.node = start_raft(&self.settings, &self.disk, log)?;
        self.withdraw_snapshot();
        self.wake();
        self.knock();
        Ok(())
    }

    /// Never a witness.
    fn founder(&self) -> &str {
        let hosts = self.roster.iter().flat_map(BTreeMap::keys).chain([&self.settings.host]);
        hosts.filter(|host| *host != witness::HOST).min().map_or("", String::as_str)
    }

    fn card(&self) -> Card {
        let (anchor, effects) = (self.anchor().key(), self.effects().key());
        let (founder, last) = (self.founder().to_owned(), self.node.store().last());
        Card { anchor, effects, founder, last }
    }
}
