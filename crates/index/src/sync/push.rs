//! Sends this process's changes to each peer. One page is on its way at a time, so the busier the
//! node, the more changes share a request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use covey_model::NodeId;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Shared, SyncError, wire};
use crate::{Dot, WriterId};

const FIRST_RETRY: Duration = Duration::from_millis(100);

/// How pushing to one peer stands.
#[derive(Debug, Clone, Default)]
pub(super) struct Delivery {
    /// The last change that the peer has confirmed.
    reached: Option<Dot>,
    failure: Option<SyncError>,
}

impl Delivery {
    pub(super) fn reached(&self, writer: WriterId) -> i64 {
        self.reached.filter(|dot| dot.writer == writer).map_or(0, |dot| dot.counter)
    }
}

pub(super) async fn delivered(shared: &Arc<Shared>, peer: &NodeId, change: Dot) -> Result<(), SyncError> {
    let delivery = shared.deliveries.lock().get(peer).cloned();
    if let Some(mut delivery) = delivery {
        let done = |it: &Delivery| it.reached(change.writer) >= change.counter;
        if delivery.wait_for(|it| done(it) || it.failure.is_some()).await.is_ok_and(|it| done(&it)) {
            return Ok(());
        }
    }
    // The peer's own task is resting after a failure, or has not begun; this caller cannot wait.
    let mut reached = shared.deliveries.lock().get(peer).map_or(0, |it| it.borrow().reached(change.writer));
    while reached < change.counter {
        reached = send_page(shared, peer, Dot { counter: reached, ..change }, change.counter).await?;
    }
    Ok(())
}

/// Keeps one task for each peer.
pub(super) async fn to_every_peer(shared: Arc<Shared>) {
    let mut rosters = shared.membership.watch();
    let mut tasks = BTreeMap::new();
    loop {
        let roster = rosters.borrow_and_update().clone();
        tasks.retain(|peer, _| roster.member(peer).is_some());
        shared.deliveries.lock().retain(|peer, _| roster.member(peer).is_some());
        for peer in roster.peers() {
            tasks.entry(peer.id.clone()).or_insert_with(|| {
                let (report, delivery) = watch::channel(Delivery::default());
                shared.deliveries.lock().insert(peer.id.clone(), delivery);
                AbortOnDropHandle::new(tokio::spawn(to_peer(shared.clone(), peer.id.clone(), report)))
            });
        }
        if rosters.changed().await.is_err() {
            return;
        }
    }
}

async fn to_peer(shared: Arc<Shared>, peer: NodeId, report: watch::Sender<Delivery>) {
    let mut commits = shared.index.watch();
    let mut pause = FIRST_RETRY;
    loop {
        let unsent = |own: Dot| report.borrow().reached(own.writer) < own.counter;
        let Ok(own) = commits.wait_for(|it| unsent(it.own)).await.map(|it| it.own) else { return };
        let from = Dot { counter: report.borrow().reached(own.writer), ..own };
        match send_page(&shared, &peer, from, own.counter).await {
            Ok(counter) => {
                report.send_replace(Delivery { reached: Some(Dot { counter, ..own }), failure: None });
                pause = FIRST_RETRY;
            }
            Err(error) => {
                tracing::debug!(%peer, %error, "cannot push changes");
                report.send_modify(|delivery| delivery.failure = Some(error));
                rest(&shared, &peer, pause).await;
                pause = (pause * 2).min(shared.timing.heartbeat);
            }
        }
    }
}

/// Waits out `pause`, and then for as long as heartbeats find the peer dead, so that an absent peer
/// costs no reading of the log.
async fn rest(shared: &Shared, peer: &NodeId, pause: Duration) {
    tokio::time::sleep(pause).await;
    let mut rosters = shared.membership.watch();
    while shared.membership.transport().is_failing(peer) {
        if let Ok(Err(_closed)) = tokio::time::timeout(shared.timing.heartbeat, rosters.changed()).await {
            return;
        }
    }
}

/// Sends the changes after `from`, and returns the counter up to which none needs sending again.
async fn send_page(shared: &Shared, peer: &NodeId, from: Dot, end: i64) -> Result<i64, SyncError> {
    let changes = shared.index.read(move |view| view.changes_after([from])).await?;
    // What the log has dropped reaches the peer when it pulls.
    let Some(last) = changes.last() else { return Ok(end) };
    Ok(wire::append(shared, peer, &changes).await?.max(last.dot.counter))
}
