//! How long history is kept, and letting go of it: by age, or by emptying the trash.
//!
//! Both only turn rows into tombstones. On `cluster:/` the bytes go once every member has heard of that;
//! on `user:/` there is nobody to ask, and they go at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_index::{Fate, Former, Txn};
use covey_model::{DrivePath, Principal, Space, Vpath};
use parking_lot::Mutex;

use crate::edit::BATCH;
use crate::namespace::{Namespace, blocking};
use crate::{Drive, DriveError, SharedDrive};

const KEEP_SECONDS: &str = "history.keepSeconds";
const DEFAULT_KEEP: Duration = Duration::from_secs(30 * 86_400);

/// What emptying the trash let go of.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Emptied {
    /// Deleted files and earlier versions.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// The running time that the index has yet to be told of.
pub(crate) struct Stopwatch(Mutex<Instant>);

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    fn lap(&self) -> Duration {
        let mut started = self.0.lock();
        let now = Instant::now();
        now.duration_since(std::mem::replace(&mut started, now))
    }
}

impl Drive {
    /// How long deleted and replaced files are kept, on both drives.
    pub fn retention(&self) -> Duration {
        let set = self.0.cluster.iter().chain([&self.0.private]).find_map(|it| it.retention());
        set.unwrap_or(DEFAULT_KEEP)
    }

    /// Sets [`Drive::retention`], to the second, for every node. It also holds for what is already kept.
    pub async fn set_retention(&self, who: &Principal, keep: Duration) -> Result<(), DriveError> {
        if !who.admin {
            return Err(DriveError::NotAdmin);
        }
        if let Some(cluster) = &self.0.cluster {
            cluster.ready().await?;
            cluster.set_retention(keep).await?;
        }
        self.0.private.set_retention(keep).await
    }

    /// Lets go for good of what was deleted at or below a path, with its earlier versions. With
    /// `versions`, also of those of the files that are still there. On `cluster:/` only an admin may.
    pub async fn empty_trash(
        &self,
        who: &Principal,
        at: &Vpath,
        versions: bool,
    ) -> Result<Emptied, DriveError> {
        if at.space == Space::Cluster && !who.admin {
            return Err(DriveError::NotAdmin);
        }
        let scope = self.scope(who, at.space).await?;
        let mut emptying =
            Emptying { path: scope.inner(&at.path)?, versions, after: None, so_far: Emptied::default() };
        let mut more = true;
        while more {
            (more, emptying) = scope.write(move |_, txn| Ok((emptying.step(txn)?, emptying))).await?;
        }
        if at.space == Space::User {
            scope.namespace.purge_alone().await?;
        }
        Ok(emptying.so_far)
    }

    /// Ages both drives' history and expires that of `user:/`, now and every night until it is cancelled.
    pub(crate) async fn tend_history(self) {
        loop {
            if let Err(error) = self.tend_history_once().await {
                tracing::warn!(%error, "cannot clear old history; it is kept for now");
            }
            tokio::time::sleep(self.0.private.timing.nightly).await;
        }
    }

    async fn tend_history_once(&self) -> Result<(), DriveError> {
        let private = &self.0.private;
        if let Some(cluster) = &self.0.cluster {
            cluster.age_history().await?;
            // The retention may have been raised while this node was off.
            _ = cluster.ready().await;
            // A node that leaves, or loses the cluster's index, must not fall back to a shorter one.
            if let Some(keep) = cluster.retention().filter(|keep| Some(*keep) != private.retention()) {
                private.set_retention(keep).await?;
            }
        }
        private.expire_history(self.retention()).await?;
        private.purge_alone().await
    }
}

impl SharedDrive {
    /// Expires what this node has kept for the whole retention, and says how many rows were due.
    pub async fn expire_history(&self) -> Result<u64, DriveError> {
        self.0.ready().await?;
        self.0.expire_history(self.0.retention().unwrap_or(DEFAULT_KEEP)).await
    }
}

impl Namespace {
    fn retention(&self) -> Option<Duration> {
        self.index.committed().settings.get(KEEP_SECONDS).map(Duration::from_secs)
    }

    async fn set_retention(&self, keep: Duration) -> Result<(), DriveError> {
        Ok(self.index.write(move |txn| txn.set_setting(KEEP_SECONDS, Some(&keep.as_secs()))).await?)
    }

    /// Time is read inside the change, so that none from before a row arrived can count towards its age.
    pub(crate) async fn age_history(self: &Arc<Self>) -> Result<(), DriveError> {
        loop {
            let namespace = self.clone();
            if !self.index.write(move |txn| txn.age_history(namespace.running.lap())).await? {
                return Ok(());
            }
        }
    }

    async fn expire_history(self: &Arc<Self>, keep: Duration) -> Result<u64, DriveError> {
        self.age_history().await?;
        let mut total = 0;
        loop {
            let expired = self.index.write(move |txn| txn.expire_history(keep, BATCH)).await?;
            total += u64::from(expired);
            if expired < BATCH {
                return Ok(total);
            }
        }
    }

    /// Destroys the expired bodies of a namespace that has no peers.
    async fn purge_alone(&self) -> Result<(), DriveError> {
        for volume in self.volumes() {
            // What was deleted a moment ago may not have been moved to the volume's history yet.
            volume.flush().await?;
            let mut after = None;
            loop {
                let listed = volume.clone();
                let bodies = blocking(move || listed.expired(after)).await?;
                let Some(last) = bodies.last() else { break };
                after = Some(*last);
                volume.purge(bodies).await?;
            }
        }
        Ok(())
    }
}

struct Emptying {
    path: DrivePath,
    versions: bool,
    after: Option<Former>,
    so_far: Emptied,
}

impl Emptying {
    /// Goes through one batch, and says whether there may be more.
    fn step(&mut self, txn: &mut Txn<'_>) -> Result<bool, DriveError> {
        let page = txn.kept_within(&self.path, self.after.as_ref(), BATCH as usize)?;
        let (more, before) = (!page.is_empty(), self.so_far.files);
        for former in page {
            if self.versions {
                self.forget(txn, &former)?;
            } else if former.past.fate == Fate::Deleted {
                // The deleted version goes last, so that a later batch still finds the others by it.
                let mut earlier = txn.kept_of_file(former.past.version.id, BATCH)?;
                earlier.retain(|other| other.past.fate != Fate::Deleted);
                earlier.iter().try_for_each(|other| self.forget(txn, other))?;
                if self.so_far.files - before >= u64::from(BATCH / 2) {
                    return Ok(true);
                }
                self.forget(txn, &former)?;
            }
            self.after = Some(former);
        }
        Ok(more)
    }

    fn forget(&mut self, txn: &mut Txn<'_>, former: &Former) -> Result<(), DriveError> {
        if let Some(content) = former.past.version.content() {
            self.so_far.files += 1;
            self.so_far.bytes = self.so_far.bytes.saturating_add(content.size);
        }
        Ok(txn.forget(former)?)
    }
}
