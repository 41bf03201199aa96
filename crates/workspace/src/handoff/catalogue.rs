//! What workspaces there are, and what was saved in them.

use std::collections::BTreeMap;

use covey_directory::{DeviceId, Hash};
use covey_model::Time;
use serde::Serialize;

use super::Shelf;
use crate::device::time;
use crate::{Device, Error, Name};

/// A workspace in a list.
#[derive(Debug, Clone, Serialize)]
pub struct Listed {
    /// What it is called.
    pub name: Name,
    /// Its cell, which is all that a relay knows it by.
    pub id: String,
    /// The workspace of which a displaced writer or a run made it.
    pub parent: Option<Name>,
    /// The device whose lease is live.
    pub holder: Option<DeviceId>,
    /// What that device is called.
    pub holder_name: Option<String>,
    /// Whether that is this device.
    pub held_here: bool,
    /// How often it has been acquired.
    pub fence: u64,
    /// Its newest snapshot.
    pub head: Hash,
    /// When that was published.
    pub saved: Time,
    /// The regular files in it.
    pub files: u64,
    /// Their sizes, summed.
    pub bytes: u64,
    /// Its folder on this device.
    pub folder: Option<String>,
    /// Whether it has been put away.
    pub archived: bool,
}

/// A snapshot in a log.
#[derive(Debug, Clone, Serialize)]
pub struct Logged {
    /// Its id.
    pub head: Hash,
    /// By the clock of the device that saved it.
    pub time: Time,
    /// That device's name.
    pub device: String,
    /// What was said of it.
    pub message: String,
    /// The regular files in it.
    pub files: u64,
    /// Their sizes, summed.
    pub bytes: u64,
}

impl Device {
    /// Every workspace by name, and the ids of the cells that the identity's keys do not open.
    pub fn workspaces(&self) -> Result<(Vec<Listed>, Vec<String>), Error> {
        let (listing, bindings) = (self.directory.listing()?, self.home.bindings()?);
        let titles = listing.cells.iter().filter_map(|cell| Some((&cell.id, self.state.keys.title(cell)?)));
        let titles: BTreeMap<_, _> = titles.collect();
        let mut names: BTreeMap<_, _> =
            listing.devices.iter().map(|it| (it.id, self.fellow(it).name)).collect();
        if listing
            .cells
            .iter()
            .any(|it| it.lease.is_live(listing.now) && !names.contains_key(&it.lease.device))
        {
            names.extend(self.worker_names()?);
        }
        let (mut listed, mut unreadable) = (Vec::new(), Vec::new());
        for cell in &listing.cells {
            let Some(title) = titles.get(&cell.id) else {
                unreadable.push(cell.id.clone());
                continue;
            };
            let holder = cell.lease.is_live(listing.now).then_some(cell.lease.device);
            let binding = bindings.iter().find(|binding| binding.is_of(&title.name, &cell.shelf));
            listed.push(Listed {
                name: title.name.clone(),
                id: cell.id.clone(),
                parent: cell.parent.as_ref().and_then(|id| titles.get(id)).map(|title| title.name.clone()),
                holder,
                holder_name: holder.and_then(|id| names.get(&id).cloned()),
                held_here: holder == Some(self.id()),
                fence: cell.lease.fence,
                head: cell.head,
                saved: time(cell.durable_at),
                files: title.files,
                bytes: title.bytes,
                folder: binding.map(|binding| binding.folder().display().to_string()),
                archived: cell.archived,
            });
        }
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        Ok((listed, unreadable))
    }

    /// Gives `each` up to `limit` snapshots, the newest first. A child's go on into its parent's.
    pub fn log<E: From<Error>>(
        &self,
        name: &Name,
        limit: usize,
        mut each: impl FnMut(Logged) -> Result<(), E>,
    ) -> Result<(), E> {
        let workspace = self.workspace(name)?;
        let shelf = Shelf::of(self, &workspace.cell)?;
        shelf.history(workspace.pointer()).take(limit).try_for_each(|step| {
            let (pointer, head) = step?;
            let (files, bytes, label) = (head.files, head.bytes, head.label);
            each(Logged {
                head: pointer.head,
                time: label.time,
                device: label.device,
                message: label.message,
                files,
                bytes,
            })
        })
    }

    /// Puts a workspace away, or brings it back. Nothing is deleted.
    pub fn archive(&self, name: &Name, archived: bool) -> Result<(), Error> {
        let (_lock, workspace) = self.lock_workspace(name)?;
        self.directory.archive(&workspace.cell.id, archived).map(drop)
    }
}
