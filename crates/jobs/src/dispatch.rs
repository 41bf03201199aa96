//! The leader's part: taking jobs back from silent nodes, ending map/reduces, and filling free slots.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_index::job::{Job, Role, State, Status};
use covey_index::{Claim, Freshness, IndexError, Txn, View};
use covey_model::JobId;

use crate::dataset::reduce_id;
use crate::jobs::Shared;
use crate::life::{self, Setback};
use crate::pool::Pool;

/// Children that are cancelled in one change, room allowing.
const CANCEL_BATCH: u32 = 500;

const UNENDED: [Status; 2] = [Status::Queued, Status::Running];

pub(crate) async fn whenever_leading(shared: Arc<Shared>) {
    let (drive, window) = (&shared.drive, shared.drive.timing().online_window);
    let (mut commits, mut rosters) = (drive.index().watch(), drive.membership().watch());
    let (mut leaders, mut freshness) = (drive.leadership().watch(), drive.sync().freshness());
    let (mut awake_since, mut last_pass) = (Instant::now(), Instant::now());
    loop {
        let seen = commits.borrow().head.job_changes;
        let leads = leaders.borrow_and_update().as_ref() == Some(drive.membership().id())
            && *freshness.borrow_and_update() == Freshness::Current;
        let claim = drive.leadership().claim().map(|(claim, _)| claim).filter(|_| leads);
        // After a freeze everyone else seems to have been silent.
        if std::mem::replace(&mut last_pass, Instant::now()).elapsed() > window / 2 {
            awake_since = Instant::now();
        }
        let mut has_work = false;
        if let Some(claim) = claim {
            let (pool, patience) =
                (shared.offers.pool(drive), (awake_since.elapsed() > window / 2).then_some(window));
            let passed = drive.index().write(move |txn| pass(txn, pool, &claim, patience)).await;
            has_work =
                passed.inspect_err(|error| tracing::warn!(%error, "cannot schedule jobs")).unwrap_or(true);
        }
        tokio::select! {
            open = async { commits.wait_for(|it| it.head.job_changes != seen).await.is_ok() } => if !open { return },
            Ok(()) = rosters.changed(), if has_work => {}
            () = shared.offers.slots_changed.notified() => {}
            Ok(()) = leaders.changed() => {}
            Ok(()) = freshness.changed() => {}
            () = tokio::time::sleep(window / 8), if has_work => {}
        }
    }
}

/// One round of decisions. A node that is silent for longer than `patience` loses its jobs. Says whether
/// any job has yet to end.
pub(crate) fn pass(
    txn: &mut Txn<'_>,
    mut pool: Pool,
    claim: &Claim,
    patience: Option<Duration>,
) -> Result<bool, IndexError> {
    let active = txn.active_jobs(None)?;
    let has_work = !active.is_empty() || txn.count_jobs(None, Status::Queued)? > 0;
    for job in active {
        let Some(node) = job.node().cloned() else {
            settle(txn, job)?;
            continue;
        };
        let loss = match pool.host(&node) {
            None => Some(format!("node {node} has left the cluster")),
            Some(host) => {
                patience.filter(|it| host.silence > *it).map(|_| format!("node {} went silent", host.name))
            }
        };
        match (standing(**txn, &job)?, loss) {
            (Family::Ended, _) if txn.has_room() => abandon(txn, job)?,
            (_, Some(why)) if txn.has_room() => {
                life::record(txn, &life::set_back(job, Setback::Lost(why), txn.now()))?
            }
            _ => pool.occupy(&node),
        }
    }
    fill_slots(txn, pool, claim).map(|()| has_work)
}

fn fill_slots(txn: &mut Txn<'_>, mut pool: Pool, claim: &Claim) -> Result<(), IndexError> {
    let (view, now, mut stuck, mut steps) = (**txn, txn.now(), HashSet::new(), Vec::new());
    view.scan_queue(|waiting| {
        if pool.has_free_slot()
            && !stuck.contains(&waiting.class)
            && let Some(mut job) = view.waiting_job(waiting)?
        {
            match (standing(view, &job)?, pool.place(&job)) {
                (Family::Ended, _) => steps.push(life::cancel(job, ABANDONED.to_owned(), now)),
                (Family::Ready, Some(node)) => {
                    if let Role::Reduce(_) = job.spec.role {
                        job.state.after = view.positions()?;
                    }
                    pool.occupy(&node);
                    steps.push(life::schedule(job, claim, node));
                }
                _ => drop(stuck.insert(waiting.class)),
            }
        }
        Ok(pool.has_free_slot() && steps.len() < CANCEL_BATCH as usize)
    })?;
    // Each step wakes the next pass, which takes what is left.
    steps.iter().try_for_each(|job| if txn.has_room() { life::record(txn, job) } else { Ok(()) })
}

/// What a job's parent means for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Ready,
    /// The parent has not arrived, or for a reduce not every map has succeeded.
    Waiting,
    Ended,
}

pub(crate) fn standing(view: View<'_>, job: &Job) -> Result<Family, IndexError> {
    let Some(id) = job.parent() else { return Ok(Family::Ready) };
    Ok(match (view.job(id)?, &job.spec.role) {
        (None, _) => Family::Waiting,
        (Some(parent), _) if parent.state.status.has_ended() => Family::Ended,
        (Some(_), Role::Reduce(_))
            if view.children(id, UNENDED, 2)?.iter().any(|it| it.spec.id != job.spec.id) =>
        {
            Family::Waiting
        }
        _ => Family::Ready,
    })
}

/// Ends a map/reduce whose reduce has succeeded, or one of whose children has not.
fn settle(txn: &mut Txn<'_>, parent: Job) -> Result<(), IndexError> {
    let (id, now) = (parent.spec.id, txn.now());
    let mut ended =
        if let Some(Job { spec, state }) = txn.children(id, [Status::Cancelled, Status::Failed], 1)?.pop() {
            let error = format!("{}: {}", spec.name, state.error.unwrap_or_default());
            life::fail(parent, &error, state.stack.as_deref(), now)
        } else if let Some(Job { state: State { output: Some(output), .. }, .. }) = txn.job(reduce_id(id))? {
            life::succeed(parent, output, now)
        } else {
            return Ok(());
        };
    // Other nodes wrote what the children did, so this record could overtake it.
    ended.state.after = txn.positions()?;
    life::record(txn, &ended)?;
    abandon_children(txn, id)
}

const ABANDONED: &str = "cancelled with its map/reduce";

fn abandon(txn: &mut Txn<'_>, child: Job) -> Result<(), IndexError> {
    life::record(txn, &life::cancel(child, ABANDONED.to_owned(), txn.now()))
}

/// Cancels the first children of a parent that has ended. The leader sees to any others.
pub(crate) fn abandon_children(txn: &mut Txn<'_>, parent: JobId) -> Result<(), IndexError> {
    let children = txn.children(parent, UNENDED, CANCEL_BATCH)?;
    children.into_iter().try_for_each(|child| if txn.has_room() { abandon(txn, child) } else { Ok(()) })
}
