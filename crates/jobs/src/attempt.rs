//! One attempt on this node, from its start to its report.

use std::sync::Arc;

use covey_index::IndexError;
use covey_index::job::{Job, Output, Role, Status};
use covey_model::Principal;
use covey_script::{Group, JobInput, JobSide, Source, Task};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::JobError;
use crate::jobs::Shared;
use crate::journal::Journal;
use crate::life::{self, Setback};
use crate::pairs::PairWriter;
use crate::reduce::{self, Groups};
use crate::worker::fence;

/// A longer output is kept apart from the record, which listings read.
const INLINE_OUTPUT_BYTES: usize = 16 << 10;

/// Why an attempt gave no output.
pub(crate) enum Halt {
    Failed(JobError),
    SetBack(Setback),
}

impl<E: Into<JobError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// What a script can ask of its job.
struct Side {
    journal: Arc<Journal>,
    pairs: Option<PairWriter>,
    groups: Option<Groups>,
}

impl JobSide for Side {
    fn log(&self, line: String) {
        self.journal.log(line);
    }

    fn progress(&self, share: f64) {
        self.journal.set_progress(share);
    }

    fn emit(&self, groups: Vec<Group>) -> BoxFuture<'_, Result<(), String>> {
        async move {
            let pairs = self.pairs.as_ref().ok_or("only a mapper can emit")?;
            pairs.append(groups).await.map_err(|error| error.to_string())
        }
        .boxed()
    }

    fn groups(&self, after: Option<(String, u64)>) -> BoxFuture<'_, Result<Vec<Group>, String>> {
        async move {
            let groups = self.groups.as_ref().ok_or("only a reducer has groups")?;
            groups.after(after).await.map_err(|error| error.to_string())
        }
        .boxed()
    }
}

/// `superseded` ends it because the record has moved on, and `lapse` because this node's lease ran out.
pub(crate) async fn run(
    shared: Arc<Shared>,
    job: Job,
    superseded: CancellationToken,
    lapse: CancellationToken,
) {
    let (id, journal, stop) = (job.spec.id, Arc::new(Journal::default()), superseded.child_token());
    shared.offers.journals.lock().insert(id, journal.clone());
    let mut outcome = {
        let mut work = std::pin::pin!(work(&shared, &job, journal.clone(), &stop));
        let interruption = tokio::select! {
            outcome = &mut work => Ok(outcome),
            () = tokio::time::sleep(job.spec.timeout) => Err(JobError::TimedOut(job.spec.timeout.as_secs()).into()),
            () = lapse.cancelled() => Err(lapsed()),
            () = shared.stopping.cancelled() => Err(Halt::SetBack(Setback::Returned("its node was stopped".to_owned()))),
        };
        match interruption {
            Ok(outcome) => outcome,
            Err(halt) => {
                // The script gets a moment to see `job.cancelled()`, and what it then returns does not count.
                stop.cancel();
                _ = work.await;
                Err(halt)
            }
        }
    };
    shared.renew_lease();
    if lapse.is_cancelled() {
        outcome = Err(lapsed());
    }
    let (own, page) = (fence(&job), journal.page());
    let report = shared.drive.index().write(move |txn| {
        if page.count > 0 {
            txn.set_job_log(id, &Vec::from(page.lines))?;
        }
        let is_own =
            |it: &Job| fence(it) == own && it.state.status == Status::Running && !superseded.is_cancelled();
        let Some(mut job) = txn.job(id)?.filter(is_own) else { return Ok(()) };
        (job.state.lines, job.state.progress) = (page.count, (page.progress * 1000.0).round() as u16);
        let job = match outcome {
            Ok(output) => life::succeed(job, output, txn.now()),
            Err(Halt::SetBack(setback)) => life::set_back(job, setback, txn.now()),
            Err(Halt::Failed(error)) => {
                let stack = if let JobError::Script(error) = &error { error.stack() } else { None };
                life::fail(job, &error.to_string(), stack, txn.now())
            }
        };
        life::record(txn, &job)
    });
    if let Err::<(), IndexError>(error) = report.await {
        tracing::warn!(job = %id, %error, "cannot record how a job ended");
    }
    shared.offers.journals.lock().remove(&id);
}

