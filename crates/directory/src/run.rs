//! A run: an order for one incarnation of one worker to work on one cell, at most once.
#![expect(missing_docs, reason = "fields that their name explains have no comment")]

use serde::{Deserialize, Serialize};

use crate::canonical::decimal;
use crate::{Cell, DeviceId, Hash, Holder, Rid, Sealed, Worker};

/// Names one revision of a run, and with that every row that a verb about it touches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRef {
    pub id: String,
    /// 1, and one more with each reassignment.
    #[serde(with = "decimal")]
    pub revision: u64,
    /// A child of a lent cell.
    pub cell: String,
    pub target: DeviceId,
    #[serde(with = "decimal")]
    pub incarnation: u64,
}

impl RunRef {
    /// An id for a run that is made at `now`. Pages go by id, and these sort the newest first.
    pub fn new_id(now: u64, random: u32) -> String {
        format!("{:012x}{random:08x}", !now & 0xffff_ffff_ffff)
    }
}

/// What an owner asks of a worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub run: RunRef,
    /// The lent cell.
    pub parent: String,
    /// The child's lease, which a claim takes only if it is still this one.
    pub expected: Holder,
    /// When it can no longer be claimed.
    #[serde(with = "decimal")]
    pub expires: u64,
    pub payload: Sealed,
}

/// What a worker says of a run that is over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The cell's head, whether or not the run has moved it.
    pub head: Hash,
    /// For pages that have no key to open the outcome with.
    pub ending: Ending,
    pub outcome: Sealed,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Ok,
    Failed,
    /// It was interrupted or reassigned, and may have done any part of its work.
    Incomplete,
}

/// How far a run has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Pending,
    Claimed,
    Finished,
    Cancelled,
}

/// A run's latest revision. Nothing deletes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub order: Order,
    pub status: RunStatus,
    pub assigned_by: DeviceId,
    pub assigned_at: u64,
    /// The fence that its claim took.
    pub fence: Option<u64>,
    pub claimed_at: Option<u64>,
    pub ended_at: Option<u64>,
    pub report: Option<Report>,
    /// Where the reported head is, however the cell moves on.
    pub rid: Option<Rid>,
}

impl Run {
    /// Whether it is pending or claimed, and so has its cell's slot.
    pub fn is_active(&self) -> bool {
        matches!(self.status, RunStatus::Pending | RunStatus::Claimed)
    }

    /// The lease that its claim took.
    pub(crate) fn holder(&self) -> Option<Holder> {
        self.fence.map(|fence| Holder { device: self.order.run.target, fence })
    }

    /// A later revision never may: an earlier one can have done the work.
    pub(crate) fn may_execute(&self, worker: &Worker, cell: &Cell, now: u64) -> bool {
        let RunRef { revision, incarnation, .. } = self.order.run;
        (self.status, revision, incarnation) == (RunStatus::Claimed, 1, worker.incarnation)
            && worker.is_trusted(now)
            && self.holder() == Some(cell.lease.holder())
            && cell.lease.is_live(now)
    }
}

/// A cell's latest run, which is all that lets a worker near the cell.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) run: RunRef,
    pub(crate) active: bool,
    /// The fence at which the run's worker holds the cell, from its claim until the run ends.
    pub(crate) hold: Option<u64>,
    /// The name of that worker's latest receipt. There is room for one, so it cannot pile them up.
    pub(crate) receipt: Option<Hash>,
}

/// Lists an active run under its worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Queued {
    pub(crate) run: String,
}

impl Queued {
    pub(crate) fn name(worker: DeviceId, run: &str) -> String {
        format!("{worker}/{run}")
    }
}
