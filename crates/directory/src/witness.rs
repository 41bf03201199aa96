//! The witness: a hosted member that a cluster has adopted as a third vote and a holder of frames.
//!
//! Each node keeps a WebSocket, its *line*, open to the witness, and proves its node key on it. Raft's mail
//! travels on the lines. Frames travel as [`Errand`]s over HTTP, each signed for one use on one line.
//! Both ends share the wire types; [`Witness`] is all that the hosted end has to decide.

mod errand;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::{BTreeMap, BTreeSet};

use http::request::Parts;
use serde::{Deserialize, Serialize};

pub use self::errand::{Chore, Errand, Keys, Pass};
pub use self::wire::{
    ADOPT, Adoption, FORMAT, FromNode, FromWitness, LINE, MESSAGE_BYTES, PING, PONG, PREFIX, PURPOSE, Roster,
    hello_text,
};
use crate::id::is_plain;
use crate::limits::ID_BYTES;
use crate::member::{Envelope, Input, Liveness};
use crate::store::decode;
use crate::{Code, Fault, Hash, Key, Refusal, Signature, pack, unpack};

/// The witness's id among the members' machines. No node can have it.
pub const HOST: &str = "@witness";

/// The lines that have proved nothing yet. One more ends the oldest.
const STRANGERS: usize = 32;
/// One message on such a line.
pub const HELLO_BYTES: usize = 1 << 10;
/// How far an errand may be overtaken by later ones.
const OVERTAKING: usize = 256;

/// What the host is to do, in this order. Nothing may leave it before what it keeps is durable.
#[derive(Debug, Clone)]
pub enum Action {
    /// Store this for [`Witness::open`], apart from the member's store.
    Keep(Vec<u8>),
    /// Empty the member's store, and open a new member: for [`Witness::cluster`], or else on its own.
    StartOver,
    /// Give this to the member.
    Feed(Input),
    /// Send this binary message on the line with this number.
    Send(u64, Vec<u8>),
    /// That line is a node's: let messages of [`MESSAGE_BYTES`] in on it, in place of [`HELLO_BYTES`].
    Widen(u64),
    /// Close that line.
    Close(u64),
}

/// Whose witness it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Charter {
    cluster: String,
    roster: Roster,
}

#[derive(Debug)]
struct Line {
    challenge: Hash,
    /// The node key that has been proved on it.
    key: Option<Key>,
    /// The numbers of the latest errands.
    spent: BTreeSet<u64>,
}

/// The hosted end. It knows no line that was opened before it was, so the host closes those.
#[derive(Debug)]
pub struct Witness {
    charter: Option<Charter>,
    entropy: [u8; 32],
    lines: BTreeMap<u64, Line>,
    actions: Vec<Action>,
}

impl Witness {
    /// Goes on from what was [kept](Action::Keep) last. The entropy is secret, and new at each opening.
    pub fn open(kept: Option<&[u8]>, entropy: [u8; 32]) -> Result<Self, Fault> {
        let charter = kept.map(|kept| decode("the witness's charter", kept)).transpose()?.flatten();
        Ok(Self { charter, entropy, lines: BTreeMap::new(), actions: Vec::new() })
    }

    /// The cluster that has adopted it. Its member is then that cluster's, on the machine [`HOST`].
    pub fn cluster(&self) -> Option<&str> {
        self.charter.as_ref().map(|charter| charter.cluster.as_str())
    }

    /// What a witness answers on a device's route.
    pub fn no_door() -> Refusal {
        Refusal::new(
            Code::Unavailable,
            "this is a cluster's witness and serves no devices; use one of its nodes",
        )
    }

    /// What a member that has just been opened must be told first.
    pub fn company(&self) -> Input {
        let liveness = |host| if self.line_to(host).is_some() { Liveness::Online } else { Liveness::Quiet };
        let hosts = self.charter.iter().flat_map(|charter| charter.roster.nodes.values());
        Input::Roster(hosts.map(|host| (host.clone(), liveness(host))).collect())
    }

