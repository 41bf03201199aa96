//! Reading the cluster off the roster and the rules, in the plain values that plans are made from.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_drive::{KnownVolume, SharedDrive, load_of};
use covey_index::Policies;
use covey_membership::{AdminState, Gossip, Liveness, Roster};
use covey_model::{ClusterId, NodeId, Time, VolumeId};
use covey_scheduling::Latencies;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::plan::{Cluster, Duty, Presence, Volume};

pub(crate) struct Survey {
    drive: SharedDrive,
    distances: Arc<Distances>,
    away_since: Mutex<HashMap<VolumeId, Instant>>,
}

/// What concerns every file. While it stays the same, only a file that changes needs another look.
#[derive(Default, PartialEq)]
pub(crate) struct Conditions {
    cluster: Option<ClusterId>,
    policies: Arc<Policies>,
    volumes: Vec<(VolumeId, Option<String>, Presence, Duty, bool)>,
}

impl Survey {
    pub(crate) fn new(drive: SharedDrive) -> Self {
        let distances = Arc::new(Distances { rosters: drive.membership().watch(), heard: Mutex::default() });
        drive.membership().add_topic("latency", distances.clone());
        Self { drive, distances, away_since: Mutex::default() }
    }

    pub(crate) fn cluster(&self) -> Cluster {
        let (roster, now) = (self.drive.membership().roster(), Time::now());
        let mut away_since = self.away_since.lock();
        away_since.retain(|id, _| KnownVolume::find(&roster, *id).is_some_and(|known| !known.is_present()));
        let describe = |known: KnownVolume<'_>| {
            let (id, member) = (known.record.id, known.member);
            let rules = self.drive.rules(&member.id);
            let presence = if known.is_present() {
                Presence::Present
            } else {
                let left =
                    if member.liveness == Liveness::Online { Instant::now() } else { member.last_heard };
                let grace = rules.grace.unwrap_or(self.drive.timing().offline_grace);
                if away_since.entry(id).or_insert(left).elapsed() < grace {
                    Presence::Away
                } else {
                    Presence::Lost
                }
            };
            Volume {
                id,
                node: member.id.clone(),
                presence,
                duty: duty_of(known),
                in_window: rules.allows_copies(now),
                site: rules.site,
                capacity: known.capacity(),
                free: known.free(),
                load: load_of(member),
            }
        };
        let volumes = KnownVolume::all(&roster).map(describe).collect();
        Cluster { volumes, weights: self.drive.weights(), latencies: self.distances.matrix(&roster).into() }
    }

    pub(crate) fn conditions(&self, cluster: &Cluster) -> Conditions {
        let outline = |it: &Volume| (it.id, it.site.clone(), it.presence, it.duty, it.in_window);
        let committed = self.drive.index().committed();
        let volumes = cluster.volumes.iter().map(outline).collect();
        Conditions { cluster: committed.head.cluster, policies: committed.policies, volumes }
    }
}

fn duty_of(known: KnownVolume<'_>) -> Duty {
    match known.member.admin_state {
        AdminState::Draining => Duty::Emptying,
        _ if known.record.evacuating => Duty::Emptying,
        AdminState::Maintenance => Duty::Closed,
        _ if known.record.read_only => Duty::Closed,
        _ if known.is_low_on_space() => Duty::LowSpace,
        AdminState::Normal => Duty::Open,
    }
}

/// Each node's round trips ride on its heartbeats, in microseconds.
struct Distances {
    rosters: watch::Receiver<Arc<Roster>>,
    heard: Mutex<Latencies>,
}

impl Distances {
    fn matrix(&self, roster: &Roster) -> Latencies {
        let mut matrix = self.heard.lock();
        matrix.0.retain(|node, _| roster.member(node).is_some());
        matrix.0.insert(roster.local().id.clone(), measured(roster).collect());
        matrix.clone()
    }
}

fn measured(roster: &Roster) -> impl Iterator<Item = (NodeId, Duration)> {
    roster.members.iter().filter_map(|member| Some((member.id.clone(), member.latency?)))
}

impl Gossip for Distances {
    fn tell(&self) -> serde_json::Value {
        let roster = self.rosters.borrow().clone();
        let micros = |span: Duration| u32::try_from(span.as_micros()).unwrap_or(u32::MAX);
        measured(&roster).map(|(node, span)| (node.to_string(), micros(span))).collect()
    }

    fn hear(&self, from: &NodeId, news: serde_json::Value) {
        let Ok(told) = serde_json::from_value::<BTreeMap<NodeId, u32>>(news) else { return };
        let roster = self.rosters.borrow().clone();
        let known = told.into_iter().filter(|(node, _)| roster.member(node).is_some());
        let row = known.map(|(node, micros)| (node, Duration::from_micros(micros.into()))).collect();
        self.heard.lock().0.insert(from.clone(), row);
    }
}
