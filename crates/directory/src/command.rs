//! A signed command, and its answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::canonical::{self, decimal};
use crate::v1::{self, Original};
use crate::{Change, Code, DeviceId, Hash, IdentityId, Key, Rid, Signature, Signer, limits};

/// The number in every command.
pub const SCHEMA: u64 = 2;

/// A command, before it is signed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// The id of the cluster that it is meant for.
    pub cluster: String,
    /// Whose rows it is about.
    pub identity: IdentityId,
    /// Chosen by the device. Empty for the keys of relays and for the recovery key, which have none.
    pub session: String,
    /// 1 for a session's first command, and then one more each time.
    #[serde(with = "decimal")]
    pub sequence: u64,
    /// The sequence of the last answer that the caller has seen: one less.
    #[serde(with = "decimal")]
    pub ack: u64,
    /// The signer's clock, in Unix milliseconds.
    #[serde(with = "decimal")]
    pub now: u64,
    /// What is asked.
    pub change: Change,
}

impl Command {
    /// A command outside any session.
    pub fn new(cluster: &str, identity: IdentityId, now: u64, change: Change) -> Self {
        Self {
            cluster: cluster.to_owned(),
            identity,
            session: String::new(),
            sequence: 0,
            ack: 0,
            now,
            change,
        }
    }

    /// The same as the one after `last` in `session`.
    pub fn after(self, session: &str, last: u64) -> Self {
        Self { session: session.to_owned(), sequence: last.saturating_add(1), ack: last, ..self }
    }

    /// The bytes to send. Signed again at another time, it is still the same command.
    pub fn sign(&self, actor: &Signer) -> Vec<u8> {
        let (mut tree, digest) = self.digested(actor.key());
        self.complete(&mut tree, digest, actor.sign(self.signed_text(digest).as_bytes()));
        canonical::text(&tree)
    }

    /// The fields that make it this command and no other, and their hash.
    fn digested(&self, actor: Key) -> (Value, Hash) {
        let Self { cluster, identity, session, sequence, change, .. } = self;
        let (schema, sequence) = (SCHEMA.to_string(), sequence.to_string());
        let tree = canonical::tree(&Digested { schema, cluster, identity, actor, session, sequence, change });
        let digest = Hash::of(&canonical::text(&tree));
        (tree, digest)
    }

    fn complete(&self, tree: &mut Value, digest: Hash, signature: Signature) {
        tree["ack"] = self.ack.to_string().into();
        tree["now"] = self.now.to_string().into();
        tree["digest"] = digest.to_string().into();
        tree["signature"] = signature.to_string().into();
        tree.sort_all_objects();
    }

    fn signed_text(&self, digest: Hash) -> String {
        format!("covey command {SCHEMA}\n{digest}\n{}\n{}", self.ack, self.now)
    }
}

#[derive(Serialize)]
struct Digested<'a> {
    schema: String,
    cluster: &'a str,
    identity: &'a IdentityId,
    actor: Key,
    session: &'a str,
    sequence: String,
    change: &'a Change,
}

#[derive(Deserialize)]
struct Seal {
    actor: Key,
    digest: Hash,
    signature: Signature,
}

/// Bytes that are no command.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    /// Of this length.
    #[error("the command is {0} bytes long and the limit is {limit}", limit = limits::COMMAND_BYTES)]
    TooLarge(usize),
    /// They do not have a command's shape.
    #[error("this is not a command of schema {SCHEMA}: {0}")]
    Shape(#[from] serde_json::Error),
    /// They have it, in another spelling or with more fields.
    #[error("a command must be canonical JSON of schema {SCHEMA}: sorted keys, no spaces, no other fields")]
    Spelling,
}

/// A command as it was sent. Its signature has been checked against the key that it names, which takes
/// no rows; whether that key may do anything is the evaluator's to say.
#[derive(Debug, Clone)]
pub struct Signed {
    pub(crate) bytes: Vec<u8>,
    pub(crate) command: Command,
    pub(crate) actor: DeviceId,
    pub(crate) digest: Hash,
    pub(crate) is_authentic: bool,
    /// The request that it was translated from. Nothing else makes a command one of v1.
    pub(crate) v1: Option<Box<Original>>,
}

impl Signed {
    /// Reads what [`Command::sign`] or [`v1::translate`] wrote.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Malformed> {
        if bytes.len() > limits::COMMAND_BYTES {
            return Err(Malformed::TooLarge(bytes.len()));
        } else if bytes.starts_with(v1::MARK) {
            return v1::parse(bytes);
        }
        let (command, seal): (Command, Seal) =
            (serde_json::from_slice(&bytes)?, serde_json::from_slice(&bytes)?);
        let (mut tree, digest) = command.digested(seal.actor);
        command.complete(&mut tree, seal.digest, seal.signature);
        if canonical::text(&tree) != bytes {
            return Err(Malformed::Spelling);
        }
        let is_authentic = digest == seal.digest
            && seal.actor.verifies(command.signed_text(digest).as_bytes(), &seal.signature);
        Ok(Self { bytes, command, actor: seal.actor.device(), digest, is_authentic, v1: None })
    }

    /// Reads an entry of the log. A leader logs only what it has parsed and found authentic, and checking the
    /// same signature again would be half of a follower's work.
    pub(crate) fn logged(bytes: Vec<u8>) -> Result<Self, Malformed> {
        if bytes.starts_with(v1::MARK) {
            return v1::parse(bytes);
        }
        let (command, Seal { actor, digest, .. }) =
            (serde_json::from_slice(&bytes)?, serde_json::from_slice(&bytes)?);
        Ok(Self { bytes, command, actor: actor.device(), digest, is_authentic: true, v1: None })
    }

    /// What it says.
    pub fn command(&self) -> &Command {
        &self.command
    }
}

/// The evaluator's answer to a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The verdict.
    pub code: Code,
    /// The committed time at which it was given.
    #[serde(with = "decimal")]
    pub now: u64,
    /// The identity's version after it.
    #[serde(with = "decimal")]
    pub version: u64,
    /// Whether it used up its sequence number, and so will be given again to a retry.
    pub recorded: bool,
    /// The cell that was named, as it then stood.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cell: Option<Standing>,
    /// A verdict for each item of a renewal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Code>,
}

/// The part of a cell that its writers contend for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// The newest snapshot.
    pub head: Hash,
    /// Where that is.
    pub rid: Rid,
    /// Who acquired the lease last.
    pub device: DeviceId,
    /// At which fence.
    #[serde(with = "decimal")]
    pub fence: u64,
    /// When it runs out; zero once released.
    #[serde(with = "decimal")]
    pub expires: u64,
}