    /// What there is to do since the last call.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// Answers [`ADOPT`], once the host has found the password right. `is_empty` is the member's.
    pub fn adopt(&mut self, body: &[u8], is_empty: bool) -> Result<(), Refusal> {
        let malformed = |cause: &dyn ToString| Refusal::new(Code::BadRequest, cause.to_string());
        let Adoption { format, cluster, roster } =
            serde_json::from_slice(body).map_err(|it| malformed(&it))?;
        if format != FORMAT {
            return Err(wrong_format());
        } else if !is_plain(&cluster, ID_BYTES) || !roster.is_sound() {
            return Err(malformed(&"this is not a cluster's id and roster"));
        }
        match self.cluster() {
            Some(own) if own == cluster => {
                let charter = Some(Charter { cluster, roster });
                if charter != self.charter {
                    self.keep(charter);
                    // On its next line each node tells its roster again, in case the adopter was behind.
                    self.close_if(|_| true);
                    self.actions.push(Action::Feed(self.company()));
                }
                Ok(())
            }
            Some(_) => {
                Err(Refusal::new(Code::Conflict, "it is another cluster's witness; remove it there first"))
            }
            None if !is_empty => Err(Refusal::new(
                Code::Conflict,
                "it is a relay with identities of its own; deploy an empty one as the witness",
            )),
            None => {
                self.keep(Some(Charter { cluster, roster }));
                self.actions.push(Action::StartOver);
                Ok(())
            }
        }
    }

    /// A WebSocket has been opened at [`LINE`], under a number greater than any before.
    pub fn connect(&mut self, number: u64) {
        let strangers =
            || self.lines.iter().filter(|(_, line)| line.key.is_none()).map(|(&number, _)| number);
        if let Some(oldest) = strangers().next().filter(|_| strangers().count() >= STRANGERS) {
            self.refuse(oldest, Code::TooMany.into());
        }
        let challenge = Hash::of(&pack(&("covey challenge 1", self.entropy, number)));
        self.lines.insert(number, Line { challenge, key: None, spent: BTreeSet::new() });
        self.send(number, &FromWitness::Challenge { format: FORMAT, challenge });
    }

    /// A binary message has come on a line.
    pub fn hear(&mut self, number: u64, message: &[u8]) {
        if let Err(refusal) = self.understand(number, message) {
            self.refuse(number, refusal);
        }
    }

    /// Whether a node has proved itself on this line. No other is owed a [`PONG`].
    pub fn is_proved(&self, number: u64) -> bool {
        self.lines.get(&number).is_some_and(|line| line.key.is_some())
    }

    /// A line has closed.
    pub fn disconnect(&mut self, number: u64) {
        if self.lines.remove(&number).is_some_and(|line| line.key.is_some()) {
            self.actions.push(Action::Feed(self.company()));
        }
    }

    /// Sends the member's mail. What is for a node without a line is lost, as mail may be.
    pub fn post(&mut self, host: &str, envelope: Envelope) {
        if let Some(number) = self.line_to(host) {
            self.send(number, &FromWitness::Mail(vec![envelope]));
        }
    }

    /// Answers any other request under [`PREFIX`]: if a node has signed it, and it has not come before.
    pub fn admit(&mut self, head: &Parts) -> Result<Chore, Refusal> {
        let (pass, errand) = (Pass::of(head).ok_or_else(stranger)?, Errand::of(head)?);
        let line = self.lines.values_mut().find(|line| line.key == Some(pass.key)).ok_or_else(stranger)?;
        let is_late = line.spent.len() >= OVERTAKING && line.spent.first() > Some(&pass.number);
        let text = errand.text(line.challenge, pass.number);
        if is_late || !is_signed(pass.key, &text, &pass.signature) || !line.spent.insert(pass.number) {
            return Err(stranger());
        } else if line.spent.len() > OVERTAKING {
            line.spent.pop_first();
        }
        let chore = errand.into_chore(self.cluster().ok_or_else(stranger)?);
        if chore == Chore::Done {
            self.keep(None);
            self.actions.push(Action::StartOver);
            self.actions.extend(std::mem::take(&mut self.lines).into_keys().map(Action::Close));
        }
        Ok(chore)
    }

