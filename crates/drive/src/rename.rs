//! Renaming. A rename writes the same version at the new path and removes it at the old one, so the
//! body and its copies stay as they are. A big folder goes in batches, under a durable intent.

use covey_index::{Fate, Index, Replace, Txn, Version, View, collect};
use covey_model::{DrivePath, MAX_PATH_BYTES, PathError, Principal, Vpath};

use crate::edit::BATCH;
use crate::scope::Scope;
use crate::{Condition, Drive, DriveError, MoveOptions, Written};

/// Folder renames that have begun and not ended.
pub(crate) const TABLES: &str =
    "CREATE TABLE renames (source TEXT NOT NULL, target TEXT NOT NULL, UNIQUE (source, target));";

#[derive(Clone)]
struct Rename {
    from: DrivePath,
    to: DrivePath,
}

impl Drive {
    /// Renames a file or folder, also from one drive to the other.
    pub async fn rename(
        &self,
        who: &Principal,
        from: &Vpath,
        to: &Vpath,
        options: MoveOptions,
    ) -> Result<Written, DriveError> {
        if from.space != to.space {
            return self.move_between_drives(who, from, to, options).await;
        }
        let scope = self.scope(who, from.space).await?;
        let rename =
            Rename { from: scope.inner_below_root(&from.path)?, to: scope.inner_below_root(&to.path)? };
        scope.check_way(&rename.to).await?;
        scope.change(&rename.to, |scope| rename.clone().run(scope, options)).await
    }
}

impl Rename {
    async fn run(self, scope: Scope, mut options: MoveOptions) -> Result<Written, DriveError> {
        let (rename, terms) = (self.clone(), options.clone());
        let cleared = scope.read(move |scope, view| rename.check(scope, view, &terms)).await?;
        if cleared {
            let condition = std::mem::replace(&mut options.destination, Condition::absent());
            scope.clone().remove(self.to.clone(), true, condition).await?;
        }
        let rename = self.clone();
        let (written, next) = scope
            .write(move |scope, txn| {
                if rename.check(scope, **txn, &options)? {
                    return Err(DriveError::Exists(scope.outer(&rename.to)));
                }
                let (source, target) = (scope.shown(**txn, &rename.from)?.version, txn.slot(&rename.to)?);
                let replaced = cleared || target.exists();
                scope.keep_parent(txn, &rename.from)?;
                let conflict = source.conflict && rename.from.name() == rename.to.name();
                let moved =
                    Version { modified: options.modified.unwrap_or(source.modified), conflict, ..source };
                txn.put(target, &moved, Replace::Shown)?;
                txn.remove(&rename.from, Fate::Moved)?;
                let next = rename.move_batch(txn, None)?;
                Ok((Written { entry: scope.stat(**txn, &rename.to)?, replaced }, next))
            })
            .await?;
        if next.is_some() {
            self.finish(&scope.namespace.index, next, Some(&scope.who)).await?;
        }
        Ok(written)
    }

    /// Refuses a rename that cannot go ahead. Says whether the destination must be removed first,
    /// which it must unless one file replaces another.
    fn check(&self, scope: &Scope, view: View<'_>, options: &MoveOptions) -> Result<bool, DriveError> {
        scope.require_movable(&self.from)?;
        scope.require_write_within(&self.to)?;
        scope.shown(view, &self.from)?;
        let (source, target) = (view.slot(&self.from)?, view.slot(&self.to)?);
        scope.check(&source, &options.condition)?;
        scope.check(&target, &options.destination)?;
        if self.to.is_within(&self.from) || self.from.is_within(&self.to) {
            return Err(DriveError::Overlap { from: scope.outer(&self.from), to: scope.outer(&self.to) });
        }
        scope.missing_parents(view, &self.to, false)?;
        if target.exists() && !options.overwrite {
            return Err(DriveError::Exists(scope.outer(&self.to)));
        }
        let growth = self.to.as_str().len().saturating_sub(self.from.as_str().len());
        let longest = if growth > 0 && source.has_children() {
            view.longest_path_below(&self.from)? + growth
        } else {
            0
        };
        if longest > MAX_PATH_BYTES {
            return Err(PathError::PathTooLong(longest).into());
        }
        Ok(target.is_folder() || (target.exists() && source.is_folder()))
    }

    async fn finish(
        self,
        index: &Index,
        mut after: Option<DrivePath>,
        who: Option<&Principal>,
    ) -> Result<(), DriveError> {
        loop {
            let (rename, who) = (self.clone(), who.cloned());
            let batch = index.write(move |txn| {
                who.iter().for_each(|who| txn.act_as(who));
                rename.move_batch(txn, after.as_ref())
            });
            after = batch.await?;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// Moves a batch of what is below the old path, and says where to go on if there may be more.
    fn move_batch(
        &self,
        txn: &mut Txn<'_>,
        after: Option<&DrivePath>,
    ) -> Result<Option<DrivePath>, DriveError> {
        let mut batch = txn.walk(&self.from, after, BATCH)?;
        for shown in &batch {
            // Only what arrived since the check can be too long for its new place. It stays.
            if let Ok(target) = shown.path.rebase(&self.from, &self.to) {
                txn.put(txn.slot(&target)?, &shown.version, Replace::Nothing)?;
                txn.remove(&shown.path, Fate::Moved)?;
                txn.resolve(&target)?;
            }
        }
        let next = if batch.len() < BATCH as usize { None } else { batch.pop().map(|last| last.path) };
        // What has yet to move keeps its policy, or its copies would be trimmed in the meantime.
        match (after, &next) {
            (_, None) => txn.move_policies(&self.from, &self.to)?,
            (None, Some(_)) => txn.copy_policies(&self.from, &self.to).map(drop)?,
            (Some(_), Some(_)) => {}
        }
        if after.is_none() {
            txn.copy_permissions(&self.from, &self.to, true)?;
        }
        let sql = match next {
            Some(_) => "INSERT OR IGNORE INTO renames (source, target) VALUES (?1, ?2)",
            None => "DELETE FROM renames WHERE source = ?1 AND target = ?2",
        };
        txn.db().prepare_cached(sql)?.execute([self.from.as_str(), self.to.as_str()])?;
        Ok(next)
    }
}

/// Finishes the folder renames that a crash cut short.
pub(crate) async fn finish_interrupted(index: &Index) -> Result<(), DriveError> {
    let read = |view: View<'_>| {
        collect(view.db(), "SELECT source, target FROM renames ORDER BY rowid", [], |row| {
            let (from, to) = <(String, String)>::try_from(row)?;
            Ok(from.parse().ok().zip(to.parse().ok()).map(|(from, to)| Rename { from, to }))
        })
    };
    for rename in index.read(read).await? {
        tracing::info!(from = %rename.from, to = %rename.to, "finishing a rename");
        rename.finish(index, None, None).await?;
    }
    Ok(())
}
