//! Copying an identity's cells to its successor.
//!
//! A stolen device may have written any of them, so no cell can fail the rotation or speak for another.

use std::collections::btree_map::{BTreeMap, Entry};

use covey_directory::{Cell, Code, Saved, pack};
use serde::Serialize;

use super::Device;
use crate::keys::Title;
use crate::snapshot::ContentKeys;
use crate::{Error, Name, crash};

/// A cell that a rotation cannot move, and that is deleted with the old identity.
#[derive(Debug, Clone, Serialize)]
pub struct Stranded {
    /// What the directory calls it.
    pub id: String,
    /// Its workspace, if its title or a folder of this device says.
    pub name: Option<Name>,
    /// What is wrong with it.
    pub reason: Flaw,
}

/// Why a cell cannot be moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the messages say what the variants are")]
pub enum Flaw {
    #[error("your keys do not open its title")]
    Title,
    #[error("your keys do not open its content keys")]
    Keys,
    #[error("it has no room for another key epoch")]
    Epochs,
    #[error("the relay does not have its newest snapshot")]
    Snapshot,
}

/// A cell that can be moved.
struct Opened<'a> {
    cell: &'a Cell,
    title: Title,
    /// With the new epoch, which is what the old keys cannot read.
    keys: ContentKeys,
}

/// The new keys for each shelf and each list of old keys that was found on it.
type Renewed<'a> = BTreeMap<(&'a str, Vec<u8>), ContentKeys>;

impl Device {
    /// Gives the cells that stay behind. Frames stay where they are.
    pub(super) fn copy_cells(&self, cells: &[Cell], next: &Self) -> Result<Vec<Stranded>, Error> {
        let (old, bindings) = (&self.state.keys, self.home.bindings()?);
        let strand = |cell: &Cell, reason| {
            let bound = || bindings.iter().map(|it| it.name.clone()).find(|name| old.cell(name) == cell.id);
            Stranded { id: cell.id.clone(), name: old.title(cell).map(|it| it.name).or_else(bound), reason }
        };
        let (mut renewed, mut movable, mut stranded) = (Renewed::new(), BTreeMap::new(), Vec::new());
        for cell in cells {
            match self.open_cell(cell, &mut renewed) {
                Ok(opened) => drop(movable.insert(cell.id.as_str(), opened)),
                Err(flaw) => stranded.push(strand(cell, flaw)),
            }
        }
        for opened @ Opened { cell, .. } in movable.values() {
            let (frames, class) = (Vec::new(), cell.class.clone());
            let saved = Saved { head: cell.head, rid: cell.rid, frames, size: cell.size, class };
            match next.directory.receipt(&cell.shelf, &saved) {
                Err(error) if error.is(Code::NotFound) => stranded.push(strand(cell, Flaw::Snapshot)),
                receipt => {
                    let parent = cell.parent.as_deref().and_then(|id| movable.get(id));
                    receipt.and_then(|_| next.receive(opened, parent.map(|it| &it.title.name), saved))?;
                }
            }
        }
        Ok(stranded)
    }

    fn open_cell<'a>(&self, cell: &'a Cell, renewed: &mut Renewed<'a>) -> Result<Opened<'a>, Flaw> {
        let title = self.state.keys.title(cell).ok_or(Flaw::Title)?;
        let keys = self.state.keys.content_keys(cell).ok_or(Flaw::Keys)?;
        // A workspace and its children share objects, so they must go on sharing keys.
        let keys = match renewed.entry((&cell.shelf, pack(&keys))) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) => room.insert(keys.with_new_epoch().map_err(|_| Flaw::Epochs)?),
        };
        Ok(Opened { cell, title, keys: keys.clone() })
    }

    /// Makes the cell anew, as a member of the successor that has the receipt for `saved`.
    fn receive(&self, opened: &Opened<'_>, parent: Option<&Name>, saved: Saved) -> Result<(), Error> {
        let (Opened { cell, title, keys }, new) = (opened, &self.state.keys);
        let (id, owner) = (new.cell(&title.name), title.owner(cell.lease));
        let title =
            new.seal_title(&Title { keeper: owner.filter(|it| *it != self.id()), ..title.clone() })?;
        let (parent, keys) = (parent.map(|name| new.cell(name)), new.seal_content_keys(&cell.shelf, keys)?);
        self.directory.create(&id, parent, &cell.shelf, title, keys, saved)?;
        if owner != Some(self.id()) {
            self.directory.release(&id, 1, true)?;
        }
        if cell.archived {
            self.directory.archive(&id, true)?;
        }
        Ok(crash::point("copied a cell")?)
    }
}
