//! Creating, saving and releasing: frames first, then the receipt, then the head.

use std::path::Path;

use covey_directory::Code;

use super::{Report, Shelf, Workspace};
use crate::checkout::Checkout;
use crate::mark::Mark;
use crate::snapshot::{self, Head, Pointer, Snapshot, Tree, is_vacant};
use crate::{Device, Error, Name, crash};

/// How often a lease that changed hands meanwhile, and is free again, is tried.
const ATTEMPTS: u32 = 3;

/// How to save.
#[derive(Debug, Clone, Copy, Default)]
pub struct Saving<'a> {
    /// For the log.
    pub message: &'a str,
    /// Take an empty folder for one whose files were deleted on purpose.
    pub allow_empty: bool,
    /// Take another folder at the same path for an edit of the last snapshot.
    pub allow_replaced: bool,
}

/// Where a folder's work went.
pub(super) enum Stored {
    /// The workspace has it, and this device holds the lease at this fence.
    Held { fence: u64, changed: bool },
    /// This device was displaced. The checkout names the child that has the work, if there was any.
    Displaced(Box<Workspace>),
}

impl Device {
    /// Makes a workspace of a folder, and holds it.
    pub fn create(&self, name: &Name, folder: &Path) -> Result<Report, Error> {
        let folder = self.resolve(folder)?;
        let _folder = self.home.lock_folder(&folder)?;
        let bound = self.binding_of(&folder)?;
        if let Some(existing) = self.find(name)? {
            return self.resume_create(&existing, &folder, bound.is_some());
        }
        self.require_active()?;
        if let Some(bound) = bound
            && self.is_in_use(&bound)?
        {
            return Err(bound.in_the_way_of(&folder));
        }
        let shelf = Shelf::generate(self);
        let _shelf = self.home.lock_shelf(&shelf.id)?;
        let packed = snapshot::pack(&folder, &Tree::default(), None, &shelf.keys, &shelf)?;
        let (snapshot, known) = packed.write(self.label(&folder, None, ""))?;
        match self.create_cell(name, None, &shelf, &snapshot) {
            Err(error) if error.is(Code::Exists) => return Err(Error::NameTaken(name.clone())),
            created => created?,
        }
        let report =
            Report { changed: true, ..Report::new(name, &folder, &snapshot, &shelf) }.remarking_on(&known);
        self.home.store(&Checkout::new(self.bind(name, &shelf.id, &folder)?, snapshot, known)?)?;
        Ok(report)
    }

    /// Saves a workspace's folder, or only renews the lease if nothing changed.
    pub fn save(&self, name: &Name, saving: Saving<'_>) -> Result<Report, Error> {
        let (_lock, workspace) = self.lock_workspace(name)?;
        self.save_locked(workspace, saving).map(|(report, _)| report)
    }

    /// Saves, and lets any device take the workspace.
    pub fn release(&self, name: &Name, saving: Saving<'_>) -> Result<Report, Error> {
        let (_lock, workspace) = self.lock_workspace(name)?;
        let cell = workspace.cell.id.clone();
        let (report, fence) = self.save_locked(workspace, saving)?;
        match self.directory.release(&cell, fence, false) {
            // Another device has been quicker, and has all the work.
            Err(error) if error.is(Code::FenceStale) => Ok(report),
            released => released.map(|_| report),
        }
    }

    /// Also gives the fence.
    pub(super) fn save_locked(
        &self,
        workspace: Workspace,
        saving: Saving<'_>,
    ) -> Result<(Report, u64), Error> {
        let shelf = Shelf::of(self, &workspace.cell)?;
        let mut checkout = self.checkout_of(&workspace)?;
        let (report, fence) = self.save_checkout(workspace, &mut checkout, &shelf, saving)?;
        // Whoever saves new work has given up a restore that was cut short.
        if checkout.record.restoring.take_if(|_| report.changed).is_some() {
            self.home.store(&checkout)?;
        }
        Ok((report, fence))
    }

