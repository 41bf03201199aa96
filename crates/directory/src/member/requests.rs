//! Requests, at the member that was asked. It passes each to the leader, again whenever that changes or
//! stays silent, until there is a reply or its patience ends. Asking twice is harmless.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::message::Body;
use super::{ELECTION_TICKS, Halt, Member, Output};
use crate::{Answer, Code, Query, Refusal, Sender, Signed, Store, Survey, View};

const MAX_WAITING: usize = 1024;

/// What a member can be asked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    /// To commit a command. The reply is an [`Answer`].
    Command(#[serde(with = "as_sent")] Arc<Signed>),
    /// To read as a device. The reply is a [`View`].
    Query(Sender, Query),
    /// To read as a member. Likewise.
    Survey(Survey),
    /// To move the vote of a machine that is about to leave.
    Vacate(String),
    /// To go on alone from this member's copy, because the majority is lost for good.
    Recover,
}

/// What a [`Request`] comes to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The evaluator's verdict.
    Answer(Answer),
    /// What was read.
    View(View),
    /// There is no more to say.
    Done,
}

mod as_sent {
    use std::sync::Arc;

    use serde::de::Error as _;
    use serde::{Deserializer, Serializer};

    use crate::Signed;

    pub(super) fn serialize<S: Serializer>(signed: &Signed, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(&signed.bytes)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<Signed>, D::Error> {
        Signed::parse(serde_bytes::deserialize(from)?).map(Arc::new).map_err(D::Error::custom)
    }
}

struct Asked {
    request: Request,
    since: u64,
    /// The leader's term, and the tick, when it was last passed on.
    passed: Option<(u64, u64)>,
}

pub(super) struct Waiting {
    /// Added to the host's numbers, so that a late reply to an earlier process matches no request of this one.
    offset: u64,
    asked: BTreeMap<u64, Asked>,
}

impl Waiting {
    pub(super) fn new(offset: u64) -> Self {
        Self { offset, asked: BTreeMap::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.asked.is_empty()
    }
}

impl<S: Store> Member<S> {
    pub(super) fn ask(&mut self, number: u64, request: Request) -> Result<(), Halt> {
        self.wake();
        let early = match &request {
            _ if self.waiting.asked.len() >= MAX_WAITING => Some(Err(Code::TooMany.into())),
            Request::Command(signed)
                if !signed.is_authentic || signed.command.cluster != self.settings.cluster =>
            {
                Some(Err(Code::Unauthorized.into()))
            }
            Request::Query(..) if self.settings.skips_barrier => Some(self.read(&request)?),
            Request::Recover => {
                self.knock();
                None
            }
            _ => None,
        };
        match early {
            Some(reply) => self.outputs.push(Output::Reply(number, Box::new(reply))),
            None => {
                let asked = Asked { request, since: self.ticks, passed: None };
                self.waiting.asked.insert(number.wrapping_add(self.waiting.offset), asked);
            }
        }
        Ok(())
    }

    pub(super) fn forward(&mut self) {
        let (Some(leader), term, now) = (self.leader(), self.node.raft.term, self.ticks) else { return };
        let mut due = Vec::new();
        for (&ticket, asked) in &mut self.waiting.asked {
            let is_on_its_way = asked.passed.is_some_and(|(to, at)| to == term && now < at + ELECTION_TICKS);
            if !is_on_its_way && !matches!(asked.request, Request::Recover) {
                asked.passed = Some((term, now));
                due.push((ticket, asked.request.clone()));
            }
        }
        for (ticket, request) in due {
            match self.leads() {
                true => self.take(leader, ticket, request),
                false => self.send(leader, Body::Ask(ticket, request)),
            }
        }
    }

    pub(super) fn conclude(&mut self, ticket: u64, reply: Result<Reply, Refusal>) {
        if self.waiting.asked.remove(&ticket).is_some() {
            self.outputs.push(Output::Reply(ticket.wrapping_sub(self.waiting.offset), Box::new(reply)));
        }
    }

    /// Ends the requests whose time is up.
    pub(super) fn tend_requests(&mut self) -> Result<(), Halt> {
        let is_over = |asked: &Asked| match asked.request {
            // Long enough for an election, and for the others to answer a knock.
            Request::Recover => self.ticks >= asked.since + 3 * ELECTION_TICKS,
            _ => self.ticks >= asked.since + self.settings.patience,
        };
        let over = self.waiting.asked.iter().filter(|(_, asked)| is_over(asked));
        for (ticket, request) in
            over.map(|(&ticket, asked)| (ticket, asked.request.clone())).collect::<Vec<_>>()
        {
            let reply = match request {
                Request::Recover => self.recover()?.map(|()| Reply::Done),
                Request::Vacate(_) if self.leader().is_some() => Err(Refusal::new(
                    Code::Unavailable,
                    "no other machine can take over its vote in the directory; start one that is off",
                )),
                _ => Err(Refusal::new(Code::Unavailable, self.why_silent())),
            };
            self.conclude(ticket, reply);
        }
        Ok(())
    }

    fn why_silent(&self) -> String {
        let cause = match self.disk.seating.voters().count() {
            0 => "this node has found no majority of the directory yet".to_owned(),
            1 => "the directory has no majority: its only voter does not answer".to_owned(),
            voters => format!(
                "the directory has no majority: fewer than {} of its {voters} voters answer",
                voters / 2 + 1
            ),
        };
        format!("{cause}; start the machines that are off, or see `covey directory status` on a node")
    }
}
