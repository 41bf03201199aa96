//! The bodies of the HTTP routes, which [`Gateway`](crate::Gateway) lists. A refusal is a
//! [`Refusal`](crate::Refusal), under its code's status.
#![expect(missing_docs, reason = "fields that their name explains have no comment")]

use serde::{Deserialize, Serialize};

use crate::{
    Arrival, Cell, Departure, Device, DeviceId, Essentials, Grants, IdentityId, Rid, Role, Run, Saved,
    Sealed, Worker,
};

/// `GET /v2/cluster/info`, unsigned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Info {
    /// What commands must name.
    pub cluster: String,
    pub schema: u64,
}

/// `GET /v2/cluster/doors`: where else the same directory answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doors {
    pub doors: Vec<Door>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Door {
    pub url: String,
    /// The node's public key in base64, to which TLS can be pinned.
    pub key: String,
}

/// `GET /v2/me`: the sender, as the directory knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub role: Role,
    pub account: String,
    pub store: IdentityId,
    pub version: u64,
    pub now: u64,
    /// Whether its identity is frozen or retired.
    pub rotated: bool,
}

/// `GET /v2/sessions/{id}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionView {
    /// The last one that was used; zero for a session that has not begun.
    pub sequence: u64,
    pub closed: bool,
}

/// The body of `POST /v2/receipts`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AskReceipt {
    pub shelf: String,
    pub saved: Saved,
}

/// `GET /v1/dir/list?after=CELL`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub identity: IdentityId,
    pub version: u64,
    pub now: u64,
    pub bytes: u64,
    pub ceiling: u64,
    pub vault: Option<Rid>,
    pub devices: Vec<Device>,
    /// Without their frame hints.
    pub cells: Vec<Cell>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

/// `GET /v1/dir/cells/{id}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CellView {
    pub version: u64,
    pub now: u64,
    /// Whether its identity is frozen or retired.
    pub rotated: bool,
    pub cell: Cell,
}

/// `GET /v2/worker`: the sender, if it is a worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrollment {
    pub version: u64,
    pub now: u64,
    /// Whether its identity is frozen.
    pub rotated: bool,
    pub worker: Worker,
    pub grants: Grants,
}

/// The body of `POST /v2/worker/receipts`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AskRunReceipt {
    /// The one that the sender has claimed.
    pub cell: String,
    pub saved: Saved,
}

/// `GET /v2/workers?after=WORKER`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerPage {
    pub now: u64,
    pub workers: Vec<Worker>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<DeviceId>,
}

/// `GET /v2/runs?after=RUN`: all runs for a device, and for a worker its own active ones.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunPage {
    pub now: u64,
    pub runs: Vec<Run>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}

/// `GET /v2/runs/{id}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunView {
    pub version: u64,
    pub now: u64,
    /// Whether its identity is frozen or retired.
    pub rotated: bool,
    /// Whether its first revision is claimed, by its worker's present incarnation, whose loan and lease both hold.
    pub may_execute: bool,
    pub run: Run,
    pub cell: Cell,
}

/// `GET /v1/dir/presence`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub now: u64,
    pub devices: Vec<Present>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Present {
    pub device: DeviceId,
    pub last_seen: u64,
    pub online: bool,
}

/// `GET /v1/identity/rotation`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RotationView {
    pub state: RotationState,
    pub by: Option<DeviceId>,
    pub at: Option<u64>,
    pub retire_at: Option<u64>,
    pub successor: Option<IdentityId>,
    /// The sender's way into the successor.
    pub grant: Option<Sealed>,
    /// How often it has moved to another relay, this last time included.
    pub moves: u32,
    pub departure: Option<Departure>,
    pub arrival: Option<Arrival>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RotationState {
    Active,
    Frozen,
    Retired,
}

/// The body of `POST /v2/arrivals`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AskArrival {
    /// Which of the identity's moves this is, from 1.
    pub moves: u32,
}

/// `GET /v2/export?after=NEXT`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub parcel: Sealed,
    /// None once the parcel is empty, and the last.
    pub next: Option<String>,
    pub essentials: Essentials,
}

/// `GET /v2/frames?after=SHELF.RID`. It is empty after the last.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameList {
    pub frames: Vec<Stored>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stored {
    pub shelf: String,
    pub rid: Rid,
}

/// A text message on `GET /v1/dir/watch?holds=CELL:FENCE,…`: one at once, and one after each change. The
/// leases that are named get renewed for as long as the socket answers pings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub version: u64,
}
