//! How long history is kept, and letting go of it: by age, or by emptying the trash.
//!
//! Both only turn rows into tombstones. On `cluster:/` the bytes go once every member has heard of that;
//! on `user:/` there is nobody to ask, and they go at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_index::{Fate, Former, Freshness, Txn};
use covey_model::{DrivePath, Principal, Space, VolumeId, Vpath};
use parking_lot::Mutex;

use crate::edit::BATCH;
use crate::namespace::{Namespace, blocking};
use crate::{Drive, DriveError, KnownVolume};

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

/// The retention, given what is set on the cluster, if there is one, and what this node remembers. What it
/// brings from elsewhere must not cut short a history that the other members believe to have the default.
fn retention(cluster: Option<Option<Duration>>, remembered: Option<Duration>) -> Duration {
    let remembered = remembered.unwrap_or(DEFAULT_KEEP);
    cluster.map_or(remembered, |set| set.unwrap_or(remembered.max(DEFAULT_KEEP)))
}

impl Drive {
    /// How long deleted and replaced files are kept, on both drives.
    pub fn retention(&self) -> Duration {
        let cluster = self.0.cluster.as_ref().filter(|_| self.has_cluster());
        retention(cluster.map(|it| it.retention()), self.0.private.retention())
    }

    /// Expires what this node has kept on `cluster:/` for the whole of [`Drive::retention`], and says how
    /// many rows were due.
    pub async fn expire_shared_history(&self) -> Result<u64, DriveError> {
        let cluster = self.cluster()?;
        cluster.ready().await?;
        cluster.expire_history(self.retention()).await
    }

    /// Sets [`Drive::retention`], to the second, for every node. It also holds for what is already kept.
    pub async fn set_retention(&self, who: &Principal, keep: Duration) -> Result<(), DriveError> {
        if !who.may_administer() {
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
        if at.space == Space::Cluster && !who.may_administer() {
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

    /// The deleted files that [`Drive::empty_trash`] would let go of, without their earlier versions.
    pub async fn measure_trash(&self, who: &Principal, at: &Vpath) -> Result<Emptied, DriveError> {
        if at.space == Space::Cluster && !who.admin {
            return Err(DriveError::NotAdmin);
        }
        let (scope, mut sum, mut after) = (self.scope(who, at.space).await?, Emptied::default(), None);
        loop {
            let path = scope.inner(&at.path)?;
            let mut page = scope
                .read(move |_, view| Ok(view.kept_within(&path, after.as_ref(), BATCH as usize)?))
                .await?;
            for content in page
                .iter()
                .filter(|it| it.past.fate == Fate::Deleted)
                .filter_map(|it| it.past.version.content())
            {
                sum = Emptied { files: sum.files + 1, bytes: sum.bytes.saturating_add(content.size) };
            }
            after = page.pop();
            if after.is_none() {
                return Ok(sum);
            }
        }
    }

    /// Ages both drives' history and expires that of `user:/`, now, every night and on catching up with
    /// a cluster, until it is cancelled.
    pub(crate) async fn tend_history(self) {
        let mut freshness = self.shared().map(|shared| shared.sync().freshness());
        loop {
            if let Err(error) = self.tend_history_once().await {
                tracing::warn!(%error, "cannot clear old history; it is kept for now");
            }
            let caught_up = async {
                let freshness = freshness.as_mut()?;
                freshness.changed().await.ok()?;
                freshness.wait_for(|it| *it == Freshness::Current).await.ok().map(drop)
            };
            tokio::select! {
                () = tokio::time::sleep(self.0.private.timing.nightly) => {}
                Some(()) = caught_up => {}
            }
        }
    }

    async fn tend_history_once(&self) -> Result<(), DriveError> {
        let private = &self.0.private;
        if let Some(cluster) = &self.0.cluster {
            cluster.age_history().await?;
            // The retention may have been raised while this node was off.
            _ = cluster.ready().await;
            // Whoever leads must go by what this node shows, also after a join or with a rebuilt index.
            let current = *cluster.peers()?.sync.freshness().borrow() == Freshness::Current;
            if current
                && self.has_cluster()
                && cluster.retention().is_none()
                && self.retention() > DEFAULT_KEEP
            {
                cluster.set_retention(self.retention()).await?;
            }
            // A node that leaves, or loses the cluster's index, must not fall back to a shorter one.
            if let Some(keep) = cluster.retention().filter(|keep| Some(*keep) != private.retention()) {
                private.set_retention(keep).await?;
            }
        }
        private.expire_history(self.retention()).await?;
        private.purge_alone().await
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
            let on_record = self.volumes_on_record();
            let expired = self.index.write(move |txn| txn.expire_history(keep, BATCH, &on_record)).await?;
            total += u64::from(expired);
            if expired < BATCH {
                return Ok(total);
            }
        }
    }

    fn volumes_on_record(&self) -> Vec<VolumeId> {
        match &self.peers {
            Some(peers) => KnownVolume::all(&peers.membership.roster()).map(|it| it.record.id).collect(),
            None => self.volumes().iter().map(|volume| volume.id()).collect(),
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
                let bodies = blocking(move || listed.expired(after, &[listed.id()])).await?;
                let Some(last) = bodies.last() else { break };
                after = Some(*last);
                volume.purge(bodies, [volume.id()].into()).await?;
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
                self.versions_going_with(txn, &former)?
                    .iter()
                    .try_for_each(|other| self.forget(txn, other))?;
                if self.so_far.files - before >= u64::from(BATCH / 2) {
                    return Ok(true);
                }
                self.forget(txn, &former)?;
            }
            self.after = Some(former);
        }
        Ok(more)
    }

    /// None while the file lives on under any name, or is also in a part of the trash that stays.
    fn versions_going_with(&self, txn: &Txn<'_>, deleted: &Former) -> Result<Vec<Former>, DriveError> {
        let id = deleted.past.version.id;
        let (trashed, earlier): (Vec<_>, Vec<_>) =
            txn.kept_of_file(id, BATCH)?.into_iter().partition(|it| it.past.fate == Fate::Deleted);
        let stays = txn.shows_file(id)? || trashed.iter().any(|it| !it.path.is_within(&self.path));
        Ok(if stays { Vec::new() } else { earlier })
    }

    fn forget(&mut self, txn: &mut Txn<'_>, former: &Former) -> Result<(), DriveError> {
        if let Some(content) = former.past.version.content() {
            self.so_far.files += 1;
            self.so_far.bytes = self.so_far.bytes.saturating_add(content.size);
        }
        Ok(txn.forget(former)?)
    }
}

#[cfg(test)]
mod tests {
    use covey_index::{Replace, Store, Version};
    use covey_model::{Body, Content, Time};

