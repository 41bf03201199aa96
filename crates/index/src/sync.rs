//! Keeps this node's index and its peers' the same.
//!
//! Own changes are pushed to every peer as soon as they are durable. Heartbeats carry digests of the
//! log positions and of the rows; where those differ, what is missing is pulled from the peer that has
//! it, whoever wrote it. Pushing is for speed alone: pulling is what makes the nodes converge.

mod pull;
mod push;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use covey_acn::CallError;
use covey_membership::{Gossip, Membership};
use covey_model::{NodeId, Timing};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::{Dot, Head, Index, IndexError, Positions};

/// How often a barrier looks whether the peer has caught up.
const BARRIER_ROUNDS: u32 = 10;

/// A failure to exchange changes with a peer.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SyncError {
    /// The peer could not be reached, or refused.
    #[error(transparent)]
    Call(#[from] CallError),
    /// This node's index failed.
    #[error(transparent)]
    Index(#[from] IndexError),
    /// One side is between clusters.
    #[error("the node's index is being moved to another cluster; try again in a moment")]
    BetweenClusters,
}

/// How far the index can be trusted to know what the cluster knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// It is new or was lost, and has not yet been filled from a peer.
    Blank,
    /// It is as this node left it, and the peers have not yet been asked what happened since.
    Stale,
    /// It has caught up with a peer, or no peer can be reached.
    Current,
}

/// The exchange of changes with the peers. It goes on for as long as this lives.
pub struct Synchronizer {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

struct Shared {
    index: Index,
    membership: Membership,
    timing: Timing,
    /// Peers whose heartbeat showed an index unlike ours.
    differing: Mutex<BTreeSet<NodeId>>,
    pull_wanted: Notify,
    freshness: watch::Sender<Freshness>,
    deliveries: Mutex<BTreeMap<NodeId, watch::Receiver<push::Delivery>>>,
}

impl Synchronizer {
    /// Serves the index to the peers and starts following theirs.
    pub fn start(index: Index, membership: Membership, timing: Timing) -> Self {
        let freshness = if index.committed().head.filled { Freshness::Stale } else { Freshness::Blank };
        let shared = Arc::new(Shared {
            index,
            membership,
            timing,
            differing: Mutex::default(),
            pull_wanted: Notify::new(),
            freshness: watch::Sender::new(freshness),
            deliveries: Mutex::default(),
        });
        wire::serve(&shared);
        shared.membership.add_topic("index", Arc::new(Topic(Arc::downgrade(&shared))));
        let mut tasks = JoinSet::new();
        tasks.spawn(push::to_every_peer(shared.clone()));
        tasks.spawn(pull::whenever_needed(shared.clone()));
        Self { shared, _tasks: tasks }
    }

    /// How far the index has caught up since the start, or since [`Synchronizer::start_over`].
    pub fn freshness(&self) -> watch::Receiver<Freshness> {
        self.shared.freshness.subscribe()
    }

    /// Catches up anew, after the index was marked as not filled.
    pub fn start_over(&self) {
        self.shared.freshness.send_replace(Freshness::Blank);
        self.shared.pull_wanted.notify_one();
    }

    /// Waits until `peer` durably has this process's changes up to `change`, or a push to it fails.
    pub async fn delivered(&self, peer: &NodeId, change: Dot) -> Result<(), SyncError> {
        push::delivered(&self.shared, peer, change).await
    }

    /// How many of this process's changes no peer is known to have.
    pub fn undelivered(&self) -> u64 {
        let own = self.shared.index.committed().own;
        let deliveries = self.shared.deliveries.lock();
        let best = deliveries.values().map(|delivery| delivery.borrow().reached(own.writer)).max();
        best.map_or(0, |counter| own.counter.saturating_sub(counter).max(0).unsigned_abs())
    }

    /// Whether `peer` has every change that this node has, whoever wrote it.
    pub async fn is_covered_by(&self, peer: &NodeId) -> Result<bool, SyncError> {
        let ours = self.shared.index.read(|view| view.positions()).await?;
        self.has_reached(peer, &ours).await
    }

    /// Makes sure that `peer` has every change that this node has now, and then merges all that the peer
    /// has. After a yes, whatever the peer did without sight of those changes is known here.
    pub async fn barrier(&self, peer: &NodeId) -> Result<bool, SyncError> {
        let ours = self.shared.index.read(|view| view.positions()).await?;
        self.delivered(peer, self.shared.index.committed().own).await?;
        for _ in 0..BARRIER_ROUNDS {
            if self.has_reached(peer, &ours).await? {
                return pull::pull(&self.shared, peer).await;
            }
            // A heartbeat makes the peer pull what this node has from other writers.
            self.shared.membership.beat_now();
            tokio::time::sleep(self.shared.timing.connect_timeout / BARRIER_ROUNDS).await;
        }
        Ok(false)
    }

    async fn has_reached(&self, peer: &NodeId, ours: &Positions) -> Result<bool, SyncError> {
        let theirs = wire::positions(&self.shared, peer).await?;
        Ok(ours.iter().all(|(writer, counter)| theirs.get(writer).is_some_and(|it| it >= counter)))
    }
}

impl Shared {
    /// Rows must never pass between an index and a cluster that it does not belong to.
    fn check_cluster(&self, head: &Head) -> Result<(), SyncError> {
        let cluster = self.membership.roster().cluster.as_ref().map(|cluster| cluster.id);
        if cluster.is_some() && cluster == head.cluster { Ok(()) } else { Err(SyncError::BetweenClusters) }
    }
}

struct Topic(std::sync::Weak<Shared>);

#[derive(PartialEq, Serialize, Deserialize)]
struct News {
    positions: String,
    digest: String,
}

impl News {
    fn of(index: &Index) -> Self {
        let head = index.committed().head;
        Self { positions: head.positions.to_string(), digest: head.digest.to_string() }
    }
}

impl Gossip for Topic {
    fn tell(&self) -> serde_json::Value {
        serde_json::json!(self.0.upgrade().map(|shared| News::of(&shared.index)))
    }

    fn hear(&self, from: &NodeId, news: serde_json::Value) {
        let (Some(shared), Ok(news)) = (self.0.upgrade(), serde_json::from_value::<News>(news)) else {
            return;
        };
        if news != News::of(&shared.index) || *shared.freshness.borrow() != Freshness::Current {
            shared.differing.lock().insert(from.clone());
            shared.pull_wanted.notify_one();
        }
    }
}
