//! The steps of a job's life. Each gives a record that outranks the one that it was made from. No I/O.

use covey_index::job::{Attempt, Job, Output, State, Status};
use covey_index::{Claim, IndexError, Txn};
use covey_model::{Event, NodeId, Time};
use serde_json::json;

/// A node can die before anyone hears that it started the job, so the attempts alone bound nothing.
const MAX_HAND_OVERS: u16 = 1000;

/// How often a map is run again because its pairs were out of reach.
const MAX_ROUNDS: u8 = 10;

const MAX_ERROR_CHARS: usize = 2000;
const MAX_STACK_CHARS: usize = 8000;

/// How an attempt ended without a result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Setback {
    /// It was lost, for this reason, and counts.
    Lost(String),
    /// It was given back, for this reason, and does not count.
    Returned(String),
    /// The node will never take the job, for this reason.
    Blocked(String),
}

pub(crate) fn schedule(mut job: Job, claim: &Claim, node: NodeId) -> Job {
    let number = job.state.attempt.as_ref().map_or(0, |it| it.number).saturating_add(1);
    job.state.attempt = Some(Attempt { number, term: claim.term, leader: claim.holder.clone(), node });
    job.state.status = Status::Scheduled;
    job
}

pub(crate) fn start(Job { spec, state }: Job, now: Time) -> Job {
    let attempts = state.attempts + 1;
    Job { spec, state: State { status: Status::Running, attempts, started: Some(now), error: None, ..state } }
}

/// Queues the job again, or fails it if it has had its chances.
pub(crate) fn set_back(mut job: Job, setback: Setback, now: Time) -> Job {
    let has_started = job.state.status == Status::Running;
    let (Setback::Lost(why) | Setback::Returned(why) | Setback::Blocked(why)) = &setback;
    if has_started && !matches!(setback, Setback::Lost(_)) {
        job.state.attempts = job.state.attempts.saturating_sub(1);
    }
    if matches!(setback, Setback::Blocked(_)) {
        let node = job.node().cloned();
        job.state.blocked.extend(node);
    }
    let hand_overs = job.state.attempt.as_ref().map_or(0, |it| it.number);
    if job.state.attempts >= job.spec.max_attempts || hand_overs >= MAX_HAND_OVERS {
        let error = format!("{why}, and that was the last of {} attempt(s)", job.state.attempts);
        return fail(job, &error, None, now);
    }
    (job.state.status, job.state.error) = (Status::Queued, Some(why.clone()));
    job
}

/// Has a map that succeeded run again, since its pairs cannot be had.
pub(crate) fn reopen(mut job: Job, why: &str, now: Time) -> Job {
    let State { round, blocked, .. } = std::mem::take(&mut job.state);
    job.state =
        State { round: round.saturating_add(1), blocked, error: Some(why.to_owned()), ..State::default() };
    if round >= MAX_ROUNDS { fail(job, why, None, now) } else { job }
}

pub(crate) fn succeed(job: Job, output: Output, now: Time) -> Job {
    let Job { spec, state } = end(job, Status::Succeeded, now);
    Job { spec, state: State { output: Some(output), progress: 1000, error: None, ..state } }
}

pub(crate) fn fail(job: Job, error: &str, stack: Option<&str>, now: Time) -> Job {
    let Job { spec, state } = end(job, Status::Failed, now);
    let error = Some(error.chars().take(MAX_ERROR_CHARS).collect());
    Job {
        spec,
        state: State { error, stack: stack.map(|it| it.chars().take(MAX_STACK_CHARS).collect()), ..state },
    }
}

pub(crate) fn cancel(job: Job, why: String, now: Time) -> Job {
    let Job { spec, state } = end(job, Status::Cancelled, now);
    Job { spec, state: State { error: Some(why), ..state } }
}

fn end(Job { spec, state }: Job, status: Status, now: Time) -> Job {
    // A job that ends in the queue is on no node, though it may have been on one before.
    let attempt = state.attempt.filter(|_| state.status != Status::Queued);
    Job { spec, state: State { status, attempt, finished: Some(now), after: Default::default(), ..state } }
}

/// Records a step, and tells of it if it ends a job that a user submitted.
pub(crate) fn record(txn: &mut Txn<'_>, job: &Job) -> Result<(), IndexError> {
    let Job { spec, state } = job;
    let kind = if state.status == Status::Succeeded { "job.completed" } else { "job.failed" };
    if let Some(event) = txn.event(kind).filter(|_| state.status.has_ended() && job.parent().is_none()) {
        let data = json!({ "name": spec.name, "status": state.status, "error": state.error.as_deref().unwrap_or("") });
        txn.raise(Event {
            subject: Some(spec.id.to_string()),
            user: Some(spec.owner.name.clone()),
            account: Some(spec.owner.id.clone()),
            hooks: spec.owner.hooks.clone(),
            data: Some(data.to_string()),
            ..event
        });
    }
    txn.put_job(job)
}
