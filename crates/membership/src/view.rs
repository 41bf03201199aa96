//! What the HTTP interface shows, in the shapes that ArozOS clients expect. Times are Unix seconds.
#![expect(missing_docs, reason = "the fields are those of the HTTP interface, and `Member` explains them")]

use std::time::Duration;

use covey_acn::PublicKey;
use covey_model::{NodeId, Time};
use serde::{Deserialize, Serialize};

use crate::error::CLONE_REMEDY;
use crate::register::empty_for_none;
use crate::{Capabilities, ClusterInfo, Config, Health, Liveness, Member, Membership, NodeState};

/// Nodes cope with any skew, but dates on files and in logs mislead.
pub const NOTABLE_SKEW: Duration = Duration::from_secs(30);

/// One node.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeView {
    pub id: NodeId,
    pub name: String,
    pub public_key: PublicKey,
    pub advertise_url: String,
    #[serde(with = "empty_for_none")]
    pub tunnel_via: Option<NodeId>,
    pub version: String,
    pub capabilities: Capabilities,
    pub admin_state: String,
    pub removed: bool,
    pub joined: i64,
    pub updated: i64,
    pub last_seen: i64,
    pub health: Health,
    pub state: NodeState,
    pub local: bool,
    pub tunnel: bool,
    /// 0 for this node, -1 when unknown.
    pub latency_ms: f64,
    /// How far its clock is ahead of this node's.
    pub clock_skew_ms: i64,
    pub cloned: bool,
}

/// This node and its cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusView {
    pub in_cluster: bool,
    pub cluster: Option<ClusterInfo>,
    pub local: LocalView,
    pub nodes: Vec<NodeView>,
    pub tokens: Vec<TokenView>,
    pub tunnels: Vec<NodeId>,
    pub time: i64,
    /// See [`Membership::warnings`].
    pub warnings: Vec<String>,
}

/// This node.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalView {
    pub node_id: NodeId,
    pub public_key: PublicKey,
    pub config: Config,
    pub version: String,
    pub capabilities: Capabilities,
    pub health: Health,
    /// Whether it has a URL.
    pub reachable: bool,
    pub tunnel_connected: bool,
    #[serde(with = "empty_for_none")]
    pub tunnel_host: Option<NodeId>,
}

/// A token as its issuer lists it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenView {
    pub id: String,
    pub created: i64,
    pub expires: i64,
    /// 0 or 1.
    pub uses: u32,
}

/// A token just issued. Its text is never shown again.
#[derive(Clone, Serialize, Deserialize)]
pub struct NewToken {
    pub token: String,
    pub id: String,
    pub expires: i64,
}

/// The outcome of calling a member.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeView {
    pub node_id: NodeId,
    pub ok: bool,
    pub latency_ms: f64,
    /// `tunnel`, `direct`, `relay via ID` or `none`.
    pub route: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A URL at which a node answered.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UrlTestView {
    pub ok: bool,
    pub latency_ms: f64,
    pub version: String,
    pub in_cluster: bool,
}

/// To the microsecond: on one network a whole millisecond would read as 0.
pub(crate) fn millis(span: Duration) -> f64 {
    span.as_micros() as f64 / 1000.0
}

fn label(member: &Member) -> String {
    format!("node {:?} ({})", member.name, member.id)
}

impl Membership {
    /// This node, then the others by id.
    pub fn nodes(&self) -> Vec<NodeView> {
        self.roster().members.iter().map(|member| self.node_view(member)).collect()
    }

    /// This node and its cluster.
    pub fn status(&self) -> StatusView {
        let roster = self.roster();
        let local = roster.local();
        StatusView {
            in_cluster: roster.cluster.is_some(),
            cluster: roster.cluster.clone(),
            local: LocalView {
                node_id: local.id.clone(),
                public_key: local.key,
                config: self.config(),
                version: local.version.clone(),
                capabilities: local.capabilities.clone(),
                health: local.health,
                reachable: local.url.is_some(),
                tunnel_connected: local.tunnel_host.is_some(),
                tunnel_host: local.tunnel_host.clone(),
            },
            nodes: roster.members.iter().map(|member| self.node_view(member)).collect(),
            tokens: self.tokens(),
            tunnels: self.transport().guests().borrow().iter().cloned().collect(),
            time: Time::now().seconds(),
            warnings: self.warnings(),
        }
    }

    /// The warnings that are worth a line in the log: a removal, and clones.
    pub(crate) fn lasting_warnings(&self) -> Vec<String> {
        let (state, roster) = (self.state(), self.roster());
        let removal = state.stored.removed_from.iter().map(|cluster| {
            format!("this node was removed from the cluster {cluster:?}; join with a new token")
        });
        let clones =
            roster.members.iter().filter(|member| member.cloned).map(|member| {
                format!("{} runs twice, from a cloned data folder; {CLONE_REMEDY}", label(member))
            });
        removal.chain(clones).collect()
    }

    /// What an admin should put right, each with its remedy: a removal, clones, clocks, one-way links.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.lasting_warnings();
        for member in self.roster().peers() {
            let node = label(member);
            let skew = self.transport().clock_offset_millis(&member.id).unwrap_or(0);
            if Duration::from_millis(skew.unsigned_abs()) >= NOTABLE_SKEW {
                let (seconds, way) =
                    (skew.unsigned_abs() / 1000, if skew > 0 { "ahead of" } else { "behind" });
                warnings
                    .push(format!("clock skew: {node} is {seconds} s {way} this node; turn on NTP on both"));
            }
            if let (Some(error), Liveness::Online) = (&member.error, member.liveness) {
                warnings.push(format!("{node} was heard lately, but calls to it fail: {error}"));
            }
        }
        warnings
    }

    fn node_view(&self, member: &Member) -> NodeView {
        NodeView {
            id: member.id.clone(),
            name: member.name.clone(),
            public_key: member.key,
            advertise_url: member.url.clone().unwrap_or_default(),
            tunnel_via: member.tunnel_host.clone().or(member.tunnel_via.clone()),
            version: member.version.clone(),
            capabilities: member.capabilities.clone(),
            admin_state: member.admin_state.as_str().to_owned(),
            removed: false,
            joined: member.joined.seconds(),
            updated: member.updated,
            last_seen: member.last_seen.map_or(0, Time::seconds),
            health: member.health,
            state: member.state(),
            local: member.local,
            tunnel: self.transport().guests().borrow().contains(&member.id),
            latency_ms: member.latency.map_or(-1.0, millis),
            clock_skew_ms: self.transport().clock_offset_millis(&member.id).unwrap_or(0),
            cloned: member.cloned,
        }
    }
}