fn lapsed() -> Halt {
    Halt::SetBack(Setback::Lost("its node lost touch with the cluster".to_owned()))
}

async fn work(
    shared: &Shared,
    job: &Job,
    journal: Arc<Journal>,
    stop: &CancellationToken,
) -> Result<Output, Halt> {
    let stopped = || Err(Halt::SetBack(Setback::Returned("it was stopped".to_owned())));
    let prepared = stop.run_until_cancelled(prepare(shared, job, journal)).await;
    let (who, source, input, side) = prepared.unwrap_or_else(stopped)?;
    let side = Arc::new(side);
    let json = shared.scripts.run_job(&who, &source, input, side.clone(), stop.clone()).await?;
    Ok(match &side.pairs {
        Some(pairs) => pairs.finish().await?,
        None if json.len() <= INLINE_OUTPUT_BYTES => Output::Json(json),
        None => Output::Text(shared.store_text(json.into()).await?),
    })
}

async fn prepare(
    shared: &Shared,
    job: &Job,
    journal: Arc<Journal>,
) -> Result<(Principal, Source, JobInput, Side), Halt> {
    let (spec, index, node) = (&job.spec, shared.drive.index(), shared.drive.membership().id());
    let Some(owner) = shared.owner(&spec.owner.id).await else {
        return Err(Halt::SetBack(Setback::Blocked(format!("the owner has no account on node {node}"))));
    };
    let who =
        Principal { delegated: spec.owner.delegated, hooks: spec.owner.hooks.as_slice().into(), ..owner };
    let parent = match job.parent() {
        Some(id) => Some(shared.await_job(id).await?),
        None => None,
    };
    for asked in parent.iter().chain([job]) {
        if !shared.catch_up(&asked.state.after, shared.drive.timing().request_timeout).await? {
            return Err(Halt::SetBack(Setback::Lost(format!(
                "node {node} could not get the changes that the job must see"
            ))));
        }
    }
    let digest = spec.script;
    let text =
        index.read(move |view| view.text(digest)).await?.ok_or_else(|| JobError::NoScript(node.clone()))?;
    let (task, pairs, groups) = match (&spec.role, &parent) {
        (Role::Map(parent), _) => (Task::Map, Some(PairWriter::create(&shared.config, *parent).await?), None),
        (Role::Reduce(_), Some(parent)) => (Task::Reduce, None, Some(reduce::gather(shared, parent).await?)),
        _ => (Task::Run, None, None),
    };
    let input = JobInput {
        task,
        id: spec.id.to_string(),
        name: spec.name.clone(),
        args: parent.as_ref().unwrap_or(job).spec.args.clone(),
        inputs: spec.inputs.clone(),
        node: node.clone(),
    };
    Ok((
        who,
        Source { name: spec.script_name.clone(), text: text.into() },
        input,
        Side { journal, pairs, groups },
    ))
}

impl Shared {
    /// Accounts travel apart from jobs, so a node that was away may not have heard of this one or its rights.
    async fn owner(&self, id: &str) -> Option<Principal> {
        let entitled = || self.identity.principal(id).filter(|who| self.scripts.permit(who).is_ok());
        if entitled().is_none() {
            self.drive.membership().beat_now();
            self.identity.await_accounts(self.drive.timing().connect_timeout, || entitled().is_some()).await;
        }
        self.identity.principal(id)
    }
    /// A child can be handed over by the leader before its parent has come from their submitter.
    async fn await_job(&self, id: covey_model::JobId) -> Result<Job, Halt> {
        let limit = self.drive.timing().request_timeout;
        let found = self.until(limit, |head| head.job_changes, move |view| view.job(id)).await?;
        found.ok_or_else(|| Halt::SetBack(Setback::Lost("its map/reduce did not reach its node".to_owned())))
    }
}
