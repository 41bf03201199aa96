//! Asking another node for what stays on it: a job's log, and a map's pairs. Both ends of each.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use covey_acn::{Call, CallError, Refusal, Reply, Request};
use covey_index::IndexError;
use covey_model::{Digest, JobId, NodeId};
use http::StatusCode;

use crate::jobs::Shared;
use crate::journal::Page;

const FORMAT: u32 = 1;

/// Gives the [`Page`] of `job`, or null.
const LOG: &str = "jobs/log";
/// Gives, in bulk, the pairs of `parent` that have `digest`, from `offset` on.
const PAIRS: &str = "jobs/pairs";

pub(crate) const PAIRS_BYTES: usize = 1 << 20;

pub(crate) async fn log(shared: &Shared, node: &NodeId, job: JobId) -> Option<Page> {
    let (membership, limit) = (shared.drive.membership(), shared.drive.timing().connect_timeout);
    if node == membership.id() {
        return own_log(shared, job).await.ok()?;
    } else if membership.transport().is_failing(node) {
        return None;
    }
    let request = Request::post(LOG, Default::default()).query("format", FORMAT).query("job", job);
    serde_json::from_slice(&membership.transport().call(node, request.timeout(limit)).await.ok()?).ok()?
}

/// The answer is unchecked.
pub(crate) async fn pairs(
    shared: &Shared,
    node: &NodeId,
    parent: JobId,
    digest: Digest,
    offset: u64,
) -> Result<Vec<u8>, CallError> {
    let request = Request::post(PAIRS, Default::default()).query("format", FORMAT).query("parent", parent);
    let request = request.query("digest", digest).query("offset", offset).bulk();
    shared.drive.membership().transport().call(node, request).await.map(Vec::from)
}

async fn own_log(shared: &Shared, job: JobId) -> Result<Option<Page>, IndexError> {
    if let Some(journal) = shared.offers.journals.lock().get(&job) {
        return Ok(Some(journal.page()));
    }
    let lines = shared.drive.index().read(move |view| view.job_log(job)).await?.unwrap_or_default();
    Ok(Some(Page { count: lines.len() as u64, lines: lines.into(), progress: 0.0 }))
}

pub(crate) fn serve(shared: &Arc<Shared>) {
    let (routes, weak) = (shared.drive.membership().routes(), Arc::downgrade(shared));
    routes.add(LOG, move |call: Call| {
        let shared = weak.upgrade();
        async move {
            call.require_format(FORMAT)?;
            let (job, shared) = (call.query("job")?, shared.ok_or_else(|| unavailable(IndexError::Closed))?);
            Ok(Reply::json(&own_log(&shared, job).await.map_err(unavailable)?))
        }
    });
    let config = shared.config.clone();
    routes.add(PAIRS, move |call: Call| {
        let config = config.clone();
        async move {
            call.require_format(FORMAT)?;
            let file =
                config.folder_of(call.query("parent")?).join(call.query::<Digest>("digest")?.to_string());
            let offset = call.query("offset")?;
            let read = tokio::task::spawn_blocking(move || {
                let (mut file, mut bytes) = (std::fs::File::open(file)?, Vec::new());
                file.seek(SeekFrom::Start(offset))?;
                file.take(PAIRS_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
            });
            Ok(Reply::bulk(read.await.map_err(unavailable)?.map_err(unavailable)?.into()))
        }
    });
}

fn unavailable(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error)
}
