//! Renames made on the disk, which show as a file that has vanished and a new one with its bytes.
//!
//! A vanished file keeps its line and its copy until the scanner has looked at all new names. So a rename
//! never looks like a loss, and nothing is copied to repair it.

use covey_index::{Fate, IndexError, Policy, Replace, Slot, Txn, View};
use covey_model::{Body, Content, DrivePath};

use crate::decide::{Line, Stat};
use crate::notes::Finding;
use crate::pass::Pass;
use crate::{Found, VolumeError};

const PAGE: u32 = 64;

/// Where a file that has turned up under a new name used to be.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) path: DrivePath,
    pub(crate) body: Body,
    /// The highest folder above it that has left the disk too.
    pub(crate) folder: Option<DrivePath>,
}

/// What a rename leaves alone of a file, in short. Files with equal bytes are common, so the date helps.
pub(crate) fn likeness(content: Content, stat: Stat) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|at| content.sha256.0[at])) ^ stat.modified.nanos()
}

impl Pass<'_> {
    /// A live file with this content that the ledger has and the disk has not.
    pub(crate) fn origin(
        &mut self,
        name: &str,
        content: Content,
        stat: Stat,
    ) -> Result<Option<Origin>, VolumeError> {
        for name in [Some(name), None] {
            for path in self.ledger.vanished_like(self.view, likeness(content, stat), name)? {
                if let Some(origin) = self.as_origin(path, content)? {
                    return Ok(Some(origin));
                }
            }
        }
        for copy in self.view.copies_of_content(content)? {
            let lines = if copy.volume == self.volume { self.lines_of(&copy.body)? } else { Vec::new() };
            for (path, _) in lines {
                if let Some(origin) = self.as_origin(path, content)? {
                    return Ok(Some(origin));
                }
            }
        }
        Ok(None)
    }

    fn as_origin(&mut self, path: DrivePath, content: Content) -> Result<Option<Origin>, VolumeError> {
        let takes_it = |finding: &Finding| finding.origin.as_ref().is_some_and(|origin| origin.path == path);
        // A frame that was moved on the disk is a lost copy. Following it would take it from its workspace.
        if path.is_in_frame_area() || self.notes.findings.iter().any(takes_it) {
            return Ok(None);
        }
        let Some(Line { body, .. }) = self.line(&path)?.filter(|line| line.body.content == content) else {
            return Ok(None);
        };
        if matches!(self.look(&path)?.1, Found::File(_)) || self.view.slot(&path)?.body() != Some(body) {
            return Ok(None);
        }
        let mut folder = None;
        for above in path.ancestors().filter(|above| !above.is_root()) {
            if matches!(self.look(&above)?.1, Found::Folder(_)) {
                break;
            }
            folder = Some(above);
        }
        Ok(Some(Origin { path, body, folder }))
    }

    /// A file at a path that the drive has only just renamed away from was put there by the keeper
    /// itself, before a crash. It must not pass for someone's rename, which would undo the drive's.
    pub(crate) fn disown_rename(&mut self, slot: &Slot) -> Result<(), VolumeError> {
        let mut moved = Vec::new();
        self.view.find_past(slot.path(), |past| {
            moved.extend(past.version.body.filter(|_| past.fate == Fate::Moved));
            false
        })?;
        for body in moved {
            for (path, _) in self.lines_of(&body)? {
                if self.look(&path)?.1 == Found::Nothing {
                    self.set_line(&path, body, None);
                }
            }
        }
        Ok(())
    }
}

impl Origin {
    /// Renames the file on the drive as it was renamed on the disk.
    pub(crate) fn follow(&self, txn: &mut Txn<'_>, to: Slot, replace: Replace) -> Result<(), IndexError> {
        let Some(mut version) = txn.slot(&self.path)?.file().cloned() else { return Ok(()) };
        version.conflict &= self.path.name() == to.path().name();
        self.carry_policies(txn, to.path())?;
        txn.put(to, &version, replace)?;
        txn.remove(&self.path, Fate::Moved)?;
        for above in self.gone_folders() {
            if txn.slot(&above)?.has_children() {
                break;
            }
            remove_folder(txn, &above)?;
        }
        Ok(())
    }

    fn gone_folders(&self) -> impl Iterator<Item = DrivePath> {
        self.path.ancestors().take_while(|above| self.folder.as_ref().is_some_and(|top| above.is_within(top)))
    }

    /// A folder's policy and permissions go ahead with its first file. The policy stays behind too until the last
    /// has left. Where other files got there first, they go only if that takes no safety from them.
    fn carry_policies(&self, txn: &mut Txn<'_>, to: &DrivePath) -> Result<(), IndexError> {
        let in_force = txn.policies()?;
        let policies = &in_force.0;
        if policies.contains_key(&self.path) {
            txn.move_policies(&self.path, to)?;
        }
        let alike = self.path.names().rev().zip(to.names().rev()).take_while(|(old, new)| old == new).count();
        let permissions = txn.permissions()?.0;
        for (old, new) in self.gone_folders().zip(to.ancestors()).take(alike) {
            if permissions.keys().any(|folder| folder.is_within(&old)) && !new.is_root() {
                txn.copy_permissions(&old, &new, is_bare(**txn, &new)?)?;
            }
            if let Some((_, policy)) = policies.get(&old)
                && !new.is_root()
                && !policies.contains_key(&new)
                && (in_force.nearest(&new).unwrap_or(Policy::default_for(2)).is_laxer_than(policy)
                    || is_bare(**txn, &new)?)
            {
                txn.set_policy(&new, Some(*policy))?;
            }
        }
        Ok(())
    }
}

/// Removes a folder that was renamed on the disk, once it has nothing but folders in it. Files that this
/// volume had no copy of were not part of the rename, and keep it alive.
pub(crate) fn remove_if_bare(txn: &mut Txn<'_>, folder: &DrivePath) -> Result<(), IndexError> {
    if !txn.slot(folder)?.is_folder() || !is_bare(**txn, folder)? {
        return Ok(());
    }
    let mut after = None;
    loop {
        let mut page = txn.walk(folder, after.as_ref(), PAGE)?;
        page.iter().try_for_each(|shown| remove_folder(txn, &shown.path))?;
        let Some(last) = page.pop() else { return remove_folder(txn, folder) };
        after = Some(last.path);
    }
}

fn remove_folder(txn: &mut Txn<'_>, folder: &DrivePath) -> Result<(), IndexError> {
    if txn.policies()?.0.contains_key(folder) {
        txn.set_policy(folder, None)?;
    }
    // A file of this name may have taken the folder's place.
    if txn.slot(folder)?.is_folder() { txn.remove(folder, Fate::Moved) } else { Ok(()) }
}

/// Whether no file is anywhere below `folder`.
fn is_bare(view: View<'_>, folder: &DrivePath) -> Result<bool, IndexError> {
    let mut after = None;
    loop {
        let mut page = view.walk(folder, after.as_ref(), PAGE)?;
        if page.iter().any(|shown| shown.version.body.is_some()) {
            return Ok(false);
        }
        let Some(last) = page.pop() else { return Ok(true) };
        after = Some(last.path);
    }
}