    pub(super) fn checkout_of(&self, Workspace { name, cell, .. }: &Workspace) -> Result<Checkout, Error> {
        self.home.checkout(name, &cell.shelf)?.ok_or_else(|| Error::NotHere(name.clone()))
    }

    pub(super) fn save_checkout(
        &self,
        workspace: Workspace,
        checkout: &mut Checkout,
        shelf: &Shelf<'_>,
        saving: Saving<'_>,
    ) -> Result<(Report, u64), Error> {
        self.require_savable(checkout, shelf, saving)?;
        match self.store_work(workspace, checkout, shelf, saving.message)? {
            Stored::Held { fence, changed } => {
                let Checkout { binding, record } = checkout;
                let report = Report::new(&binding.name, binding.folder(), &record.base, shelf);
                Ok((Report { changed, ..report }.remarking_on(&record.known), fence))
            }
            Stored::Displaced(workspace) => Err(self.displaced(&workspace, checkout.record.child.clone())),
        }
    }

    /// Refuses a folder whose changes may not be its owner's doing. It uploads nothing, since a watch asks
    /// again and again.
    fn require_savable(
        &self,
        checkout: &mut Checkout,
        shelf: &Shelf<'_>,
        saving: Saving<'_>,
    ) -> Result<(), Error> {
        let (name, folder) = (checkout.binding.name.clone(), checkout.binding.folder().to_owned());
        match (&checkout.record.installing, checkout.record.restoring) {
            (Some(_), Some(_)) => return Err(Error::HalfRestored { name, folder }),
            (Some(_), None) => return Err(Error::HalfInstalled { name, folder }),
            (None, _) => {}
        }
        let mark = Mark::of(&folder)?;
        let is_emptied = !checkout.record.base.entries().is_empty() && is_vacant(&folder)?;
        if is_emptied && !saving.allow_empty {
            Err(Error::Emptied(folder))
        } else if !checkout.is_replaced_by(mark) {
            Ok(())
        } else if is_emptied || saving.allow_replaced {
            // Before the head moves, or after a crash the former folder could pass for an edit of it.
            checkout.record.mark = Some(mark);
            self.home.store(checkout)
        } else if checkout.lacks(&snapshot::scan(&folder, &checkout.record.known, &shelf.keys)?) {
            Err(Error::Replaced { name, folder })
        } else {
            Ok(())
        }
    }

    /// Sees to it that all of a folder is in the workspace or in a child. `known` is then the folder.
    pub(super) fn store_work(
        &self,
        mut workspace: Workspace,
        checkout: &mut Checkout,
        shelf: &Shelf<'_>,
        message: &str,
    ) -> Result<Stored, Error> {
        self.adopt(&workspace, checkout, shelf)?;
        let (folder, record) = (checkout.binding.folder(), &checkout.record);
        let (base, mark) = (record.base.pointer, Mark::of(folder)?);
        let packed = snapshot::pack(folder, &record.known, Some(&record.base), &shelf.keys, shelf)?;
        if !mark.matches(Mark::of(folder)?) {
            return Err(snapshot::Error::NoFolder(folder.to_owned()).into());
        }
        let is_changed = checkout.lacks(packed.tree());
        let is_stranger = is_changed && checkout.is_replaced_by(mark);
        let is_edit = record.installing.is_none() && !is_stranger;
        let has_work = is_changed || !self.is_kept(&workspace, checkout, shelf)?;
        let (fresh, known) = match has_work {
            true => {
                packed.write(self.label(folder, Some(base), message)).map(|(new, tree)| (Some(new), tree))?
            }
            false => (None, packed.into_tree()),
        };
        (checkout.record.known, checkout.record.mark) = (known, Some(mark));
        // That child has the work of the other folder.
        checkout.record.child.take_if(|_| is_stranger);
        crash::point("uploaded")?;
        for _ in 0..ATTEMPTS {
            if !is_edit || !self.may_write(&workspace, base) {
                break;
            }
            match self.advance(&workspace, shelf, fresh.as_ref()) {
                Err(error) if is_contended(&error) => workspace = self.workspace(&workspace.name)?,
                advanced => {
                    let held = Stored::Held { fence: advanced?, changed: has_work };
                    if let Some(fresh) = fresh {
                        checkout.record.base = fresh;
                    }
                    return self.home.store(checkout).map(|()| held);
                }
            }
        }
        if let Some(fresh) = fresh {
            self.rescue(&workspace, checkout, shelf, fresh)?;
        }
        Ok(Stored::Displaced(Box::new(workspace)))
    }

