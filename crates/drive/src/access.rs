//! Folder permissions: setting them, and the one place where they are enforced.
//!
//! What a user may not read does not exist for them. A folder on the way to one that they may read shows
//! as a bare passage. A change that is not allowed is refused in the same words whatever is at the path.
//! The frames' area is closed to every user, administrators too.

use std::sync::Arc;

use covey_index::{Fate, Former, Level, Permissions, Shown, Subject, View};
use covey_model::{DrivePath, Principal, Space, Vpath};

use crate::scope::Scope;
use crate::{Drive, DriveError};

/// The most items in one page of a listing.
pub(crate) const PAGE: usize = 1000;

/// Every node keeps them all in memory.
const MAX_PERMISSIONS: usize = 10_000;

impl Drive {
    /// Every permission that is set on `cluster:/`.
    pub fn permissions(&self, who: &Principal) -> Result<Arc<Permissions>, DriveError> {
        Ok(self.cluster_as_admin(who)?.index.committed().permissions)
    }

    /// Sets what `subject` may do in and below a folder, which is made if it is missing. With no level,
    /// the subject inherits there again.
    pub async fn set_permission(
        &self,
        who: &Principal,
        folder: &DrivePath,
        subject: Subject,
        level: Option<Level>,
    ) -> Result<(), DriveError> {
        let set = self.permissions(who)?;
        self.cluster()?.ready().await?;
        let is_set = set.0.get(folder).is_some_and(|rules| rules.contains_key(&subject));
        let at = Vpath::cluster(folder.clone());
        if level.is_none() && !is_set {
            return Err(DriveError::NoPermission(at));
        } else if !is_set && set.0.values().map(|rules| rules.len()).sum::<usize>() >= MAX_PERMISSIONS {
            return Err(DriveError::TooManyPermissions(MAX_PERMISSIONS));
        } else if level.is_some() {
            // A conflict copy of a file has another name, and would slip out from under its permission.
            self.make_folder(who, &at, true).await.map_err(|error| match error {
                DriveError::Exists(at) => DriveError::IsFile(at),
                other => other,
            })?;
        }
        self.cluster()?.lay_down(move |txn| txn.set_permission(&at.path, &subject, level)).await
    }

    /// Refuses unless `who` may change what is at a path, and with `deep` all that is below it.
    pub async fn require_write(&self, who: &Principal, at: &Vpath, deep: bool) -> Result<(), DriveError> {
        let scope = self.scope(who, at.space).await?;
        if deep { scope.require_write_within(&at.path) } else { scope.require_write(&at.path) }
    }
}

impl Scope {
    /// The permissions that bind this user now. None on `user:/`, where the home is the only limit.
    pub(crate) fn current_limits(&self) -> Option<Arc<Permissions>> {
        let is_bound = self.space == Space::Cluster && !self.who.admin && !self.is_for_frames;
        is_bound.then(|| self.namespace.index.committed().permissions)
    }

    /// Users stay out of the frames' area, and whoever stores frames stays in it.
    fn is_barred(&self, path: &DrivePath) -> bool {
        self.space == Space::Cluster && path.is_in_frame_area() != self.is_for_frames
    }

    pub(crate) fn may(&self, level: Level, path: &DrivePath) -> bool {
        !self.is_barred(path)
            && self.limits.as_ref().is_none_or(|limits| limits.level(&self.who, path) >= level)
    }

    /// Whether the user may read `path`, or something below it.
    fn may_enter(&self, path: &DrivePath) -> bool {
        let leads_on = |it: &Arc<Permissions>| it.levels_within(&self.who, path).any(|it| it >= Level::Read);
        path.is_root() || (!self.is_barred(path) && self.limits.as_ref().is_none_or(leads_on))
    }

    pub(crate) fn may_see(&self, shown: &Shown) -> bool {
        if shown.version.body.is_some() {
            self.may(Level::Read, &shown.path)
        } else {
            self.may_enter(&shown.path)
        }
    }

