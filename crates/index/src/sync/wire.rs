//! The index's routes between nodes, both ends of each.

use std::sync::Arc;

use covey_acn::{Call, Refusal, Reply, Request};
use covey_model::NodeId;
use http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Shared, SyncError};
use crate::codec::{decode, encode};
use crate::{Change, Positions, SetDigest, SnapshotCursor, SnapshotPage, Txn, View};

/// The format of every message here. Fields may be added without changing it.
const FORMAT: u32 = 1;

const APPEND: &str = "meta/append";
const LOG: &str = "meta/log";
const POSITIONS: &str = "meta/positions";
const SNAPSHOT: &str = "meta/snapshot";

#[derive(Serialize, Deserialize)]
pub(super) struct LogPage {
    /// None where the log does not reach back to the asker's positions.
    pub(super) changes: Option<Vec<Change>>,
    pub(super) positions: SetDigest,
    pub(super) digest: SetDigest,
    pub(super) filled: bool,
}

/// Hands `peer` one writer's changes, and returns its position in that writer's log.
pub(super) async fn append(shared: &Shared, peer: &NodeId, changes: &[Change]) -> Result<i64, SyncError> {
    ask(shared, peer, APPEND, &changes).await
}

pub(super) async fn log(shared: &Shared, peer: &NodeId, ours: &Positions) -> Result<LogPage, SyncError> {
    ask(shared, peer, LOG, ours).await
}

pub(super) async fn positions(shared: &Shared, peer: &NodeId) -> Result<Positions, SyncError> {
    ask(shared, peer, POSITIONS, &()).await
}

pub(super) async fn snapshot(
    shared: &Shared,
    peer: &NodeId,
    cursor: &SnapshotCursor,
) -> Result<SnapshotPage, SyncError> {
    ask(shared, peer, SNAPSHOT, cursor).await
}

async fn ask<A: DeserializeOwned>(
    shared: &Shared,
    peer: &NodeId,
    route: &'static str,
    question: &impl Serialize,
) -> Result<A, SyncError> {
    shared.check_cluster(&shared.index.committed().head)?;
    let request = Request::post(route, encode(question).into()).query("format", FORMAT);
    Ok(decode(&shared.membership.transport().call(peer, request).await?)?)
}

pub(super) fn serve(shared: &Arc<Shared>) {
    answer(shared, APPEND, |shared, changes: Vec<Change>| async move {
        let writer = changes.last().map(|change| change.dot.writer);
        merge(&shared, move |txn| {
            txn.apply(&changes)?;
            Ok(writer.map_or(Ok(0), |writer| txn.position(writer))?)
        })
        .await
    });
    answer(shared, LOG, |shared, theirs: Positions| async move {
        let page = move |view: View<'_>| {
            let (head, changes) = (view.head()?, view.changes_for(&theirs)?);
            Ok(LogPage { changes, positions: head.positions, digest: head.digest, filled: head.filled })
        };
        shared.index.read(page).await
    });
    answer(shared, POSITIONS, |shared, (): ()| async move {
        shared.index.read(|view| Ok(view.positions()?)).await
    });
    answer(shared, SNAPSHOT, |shared, cursor: SnapshotCursor| async move {
        shared.index.read(move |view| Ok(view.snapshot(&cursor)?)).await
    });
}

/// Writes what a peer sent, unless this node has left the cluster since.
pub(super) async fn merge<T: Send + 'static>(
    shared: &Arc<Shared>,
    change: impl FnOnce(&mut Txn<'_>) -> Result<T, SyncError> + Send + 'static,
) -> Result<T, SyncError> {
    let checker = shared.clone();
    shared.index.write(move |txn| checker.check_cluster(txn.head()).and_then(|()| change(txn))).await
}

fn answer<Q, A, F>(shared: &Arc<Shared>, route: &'static str, handler: fn(Arc<Shared>, Q) -> F)
where
    Q: DeserializeOwned + Send + 'static,
    A: Serialize + 'static,
    F: Future<Output = Result<A, SyncError>> + Send + 'static,
{
    let weak = Arc::downgrade(shared);
    shared.membership.routes().add(route, move |call: Call| {
        let shared = weak.upgrade();
        async move {
            let unavailable = |error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error);
            let shared = shared.ok_or_else(|| unavailable(crate::IndexError::Closed.into()))?;
            call.require_format(FORMAT)?;
            let question =
                decode(&call.body).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
            shared.check_cluster(&shared.index.committed().head).map_err(unavailable)?;
            Ok(Reply::bytes(encode(&handler(shared, question).await.map_err(unavailable)?).into()))
        }
    });
}
