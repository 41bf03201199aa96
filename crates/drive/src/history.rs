//! The trash, earlier versions and conflict copies, as users see them.

mod expiry;
mod restore;

use std::collections::BTreeMap;

use covey_index::{Fate, Former, Shown, Sought, View};
use covey_model::{DrivePath, Principal, Space, Time, Vpath};

pub use self::expiry::Emptied;
pub(crate) use self::expiry::Stopwatch;
pub use self::restore::{RestoreOptions, Restored};
use crate::access::PAGE;
use crate::scope::Scope;
use crate::{Drive, DriveError, Entry};

/// A file or folder that was deleted or replaced, and can be restored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OldEntry {
    /// What and where it was. [`Drive::read`] reads it.
    pub entry: Entry,
    /// Names it among a file's versions, on every node.
    pub id: String,
    /// Whether it is in the trash, and was not merely replaced.
    pub deleted: bool,
    /// When it left its path, by the clock of the node that made the change.
    pub ended: Time,
}

impl Drive {
    /// The trash below a folder, in order of path, or the deleted file at that very path. A deleted
    /// folder is one item. Paged like [`Drive::list`].
    pub async fn trash(
        &self,
        who: &Principal,
        at: &Vpath,
        after: Option<&DrivePath>,
        limit: usize,
    ) -> Result<Vec<OldEntry>, DriveError> {
        let scope = self.scope(who, at.space).await?;
        let (path, after) = (scope.inner(&at.path)?, after.map(|it| scope.inner(it)).transpose()?);
        let list = move |view: View<'_>, after: Option<&DrivePath>, limit| {
            let itself = if after.is_none() { view.former(&path, Sought::DELETED)? } else { None };
            let file = itself.filter(|former| former.past.version.body.is_some());
            Ok(file.into_iter().chain(view.trash(&path, after, limit as usize)?).collect())
        };
        Ok(scope.page(after, limit, list).await?.into_iter().map(|former| scope.old_entry(former)).collect())
    }

    /// The files that were at a path, and the earlier versions of the one that is there now, also from
    /// before it was renamed. The newest come first, from after the one with this `ended` and `id`.
    pub async fn versions(
        &self,
        who: &Principal,
        at: &Vpath,
        after: Option<(Time, String)>,
        limit: usize,
    ) -> Result<Vec<OldEntry>, DriveError> {
        let scope = self.scope(who, at.space).await?;
        let path = scope.inner(&at.path)?;
        let list = move |scope: &Scope, view: View<'_>| {
            let mut newest = BTreeMap::new();
            scope.each_version(view, &path, |former| {
                let place = (former.past.ended, former.id());
                if after.as_ref().is_none_or(|after| place < *after) {
                    newest.insert(place, former);
                }
                if newest.len() > limit.min(PAGE) {
                    newest.pop_first();
                }
            })?;
            if newest.is_empty() && after.is_none() && scope.stat(view, &path)?.is_folder() {
                return Err(DriveError::IsFolder(scope.outer(&path)));
            }
            Ok(newest.into_values().rev().map(|former| scope.old_entry(former)).collect())
        };
        scope.read(list).await
    }

    /// One of [`Drive::versions`].
    pub async fn version(&self, who: &Principal, at: &Vpath, id: &str) -> Result<OldEntry, DriveError> {
        let scope = self.scope(who, at.space).await?;
        let (path, id) = (scope.inner(&at.path)?, id.to_owned());
        scope.read(move |scope, view| Ok(scope.old_entry(scope.version(view, &path, &id)?))).await
    }

    /// The conflict copies on `cluster:/` that nobody has deleted or renamed. Paged like [`Drive::list`].
    pub async fn conflicts(
        &self,
        who: &Principal,
        after: Option<&DrivePath>,
        limit: usize,
    ) -> Result<Vec<Entry>, DriveError> {
        let (scope, after) = (self.scope(who, Space::Cluster).await?, after.cloned());
        let list = |view: View<'_>, after: Option<&DrivePath>, limit| {
            Ok(view.conflict_copies(after.unwrap_or(&DrivePath::root()), limit)?)
        };
        Ok(scope.page(after, limit, list).await?.into_iter().map(|shown| scope.entry(shown)).collect())
    }
}

impl Scope {
    fn old_entry(&self, former: Former) -> OldEntry {
        let (id, Former { path, past, .. }) = (former.id(), former);
        let shown = Shown { path, stamp: past.version.placed.nanos() / 1000, version: past.version };
        OldEntry { entry: self.entry(shown), id, deleted: past.fate == Fate::Deleted, ended: past.ended }
    }

    fn each_version(
        &self,
        view: View<'_>,
        path: &DrivePath,
        mut visit: impl FnMut(Former),
    ) -> Result<(), DriveError> {
        self.require_entry(path)?;
        let id = match view.slot(path)?.file() {
            Some(file) => Some(file.id),
            None => view.former(path, Sought::DELETED)?.map(|former| former.past.version.id),
        };
        Ok(view.each_version(path, id, |former| {
            let is_own_file = former.past.version.body.is_some() && former.path.is_within(&self.home);
            if is_own_file && self.may_recall(view, &former).unwrap_or(false) {
                visit(former);
            }
        })?)
    }

    fn version(&self, view: View<'_>, path: &DrivePath, id: &str) -> Result<Former, DriveError> {
        let mut found = None;
        self.each_version(view, path, |former| {
            if former.id() == id {
                found = Some(former);
            }
        })?;
        found.ok_or_else(|| DriveError::NoSuchVersion { at: self.outer(path), id: id.to_owned() })
    }
}
