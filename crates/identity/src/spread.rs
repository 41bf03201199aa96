//! Keeps every member's mirror of the accounts equal.
//!
//! Each heartbeat carries a digest of the records. Where two differ, the nodes swap records, sealed to each
//! other's keys, and both merge. So a change that was made while the origin was away is offered to it with
//! every heartbeat until it lands, across restarts too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use covey_acn::{Call, CallError, Refusal, Reply, Request, SealError};
use covey_membership::{Gossip, Liveness, Membership};
use covey_model::{ClusterId, NodeId, Time, Timing};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use http::StatusCode;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::IdentityError;
use crate::directory::{FORMAT, is_alone};
use crate::records::Records;
use crate::store::Store;

const ROUTE: &str = "auth/directory";
const TOPIC: &str = "accounts";

/// How long a change waits for the peers to take it. A slower one gets it after its next heartbeat.
const PUSH_WAIT: Duration = Duration::from_secs(2);

/// Why a word with a peer about accounts came to nothing.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PeerError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Seal(#[from] SealError),
    /// The parser's message is left out, since it may quote a password's hash.
    #[error("a message about accounts is malformed; check that the nodes run compatible versions")]
    Malformed,
    #[error(transparent)]
    Identity(#[from] IdentityError),
}

impl From<PeerError> for Refusal {
    fn from(error: PeerError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

/// The records of a cluster, or nothing from a node that has yet to get them.
type Offer = Option<(ClusterId, Records)>;

#[derive(PartialEq, Serialize, Deserialize)]
struct Edition {
    cluster: Option<ClusterId>,
    digest: String,
}

/// The latest attempt at something that concerns the origin.
#[derive(Debug, Clone, Default)]
pub struct Attempt {
    /// When it last worked.
    pub succeeded: Option<Time>,
    /// Why it has failed since.
    pub error: Option<String>,
}

impl Attempt {
    pub(crate) fn note<T>(&mut self, outcome: &Result<T, PeerError>) {
        self.error = outcome.as_ref().err().map(ToString::to_string);
        self.succeeded = outcome.is_ok().then(Time::now).or(self.succeeded);
    }
}

pub(crate) struct Mirror {
    pub(crate) store: Store,
    pub(crate) membership: Membership,
    pub(crate) timing: Timing,
    pub(crate) last_sync: Mutex<Attempt>,
    pub(crate) last_forward: Mutex<Attempt>,
    /// The peers whose latest heartbeat had another digest.
    differing: Mutex<BTreeSet<NodeId>>,
    wake: Notify,
}

impl Mirror {
    /// Answers peers from now on, and keeps this node's accounts current until the handle is dropped.
    pub(crate) fn start(
        store: Store,
        membership: Membership,
        timing: Timing,
    ) -> (Arc<Self>, AbortOnDropHandle<()>) {
        let (last_sync, last_forward, differing, wake) = Default::default();
        let mirror = Arc::new(Self { store, membership, timing, last_sync, last_forward, differing, wake });
        let answering = mirror.clone();
        mirror.membership.routes().add(ROUTE, move |call| answering.clone().answer(call));
        mirror.membership.add_topic(TOPIC, mirror.clone());
        (mirror.clone(), AbortOnDropHandle::new(tokio::spawn(mirror.follow())))
    }

    /// The member whose word on a password counts, unless it is this node or has been removed.
    pub(crate) fn origin(&self) -> Option<NodeId> {
        let roster = self.membership.roster();
        let origin = roster.cluster.as_ref()?.identity_origin.as_ref()?;
        roster.peers().find(|peer| peer.id == *origin).map(|peer| peer.id.clone())
    }

    /// Whether a call to `peer` is worth waiting for.
    pub(crate) fn is_in_touch(&self, peer: &NodeId) -> bool {
        let liveness = self.membership.roster().member(peer).map(|member| member.liveness);
        liveness == Some(Liveness::Online) && !self.membership.transport().is_failing(peer)
    }

    /// Hands a change to the peers, waiting briefly for those that are likely to answer.
    pub(crate) async fn push(&self) {
        let roster = self.membership.roster();
        let likely = roster.peers().filter(|peer| self.is_in_touch(&peer.id));
        _ = tokio::time::timeout(PUSH_WAIT, join_all(likely.map(|peer| self.swap(&peer.id)))).await;
        self.membership.beat_now();
    }

    /// Leaves this node and `peer` with all that either had.
    pub(crate) async fn swap(&self, peer: &NodeId) -> Result<(), PeerError> {
        let swap = async { self.accept(self.open(&self.send(peer, ROUTE, &self.offer()).await?)?).await };
        let outcome = swap.await;
        if self.origin().as_ref() == Some(peer) {
            self.last_sync.lock().note(&outcome);
        }
        outcome
    }

    /// Calls `peer` with a message that only it can read.
    pub(crate) async fn send(
        &self,
        peer: &NodeId,
        route: &'static str,
        message: &impl Serialize,
    ) -> Result<Vec<u8>, PeerError> {
        let request = Request::post(route, self.seal(peer, message)?.into()).query("format", FORMAT);
        let request = request.timeout(self.timing.connect_timeout * 2);
        Ok(self.membership.transport().call(peer, request).await?.into())
    }

    fn seal(&self, to: &NodeId, message: &impl Serialize) -> Result<Vec<u8>, PeerError> {
        let text = serde_json::to_vec(message).map_err(|_| PeerError::Malformed)?;
        Ok(self.membership.transport().seal(to, &text)?)
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, sealed: &[u8]) -> Result<T, PeerError> {
        serde_json::from_slice(&self.membership.transport().open(sealed)?).map_err(|_| PeerError::Malformed)
    }

    /// The accounts of a cluster's only member are that cluster's. Those of a node that has left are its
    /// own, so that what is done to them meanwhile does not come back with it.
    pub(crate) async fn claim(&self) -> Result<(), IdentityError> {
        let claimed = self.store.update(|_, own| {
            let roster = self.membership.roster();
            if is_alone(&roster) && !own.shared.is_empty() {
                own.cluster = roster.cluster.as_ref().map(|cluster| cluster.id);
            }
            Ok(())
        });
        claimed.await
    }

    async fn answer(self: Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        call.require_format(FORMAT)?;
        // With a full disk this node can still tell what it knows. The caller will offer its own again.
        if let Err(error) = self.accept(self.open(&call.body)?).await {
            tracing::warn!(peer = %call.from, %error, "cannot take a peer's accounts");
        }
        Ok(Reply::bytes(self.seal(&call.from, &self.offer())?.into()))
    }

    fn cluster(&self) -> Option<ClusterId> {
        self.membership.keyring().current().cluster
    }

    fn offer(&self) -> Offer {
        let stored = &self.store.current().stored;
        self.cluster().filter(|it| Some(*it) == stored.cluster).map(|it| (it, stored.shared.clone()))
    }

    async fn accept(&self, offer: Offer) -> Result<(), PeerError> {
        let before = self.store.current().digest.clone();
        let merged = self.store.update(|_, own| {
            if let Some((cluster, theirs)) = offer.filter(|(cluster, _)| Some(*cluster) == self.cluster()) {
                own.take_in(cluster, theirs, Time::now());
            }
            Ok::<_, PeerError>(())
        });
        merged.await?;
        // Some peer may be within this node's reach and not within the sender's.
        if self.store.current().digest != before {
            self.membership.beat_now();
        }
        Ok(())
    }

    fn edition(&self) -> Edition {
        let directory = self.store.current();
        Edition { cluster: directory.stored.cluster, digest: directory.digest.clone() }
    }

    /// One swap at a time with each peer, so that a dead one holds up no other.
    async fn follow(self: Arc<Self>) {
        let mut rosters = self.membership.watch();
        let (mut swaps, mut busy) = (FuturesUnordered::new(), BTreeSet::new());
        loop {
            if is_alone(&rosters.borrow_and_update())
                && let Err(error) = self.claim().await
            {
                tracing::warn!(%error, "cannot store the accounts");
            }
            let due: Vec<_> = self.differing.lock().extract_if(.., |peer| !busy.contains(peer)).collect();
            for peer in due {
                busy.insert(peer.clone());
                swaps.push(async { (self.swap(&peer).await, peer) });
            }
            tokio::select! {
                () = self.wake.notified() => {}
                Ok(()) = rosters.changed() => {}
                Some((outcome, peer)) = swaps.next() => {
                    match outcome {
                        Ok(()) | Err(PeerError::Call(_)) => {}
                        Err(error) => tracing::warn!(%peer, %error, "cannot use a peer's accounts"),
                    }
                    busy.remove(&peer);
                }
            }
        }
    }
}

impl Gossip for Mirror {
    fn tell(&self) -> Value {
        serde_json::to_value(self.edition()).unwrap_or_default()
    }

    fn hear(&self, from: &NodeId, news: Value) {
        if serde_json::from_value::<Edition>(news).is_ok_and(|theirs| theirs != self.edition()) {
            self.differing.lock().insert(from.clone());
            self.wake.notify_one();
        } else if self.origin().as_ref() == Some(from) {
            self.last_sync.lock().note(&Ok(()));
        }
    }
}
