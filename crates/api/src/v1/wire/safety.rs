//! Whether everything is safe, and the means of keeping it so.

use covey_model::{DrivePath, Time, VolumeId};
use serde::{Deserialize, Serialize};

/// The answer to "is everything safe?", as one node sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Safety {
    /// Whether no finding is a danger.
    pub safe: bool,
    /// The verdict in one line.
    pub summary: String,
    /// Every byte on every volume has been checked since then; none while that is not known of one.
    pub oldest_check: Option<Time>,
    /// What is wrong, the dangers first.
    pub findings: Vec<Finding>,
}

/// One thing that is wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// For programs, such as `missing_volume` or `too_few_nodes`.
    pub kind: String,
    /// Whether files are less safe than their policy asks. If not, it is a warning.
    pub danger: bool,
    /// For people: the cause and the remedy.
    pub message: String,
    /// A few of the files that it concerns.
    pub examples: Vec<DrivePath>,
}

/// What is laid down for a member. `PUT /nodes/{id}/rules` replaces all of it, from any node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRules {
    /// Where it stands. The nodes without one are together one site.
    pub site: Option<String>,
    /// How long it may be away before its copies are made again elsewhere; `offline_grace` by default.
    pub grace_seconds: Option<u64>,
    /// The most bytes a second, each way, for background copies.
    pub bandwidth: Option<u64>,
    /// When it takes part in background copies: `22:00-06:00` in UTC, or `22:00-06:00+02:00`.
    pub window: Option<String>,
}

/// How far a volume has been emptied. At `/volumes/{id}/evacuation`, `GET` gives it for any member's
/// volume; `POST` starts and `DELETE` cancels for one of the node that answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evacuation {
    /// The volume.
    pub volume: VolumeId,
    /// Whether its files are being moved elsewhere.
    pub evacuating: bool,
    /// Files and versions that are still on it.
    pub remaining: u64,
    /// Those of them that are nowhere else.
    pub sole_copies: u64,
    /// The size of what is still on it.
    pub bytes: u64,
    /// Whether it is no longer a volume.
    pub removed: bool,
}

/// `POST /volumes/{id}/replace` gives up a missing volume of the node that answers, and answers with the
/// [`Volume`](super::Volume) that takes its place.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplaceVolume {
    /// An absolute folder on the new disk; by default the old volume's.
    pub folder: Option<String>,
}

/// `POST /verify` checks this node's copies, the longest unchecked first, and answers with a [`Verified`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verify {
    /// Stop after about this many bytes; by default check all.
    pub budget_bytes: Option<u64>,
}

/// What a check of the bytes found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verified {
    /// Copies read.
    pub checked: u64,
    /// Their size.
    pub bytes: u64,
    /// Those that were sound.
    pub verified: u64,
    /// Those that were damaged or gone.
    pub stale: u64,
    /// When it ran.
    pub time: Time,
}
