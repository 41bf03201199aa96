//! The rows. Times are Unix milliseconds of committed time.
#![expect(missing_docs, reason = "fields that their name explains have no comment")]

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::canonical::{self, pack};
use crate::evaluate::{Page, Recent, Staging};
use crate::run::{Queued, Slot};
use crate::worker::Granted;
use crate::{
    Answer, Arrival, Certificate, Departure, DeviceId, Hash, Holder, IdentityId, Key, LinkRequest, Outcome,
    Rid, Run, Saved, Sealed, Standing, Worker, WorkerCertificate,
};

/// A kind of row. Its key is `family/identity/name`, so one family can be scanned across identities.
pub(crate) trait Row: Serialize + DeserializeOwned {
    const FAMILY: &'static str;
    /// Whether the row belongs to the relay, and to no identity.
    const IS_SHARED: bool = false;

    fn key(identity: IdentityId, name: impl std::fmt::Display) -> String {
        if Self::IS_SHARED { Self::shared_key(name) } else { format!("{}/{identity}/{name}", Self::FAMILY) }
    }

    fn shared_key(name: impl std::fmt::Display) -> String {
        format!("{}/{name}", Self::FAMILY)
    }
}

macro_rules! families {
    ($($row:ty = $family:literal),*) => {
        $(impl Row for $row { const FAMILY: &'static str = $family; })*
        /// The families of an identity's rows, but for the one that describes it.
        pub(crate) const FAMILIES: &[&str] = &[$($family),*];
    };
}

families!(
    Authority = "authority",
    Device = "device",
    Cell = "cell",
    Hint = "hint",
    Session = "session",
    Join = "join",
    Undelivered = "outbox",
    Receipt = "receipt",
    Worker = "worker",
    Granted = "grant",
    Run = "run",
    Slot = "slot",
    Queued = "queue",
    Recent = "recent",
    Staging = "staging",
    Page = "page"
);

impl Row for Identity {
    const FAMILY: &'static str = "identity";
}

impl Row for RelayKey {
    const FAMILY: &'static str = "relay";
    const IS_SHARED: bool = true;
}

impl Row for Account {
    const FAMILY: &'static str = "account";
    const IS_SHARED: bool = true;
}

/// One person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub root: Key,
    /// The account that it was founded with.
    pub account: String,
    /// Under which identity its frames are filed: the first of those that it replaces.
    pub store: IdentityId,
    /// The id of the key behind its phrase.
    pub recovery: DeviceId,
    pub vault: Option<Rid>,
    pub rotation: Option<Rotation>,
    /// Whether it is to replace an identity that has not been retired yet.
    pub draft: bool,
    /// How often it has moved to another relay.
    pub moves: u32,
    pub departure: Option<Departure>,
    pub arrival: Option<Arrival>,
    /// Rises with each change that a listing shows.
    pub version: u64,
    /// What its rows cost, and the most that they may.
    pub bytes: u64,
    pub ceiling: u64,
    pub devices: u32,
    pub workers: u32,
    /// The keys that have begun to bring it here, and have not arrived as its devices.
    pub carriers: BTreeSet<DeviceId>,
    pub live_sessions: u32,
    pub retained_sessions: u32,
    /// Whether this row is all that is left of it.
    pub purged: bool,
}

impl Identity {
    /// Whether it has moved out, or has not moved in yet.
    pub fn is_away(&self) -> bool {
        self.departure.is_some() || self.arrival.is_some()
    }

    /// Whether a key has had authority for an import only, and that is over. A revoked device can make such keys.
    pub(crate) fn disowns(&self, key: DeviceId) -> bool {
        self.carriers.contains(&key) && self.arrival.as_ref().is_none_or(|arrival| arrival.by != key)
    }

    /// Whether it is frozen, retired or away.
    pub(crate) fn is_read_only(&self) -> bool {
        self.rotation.is_some() || self.is_away()
    }

    /// Whether it was retired and its grace is over.
    pub fn is_gone(&self, now: u64) -> bool {
        self.rotation.as_ref().and_then(|it| it.retire_at).is_some_and(|end| end <= now)
    }
}

/// The replacing of an identity. It is frozen, or with `retire_at` retired.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rotation {
    pub by: DeviceId,
    pub at: u64,
    pub retire_at: Option<u64>,
    pub successor: Option<IdentityId>,
    /// The way into the successor, for each device that it took along.
    pub grants: BTreeMap<DeviceId, Sealed>,
}

