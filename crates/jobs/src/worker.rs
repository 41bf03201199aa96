//! Every node's part: starting the jobs that the record gives it, and stopping those that it no longer does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use covey_index::job::{Attempt, Job, Status};
use covey_index::{Freshness, IndexError, Txn};
use covey_model::{JobId, NodeId};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::attempt;
use crate::dispatch::{Family, standing};
use crate::jobs::Shared;
use crate::life::{self, Setback};

/// Names one attempt among all of the cluster's.
pub(crate) type Fence = (JobId, u8, Option<Attempt>);

pub(crate) fn fence(job: &Job) -> Fence {
    (job.spec.id, job.state.round, job.state.attempt.clone())
}

/// What this node is to do, by the record.
pub(crate) struct Orders {
    pub(crate) start: Vec<Job>,
    pub(crate) stop: Vec<JobId>,
}

/// Runs until the node stops, and then gives its jobs back.
pub(crate) async fn run(shared: Arc<Shared>) {
    let (index, mut freshness) = (shared.drive.index(), shared.drive.sync().freshness());
    let (mut commits, mut tasks) = (index.watch(), JoinSet::new());
    let mut under_way: BTreeMap<JobId, (Fence, CancellationToken)> = BTreeMap::new();
    let mut renewals = tokio::time::interval(shared.lease.lock().interval());
    renewals.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while !shared.stopping.is_cancelled() {
        let (mut seen, mut is_due) = (commits.borrow().head.job_changes, false);
        if *freshness.borrow_and_update() == Freshness::Current {
            let fences: Vec<_> = under_way.values().map(|(fence, _)| fence.clone()).collect();
            let (node, slots) = (shared.drive.membership().id().clone(), shared.offers.slots);
            let orders = index.write(move |txn| {
                take_orders(txn, &node, slots, &fences).map(|orders| (orders, txn.head().job_changes))
            });
            match orders.await {
                Ok((Orders { start, stop }, changes)) => {
                    seen = changes;
                    stop.iter()
                        .filter_map(|id| under_way.get(id))
                        .for_each(|(_, superseded)| superseded.cancel());
                    for job in start {
                        let (id, superseded) = (job.spec.id, CancellationToken::new());
                        under_way.insert(id, (fence(&job), superseded.clone()));
                        let attempt = attempt::run(shared.clone(), job, superseded, shared.renew_lease());
                        tasks.spawn(async move { (attempt.await, id) });
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot take up jobs");
                    is_due = true;
                }
            }
        }
        loop {
            tokio::select! {
                true = async { commits.wait_for(|it| it.head.job_changes != seen).await.is_ok() } => break,
                Some(Ok((_, id))) = tasks.join_next() => break drop(under_way.remove(&id)),
                _ = renewals.tick(), if is_due || !under_way.is_empty() => {
                    shared.renew_lease();
                    if is_due {
                        break;
                    }
                }
                Ok(()) = freshness.changed() => break,
                () = shared.stopping.cancelled() => break,
            }
        }
    }
    tasks.join_all().await;
}

/// Marks what is to start as running, durably and before it does, so that no hand-over is taken twice.
pub(crate) fn take_orders(
    txn: &mut Txn<'_>,
    node: &NodeId,
    slots: usize,
    under_way: &[Fence],
) -> Result<Orders, IndexError> {
    let (mut start, mut stop): (Vec<Job>, Vec<_>) = (Vec::new(), under_way.iter().map(|it| it.0).collect());
    for job in txn.active_jobs(Some(node))? {
        let (id, now) = (job.spec.id, txn.now());
        match under_way.iter().find(|it| it.0 == id) {
            _ if standing(**txn, &job)? == Family::Ended => {}
            Some(own) if *own == fence(&job) => stop.retain(|it| *it != id),
            // An earlier attempt has to end first.
            Some(_) => {}
            None if !txn.has_room() => {}
            None if job.state.status == Status::Running => {
                let why = "its node stopped while it ran".to_owned();
                life::record(txn, &life::set_back(job, Setback::Lost(why), now))?;
            }
            None if slots == 0 => {
                life::record(
                    txn,
                    &life::set_back(job, Setback::Returned("its node runs no jobs".to_owned()), now),
                )?;
            }
            None if under_way.len() + start.len() < slots => {
                let job = life::start(job, now);
                life::record(txn, &job)?;
                start.push(job);
            }
            None => {}
        }
    }
    Ok(Orders { start, stop })
}

impl Shared {
    pub(crate) fn renew_lease(&self) -> CancellationToken {
        let knows_leader = self.drive.leadership().watch().borrow().is_some();
        self.lease.lock().renew(knows_leader, Instant::now())
    }
}