    use super::*;

    #[test]
    fn a_remembered_retention_never_shortens_a_clusters() {
        let [day, year] = [1, 365].map(|days| Duration::from_secs(days * 86_400));
        assert_eq!(retention(Some(None), Some(year)), year);
        assert_eq!(retention(Some(None), Some(day)), DEFAULT_KEEP);
        assert_eq!(retention(Some(Some(day)), Some(year)), day);
        assert_eq!(retention(None, Some(day)), day);
    }

    #[test]
    fn emptying_the_trash_spares_the_versions_of_a_file_that_lives_on() {
        let mut store = Store::open(":memory:".as_ref(), &[], [1; 32]).unwrap();
        let [a, b] = ["/a", "/b"].map(|path| path.parse::<DrivePath>().unwrap());
        let empty = |txn: &mut Txn<'_>, path: &DrivePath| {
            let mut emptying =
                Emptying { path: path.clone(), versions: false, after: None, so_far: Emptied::default() };
            while emptying.step(txn).unwrap() {}
            emptying.so_far.files
        };
        let emptied = store.change(Time::from_seconds(1), |txn| {
            let id = txn.new_id();
            for path in [&a, &a, &b, &b] {
                let body = Body { content: Content::of(b"x"), born: txn.tick() };
                txn.put(txn.slot(path)?, &Version::new(id, Some(body), txn.now()), Replace::Shown)?;
            }
            txn.remove(&a, Fate::Deleted)?;
            let while_live = empty(txn, &DrivePath::root());
            txn.remove(&b, Fate::Deleted)?;
            Ok::<_, DriveError>([while_live, empty(txn, &DrivePath::root())])
        });
        assert_eq!(emptied.unwrap(), [1, 3]);
    }
}
