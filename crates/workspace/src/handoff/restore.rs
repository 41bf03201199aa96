//! Going back to an earlier snapshot, or copying one out.

use std::fs;
use std::path::Path;

use super::{Report, Saving, Shelf, Workspace};
use crate::snapshot::{self, Pointer, Tree, is_vacant};
use crate::{Device, Error, Name};

/// Fewer characters of an id would soon name the wrong snapshot.
const SHORTEST_ID: usize = 6;

impl Device {
    /// Saves the folder, makes it an earlier snapshot, and saves that as the newest. No history is lost.
    /// Without an id it goes back to the last save.
    pub fn restore(&self, name: &Name, wanted: Option<&str>) -> Result<Report, Error> {
        let (_lock, workspace) = self.lock_workspace(name)?;
        let shelf = Shelf::of(self, &workspace.cell)?;
        let target = shelf.snapshot(pick(&workspace, &shelf, wanted)?)?;
        let message = format!("Restored {:.12}", target.pointer.head);
        self.save_locked(workspace, Saving { message: "Before a restore", allow_empty: true })?;
        let checkout = self.home.checkout(name, &shelf.id)?.ok_or_else(|| Error::NotHere(name.clone()))?;
        let staged =
            snapshot::stage(checkout.binding.folder(), &checkout.record.known, target, &shelf.keys, &shelf)?;
        let installed = self.install(checkout, &staged, &shelf)?;
        let (mut report, _) =
            self.save_locked(self.workspace(name)?, Saving { message: &message, allow_empty: true })?;
        report.remarks.extend(installed.remarks);
        Ok(Report { downloaded: installed.downloaded, ..report })
    }

    /// Copies a snapshot, by default the newest, into an empty folder. It takes no lease and changes nothing.
    pub fn export(&self, name: &Name, wanted: Option<&str>, folder: &Path) -> Result<Report, Error> {
        let folder = self.resolve(folder)?;
        let _lock = self.home.lock_folder(&folder)?;
        let workspace = self.workspace(name)?;
        if !is_vacant(&folder)? {
            return Err(Error::Occupied(folder));
        } else if let Some(bound) = self.home.bindings()?.iter().find(|bound| bound.folder() == folder) {
            return Err(bound.in_the_way_of(&folder));
        }
        let (shelf, nothing) = (Shelf::of(self, &workspace.cell)?, Tree::default());
        let target = shelf.snapshot(pick(&workspace, &shelf, wanted)?)?;
        fs::create_dir_all(&folder).map_err(Error::io("make", &folder))?;
        let staged = snapshot::stage(&folder, &nothing, target, &shelf.keys, &shelf)?;
        let aside = snapshot::install(&staged, &nothing, &shelf.keys)?;
        let report = Report::new(name, &folder, &staged.snapshot, &shelf);
        Ok(Report { remarks: Vec::from_iter(aside.map(super::Remark::Aside)), ..report })
    }
}

/// The newest snapshot whose id starts with `wanted`.
fn pick(workspace: &Workspace, shelf: &Shelf<'_>, wanted: Option<&str>) -> Result<Pointer, Error> {
    let Some(wanted) = wanted.map(|text| text.trim().to_ascii_lowercase()) else {
        return Ok(workspace.pointer());
    };
    if wanted.len() >= SHORTEST_ID && wanted.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        for step in shelf.history(workspace.pointer()) {
            let (pointer, _) = step?;
            if pointer.head.to_string().starts_with(&wanted) {
                return Ok(pointer);
            }
        }
    }
    Err(Error::NoSnapshot { name: workspace.name.clone(), wanted })
}
