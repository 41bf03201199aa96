//! Running errands for other nodes and asking them to run ours: both ends of [`crate::wire`].

mod fetch;
mod trim;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use covey_acn::{Call, Refusal, Reply, Request};
use covey_drive::SharedDrive;
use covey_index::{decode, encode};
use covey_membership::Liveness;
use covey_model::{Body, NodeId, VolumeId};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::survey::Survey;
use crate::wire::{self, Errand, Outcome, Progress, Task, Work};

/// Errands under way here, for all askers together.
const MAX_ERRANDS: usize = 128;

/// Fetches under way at once. Each holds a few chunks in memory.
const FETCHES_AT_ONCE: usize = 4;

/// Copies that are read through at once, to vouch for them.
const CHECKS_AT_ONCE: usize = 2;

/// Until when the asker is known to want an errand.
#[derive(Clone)]
struct Lease(Arc<Mutex<Instant>>);

impl Lease {
    async fn lapsed(&self) {
        while self.end() > Instant::now() {
            tokio::time::sleep_until(self.end()).await;
        }
    }

    fn end(&self) -> Instant {
        *self.0.lock()
    }
}

struct Running {
    progress: watch::Receiver<Progress>,
    lease: Lease,
    _task: AbortOnDropHandle<()>,
}

pub(crate) struct Worker {
    pub(crate) drive: SharedDrive,
    pub(crate) survey: Survey,
    errands: Mutex<HashMap<(NodeId, u64), Running>>,
    arriving: Mutex<HashSet<(Body, VolumeId)>>,
    fetches: Semaphore,
    checks: Arc<Semaphore>,
}

impl Worker {
    /// Takes requests for as long as the worker lives.
    pub(crate) fn serve(drive: SharedDrive) -> Arc<Self> {
        let worker = Arc::new(Self {
            survey: Survey::new(drive.clone()),
            drive,
            errands: Mutex::default(),
            arriving: Mutex::default(),
            fetches: Semaphore::new(FETCHES_AT_ONCE),
            checks: Semaphore::new(CHECKS_AT_ONCE).into(),
        });
        for work in Work::ALL {
            let weak = Arc::downgrade(&worker);
            worker.drive.membership().routes().add(work.route(), move |call: Call| {
                let worker = weak.upgrade();
                async move { worker.ok_or_else(|| unavailable(STOPPING))?.answer(work, call).await }
            });
        }
        worker
    }

    pub(crate) fn stop(&self) {
        self.fetches.close();
        self.checks.close();
        drop(std::mem::take(&mut *self.errands.lock()));
    }

