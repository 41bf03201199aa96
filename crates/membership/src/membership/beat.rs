//! One heartbeat: what is said, and what is done on hearing it. Request and reply have the same shape.
//!
//! A heartbeat carries the digest of its sender's register. The register itself goes along only when the
//! digests are known to differ, so two exchanges make any two nodes equal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use covey_acn::{Call, CallError, Denial, Peer, PublicKey, Refusal, Reply, Request, Route};
use covey_model::{NodeId, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::presence::{Arrival, Pulse, Twin};
use crate::record::{SignedRecord, SignedText};
use crate::register::Register;
use crate::{FORMAT, Health, Liveness, Membership, MembershipError, VolumeHealth};

const HEARTBEAT: &str = "heartbeat";
const INTRODUCE: &str = "members/introduce";
/// Bounds the signatures that a stranger can have checked.
const MAX_INTRODUCED: usize = 256;

/// News that rides on every heartbeat, request and reply alike. Neither method may block.
pub trait Gossip: Send + Sync + 'static {
    /// What to tell a peer now.
    fn tell(&self) -> serde_json::Value;
    /// What a peer told.
    fn hear(&self, from: &NodeId, news: serde_json::Value);
}

#[derive(Serialize, Deserialize)]
struct Beat {
    format: u32,
    pulse: Pulse,
    digest: Option<String>,
    register: Option<Register>,
    health: Health,
    volumes: Vec<VolumeHealth>,
    topics: BTreeMap<String, serde_json::Value>,
    /// The two runs that the sender hears, if two processes hold the recipient's key.
    twins: BTreeMap<u64, Twin>,
    /// The member that the sender has a tunnel to, and those that have one to it.
    tunnel_host: Option<NodeId>,
    guests: BTreeSet<NodeId>,
    /// Whether the sender's calls to the recipient's URL fail.
    cannot_call: bool,
}

/// The records that a node shows to a member that has not heard of it.
#[derive(Serialize, Deserialize)]
struct Introduction {
    format: u32,
    records: Vec<SignedText>,
}

impl Membership {
    /// Sends `topic` with every heartbeat from now on. Replaces an earlier one of that name.
    pub fn add_topic(&self, name: &'static str, topic: Arc<dyn Gossip>) {
        self.0.topics.write().insert(name, topic);
        self.beat_now();
    }

    pub(super) fn add_beat_routes(&self) {
        self.add_route(HEARTBEAT, Self::answer_beat);
        let this = self.clone();
        self.0.routes.add_unsigned(INTRODUCE, move |body| this.clone().answer_introduction(body));
    }

    /// Exchanges heartbeats with `peer`, and acts on whatever comes of it.
    pub(super) async fn beat(&self, peer: &NodeId) {
        let key = self.keyring().current().key.public();
        let is_applicant =
            self.state().peers().any(|record| record.id == *peer && record.admission.is_none());
        let mut outcome = self.converse(peer).await;
        // A node that has just been admitted is in no cluster until its welcome arrives. Then it calls.
        if is_applicant && matches!(outcome, Err(CallError::Denied { denial: Denial::Cluster, .. })) {
            return;
        }
        if let Err(CallError::Denied { denial: Denial::Stranger | Denial::Signature, .. }) = outcome
            && self.introduce(peer).await.is_ok()
        {
            outcome = self.converse(peer).await;
        }
        if let Err(CallError::Denied { denial: Denial::Removed, .. }) = outcome {
            return self.accept_removal(key).await;
        }
        let error = outcome.err().map(|error| error.to_string());
        let was_failing = self
            .observe(|live| Some(std::mem::replace(&mut live.peer(peer)?.error, error.clone()).is_some()));
        match (was_failing, error) {
            (Some(false), Some(error)) => tracing::info!(%error, "a peer does not answer"),
            (Some(true), None) => tracing::info!(%peer, "a peer answers"),
            _ => {}
        }
    }

    /// Asks whether another process with this node's key is at `place`.
    pub(super) async fn meet_twin(&self, place: &Peer) -> Option<()> {
        let cluster = self.keyring().current().cluster?;
        let request = self.request(self.id(), false).ok()?;
        let reply = self.transport().call_once(cluster, place, request).await.ok()?;
        let beat: Beat = serde_json::from_slice(&reply).ok()?;
        self.observe(|live| live.hear_self(beat.pulse, Instant::now())).then_some(())
    }

    async fn converse(&self, peer: &NodeId) -> Result<(), CallError> {
        for with_register in [false, true] {
            let request = self.request(peer, with_register)?;
            let sent = Instant::now();
            let reply = self.transport().call(peer, request).await?;
            let round_trip = sent.elapsed();
            let beat: Beat =
                serde_json::from_slice(&reply).map_err(|cause| CallError::json(HEARTBEAT, cause))?;
            // With the register, the round trip includes the peer's disk.
            if !with_register && let Some(presence) = self.0.live.lock().peer(peer) {
                presence.measure(round_trip);
            }
            let digest = beat.digest.clone();
            self.hear(peer, beat).await;
            if self.agrees(&digest) {
                break;
            }
        }
        Ok(())
    }

    async fn answer_beat(self, call: Call) -> Result<Reply, Refusal> {
        let beat: Beat = call.json()?;
        let digest = beat.digest.clone();
        if call.from == *self.id() {
            self.observe(|live| live.hear_self(beat.pulse, Instant::now()));
        } else if self.hear(&call.from, beat).await {
            self.0.pacers.wake(&call.from);
        }
        Ok(Reply::json(&self.compose(&call.from, !self.agrees(&digest))))
    }

    fn agrees(&self, digest: &Option<String>) -> bool {
        self.0.live.lock().digest() == digest.as_ref()
    }

