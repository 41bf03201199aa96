//! Who is in the cluster and how they are doing, at one moment.

use std::str::FromStr;
use std::time::{Duration, Instant};

use covey_acn::PublicKey;
use covey_model::{NodeId, Time, VolumeId};
use serde::{Deserialize, Serialize};

use crate::{Capabilities, ClusterInfo, Health, MembershipError, VolumeRecord};

/// The cluster as this node sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct Roster {
    /// The cluster that this node is in.
    pub cluster: Option<ClusterInfo>,
    /// This node, then the others by id. Removed nodes are not here.
    pub members: Vec<Member>,
}

impl Roster {
    /// The member with this id.
    pub fn member(&self, id: &NodeId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == *id)
    }

    /// Every member but this node.
    pub fn peers(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.local)
    }

    /// This node.
    pub fn local(&self) -> &Member {
        &self.members[0]
    }
}

/// One node.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// Its id.
    pub id: NodeId,
    /// A name for people. It need not be unique.
    pub name: String,
    /// Whether it is this node.
    pub local: bool,
    /// Its key. It gets a new one when it leaves or is removed.
    pub key: PublicKey,
    /// When it joined, by its own clock.
    pub joined: Time,
    /// The stamp of its record.
    pub updated: i64,
    /// Where others reach it.
    pub url: Option<String>,
    /// The member that it prefers as its tunnel host.
    pub tunnel_via: Option<NodeId>,
    /// The member that it has a tunnel to.
    pub tunnel_host: Option<NodeId>,
    /// Whether it says that its calls to this node's URL fail.
    pub cannot_call_us: bool,
    /// Whether this node's calls to its URL fail.
    pub is_out_of_reach: bool,
    /// The version of Covey that it runs.
    pub version: String,
    /// What its machine can do.
    pub capabilities: Capabilities,
    /// Whether it has been heard from lately.
    pub liveness: Liveness,
    /// Its latest heartbeat or, before the first, when this process learned of it.
    pub last_heard: Instant,
    /// Its latest heartbeat, by this node's clock.
    pub last_seen: Option<Time>,
    /// What an admin has set it to.
    pub admin_state: AdminState,
    /// A moving average of heartbeat round trips.
    pub latency: Option<Duration>,
    /// Its load at its latest heartbeat.
    pub health: Health,
    /// The folders that it contributes.
    pub volumes: Vec<VolumeRecord>,
    /// How those were doing at its latest heartbeat.
    pub volume_health: Vec<VolumeHealth>,
    /// Whether two running processes hold its key.
    pub cloned: bool,
    /// Why the latest heartbeat to it failed.
    pub error: Option<String>,
}

impl Member {
    /// The one word that sums it up. A node never sees itself as degraded.
    pub fn state(&self) -> NodeState {
        match (self.admin_state, self.liveness) {
            (AdminState::Maintenance, _) => NodeState::Maintenance,
            (AdminState::Draining, _) => NodeState::Draining,
            (_, Liveness::Offline) => NodeState::Offline,
            (_, Liveness::Unknown) => NodeState::Unknown,
            _ if !self.local && self.health.is_degraded() => NodeState::Degraded,
            _ => NodeState::Online,
        }
    }
}

/// How long ago a node was heard from. Each node works this out for itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    /// Within the online window. This node always is.
    Online,
    /// Longer ago, or not yet.
    Unknown,
    /// Not within the offline window.
    Offline,
}

/// What an admin has set a node to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AdminState {
    /// In service.
    #[default]
    Normal,
    /// About to go down for a while.
    Maintenance,
    /// Its copies are to move elsewhere.
    Draining,
}

impl AdminState {
    /// As the HTTP interface writes it: empty for a node in service.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "",
            Self::Maintenance => "maintenance",
            Self::Draining => "draining",
        }
    }
}

impl FromStr for AdminState {
    type Err = MembershipError;

    fn from_str(text: &str) -> Result<Self, MembershipError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "" | "normal" => Ok(Self::Normal),
            "maintenance" => Ok(Self::Maintenance),
            "draining" => Ok(Self::Draining),
            _ => Err(MembershipError::UnknownState(text.chars().take(80).collect())),
        }
    }
}

/// Admin state, liveness and health in one word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum NodeState {
    /// See [`Liveness::Online`].
    Online,
    /// Online, but see [`Health::is_degraded`].
    Degraded,
    /// See [`Liveness::Unknown`].
    Unknown,
    /// See [`Liveness::Offline`].
    Offline,
    /// See [`AdminState::Maintenance`].
    Maintenance,
    /// See [`AdminState::Draining`].
    Draining,
}

/// How a volume is doing. It rides on heartbeats and is never stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeHealth {
    /// The volume.
    pub id: VolumeId,
    /// Whether its folder or marker is gone.
    pub missing: bool,
    /// The size of its disk, in bytes.
    pub capacity: u64,
    /// The free bytes there.
    pub free: u64,
    /// The files that it holds.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Whether the space guard holds it read-only.
    #[serde(default)]
    pub low_space: bool,
    /// Every byte on it has been checked since this time.
    #[serde(default)]
    pub oldest_check: Option<covey_model::Time>,
    /// Its copies that failed a check and have not been repaired.
    #[serde(default)]
    pub damaged: u64,
}
