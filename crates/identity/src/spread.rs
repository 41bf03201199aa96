//! Brings the cluster's accounts to every member.
//!
//! Each heartbeat says which edition its sender has. A member that lacks the cluster's accounts, or
//! hears of newer ones, asks all its peers until one hands them over, sealed to its key.

use std::sync::Arc;
use std::time::Duration;

use covey_acn::{Call, CallError, Refusal, Reply, Request, SealError, Transport};
use covey_membership::{Gossip, Membership};
use covey_model::{ClusterId, NodeId, Timing};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::StatusCode;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::IdentityError;
use crate::accounts::{Directory, Edition, Store, is_alone};

const ROUTE: &str = "auth/directory";
const TOPIC: &str = "accounts";
const FIRST_RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Seal(#[from] SealError),
    /// The parser's message is left out, since it may quote a password's hash.
    #[error("the accounts that it sent are malformed")]
    Malformed,
    #[error(transparent)]
    Identity(#[from] IdentityError),
}

/// Answers peers from now on, and keeps this node's accounts current until the handle is dropped.
pub(crate) fn start(store: &Store, membership: &Membership, timing: Timing) -> AbortOnDropHandle<()> {
    let (source, transport) = (store.clone(), membership.transport().clone());
    membership.routes().add(ROUTE, move |call| std::future::ready(hand_over(&source, &transport, &call)));
    let (heard, news) = watch::channel(());
    membership.add_topic(TOPIC, Arc::new(Topic { store: store.clone(), heard }));
    AbortOnDropHandle::new(tokio::spawn(follow(store.clone(), membership.clone(), news, timing)))
}

fn hand_over(store: &Store, transport: &Transport, call: &Call) -> Result<Reply, Refusal> {
    let directory = store.current();
    if directory.edition.cluster != transport.keyring().current().cluster || directory.accounts.is_empty() {
        return Err(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "this node does not have the accounts either",
        ));
    }
    let text = serde_json::to_vec(&directory);
    let text = text.map_err(|cause| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    let sealed =
        transport.seal(&call.from, &text).map_err(|cause| Refusal::new(StatusCode::FORBIDDEN, cause))?;
    Ok(Reply::bytes(sealed.into()))
}

struct Topic {
    store: Store,
    /// Marked when a peer has a newer edition. It says so again with every heartbeat.
    heard: watch::Sender<()>,
}

impl Gossip for Topic {
    fn tell(&self) -> Value {
        serde_json::to_value(self.store.current().edition).unwrap_or_default()
    }

    fn hear(&self, _: &NodeId, news: Value) {
        let own = self.store.current().edition;
        if let Ok(theirs) = serde_json::from_value::<Edition>(news)
            && own.cluster.is_some_and(|cluster| theirs.supersedes(own, cluster))
        {
            self.heard.send_replace(());
        }
    }
}

async fn follow(store: Store, membership: Membership, mut news: watch::Receiver<()>, timing: Timing) {
    let mut rosters = membership.watch();
    let (mut outdated, mut retry) = (false, FIRST_RETRY);
    loop {
        let roster = rosters.borrow_and_update().clone();
        let settled = match &roster.cluster {
            None => true,
            Some(_) if is_alone(&roster) => claim(&store, &membership)
                .await
                .inspect_err(|error| tracing::warn!(%error, "cannot store the accounts"))
                .is_ok(),
            Some(cluster) => {
                if outdated || !store.current().applies(&roster) {
                    fetch(&store, &membership, cluster.id).await;
                }
                store.current().applies(&roster)
            }
        };
        retry = if settled { FIRST_RETRY } else { retry.saturating_mul(2).min(timing.heartbeat) };
        outdated = tokio::select! {
            Ok(()) = news.changed() => true,
            Ok(()) = rosters.changed() => false,
            () = tokio::time::sleep(retry), if !settled => false,
            else => return,
        };
    }
}

/// The accounts of a cluster's only member are that cluster's.
pub(crate) async fn claim(store: &Store, membership: &Membership) -> Result<(), IdentityError> {
    let claimed = store.update(|own| {
        let roster = membership.roster();
        let cluster = Some(roster.cluster.as_ref()?.id);
        (is_alone(&roster) && !own.accounts.is_empty() && own.edition.cluster != cluster).then(|| {
            let mut claimed = own.clone();
            claimed.edition.cluster = cluster;
            claimed
        })
    });
    claimed.await.map(drop)
}

/// Asks every peer at once, so that a dead one costs no time, and takes the first newer edition.
async fn fetch(store: &Store, membership: &Membership, cluster: ClusterId) {
    let roster = membership.roster();
    let mut answers = FuturesUnordered::new();
    for peer in roster.peers() {
        answers.push(async { (&peer.id, ask(membership.transport(), &peer.id).await) });
    }
    while let Some((peer, answer)) = answers.next().await {
        match answer {
            Ok(theirs) => {
                match store
                    .update(|own| theirs.edition.supersedes(own.edition, cluster).then_some(theirs))
                    .await
                {
                    Ok(true) => return tracing::info!(from = %peer, "received the cluster's accounts"),
                    Ok(false) => {}
                    Err(error) => return tracing::warn!(%error, "cannot store the accounts"),
                }
            }
            Err(error @ FetchError::Call(_)) => tracing::debug!(%peer, %error, "cannot fetch the accounts"),
            Err(error) => tracing::warn!(%peer, %error, "cannot use a peer's accounts"),
        }
    }
}

async fn ask(transport: &Transport, peer: &NodeId) -> Result<Directory, FetchError> {
    let sealed = transport.call(peer, Request::post(ROUTE, Default::default())).await?;
    let directory = serde_json::from_slice::<Directory>(&transport.open(&sealed)?);
    Ok(directory.map_err(|_| FetchError::Malformed)?.readable()?)
}
