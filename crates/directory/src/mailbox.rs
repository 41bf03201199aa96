//! Where a new device waits to be paired. It has no identity yet, so its request is unsigned, and lives
//! in one member's memory until an identity takes it into the log.
#![expect(missing_docs, reason = "fields that their name explains have no comment")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::canonical::{decimal, pack};
use crate::limits::{DECISION_LIFE, LINK_LIFE, WORD_BYTES};
use crate::{Code, Decision, Hash, IdentityId, Key};

/// Anyone may ask, so there is room for few, and fewer from one address.
const MAX_REQUESTS: usize = 256;
const MAX_FROM_ONE_ADDRESS: usize = 16;

/// Crockford's alphabet, which has no letters that look like digits.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// What a new device says of itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applicant {
    pub key: Key,
    /// The X25519 key to seal its grant to.
    pub exchange: Key,
    pub platform: String,
}

impl Applicant {
    /// The platform of one that asks to be a worker. It can be enrolled as nothing else, and no other as that.
    pub const WORKER: &str = "worker";

    /// Whether it asks to be a worker, and so must never be sent a person's keys.
    pub fn is_worker(&self) -> bool {
        self.platform == Self::WORKER
    }

    /// Eight characters that name the request. Both sides work them and the check digits out from the
    /// keys, so a relay that swapped in its own would have to match 53 bits within minutes.
    pub fn code(&self) -> String {
        let bits = self.fingerprint()[0];
        (0..8).map(|place| char::from(ALPHABET[(bits >> (5 * place)) as usize % 32])).collect()
    }

    /// Four digits for the person to compare.
    pub fn check(&self) -> String {
        format!("{:04}", self.fingerprint()[1] % 10_000)
    }

    /// A code as a person typed it, in the spelling of [`code`](Self::code).
    pub fn tidy_code(typed: &str) -> String {
        let tidy = |character: char| match character.to_ascii_uppercase() {
            'O' => '0',
            'I' | 'L' => '1',
            other => other,
        };
        typed.chars().filter(char::is_ascii_alphanumeric).map(tidy).collect()
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.platform.len() <= WORD_BYTES
    }

    fn fingerprint(&self) -> [u64; 2] {
        let hash = Hash::of(&pack(&("covey link 1", self.key, self.exchange)));
        [0, 8].map(|start| u64::from_le_bytes(std::array::from_fn(|place| hash.0[start + place])))
    }
}

/// An applicant, and how long it waits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkRequest {
    pub applicant: Applicant,
    #[serde(with = "decimal")]
    pub expires: u64,
}

/// A request as its routes show it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkView {
    pub code: String,
    pub check: String,
    pub request: LinkRequest,
    /// Whether an identity has reserved it.
    pub bound: bool,
    pub decision: Option<Decision>,
}

/// What one member asks of the mailbox that holds a code.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkCall {
    Look,
    /// Reserves it for one identity, until it expires.
    Bind(IdentityId),
    /// Hands over that identity's decision. The same one may come again.
    Deliver(IdentityId, Decision),
}

struct Entry {
    request: LinkRequest,
    address: String,
    bound: Option<IdentityId>,
    decision: Option<Decision>,
    ends: u64,
}

/// One member's waiting requests.
#[derive(Default)]
pub struct Mailbox(BTreeMap<String, Entry>);

impl Mailbox {
    /// Takes a request, or finds the same one again.
    pub fn post(&mut self, applicant: Applicant, address: &str, now: u64) -> Result<LinkView, Code> {
        self.0.retain(|_, entry| entry.ends > now);
        let code = applicant.code();
        if !applicant.is_valid() {
            return Err(Code::BadRequest);
        } else if let Some(entry) = self.0.get(&code) {
            return if entry.request.applicant == applicant { Ok(entry.view()) } else { Err(Code::Conflict) };
        }
        let from_there = self.0.values().filter(|entry| entry.address == address && entry.decision.is_none());
        if self.0.len() >= MAX_REQUESTS || from_there.count() >= MAX_FROM_ONE_ADDRESS {
            return Err(Code::TooMany);
        }
        let (request, address) = (LinkRequest { applicant, expires: now + LINK_LIFE }, address.to_owned());
        let entry = Entry { ends: request.expires, request, address, bound: None, decision: None };
        Ok(self.0.entry(code).or_insert(entry).view())
    }

    /// Answers a call about `code`: `gone` if that is not here.
    pub fn call(&mut self, code: &str, call: &LinkCall, now: u64) -> Result<LinkView, Code> {
        let entry = self.0.get_mut(code).filter(|entry| entry.ends > now).ok_or(Code::Gone)?;
        match call {
            LinkCall::Look => {}
            LinkCall::Bind(identity) | LinkCall::Deliver(identity, _)
                if entry.bound.is_some_and(|bound| bound != *identity) =>
            {
                return Err(Code::AlreadyDecided);
            }
            LinkCall::Bind(identity) => entry.bound = Some(*identity),
            LinkCall::Deliver(identity, decision) => match &entry.decision {
                Some(first) if first.hash() != decision.hash() => return Err(Code::AlreadyDecided),
                Some(_) => {}
                None => {
                    (entry.bound, entry.decision) = (Some(*identity), Some(decision.clone()));
                    entry.ends = now + DECISION_LIFE;
                }
            },
        }
        Ok(entry.view())
    }
}

impl Entry {
    fn view(&self) -> LinkView {
        let Self { request, bound, decision, .. } = self;
        LinkView {
            code: request.applicant.code(),
            check: request.applicant.check(),
            request: request.clone(),
            bound: bound.is_some(),
            decision: decision.clone(),
        }
    }
}