    /// Has `node`, which may be this one, do `tasks`. `renewed` is told each time that it is still at it.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        node: &NodeId,
        work: Work,
        tasks: Vec<Task>,
        renewed: impl Fn(),
    ) -> Vec<Outcome> {
        let (count, errand) = (tasks.len(), Errand { id: rand::random(), tasks });
        let until_ended = async {
            loop {
                match self.ask_once(node, work, &errand).await? {
                    Progress::Running => renewed(),
                    Progress::Ended(outcomes) if outcomes.len() == count => return Ok(outcomes),
                    Progress::Ended(_) => return Err(format!("node {node} did not answer for every file")),
                }
            }
        };
        let mut rosters = self.drive.membership().watch();
        let silent =
            rosters.wait_for(|it| it.member(node).is_none_or(|it| it.liveness != Liveness::Online)).map(drop);
        let ended = tokio::select! {
            ended = until_ended => ended,
            () = silent => Err(format!("node {node} is not online")),
        };
        ended.unwrap_or_else(|reason| vec![Err(reason); count])
    }

    async fn ask_once(
        self: &Arc<Self>,
        node: &NodeId,
        work: Work,
        errand: &Errand,
    ) -> Result<Progress, String> {
        let membership = self.drive.membership();
        if node == membership.id() {
            return self.attend(node.clone(), work, errand.clone()).await.map_err(str::to_owned);
        }
        let request = Request::post(work.route(), encode(errand).into()).query("format", wire::FORMAT);
        let answer = membership.transport().call(node, request).await.map_err(|error| error.to_string())?;
        decode(&answer).map_err(|error| error.to_string())
    }

    async fn answer(self: Arc<Self>, work: Work, call: Call) -> Result<Reply, Refusal> {
        call.require_format(wire::FORMAT)?;
        let errand: Errand =
            decode(&call.body).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
        if errand.tasks.len() > wire::BATCH_TASKS {
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the errand has too many tasks"));
        }
        let progress = self.attend(call.from.clone(), work, errand).await.map_err(unavailable)?;
        if work != Work::Vouch && progress != Progress::Running {
            // Or the asker would find the files as they were, and plan them again.
            let own = self.drive.index().committed().own;
            self.drive.sync().delivered(&call.from, own).await.map_err(unavailable)?;
        }
        Ok(Reply::bytes(encode(&progress).into()))
    }

    /// Starts the errand or renews its lease, and waits a while for it.
    async fn attend(
        self: &Arc<Self>,
        asker: NodeId,
        work: Work,
        errand: Errand,
    ) -> Result<Progress, &'static str> {
        let timing = self.drive.timing();
        let deadline = Instant::now() + timing.lease_renew.min(timing.request_timeout / 4);
        let key = (asker, errand.id);
        let mut progress = self.join_or_start(key.clone(), work, errand.tasks, deadline + timing.lease)?;
        let ended = progress.wait_for(|it| *it != Progress::Running).map(|it| it.map(|it| it.clone()));
        let Ok(ended) = tokio::time::timeout_at(deadline, ended).await else { return Ok(Progress::Running) };
        self.errands.lock().remove(&key);
        ended.map_err(|_| STOPPING)
    }

    fn join_or_start(
        self: &Arc<Self>,
        key: (NodeId, u64),
        work: Work,
        tasks: Vec<Task>,
        until: Instant,
    ) -> Result<watch::Receiver<Progress>, &'static str> {
        let mut errands = self.errands.lock();
        if let Some(running) = errands.get(&key) {
            *running.lease.0.lock() = until;
            return Ok(running.progress.clone());
        } else if self.fetches.is_closed() {
            return Err(STOPPING);
        } else if errands.len() >= MAX_ERRANDS {
            return Err("the node has too much to do");
        }
        let ((report, progress), lease) =
            (watch::channel(Progress::Running), Lease(Mutex::new(until).into()));
        let (worker, held, name) = (self.clone(), lease.clone(), key.clone());
        let task = tokio::spawn(async move {
            report.send_replace(Progress::Ended(worker.perform(work, tasks, &held).await));
            held.lapsed().await;
            worker.errands.lock().remove(&name);
        });
        errands
            .insert(key, Running { progress: progress.clone(), lease, _task: AbortOnDropHandle::new(task) });
        Ok(progress)
    }

    /// Boxed, since a drop asks for errands of its own.
    fn perform<'a>(
        self: &'a Arc<Self>,
        work: Work,
        tasks: Vec<Task>,
        lease: &'a Lease,
    ) -> BoxFuture<'a, Vec<Outcome>> {
        let count = tasks.len();
        let errand = match work {
            Work::Fetch => self.fetch(tasks).boxed(),
            Work::Vouch => self.vouch(tasks).boxed(),
            // It must unmark its copies, so it minds the lease itself.
            Work::Drop => return self.trim(tasks, lease).boxed(),
        };
        Box::pin(async move {
            tokio::select! {
                outcomes = errand => outcomes,
                () = lease.lapsed() => vec![Err("the task's lease ran out".to_owned()); count],
            }
        })
    }
}

const STOPPING: &str = "the node is stopping";

fn unavailable(reason: impl std::fmt::Display) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason)
}
