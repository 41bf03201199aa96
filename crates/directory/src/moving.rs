//! An identity's move to another relay. It is frozen for good where it was before it takes a change where it
//! goes, so it never has two writers.
#![expect(missing_docs, reason = "fields that their name explains have no comment")]

use serde::{Deserialize, Serialize};

use crate::canonical::decimal;
use crate::{Cell, Device, DeviceId, Hash, Rid, Run, Sealed, Worker, pack};

/// Says where an identity has gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    /// The id of that relay's cluster.
    pub to: String,
    /// How its devices get there.
    pub address: Sealed,
    pub at: u64,
}

/// An import that is under way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// The one device that may carry it on.
    pub by: DeviceId,
    /// Which of the identity's moves it is.
    pub moves: u32,
    pub received: Tally,
}

/// Stands for the parcels up to one of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    #[serde(with = "decimal")]
    pub bytes: u64,
    pub digest: Hash,
}

impl Tally {
    /// Before the first.
    pub const NOTHING: Self = Self { bytes: 0, digest: Hash([0; 32]) };

    /// With one more.
    pub fn and(self, parcel: &Sealed) -> Self {
        let bytes = self.bytes.saturating_add(parcel.0.len() as u64);
        Self { bytes, digest: Hash::of(&pack(&(self.digest, parcel))) }
    }
}

/// What moves besides the parcels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Essentials {
    pub recovery: DeviceId,
    pub vault: Option<Rid>,
    #[serde(with = "decimal")]
    pub version: u64,
}

/// A parcel is a packed list of these. Sessions, receipts and requests to pair stay behind, since they are
/// about one relay.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Item {
    /// With its frame hint.
    Cell(Cell),
    /// With the time of its latest v1 request. Those name no cluster, and must not be good a second time.
    Device(Device, u64),
    Run(Box<Run>),
    Worker(Box<Worker>),
}
