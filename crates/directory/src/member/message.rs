//! What members say to each other. Raft's own encoding is not used: its decoder can overflow the stack, and
//! Raft panics on a message that breaks its assumptions, so each is checked here first.

use raft::eraftpb::{Message, MessageType};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::joining::{Card, Rank};
use super::log::Record;
use super::requests::{Reply, Request};
use super::snapshot::Page;
use crate::{Hash, Refusal};

/// No honest log gets this long, and below it nothing overflows.
pub(super) const MAX_NUMBER: u64 = 1 << 62;

/// One message between members.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub(super) from: u64,
    /// None for whichever member the machine has.
    pub(super) to: Option<u64>,
    /// None until the sender is in a group.
    pub(super) rank: Option<Rank>,
    pub(super) clock: u64,
    pub(super) body: Body,
    /// Whether a majority is likely to be made without it. Held back for a moment, it shares a call and a sync
    /// with later mail.
    #[serde(skip)]
    pub can_wait: bool,
}

impl Envelope {
    /// The number under which a host sends envelopes.
    pub const FORMAT: u32 = 1;

    /// Whether it costs a round trip if it overtakes another such envelope.
    pub fn is_ordered(&self) -> bool {
        matches!(&self.body, Body::Raft(step) if step.kind == Kind::Append)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Body {
    /// From a member that knows no leader.
    Knock(Card),
    /// The answer to a knock, or to mail from a group that must give way.
    Greeting(Card),
    /// To a witness that has the best copy, since nobody can log in there and ask it to recover.
    Recover,
    Raft(Step),
    Page(Page),
    Fetch {
        snapshot: Hash,
        offset: u64,
    },
    Ask(u64, Request),
    Reply(u64, Result<Reply, Refusal>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Append,
    Appended,
    Heartbeat,
    Alive,
    PreVote,
    PreVoted,
    Vote,
    Voted,
    TakeOver,
}

const KINDS: [(Kind, MessageType); 9] = [
    (Kind::Append, MessageType::MsgAppend),
    (Kind::Appended, MessageType::MsgAppendResponse),
    (Kind::Heartbeat, MessageType::MsgHeartbeat),
    (Kind::Alive, MessageType::MsgHeartbeatResponse),
    (Kind::PreVote, MessageType::MsgRequestPreVote),
    (Kind::PreVoted, MessageType::MsgRequestPreVoteResponse),
    (Kind::Vote, MessageType::MsgRequestVote),
    (Kind::Voted, MessageType::MsgRequestVoteResponse),
    (Kind::TakeOver, MessageType::MsgTimeoutNow),
];

/// A message of Raft's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Step {
    kind: Kind,
    term: u64,
    index: u64,
    log_term: u64,
    commit: u64,
    commit_term: u64,
    reject: bool,
    reject_hint: u64,
    context: ByteBuf,
    /// Those after `index`.
    entries: Vec<Record>,
}

impl Step {
    pub(super) fn from_message(message: Message) -> Option<Self> {
        let Message { term, index, log_term, commit, commit_term, reject, reject_hint, .. } = message;
        let &(kind, _) = KINDS.iter().find(|(_, known)| *known == message.msg_type)?;
        let (context, entries) =
            (message.context.to_vec().into(), message.entries.iter().map(Record::of).collect());
        Some(Self { kind, term, index, log_term, commit, commit_term, reject, reject_hint, context, entries })
    }

    /// None if no member could have sent it.
    pub(super) fn into_message(self, from: u64, to: u64) -> Option<Message> {
        let Self { kind, term, index, log_term, commit, commit_term, reject, reject_hint, context, entries } =
            self;
        let terms = [1, log_term].into_iter().chain(entries.iter().map(|record| record.0)).chain([term]);
        let is_sound = (1..MAX_NUMBER).contains(&term)
            && [index, commit, reject_hint].iter().all(|&number| number < MAX_NUMBER)
            && if kind == Kind::Append { terms.is_sorted() } else { entries.is_empty() };
        let &(_, msg_type) = KINDS.iter().find(|(known, _)| *known == kind).filter(|_| is_sound)?;
        let entries = (index + 1..).zip(entries).map(|(index, record)| record.into_entry(index)).collect();
        let context = context.into_vec().into();
        let message =
            Message { msg_type, from, to, term, index, log_term, entries, context, ..Message::default() };
        Some(Message { commit, commit_term, reject, reject_hint, ..message })
    }
}
