//! The runs on workers, without anything that their devices have sealed.

use std::cmp::Reverse;

use axum::Json;
use covey_directory::{Ending, Run, RunStatus};
use covey_relay::Runs;

use super::identities::time;
use crate::error::ApiError;
use crate::route::Call;
use crate::wire::{self, RunState};

/// As many as the directory gives of one identity at a time, so these are the newest of all.
const MAX_RUNS: usize = 64;

pub(crate) async fn list(call: Call) -> Result<Json<wire::Runs>, ApiError> {
    let relay = call.node.relay()?;
    let found = match relay.status().is_empty {
        // Asking would wake the voters for nothing.
        true => Ok(Vec::new()),
        false => relay.runs((!call.who.admin).then_some(&call.who.id)).await,
    };
    let missing =
        found.as_ref().err().map(|_| "runs cannot be listed until this node reaches a majority".to_owned());
    let (mut runs, mut has_more) = (Vec::new(), false);
    for Runs { account, page } in found.unwrap_or_default() {
        has_more |= page.next.is_some();
        runs.extend(page.runs.into_iter().map(|it| describe(it, account.clone(), page.now)));
    }
    runs.sort_by_key(|run| Reverse(run.assigned));
    has_more |= runs.len() > MAX_RUNS;
    runs.truncate(MAX_RUNS);
    Ok(Json(wire::Runs { runs, has_more, missing }))
}

fn describe(run: Run, account: Option<String>, now: u64) -> wire::WorkerRun {
    let state = match (run.status, run.report.map(|report| report.ending)) {
        (RunStatus::Pending, _) if run.order.expires <= now => RunState::Expired,
        (RunStatus::Pending, _) => RunState::Pending,
        (RunStatus::Claimed, _) => RunState::Running,
        (RunStatus::Cancelled, _) => RunState::Cancelled,
        (RunStatus::Finished, Some(Ending::Ok)) => RunState::Succeeded,
        (RunStatus::Finished, Some(Ending::Failed)) => RunState::Failed,
        (RunStatus::Finished, Some(Ending::Incomplete) | None) => RunState::Incomplete,
    };
    wire::WorkerRun {
        id: run.order.run.id,
        account,
        worker: run.order.run.target.to_string(),
        workspace: run.order.parent,
        state,
        assigned: time(run.assigned_at),
        started: run.claimed_at.map(time),
        ended: run.ended_at.map(time),
    }
}
