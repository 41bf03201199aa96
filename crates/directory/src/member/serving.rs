//! Requests, at the leader. Commands go into the log, and reads wait behind a barrier.
//!
//! None of this outlasts the term: whoever was asked asks the next leader again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use raft::eraftpb::{Entry, Message, MessageType};

use super::apply::Logged;
use super::clock::signed_at;
use super::message::Body;
use super::{ELECTION_TICKS, Member, Reply, Request};
use crate::evaluate::sift;
use crate::limits::RENEWAL;

use crate::records::{Authority, RelayKey, Row};
use crate::store::decode;
use crate::{Code, DeviceId, Fault, IdentityId, Refusal, Signed, Store, pack, view};

const MAX_IN_HAND: usize = 4096;
/// How long a machine that has said that it is leaving gets no vote.
const LEAVING_TICKS: u64 = 60 * ELECTION_TICKS;

/// The member that was asked, and its number for the request.
type Origin = (u64, u64);

/// Reads that came together. They are answered once a majority has confirmed, after they came, that this
/// member still leads, and all that was committed by then has been applied and made durable.
struct Barrier {
    is_confirmed: bool,
    index: u64,
    reads: Vec<(Origin, Request)>,
    /// Requests from keys that seemed to have no authority. They are not worth a write unless that is wrong.
    doubted: Vec<(Origin, Request)>,
}

#[derive(Default)]
pub(super) struct Serving {
    term: u64,
    in_hand: BTreeSet<Origin>,
    fresh: Vec<(Origin, Request)>,
    /// By index, with the time of ingress.
    proposed: BTreeMap<u64, (Origin, u64, Arc<Signed>)>,
    barriers: BTreeMap<u64, Barrier>,
    barriers_raised: u64,
    vacating: Vec<(Origin, String)>,
    /// The host's clock when requests last came, and the time that this member made of it.
    pub(super) looked: Option<(u64, u64)>,
    /// The machines that have said that they are leaving, and until which tick that is believed.
    pub(super) leaving: BTreeMap<String, u64>,
}

impl Serving {
    /// The command that this member put in `entry`, already parsed.
    pub(super) fn proposed(&mut self, entry: &Entry) -> Option<(Origin, u64, Arc<Signed>)> {
        self.proposed.remove(&entry.index).filter(|_| entry.term == self.term)
    }

    pub(super) fn confirm(&mut self, context: &[u8], index: u64) {
        let number = context.try_into().map(u64::from_be_bytes);
        if let Some(barrier) = number.ok().and_then(|number| self.barriers.get_mut(&number)) {
            (barrier.is_confirmed, barrier.index) = (true, barrier.index.max(index));
        }
    }
}

impl<S: Store> Member<S> {
    pub(super) fn take(&mut self, from: u64, ticket: u64, request: Request) {
        self.wake();
        if self.is_serving()
            && self.serving.in_hand.len() < MAX_IN_HAND
            && self.serving.in_hand.insert((from, ticket))
        {
            self.serving.fresh.push(((from, ticket), request));
        }
    }

    pub(super) fn reply(&mut self, origin: Origin, reply: Result<Reply, Refusal>) {
        self.serving.in_hand.remove(&origin);
        match origin {
            (member, ticket) if member == self.disk.own.id => self.conclude(ticket, reply),
            (member, ticket) => self.send(member, Body::Reply(ticket, reply)),
        }
    }

    pub(super) fn serve(&mut self) -> Result<(), Fault> {
        // Until it has applied an entry of its own term, a leader does not know what is committed.
        if !self.is_serving() || !self.node.raft.apply_to_current_term() {
            return Ok(());
        }
        self.lower_barriers()?;
        if self.node.raft.lead_transferee.is_none() && !self.serving.fresh.is_empty() {
            self.begin()?;
        }
        self.finish_vacating();
        Ok(())
    }

    /// Whether this member leads. Forgets what it had in hand from another term.
    fn is_serving(&mut self) -> bool {
        let term = if self.leads() { self.node.raft.term } else { 0 };
        if self.serving.term != term {
            self.serving =
                Serving { term, barriers_raised: self.serving.barriers_raised, ..Serving::default() };
        }
        self.leads()
    }

