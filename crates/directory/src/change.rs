//! Everything that can be asked of the directory.
#![expect(missing_docs, reason = "each verb explains its fields")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::canonical::decimal;
use crate::{
    Certificate, DeviceId, Essentials, Grants, Hash, IdentityId, Key, LinkRequest, Order, Report, Rid, Role,
    RunRef, Sealed, Tally, WorkerCertificate,
};

/// One verb.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Makes a cell, which the caller then holds at fence 1. Its frames lie on `shelf`.
    Create { cell: String, parent: Option<String>, shelf: String, title: Sealed, keys: Sealed, saved: Saved },
    /// Takes the lease at the next fence, if it is still `expected`. Another's live lease takes `force`.
    Acquire { cell: String, expected: Holder, force: bool },
    /// Renews a lease, also one that has run out, unless it was released or taken.
    Heartbeat {
        cell: String,
        #[serde(with = "decimal")]
        fence: u64,
    },
    /// Moves the head and renews the lease. An empty title keeps the old one.
    Publish {
        cell: String,
        #[serde(with = "decimal")]
        fence: u64,
        old_head: Hash,
        saved: Saved,
        title: Sealed,
    },
    /// Ends a lease. A quiet release leaves no date.
    Release {
        cell: String,
        #[serde(with = "decimal")]
        fence: u64,
        quiet: bool,
    },
    /// Sets or clears a flag. Nothing deletes a cell.
    Archive { cell: String, archived: bool },
    /// Describes a device. It gives no authority.
    UpsertDevice { device: DeviceId, name: Sealed, platform: String, caps: Vec<String> },
    /// Shuts a device or a worker out for good.
    Revoke { device: DeviceId },
    /// Swaps the name of the identity's vault object.
    SetVault { old: Option<Rid>, new: Option<Rid> },
    /// Makes the identity read-only, to replace it.
    Freeze {},
    /// Undoes that. The `successor` that was drafted meanwhile must be named, and is gone at once.
    Thaw { successor: Option<IdentityId> },
    /// Has a frozen identity deleted after `grace`; zero is the usual one. Each device may read its grant.
    /// Its `successor` must be named, and is a draft no longer.
    Retire {
        successor: Option<IdentityId>,
        #[serde(with = "decimal")]
        grace: u64,
        grants: BTreeMap<DeviceId, Sealed>,
    },
    /// Enrolls the device that asked under `code`, and sends it `grant`.
    Approve { code: String, certificate: Certificate, grant: Sealed },
    /// Turns it down.
    Deny { code: String },
    /// Notes that the caller is alive.
    Seen {},
    /// Ends the caller's session. Its id can never be used again.
    CloseSession {},

    /// Enrolls the worker that asked under `code`, with one grant for each cell that its certificate lends.
    EnrollWorker { code: String, certificate: Box<WorkerCertificate>, name: Sealed, grants: Grants },
    /// Orders a run on a cell that has no active one.
    Assign { order: Order },
    /// Takes an active run `from` its worker, which is fenced out, and orders its next revision.
    Reassign { from: DeviceId, order: Order },
    /// Ends an active run, and fences its worker out. It stops no process.
    Cancel { run: RunRef },

    /// By a worker: begins its next incarnation. A random `nonce` keeps two copies of it from both doing so.
    Register {
        #[serde(with = "decimal")]
        incarnation: u64,
        nonce: Hash,
        caps: Vec<String>,
    },
    /// By a worker: it is available for a while. This renews no lease.
    Beat {
        #[serde(with = "decimal")]
        incarnation: u64,
    },
    /// By a worker: it wants no new runs, or wants them again.
    Drain {
        #[serde(with = "decimal")]
        incarnation: u64,
        draining: bool,
    },
    /// By a worker: takes a pending run, and its cell's lease at the next fence.
    Claim { run: RunRef },
    /// By a worker: ends a run that it has claimed. It can then do nothing to the cell but release it.
    Finish {
        run: RunRef,
        #[serde(with = "decimal")]
        fence: u64,
        report: Report,
    },

    /// Freezes the identity for good, since it moves `to` another cluster.
    MoveOut { to: String, address: Sealed },
    /// Where it arrives: takes in the parcel that follows those of `after`.
    Import { after: Tally, parcel: Sealed },
    /// Ends the import, if what was `sent` is what came.
    MoveIn { sent: Tally, essentials: Essentials },

    /// In v1 only: takes the lease from whoever has it, unless that is another's and live.
    AcquireFree { cell: String },
    /// In v1 only: keeps a page of a long request.
    StagePage {},

    /// By the recovery key: enrolls a device.
    Recover { device: Enrollee },

    /// By a relay's effects key: `device` has stored what `saved` names.
    RecordUpload { device: DeviceId, saved: Saved },
    /// By an effects key: the same for the worker that holds `cell`. It takes the place of its last one there.
    RecordRunUpload { worker: DeviceId, cell: String, saved: Saved },
    /// By an effects key: a request to pair is bound to this identity.
    AdmitJoin { request: LinkRequest },
    /// By an effects key: the decision with this hash has reached its device, or never will.
    CompleteJoin { code: String, decision: Hash, outcome: Outcome },
    /// By an effects key: `device` was alive at `evidence`, and holds these cells at these fences.
    RenewHolds {
        device: DeviceId,
        #[serde(with = "decimal")]
        evidence: u64,
        holds: Vec<Hold>,
    },

    /// By a relay's anchor key: begins an identity for `account`, or in place of `predecessor`.
    Found { genesis: Genesis, account: String, predecessor: Option<Predecessor> },
    /// By an anchor key: lets a device bring its identity to `account`, in the last of so many `moves`.
    Arrive { root: Key, certificate: Certificate, account: String, moves: u32 },
    /// By an anchor key: gives the identity more room.
    RaiseCeiling {
        #[serde(with = "decimal")]
        bytes: u64,
    },
    /// By an anchor key: deletes rows of an identity whose grace is over, and with none marks it as gone.
    Purge { account: String, rows: Vec<String> },
}

