//! Keeping a displaced writer's work as a child workspace.

use covey_directory::Code;
use covey_model::Time;

use super::save::is_contended;
use super::{Shelf, Workspace};
use crate::checkout::Checkout;
use crate::snapshot::Snapshot;
use crate::{Device, Error, Name};

/// The children that one device can make of one workspace in a day.
const CHILDREN: u32 = 1000;

/// How far back a folder's snapshot is looked for. Each step is a request.
const SEARCHED: usize = 256;

impl Device {
    /// Saves `fresh` to the child that the folder has had since it was displaced, or else to a new one.
    pub(super) fn rescue(
        &self,
        parent: &Workspace,
        checkout: &mut Checkout,
        shelf: &Shelf<'_>,
        fresh: Snapshot,
    ) -> Result<(), Error> {
        let (child, fence) = match self.extend_child(checkout, shelf, &fresh)? {
            Some(extended) => extended,
            None => self.new_child(parent, checkout, shelf, &fresh)?,
        };
        let (cell, record) = (self.state.keys.cell(&child), &mut checkout.record);
        (record.base, record.child, record.installing) = (fresh, Some(child), None);
        self.home.store(checkout)?;
        // The work is safe, and a lease that is not released lapses.
        let _released = self.directory.release(&cell, fence, false);
        Ok(())
    }

    /// Whether the folder's last snapshot can be reached from a head. It cannot if the directory was
    /// recovered from an older copy, and then it is as good as unsaved.
    pub(super) fn is_kept(
        &self,
        workspace: &Workspace,
        checkout: &Checkout,
        shelf: &Shelf<'_>,
    ) -> Result<bool, Error> {
        let base = &checkout.record.base;
        let newest = match &checkout.record.child {
            None => Some(workspace.pointer()),
            Some(child) => self.child(child, shelf)?.map(|child| child.pointer()),
        };
        let Some(newest) = newest.filter(|newest| *newest != base.pointer) else {
            return Ok(newest.is_some());
        };
        for step in shelf.history(newest).take(SEARCHED) {
            match step?.1.label.parent {
                Some(parent) if parent == base.pointer => return Ok(true),
                parent if parent.is_none() || parent == base.head.label.parent => return Ok(false),
                _ => {}
            }
        }
        Ok(true)
    }

    fn child(&self, name: &Name, shelf: &Shelf<'_>) -> Result<Option<Workspace>, Error> {
        Ok(self.find(name)?.filter(|child| child.cell.shelf == shelf.id))
    }

    /// None if there is no child yet, or someone has put it to use.
    fn extend_child(
        &self,
        checkout: &Checkout,
        shelf: &Shelf<'_>,
        fresh: &Snapshot,
    ) -> Result<Option<(Name, u64)>, Error> {
        let Some(name) = &checkout.record.child else { return Ok(None) };
        let is_untouched = |child: &Workspace| {
            child.owner.is_none() && !child.cell.archived && child.pointer() == checkout.record.base.pointer
        };
        let Some(child) = self.child(name, shelf)?.filter(is_untouched) else { return Ok(None) };
        match self.advance(&child, shelf, Some(fresh)) {
            Err(error) if is_contended(&error) => Ok(None),
            fence => Ok(Some((child.name, fence?))),
        }
    }

    fn new_child(
        &self,
        parent: &Workspace,
        checkout: &Checkout,
        shelf: &Shelf<'_>,
        fresh: &Snapshot,
    ) -> Result<(Name, u64), Error> {
        let today = Time::now().format("%Y-%m-%d").to_string();
        for number in 1..=CHILDREN {
            let name = parent.name.child(self.name(), &today, number);
            let made = match self.find(&name)? {
                None => self.create_cell(&name, Some(parent.cell.id.clone()), shelf, fresh).map(|()| 1),
                Some(taken) if self.is_left_over(&taken, checkout, shelf)? => {
                    self.advance(&taken, shelf, Some(fresh))
                }
                Some(_) => continue,
            };
            match made {
                Err(error) if error.is(Code::Exists) || is_contended(&error) => {}
                fence => return Ok((name, fence?)),
            }
        }
        Err(Error::NameTaken(parent.name.child(self.name(), &today, CHILDREN)))
    }

    /// Whether an attempt at this very rescue made the child and was cut short. An earlier rescue from the
    /// same base, whose release was lost, differs from that only in its files.
    fn is_left_over(&self, child: &Workspace, checkout: &Checkout, shelf: &Shelf<'_>) -> Result<bool, Error> {
        let (lease, Checkout { binding, record }) = (child.cell.lease, checkout);
        let is_unused = lease.device == self.id() && lease.fence == 1 && !child.is_released();
        Ok(is_unused
            && !child.cell.archived
            && self.is_unheard(child, shelf, binding.folder(), Some(record.base.pointer))?
            && !record.known.departs_from(shelf.snapshot(child.pointer())?.entries()))
    }
}