/// What a key is for. It has exactly one role.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A person's own device.
    Personal,
    /// The key behind the recovery phrase. It can only enroll a device.
    Recovery,
    /// A machine to which some cells are lent.
    Worker,
    /// A member's key for recording what happened outside the log.
    Effects,
    /// A member's key for what an account or an administrator has asked it to do.
    Anchor,
}

/// An enrollment: the only thing that gives a key authority over an identity.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Authority {
    pub(crate) role: Role,
    pub(crate) revoked: bool,
    pub(crate) live_sessions: u32,
    /// The session ids that a worker has used, which are on no other count.
    pub(crate) worker_sessions: u32,
}

/// A key of a member of the Raft group. These rows follow its seats, and no command writes one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RelayKey {
    pub(crate) role: Role,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) identities: u32,
}

/// What is known of a device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub id: DeviceId,
    /// None if it was only described, and never enrolled.
    pub key: Option<Key>,
    pub name: Sealed,
    pub platform: String,
    pub caps: Vec<String>,
    pub added_by: DeviceId,
    pub revoked: bool,
    pub created: u64,
    pub last_seen: u64,
}

/// A workspace, as far as the relay knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub id: String,
    pub parent: Option<String>,
    /// Where its frames lie. A child shares its parent's, and so its chunks.
    pub shelf: String,
    pub title: Sealed,
    pub keys: Sealed,
    pub head: Hash,
    pub rid: Rid,
    /// The head's frame hint. It is stored apart, and only a read of this one cell fills it in.
    pub frames: Vec<Rid>,
    pub size: u64,
    pub class: String,
    pub durable_at: u64,
    pub archived: bool,
    pub lease: Lease,
}

impl Cell {
    pub(crate) fn standing(&self) -> Standing {
        let Lease { device, fence, expires, .. } = self.lease;
        Standing { head: self.head, rid: self.rid, device, fence, expires }
    }
}

/// A cell's frame hint. In the cell's row it would be rewritten with each renewal, and a renewal of many
/// cells would outgrow the limit on a read-set.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hint {
    pub(crate) frames: Vec<Rid>,
}

/// The timed right to write a cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub device: DeviceId,
    pub fence: u64,
    /// Zero once released.
    pub expires: u64,
    pub released_at: Option<u64>,
}

impl Lease {
    /// Whether it is held at `now`.
    pub fn is_live(&self, now: u64) -> bool {
        self.expires > now
    }

    /// What an acquire must expect.
    pub fn holder(&self) -> Holder {
        Holder { device: self.device, fence: self.fence }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Session {
    pub(crate) sequence: u64,
    /// The digest of the last command and its answer. None once closed.
    pub(crate) last: Option<(Hash, Answer)>,
}

/// A request to pair, and what became of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    pub request: LinkRequest,
    pub decision: Option<Decision>,
    pub outcome: Option<Outcome>,
}

/// The answer to a request to pair.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approved {
        root: Key,
        certificate: Certificate,
        grant: Sealed,
    },
    /// As a worker, which reads its grants from the directory.
    Enrolled {
        root: Key,
        certificate: Box<WorkerCertificate>,
    },
    Denied {},
}

impl Decision {
    /// Names it, so that delivering it twice is delivering it once.
    pub fn hash(&self) -> Hash {
        Hash::of(&canonical::json(self))
    }
}

/// Marks a join whose decision has yet to be delivered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undelivered {
    pub identity: IdentityId,
    pub code: String,
}

/// Says that an upload is safely stored. Its name says which.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Receipt {}

impl Receipt {
    pub(crate) fn name(device: DeviceId, saved: &Saved) -> Hash {
        Hash::of(&pack(&(device, saved.head, saved.rid, &saved.frames)))
    }
}