    fn understand(&mut self, number: u64, message: &[u8]) -> Result<(), Refusal> {
        let &Line { challenge, key, .. } = self.lines.get(&number).ok_or_else(stranger)?;
        let limit = if key.is_some() { MESSAGE_BYTES } else { HELLO_BYTES };
        if message.len() > limit {
            return Err(Refusal::too_large(limit));
        }
        let Charter { cluster, roster } = self.charter.as_ref().ok_or_else(|| {
            Refusal::new(
                Code::NotFound,
                "it is no cluster's witness; run `covey directory witness add` again",
            )
        })?;
        match (key.and_then(|key| roster.nodes.get(&key)), unpack(message).map_err(|_| wrong_format())?) {
            (None, FromNode::Hello { key, signature })
                if roster.nodes.contains_key(&key)
                    && is_signed(key, &hello_text(challenge, cluster), &signature) =>
            {
                self.close_if(|other| other == key);
                self.lines.entry(number).and_modify(|line| line.key = Some(key));
                self.actions.push(Action::Widen(number));
                self.send(number, &FromWitness::Welcome);
                self.actions.push(Action::Feed(self.company()));
            }
            (Some(_), FromNode::Roster(roster)) => self.learn(roster)?,
            (Some(host), FromNode::Mail(mail)) => {
                for packed in mail {
                    let envelope = unpack(&packed).map_err(|_| wrong_format())?;
                    self.actions.push(Action::Feed(Input::Mail(host.clone(), envelope)));
                }
            }
            _ => return Err(stranger()),
        }
        Ok(())
    }

    /// Takes in a node's roster, and shuts out whoever is no longer on its own.
    fn learn(&mut self, told: Roster) -> Result<(), Refusal> {
        let Some(Charter { cluster, roster: known }) = &self.charter else { return Ok(()) };
        let merged = told.is_sound().then(|| known.merged(told)).filter(Roster::is_sound);
        let roster =
            merged.ok_or_else(|| Refusal::new(Code::BadRequest, "this is not a cluster's roster"))?;
        if roster != *known {
            self.keep(Some(Charter { cluster: cluster.clone(), roster: roster.clone() }));
            self.close_if(|key| !roster.nodes.contains_key(&key));
            self.actions.push(Action::Feed(self.company()));
        }
        Ok(())
    }

    fn line_to(&self, host: &str) -> Option<u64> {
        let nodes = &self.charter.as_ref()?.roster.nodes;
        let is_its = |line: &Line| line.key.and_then(|key| nodes.get(&key)).is_some_and(|it| it == host);
        self.lines.iter().rfind(|(_, line)| is_its(line)).map(|(&number, _)| number)
    }

    fn keep(&mut self, charter: Option<Charter>) {
        self.actions.push(Action::Keep(pack(&charter)));
        self.charter = charter;
    }

    fn send(&mut self, number: u64, message: &FromWitness) {
        self.actions.push(Action::Send(number, pack(message)));
    }

    fn refuse(&mut self, number: u64, refusal: Refusal) {
        self.send(number, &FromWitness::Refused(refusal));
        self.actions.push(Action::Close(number));
        self.disconnect(number);
    }

    fn close_if(&mut self, is_out: impl Fn(Key) -> bool) {
        let closed = self.lines.extract_if(.., |_, line| line.key.is_some_and(&is_out));
        self.actions.extend(closed.map(|(number, _)| Action::Close(number)));
    }
}

/// A node key puts the purpose before all that it signs.
fn is_signed(key: Key, text: &str, signature: &Signature) -> bool {
    key.verifies(format!("covey {PURPOSE}\n{text}").as_bytes(), signature)
}

fn stranger() -> Refusal {
    Refusal::new(Code::Unauthorized, "the witness does not know this key as one of its cluster's nodes")
}

fn wrong_format() -> Refusal {
    Refusal::new(
        Code::BadRequest,
        "the witness cannot read this; run one release of Covey on it and on the nodes",
    )
}