impl Change {
    /// The role that it is for.
    pub(crate) fn role(&self) -> Role {
        match self {
            Self::Recover { .. } => Role::Recovery,
            Self::Register { .. } | Self::Beat { .. } | Self::Drain { .. } => Role::Worker,
            Self::Claim { .. } | Self::Finish { .. } => Role::Worker,
            Self::RecordUpload { .. } | Self::RecordRunUpload { .. } | Self::AdmitJoin { .. } => {
                Role::Effects
            }
            Self::CompleteJoin { .. } | Self::RenewHolds { .. } => Role::Effects,
            Self::Found { .. } | Self::Arrive { .. } | Self::RaiseCeiling { .. } | Self::Purge { .. } => {
                Role::Anchor
            }
            _ => Role::Personal,
        }
    }

    /// Whether `role` may ask for it. A worker shares a few of a person's verbs.
    pub(crate) fn is_open_to(&self, role: Role) -> bool {
        let is_shared = matches!(
            self,
            Self::Heartbeat { .. } | Self::Publish { .. } | Self::Release { .. } | Self::CloseSession {}
        );
        role == self.role() || (role == Role::Worker && is_shared)
    }

    /// Whether it needs the proof of a v1 request.
    pub(crate) fn is_v1_only(&self) -> bool {
        matches!(self, Self::AcquireFree { .. } | Self::StagePage {})
    }

    /// Whether an identity that has moved out, or has not moved in yet, takes it.
    pub(crate) fn is_for_arrival(&self) -> bool {
        matches!(self, Self::Import { .. } | Self::MoveIn { .. }) || self.role() == Role::Anchor
    }

    /// Whether a frozen or retired identity still takes it.
    pub(crate) fn outlasts_rotation(&self) -> bool {
        matches!(
            self,
            Self::Freeze {}
                | Self::Thaw { .. }
                | Self::Retire { .. }
                | Self::Seen {}
                | Self::CloseSession {}
                | Self::CompleteJoin { .. }
                | Self::Recover { .. }
                | Self::StagePage {}
        ) || self.role() == Role::Anchor
    }

    /// Whether it only rewrites facts of a bounded size. A full identity can still hand over, revoke,
    /// and see its runs to their end.
    pub(crate) fn is_coordination(&self) -> bool {
        matches!(
            self,
            Self::Acquire { .. }
                | Self::AcquireFree { .. }
                | Self::Heartbeat { .. }
                | Self::Release { .. }
                | Self::Archive { .. }
                | Self::Revoke { .. }
                | Self::Seen {}
                | Self::CompleteJoin { .. }
                | Self::RenewHolds { .. }
                | Self::Cancel { .. }
                | Self::RecordRunUpload { .. }
        ) || self.role() == Role::Worker
    }
}

/// A snapshot that has been uploaded whole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    /// The id that devices know it by.
    pub head: Hash,
    /// The frame that holds its encrypted head object.
    pub rid: Rid,
    /// Some of the frames that it added, or none. A hint proves nothing about the rest.
    pub frames: Vec<Rid>,
    /// What the device chooses to tell of its size.
    #[serde(with = "decimal")]
    pub size: u64,
    /// A word for its kind.
    pub class: String,
}

/// Who held a lease when it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub device: DeviceId,
    #[serde(with = "decimal")]
    pub fence: u64,
}

/// A lease that a watching device says it holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub cell: String,
    #[serde(with = "decimal")]
    pub fence: u64,
}

/// A device to enroll.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrollee {
    pub certificate: Certificate,
    pub name: Sealed,
    pub platform: String,
}

/// What an identity begins with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Genesis {
    pub root: Key,
    pub recovery: Certificate,
    pub devices: Vec<Enrollee>,
}

/// The identity that a new one replaces, and the device that froze it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Predecessor {
    pub identity: IdentityId,
    pub device: DeviceId,
}

/// What became of a decision on its way to the device that asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Delivered,
    Gone,
}
