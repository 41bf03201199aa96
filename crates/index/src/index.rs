//! The index for many tasks at once: one thread that commits changes in groups, and a pool of readers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use covey_model::Time;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

use crate::row::{Dot, Stamp};
use crate::store::{Clock, connect};
use crate::{Head, IndexError, Policies, Store, Txn, View};

/// Changes that may wait for the writer, and the most that share one commit.
const QUEUE: usize = 256;

/// Reads by tasks at once. Each reader has a page cache of [`READER_CACHE_KIB`].
const READERS: usize = 4;
const READER_CACHE_KIB: i64 = 1 << 10;

/// Tells a caller how the commit went.
type Answer = Box<dyn FnOnce(Result<(), IndexError>)>;

enum Job {
    Change(Box<dyn FnOnce(&mut Store) -> Answer + Send>),
    Close,
}

/// The index as of its last commit.
#[derive(Debug, Clone)]
pub struct Committed {
    /// The digests and totals.
    pub head: Head,
    /// The last change that this process logged.
    pub own: Dot,
    /// Every policy that is set.
    pub policies: Arc<Policies>,
}

/// A handle on an open index. Cheap to clone.
#[derive(Clone)]
pub struct Index(Arc<Shared>);

struct Shared {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    writer: Mutex<Option<JoinHandle<()>>>,
    committed: watch::Receiver<Committed>,
    clock: Clock,
    idle_readers: Mutex<Vec<Connection>>,
    reading: Arc<Semaphore>,
}

impl Index {
    /// Shares a store whose database is the file at `path`. This blocks.
    pub fn start(store: Store, path: &Path) -> Result<Self, IndexError> {
        let (clock, policies) = (store.author.clock.clone(), Arc::new(store.view().policies()?));
        let (announce, committed) =
            watch::channel(Committed { head: store.head(), own: store.author.last, policies });
        let (jobs, queue) = mpsc::channel(QUEUE);
        let writer = std::thread::Builder::new()
            .name("index".to_owned())
            .spawn(move || commit_in_groups(store, queue, &announce))
            .map_err(|cause| IndexError::Thread(cause.into()))?;
        Ok(Self(Arc::new(Shared {
            path: path.to_owned(),
            jobs,
            writer: Mutex::new(Some(writer)),
            committed,
            clock,
            idle_readers: Mutex::default(),
            reading: Arc::new(Semaphore::new(READERS)),
        })))
    }

    /// Commits what is queued, then closes the database. This blocks.
    pub fn close(&self) {
        if let Some(writer) = self.0.writer.lock().take() {
            self.0.idle_readers.lock().clear();
            if self.0.jobs.blocking_send(Job::Close).is_err() | writer.join().is_err() {
                tracing::error!("the index's writer had stopped before it was closed");
            }
        }
    }

    /// The index as of its last commit.
    pub fn committed(&self) -> Committed {
        self.0.committed.borrow().clone()
    }

    /// Wakes after each commit that changed something.
    pub fn watch(&self) -> watch::Receiver<Committed> {
        self.0.committed.clone()
    }

    /// A stamp that this process has not used before.
    pub fn tick(&self) -> Stamp {
        self.0.clock.tick(Time::now())
    }

    /// Reads the index off the runtime.
    pub async fn read<T, E>(
        &self,
        read: impl FnOnce(View<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<IndexError> + Send + 'static,
    {
        let turn = self.0.reading.clone().acquire_owned().await.map_err(|_| IndexError::Closed)?;
        let index = self.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            index.read_blocking(read)
        });
        reading.await.map_err(|_| IndexError::Closed)?
    }

    /// Reads the index on a thread that may block.
    pub fn read_blocking<T, E: From<IndexError>>(
        &self,
        read: impl FnOnce(View<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let idle = self.0.idle_readers.lock().pop();
        let db = idle.map_or_else(|| connect(&self.0.path, READER_CACHE_KIB), Ok)?;
        let run = |sql| db.prepare_cached(sql).and_then(|mut it| it.execute([])).map_err(IndexError::from);
        run("BEGIN")?;
        let outcome = read(View(&db));
        if run("ROLLBACK").is_ok() {
            self.0.idle_readers.lock().push(db);
        }
        outcome
    }

    /// Makes one change, whole or not at all, and returns when it is durable. A change whose caller
    /// has gone away may still be made.
    pub async fn write<T, E>(
        &self,
        change: impl FnOnce(&mut Txn<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<IndexError> + Send + 'static,
    {
        let (job, answer) = job(change);
        self.0.jobs.send(job).await.map_err(|_| IndexError::Closed)?;
        answer.await.map_err(|_| IndexError::Closed)?
    }

    /// [`Index::write`] for a thread that may block.
    pub fn write_blocking<T, E>(
        &self,
        change: impl FnOnce(&mut Txn<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<IndexError> + Send + 'static,
    {
        let (job, answer) = job(change);
        self.0.jobs.blocking_send(job).map_err(|_| IndexError::Closed)?;
        answer.blocking_recv().map_err(|_| IndexError::Closed)?
    }
}

fn job<T, E>(
    change: impl FnOnce(&mut Txn<'_>) -> Result<T, E> + Send + 'static,
) -> (Job, oneshot::Receiver<Result<T, E>>)
where
    T: Send + 'static,
    E: From<IndexError> + Send + 'static,
{
    let (caller, answer) = oneshot::channel();
    let job = Job::Change(Box::new(move |store| {
        let outcome = store.change(Time::now(), change);
        Box::new(move |commit| {
            let _caller_gone = caller.send(outcome.and_then(|value| Ok(commit.map(|()| value)?)));
        })
    }));
    (job, answer)
}

/// Changes that arrive while one commit syncs all share the next.
fn commit_in_groups(mut store: Store, mut queue: mpsc::Receiver<Job>, announce: &watch::Sender<Committed>) {
    let mut jobs = Vec::new();
    while queue.blocking_recv_many(&mut jobs, QUEUE) > 0 {
        let mut answers = Vec::with_capacity(jobs.len());
        for job in jobs.drain(..) {
            match job {
                Job::Change(change) => answers.push(change(&mut store)),
                Job::Close => queue.close(),
            }
        }
        let commit = store.commit();
        announce.send_if_modified(|committed| refresh(committed, &store));
        answers.into_iter().for_each(|answer| answer(commit.clone()));
    }
}

fn refresh(committed: &mut Committed, store: &Store) -> bool {
    let (head, own) = (store.head(), store.author.last);
    if head.policy_changes != committed.head.policy_changes {
        match store.view().policies() {
            Ok(policies) => committed.policies = Arc::new(policies),
            Err(error) => tracing::error!(%error, "cannot read the changed policies"),
        }
    }
    (std::mem::replace(&mut committed.head, head), std::mem::replace(&mut committed.own, own)) != (head, own)
}
