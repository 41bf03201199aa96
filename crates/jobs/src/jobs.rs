//! Starting and stopping it all, and waiting on the index.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_drive::{Drive, SharedDrive};
use covey_identity::Identity;
use covey_index::job::Job;
use covey_index::{Head, IndexError, Positions, View};
use covey_model::{JobId, Principal};
use covey_script::Scripts;
use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::gossip::Offers;
use crate::lease::Lease;
use crate::{JobError, dispatch, life, tidy, wire, worker};

/// A change that is missing this long is not on its way, and the peers are asked for it.
const PUSH_DELAY: Duration = Duration::from_millis(100);

/// How long a node that stops waits for its peers to hear that it has given its jobs back.
const FAREWELL: Duration = Duration::from_secs(1);

/// What a node's part in the pool is set up with.
#[derive(Debug, Clone)]
pub struct Config {
    /// The node's data folder.
    pub data: PathBuf,
    /// How many jobs it runs at once; by default one for each core.
    pub slots: Option<usize>,
    /// The most bytes that the maps of one map/reduce may give.
    pub map_limit: u64,
}

/// The cluster's jobs, and this node's part in running them. Cheap to clone.
#[derive(Clone)]
pub struct Jobs {
    pub(crate) shared: Arc<Shared>,
    tasks: Arc<tokio::sync::Mutex<JoinSet<()>>>,
}

pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) files: Drive,
    pub(crate) drive: SharedDrive,
    pub(crate) identity: Identity,
    pub(crate) scripts: Scripts,
    pub(crate) offers: Arc<Offers>,
    pub(crate) lease: Mutex<Lease>,
    pub(crate) stopping: CancellationToken,
}

pub(crate) fn may_see(who: &Principal, job: &Job) -> bool {
    who.admin || *job.spec.owner.id == *who.id
}

impl Jobs {
    /// The pool, if the node has `cluster:/`. It runs nothing until [`Jobs::start`].
    pub fn new(config: Config, files: Drive, identity: Identity, scripts: Scripts) -> Option<Self> {
        let drive = files.shared()?;
        let slots = config.slots.unwrap_or(drive.membership().roster().local().capabilities.cpu_cores);
        let (offers, lease) =
            (Arc::new(Offers::new(slots)), Lease::new(&drive.timing(), Instant::now()).into());
        let stopping = CancellationToken::new();
        let shared = Arc::new(Shared { config, files, drive, identity, scripts, offers, lease, stopping });
        wire::serve(&shared);
        Some(Self { shared, tasks: Arc::default() })
    }

    /// Offers this node's slots. Call it once scripts have their `cluster` library.
    pub async fn start(&self) {
        let (shared, mut tasks) = (&self.shared, self.tasks.lock().await);
        shared.drive.membership().add_topic("jobs", shared.offers.clone());
        let stopping = || shared.stopping.clone();
        tasks.spawn(
            stopping().run_until_cancelled_owned(dispatch::whenever_leading(shared.clone())).map(drop),
        );
        tasks.spawn(stopping().run_until_cancelled_owned(tidy::run(shared.clone())).map(drop));
        tasks.spawn(worker::run(shared.clone()));
    }

    /// Stops this node's jobs and queues them again.
    pub async fn stop(&self) {
        let (drive, was_busy) = (&self.shared.drive, !self.shared.offers.journals.lock().is_empty());
        self.shared.stopping.cancel();
        std::mem::take(&mut *self.tasks.lock().await).join_all().await;
        if was_busy {
            let (roster, change) = (drive.membership().roster(), drive.index().committed().own);
            let deliveries = roster.peers().map(|peer| drive.sync().delivered(&peer.id, change));
            _ = tokio::time::timeout(FAREWELL, join_all(deliveries)).await;
        }
    }

    /// Cancels one's own job, or as an administrator anyone's. One that has ended stays as it is.
    pub async fn cancel(&self, who: &Principal, id: JobId) -> Result<(), JobError> {
        let who = who.clone();
        let cancel = self.shared.drive.index().write(move |txn| {
            let is_theirs = |job: &Job| who.may_administer() || *job.spec.owner.id == *who.id;
            let job = txn.job(id)?.filter(is_theirs).ok_or(JobError::NotFound)?;
            if !job.state.status.has_ended() {
                life::record(txn, &life::cancel(job, format!("cancelled by {}", who.user), txn.now()))?;
                dispatch::abandon_children(txn, id)?;
            }
            Ok(())
        });
        cancel.await
    }
}

impl Shared {
    /// Looks at the index whenever `counter` moves, until `find` gives something or `limit` has passed.
    pub(crate) async fn until<T: Send + 'static>(
        &self,
        limit: Duration,
        counter: fn(&Head) -> u64,
        find: impl Fn(View<'_>) -> Result<Option<T>, IndexError> + Clone + Send + 'static,
    ) -> Result<Option<T>, IndexError> {
        let (mut commits, began) = (self.drive.index().watch(), Instant::now());
        loop {
            let seen = counter(&commits.borrow().head);
            if let Some(found) = self.drive.index().read(find.clone()).await? {
                return Ok(Some(found));
            }
            let moved = async { commits.wait_for(|it| counter(&it.head) != seen).await.is_ok() };
            let patience = limit.saturating_sub(began.elapsed());
            let moved = self.stopping.run_until_cancelled(tokio::time::timeout(patience, moved)).await;
            if patience.is_zero() || moved != Some(Ok(true)) {
                return Ok(None);
            }
        }
    }

    /// Whether this node's index has reached `positions`, or does within `limit`.
    pub(crate) async fn catch_up(&self, positions: &Positions, limit: Duration) -> Result<bool, IndexError> {
        if positions.is_empty() {
            return Ok(true);
        }
        let wanted = Arc::new(positions.clone());
        let reached = move |view: View<'_>| {
            let ours = view.positions()?;
            Ok(wanted.iter().all(|(writer, counter)| ours.get(writer) >= Some(counter)).then_some(()))
        };
        if self.until(PUSH_DELAY, |head| head.applied, reached.clone()).await?.is_some() {
            return Ok(true);
        }
        self.drive.membership().beat_now();
        Ok(self.until(limit, |head| head.applied, reached).await?.is_some())
    }
}
