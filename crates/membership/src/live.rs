//! A process's picture of the cluster: the stored state, and all that it has heard since it started. No I/O.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_acn::PublicKey;
use covey_model::{ClusterId, NodeId, Time, Timing};

use crate::presence::{Presence, Pulse, Twin};
use crate::record::NodeRecord;
use crate::register::Register;
use crate::state::State;
use crate::{Health, Liveness, Member, Roster};

pub(crate) struct Live {
    state: Arc<State>,
    digest: Option<String>,
    /// This node's health, kept the way a peer's is.
    pub(crate) local: Presence,
    peers: HashMap<NodeId, (PublicKey, Presence)>,
    started: Instant,
    run: u64,
    sequence: u64,
    /// The latest word that another process holds this node's key.
    twin: Option<(Twin, Instant)>,
}

impl Live {
    pub(crate) fn new(state: State, health: Health, now: Instant) -> Self {
        let mut live = Self {
            state: Arc::new(state),
            digest: None,
            local: Presence::new(now),
            peers: HashMap::new(),
            started: now,
            run: rand::random(),
            sequence: 0,
            twin: None,
        };
        live.set_state(live.state.clone(), now);
        live.set_health(health, now);
        live
    }

    pub(crate) fn state(&self) -> &Arc<State> {
        &self.state
    }

    pub(crate) fn digest(&self) -> Option<&String> {
        self.digest.as_ref()
    }

    pub(crate) fn set_state(&mut self, state: Arc<State>, now: Instant) {
        let mut before = std::mem::take(&mut self.peers);
        for NodeRecord { id, public_key, .. } in state.peers() {
            let kept = before.remove(id).filter(|(key, _)| key == public_key);
            self.peers.insert(id.clone(), kept.unwrap_or_else(|| (*public_key, Presence::new(now))));
        }
        self.digest = state.register().map(Register::digest);
        self.state = state;
    }

    pub(crate) fn set_health(&mut self, health: Health, now: Instant) {
        self.local.health = health;
        (self.local.last_heard, self.local.last_seen) = (now, Some(Time::from_seconds(health.timestamp)));
    }

    pub(crate) fn peer(&mut self, id: &NodeId) -> Option<&mut Presence> {
        self.peers.get_mut(id).map(|(_, presence)| presence)
    }

    /// Marks the next heartbeat that this process sends.
    pub(crate) fn pulse(&mut self, now: Instant) -> Pulse {
        self.sequence += 1;
        let age_millis = now.duration_since(self.started).as_millis().try_into().unwrap_or(u64::MAX);
        Pulse { run: self.run, sequence: self.sequence, age_millis }
    }

    /// Takes a heartbeat signed with this node's own key. Returns whether another process sent it.
    pub(crate) fn hear_self(&mut self, theirs: Pulse, now: Instant) -> bool {
        let ours = self.pulse(now);
        if theirs.run != ours.run {
            self.twin =
                Some((if ours.age_millis > theirs.age_millis { Twin::Elder } else { Twin::Younger }, now));
        }
        theirs.run != ours.run
    }

    /// Takes a peer's word on which runs hold this node's key.
    pub(crate) fn hear_of_twins(&mut self, twins: &BTreeMap<u64, Twin>, now: Instant) {
        self.twin = twins.get(&self.run).map(|twin| (*twin, now)).or(self.twin);
    }

    /// Which twin this process is, while it has one.
    pub(crate) fn twin(&self, now: Instant, timing: &Timing) -> Option<Twin> {
        self.twin.filter(|(_, heard)| now.duration_since(*heard) < timing.online_window).map(|(twin, _)| twin)
    }

    /// How long until silence alone changes the roster.
    pub(crate) fn next_change(&self, now: Instant, timing: &Timing) -> Option<Duration> {
        self.peers.values().filter_map(|(_, presence)| presence.next_change(now, timing)).min()
    }

    pub(crate) fn roster(&self, now: Instant, timing: &Timing) -> Roster {
        let register = self.state.register();
        let member = |record: &NodeRecord, presence: &Presence| Member {
            id: record.id.clone(),
            name: record.name.clone(),
            local: false,
            key: record.public_key,
            joined: record.joined,
            updated: record.updated,
            url: record.advertise_url.as_ref().map(ToString::to_string),
            tunnel_via: record.tunnel_via.clone(),
            tunnel_host: presence.tunnel_host.clone(),
            cannot_call_us: presence.cannot_call_us,
            is_out_of_reach: presence.is_out_of_reach,
            version: record.version.clone(),
            capabilities: record.capabilities.clone(),
            liveness: presence.liveness(now, timing),
            last_heard: presence.last_heard,
            last_seen: presence.last_seen,
            admin_state: register
                .map(|register| register.admin_state(&record.public_key))
                .unwrap_or_default(),
            latency: presence.latency,
            health: presence.health,
            volumes: record.volumes.clone(),
            volume_health: presence.volume_health.clone(),
            cloned: presence.is_cloned(now, timing),
            error: presence.error.clone(),
        };
        let local = Member {
            local: true,
            liveness: Liveness::Online,
            latency: Some(Duration::ZERO),
            cloned: self.twin(now, timing).is_some(),
            ..member(&self.own_record(), &self.local)
        };
        let peers =
            self.state.peers().filter_map(|record| Some(member(record, &self.peers.get(&record.id)?.1)));
        Roster {
            cluster: register.map(|register| register.cluster.clone()),
            members: std::iter::once(local).chain(peers).collect(),
        }
    }

    /// From the node's own settings: outside a cluster there is no register, and a twin may have written to it.
    fn own_record(&self) -> NodeRecord {
        let held = self.state.register().and_then(|register| register.record(&self.state.key.public()));
        match held {
            Some(held) => self.state.describe(held.cluster, held.joined, held.updated),
            None => self.state.describe(ClusterId::from_bytes([0; 16]), Time::default(), 0),
        }
    }
}