    fn request(&self, to: &NodeId, with_register: bool) -> Result<Request, CallError> {
        let timing = &self.0.timing;
        // A reply is of little use once the next heartbeat is due, but a new connection needs its time.
        let limit = timing.heartbeat.max(timing.connect_timeout * 2).min(timing.request_timeout);
        Ok(Request::json(HEARTBEAT, &self.compose(to, with_register))?.timeout(limit))
    }

    fn compose(&self, to: &NodeId, with_register: bool) -> Beat {
        // Topics may read the roster, so they speak before the lock is taken.
        let topics = self.0.topics.read().clone();
        let topics = topics.into_iter().map(|(name, topic)| (name.to_owned(), topic.tell())).collect();
        let (mut live, now) = (self.0.live.lock(), Instant::now());
        Beat {
            format: FORMAT,
            pulse: live.pulse(now),
            digest: live.digest().cloned(),
            register: live.state().register().filter(|_| with_register).cloned(),
            health: live.local.health,
            volumes: live.local.volume_health.clone(),
            topics,
            tunnel_host: live.local.tunnel_host.clone(),
            guests: self.transport().guests().borrow().clone(),
            cannot_call: live.peer(to).is_some_and(|presence| presence.is_out_of_reach),
            twins: live.peer(to).map(|presence| presence.twins(now, &self.0.timing)).unwrap_or_default(),
        }
    }

    /// Returns whether the peer is back after a restart or a silence, and so should be called in turn.
    async fn hear(&self, from: &NodeId, beat: Beat) -> bool {
        // Before the register, which may hold a twin's record.
        self.0.live.lock().hear_of_twins(&beat.twins, Instant::now());
        if let Some(register) = beat.register {
            let merged =
                self.update(|state| state.seat_mut().map(|seat| seat.register.merge(register))).await;
            if let Err(error @ MembershipError::File { .. }) = merged {
                tracing::warn!(%error, "cannot store news of the cluster's members");
            }
        }
        let heard = self.observe(|live| {
            let (presence, now) = (live.peer(from)?, Instant::now());
            let was_away =
                presence.liveness(now, &self.0.timing) != Liveness::Online || presence.error.is_some();
            let arrival = presence.hear(beat.pulse, now, Time::now());
            if arrival != Arrival::Overtaken {
                (presence.health, presence.volume_health) = (beat.health, beat.volumes);
                (presence.tunnel_host, presence.cannot_call_us) = (beat.tunnel_host, beat.cannot_call);
            }
            if arrival == Arrival::First {
                // Its URL failed for as long as it was down.
                presence.is_out_of_reach = false;
            }
            Some((was_away || arrival == Arrival::First, arrival, presence.is_out_of_reach))
        });
        let Some((is_back, arrival, is_out_of_reach)) = heard else { return false };
        if arrival != Arrival::Overtaken {
            self.transport().hear_of_guests(from, beat.guests).iter().for_each(|new| self.0.pacers.wake(new));
        }
        if !is_out_of_reach && self.transport().has_failed(from, &Route::Direct) {
            self.0.url_failed.notify_one();
        }
        for (name, news) in beat.topics {
            let topic = self.0.topics.read().get(name.as_str()).cloned();
            if let Some(topic) = topic {
                topic.hear(from, news);
            }
        }
        is_back
    }

    /// A member has said, under its signature, that `key` was removed.
    async fn accept_removal(&self, key: PublicKey) {
        let removed = self.update(move |state| {
            let id = state.id.clone();
            state.seat_mut().map(|seat| {
                if seat.register.record(&key).is_some() {
                    seat.register.remove(key, id);
                }
            })
        });
        if let Err(error @ MembershipError::File { .. }) = removed.await {
            tracing::warn!(%error, "this node was removed from its cluster, but cannot store that");
        }
    }

    /// For a peer that was off when this node joined, and that no other member has told since.
    async fn introduce(&self, peer: &NodeId) -> Result<Bytes, CallError> {
        let state = self.state();
        let records = state.register().into_iter().flat_map(Register::records);
        let records = records.map(|record| record.signed().clone()).take(MAX_INTRODUCED).collect();
        self.transport()
            .call(peer, Request::json(INTRODUCE, &Introduction { format: FORMAT, records })?)
            .await
    }

    async fn answer_introduction(self, body: Bytes) -> Result<Reply, Refusal> {
        let refusal =
            || Refusal::new(StatusCode::UNAUTHORIZED, "no member that this node knows admitted the sender");
        let introduction: Introduction = serde_json::from_slice(&body).map_err(|_| refusal())?;
        // A stranger's signatures are checked against a copy, so that the store is not held up meanwhile.
        let state = self.state();
        let vetted = self.0.tasks.spawn_blocking(move || Some(introduction.newcomers(state.register()?)));
        let newcomers = vetted.await.ok().flatten().filter(|found| !found.is_empty()).ok_or_else(refusal)?;
        self.update(move |state| {
            state.seat_mut().map_err(|_| refusal())?.register.add_admitted(newcomers);
            Ok(Reply::json(&true))
        })
        .await
    }
}

impl Introduction {
    /// The records that `known` lacks and that a chain of admissions links to one of its members.
    fn newcomers(self, known: &Register) -> Vec<SignedRecord> {
        let (records, mut trial) = (self.records.into_iter().take(MAX_INTRODUCED), known.clone());
        trial.add_admitted(records.filter_map(|text| SignedRecord::try_from(text).ok()).collect());
        trial
            .records()
            .filter(|signed| known.record(&signed.record().public_key).is_none())
            .cloned()
            .collect()
    }
}