    /// Whether the user may see what a file was. That takes the place where it went as well as the one where
    /// it was, or else moving a file into a private folder would leave it in the open one's history.
    pub(crate) fn may_recall(&self, view: View<'_>, former: &Former) -> Result<bool, DriveError> {
        let (version, may_read) = (&former.past.version, |path: &DrivePath| self.may(Level::Read, path));
        if self.limits.is_none() || version.body.is_none() || !may_read(&former.path) {
            return Ok(may_read(&former.path));
        }
        let places = view.paths_of_file(version.id)?;
        if !places.is_empty() {
            return Ok(places.iter().any(may_read));
        }
        let ends = view.kept_of_file(version.id, PAGE as u32)?.into_iter();
        let last = ends.filter(|it| it.past.fate != Fate::Moved).max_by_key(|it| it.past.ended);
        Ok(last.is_none_or(|last| may_read(&last.path)))
    }

    pub(crate) fn check_standing(&self) -> Result<(), DriveError> {
        if self.who.standing.has_lapsed() { Err(DriveError::Lapsed) } else { Ok(()) }
    }

    /// A folder's permissions go where it goes, and only an admin may set any.
    pub(crate) fn require_movable(&self, path: &DrivePath) -> Result<(), DriveError> {
        self.require_write_within(path)?;
        let has_own = self.limits.as_ref().is_some_and(|limits| limits.any_within(path));
        if has_own { Err(DriveError::HasPermissions(self.outer(path))) } else { Ok(()) }
    }

    pub(crate) fn require_read(&self, path: &DrivePath) -> Result<(), DriveError> {
        self.require_entry(path)?;
        if self.may(Level::Read, path) { Ok(()) } else { Err(DriveError::Passage(self.outer(path))) }
    }

    pub(crate) fn require_entry(&self, path: &DrivePath) -> Result<(), DriveError> {
        if self.may_enter(path) { Ok(()) } else { Err(DriveError::NotFound(self.outer(path))) }
    }

    pub(crate) fn require_write(&self, path: &DrivePath) -> Result<(), DriveError> {
        if self.is_barred(path) {
            return Err(DriveError::FrameArea);
        }
        if self.may(Level::Write, path) { Ok(()) } else { Err(DriveError::ReadOnly(self.outer(path))) }
    }

    /// For a change that takes all that is below `path` with it.
    pub(crate) fn require_write_within(&self, path: &DrivePath) -> Result<(), DriveError> {
        self.require_write(path)?;
        let is_open = |it: &Arc<Permissions>| it.levels_within(&self.who, path).all(|it| it == Level::Write);
        if self.limits.as_ref().is_none_or(is_open) {
            Ok(())
        } else {
            Err(DriveError::Guarded(self.outer(path)))
        }
    }

    /// Fills a page with what the user may see, of the items that `fetch` gives after a path.
    pub(crate) async fn page<T: Listed>(
        &self,
        mut after: Option<DrivePath>,
        limit: usize,
        fetch: impl Fn(View<'_>, Option<&DrivePath>, u32) -> Result<Vec<T>, DriveError> + Send + Sync + 'static,
    ) -> Result<Vec<T>, DriveError> {
        let (fetch, limit, mut page) = (Arc::new(fetch), limit.min(PAGE), Vec::new());
        let mut asked = if self.limits.is_some() { PAGE } else { limit };
        while page.len() < limit {
            let fetch = fetch.clone();
            let read = move |scope: &Self, view: View<'_>| {
                let (batch, mut seen) = (fetch(view, after.as_ref(), asked as u32)?, Vec::new());
                let next = batch.last().filter(|_| batch.len() >= asked).map(|last| last.path().clone());
                for item in batch {
                    seen.extend(item.is_visible(scope, view)?.then_some(item));
                }
                Ok((seen, next))
            };
            let (seen, next) = self.read(read).await?;
            page.extend(seen);
            let Some(next) = next else { break };
            (after, asked) = (Some(next), PAGE);
        }
        page.truncate(limit);
        Ok(page)
    }
}

/// An item of a listing.
pub(crate) trait Listed: Send + 'static {
    fn path(&self) -> &DrivePath;
    fn is_visible(&self, scope: &Scope, view: View<'_>) -> Result<bool, DriveError>;
}

impl Listed for Shown {
    fn path(&self) -> &DrivePath {
        &self.path
    }

    fn is_visible(&self, scope: &Scope, _: View<'_>) -> Result<bool, DriveError> {
        Ok(scope.may_see(self))
    }
}

impl Listed for Former {
    fn path(&self) -> &DrivePath {
        &self.path
    }

    fn is_visible(&self, scope: &Scope, view: View<'_>) -> Result<bool, DriveError> {
        scope.may_recall(view, self)
    }
}