    /// Publishes a snapshot that follows the head, or with none renews the lease. Gives the fence.
    pub(super) fn advance(
        &self,
        workspace: &Workspace,
        shelf: &Shelf<'_>,
        fresh: Option<&Snapshot>,
    ) -> Result<u64, Error> {
        let cell = &workspace.cell;
        let Some(fresh) = fresh else {
            let fence = self.hold(workspace)?;
            return self.directory.heartbeat(&cell.id, fence).map(|_| fence);
        };
        self.directory.receipt(&shelf.id, &fresh.saved())?;
        crash::point("got the receipt")?;
        let fence = self.hold(workspace)?;
        self.directory.publish(
            &cell.id,
            fence,
            cell.head,
            fresh.saved(),
            self.title(&workspace.name, fresh)?,
        )?;
        crash::point("published")?;
        Ok(fence)
    }

    pub(super) fn create_cell(
        &self,
        name: &Name,
        parent: Option<String>,
        shelf: &Shelf<'_>,
        snapshot: &Snapshot,
    ) -> Result<(), Error> {
        let (keys, title) = (&self.state.keys, self.title(name, snapshot)?);
        let content_keys = keys.seal_content_keys(&shelf.id, &shelf.keys)?;
        self.directory.receipt(&shelf.id, &snapshot.saved())?;
        self.directory.create(&keys.cell(name), parent, &shelf.id, title, content_keys, snapshot.saved())?;
        Ok(crash::point("created")?)
    }

    /// Whether the head is what `folder` saved after `base`, and never heard the answer to.
    pub(super) fn is_unheard(
        &self,
        workspace: &Workspace,
        shelf: &Shelf<'_>,
        folder: &Path,
        base: Option<Pointer>,
    ) -> Result<bool, Error> {
        if base == Some(workspace.pointer()) || workspace.cell.shelf != shelf.id {
            return Ok(false);
        }
        let Head { label, .. } = Head::read(&shelf.keys, shelf, workspace.pointer())?;
        Ok(label.writer == self.writer(folder) && label.parent == base)
    }

    pub(super) fn adopt(
        &self,
        workspace: &Workspace,
        checkout: &mut Checkout,
        shelf: &Shelf<'_>,
    ) -> Result<(), Error> {
        if self.is_unheard(workspace, shelf, checkout.binding.folder(), Some(checkout.record.base.pointer))? {
            checkout.record.base = shelf.snapshot(workspace.pointer())?;
            // Or a second unheard head would not follow the base that is on disk.
            self.home.store(checkout)?;
        }
        Ok(())
    }

    /// The name is taken, but maybe by this very command before it was cut short.
    fn resume_create(&self, existing: &Workspace, folder: &Path, is_bound: bool) -> Result<Report, Error> {
        let (name, shelf) = (&existing.name, Shelf::of(self, &existing.cell)?);
        let (_lock, workspace) = self.lock_workspace(name)?;
        let is_here = is_bound || self.home.checkout(name, &shelf.id)?.is_some();
        if is_here || !self.is_unheard(&workspace, &shelf, folder, None)? {
            return Err(Error::NameTaken(name.clone()));
        }
        let base = shelf.snapshot(workspace.pointer())?;
        self.home.store(&Checkout::new(self.bind(name, &shelf.id, folder)?, base, Tree::default())?)?;
        self.save_locked(workspace, Saving::default()).map(|(report, _)| report)
    }
}

/// Whether another device got in between a reading and a change.
pub(super) fn is_contended(error: &Error) -> bool {
    matches!(error.code(), Some(Code::FenceStale | Code::HeadMoved | Code::LeaseHeld))
}