    /// Starts all fresh requests with one proposal and one barrier.
    fn begin(&mut self) -> Result<(), Fault> {
        let (last, mut entries) = (self.node.raft.raft_log.last_index(), Vec::new());
        let mut barrier = Barrier { is_confirmed: false, index: 0, reads: Vec::new(), doubted: Vec::new() };
        let now = self.look_at_clock();
        for (origin, request) in std::mem::take(&mut self.serving.fresh) {
            if self.lacks_authority(&request)?.is_some() {
                barrier.doubted.push((origin, request));
            } else if let Some(refusal) = self.skew_of(&request, now) {
                self.reply(origin, Err(refusal));
            } else if let Request::Command(signed) = &request {
                let ingress = self.ingress(now, signed_at(&request).is_some());
                entries.push(Logged::Command(ingress, signed.bytes.clone().into()));
                self.serving.proposed.insert(last + entries.len() as u64, (origin, ingress, signed.clone()));
            } else if let Request::Vacate(host) = request {
                self.serving.leaving.insert(host.clone(), self.ticks + LEAVING_TICKS);
                self.serving.vacating.push((origin, host));
            } else {
                barrier.reads.push((origin, request));
            }
        }
        // A device that has read that a lease ran out must never be told otherwise by a slower clock.
        // A member's own read makes do with a time that is a little old, and so seldom costs a write.
        let reads = || barrier.reads.iter().map(|(_, request)| request);
        let ingress = self.ingress(now, reads().any(|it| signed_at(it).is_some()));
        let slack = reads().map(|it| if matches!(it, Request::Query(..)) { 0 } else { RENEWAL }).min();
        if slack.is_some_and(|slack| ingress > self.disk.progress.time.saturating_add(slack)) {
            entries.push(Logged::Time(ingress));
            barrier.index = last + entries.len() as u64;
        }
        if !entries.is_empty() {
            let entries =
                entries.iter().map(|it| Entry { data: pack(it).into(), ..Entry::default() }).collect();
            let (msg_type, from) = (MessageType::MsgPropose, self.disk.own.id);
            if self.node.raft.step(Message { msg_type, from, entries, ..Message::default() }).is_err() {
                self.serving =
                    Serving { barriers_raised: self.serving.barriers_raised, ..Serving::default() };
                return Ok(());
            }
        }
        if !(barrier.reads.is_empty() && barrier.doubted.is_empty()) {
            self.serving.barriers_raised += 1;
            self.node.read_index(self.serving.barriers_raised.to_be_bytes().to_vec());
            self.serving.barriers.insert(self.serving.barriers_raised, barrier);
        }
        Ok(())
    }

    fn lower_barriers(&mut self) -> Result<(), Fault> {
        let applied = self.disk.progress.applied;
        let passed = self.serving.barriers.extract_if(.., |_, it| it.is_confirmed && it.index <= applied);
        for (_, Barrier { reads, doubted, .. }) in passed.collect::<Vec<_>>() {
            for (origin, request) in reads {
                let reply = self.read(&request)?;
                self.reply(origin, reply);
            }
            for (origin, request) in doubted {
                match self.lacks_authority(&request)? {
                    // What is left of a purged identity still tells its devices that it is gone.
                    Some(_) if matches!(request, Request::Query(..)) => {
                        let reply = self.read(&request)?;
                        self.reply(origin, reply);
                    }
                    Some(code) => self.reply(origin, Err(code.into())),
                    None => self.serving.fresh.push((origin, request)),
                }
            }
        }
        Ok(())
    }

    /// Answers from this member's rows.
    pub(super) fn read(&mut self, request: &Request) -> Result<Result<Reply, Refusal>, Fault> {
        let now = self.disk.progress.time;
        let rows = self.disk.durable_rows()?;
        let view = match request {
            Request::Query(sender, query) => view::query(rows, sender, query, now),
            Request::Survey(survey) => view::survey(rows, survey, now),
            _ => Err(Code::BadRequest.into()),
        };
        Ok(sift(view)?.map(Reply::View).map_err(Refusal::from))
    }

    fn finish_vacating(&mut self) {
        if !self.serving.leaving.is_empty() {
            // A machine that stays after all must get its vote back.
            self.wake();
        }
        let (seating, serving) = (&self.disk.seating, &mut self.serving);
        let votes =
            |host: &str| seating.voters().any(|id| seating.seat(id).is_some_and(|seat| seat.host == host));
        let is_member =
            |host: &String| *host == self.settings.host || self.roster.iter().any(|it| it.contains_key(host));
        serving.leaving.retain(|host, until| self.ticks < *until && is_member(host));
        let is_stuck = |host: &String| is_member(host) && !serving.leaving.contains_key(host);
        let over = serving.vacating.extract_if(.., |(_, host)| !votes(host) || is_stuck(host));
        for (origin, is_done) in over.map(|(origin, host)| (origin, !votes(&host))).collect::<Vec<_>>() {
            self.reply(origin, if is_done { Ok(Reply::Done) } else { Err(Code::Unavailable.into()) });
        }
    }

    /// Why the key behind a request may do nothing at all, as far as this member has applied.
    fn lacks_authority(&self, request: &Request) -> Result<Option<Code>, Fault> {
        let (identity, device): (IdentityId, DeviceId) = match request {
            Request::Command(signed) if !signed.is_authentic => return Ok(Some(Code::Unauthorized)),
            Request::Command(signed) => (signed.command.identity, signed.actor),
            Request::Query(sender, _) => (sender.identity(), sender.device()),
            _ => return Ok(None),
        };
        let key = Authority::key(identity, device);
        Ok(match self.disk.get(&key)? {
            Some(row) => decode::<Authority>(&key, &row)?.revoked.then_some(Code::Revoked),
            None => self.disk.get(&RelayKey::shared_key(device))?.is_none().then_some(Code::Unauthorized),
        })
    }
}
