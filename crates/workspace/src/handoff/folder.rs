//! Which folders can be a workspace's.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use covey_directory::Cell;

use crate::checkout::Binding;
use crate::{Device, Error, Name};

impl Device {
    /// The one spelling of `folder`, which need not exist, unless it overlaps with this device's state.
    pub(super) fn resolve(&self, folder: &Path) -> Result<PathBuf, Error> {
        let (folder, state) = (canonical(folder)?, canonical(self.home.path())?);
        if overlap(&folder, &state) { Err(Error::HoldsState { folder, state }) } else { Ok(folder) }
    }

    /// What `folder` is now. Refuses one inside or around another workspace's: a take of either would
    /// write the other's files.
    pub(super) fn binding_of(&self, folder: &Path) -> Result<Option<Binding>, Error> {
        let mut own = None;
        for binding in self.home.bindings()? {
            if binding.folder() == folder {
                own = Some(binding);
            } else if overlap(folder, binding.folder()) && self.is_in_use(&binding)? {
                return Err(binding.in_the_way_of(folder));
            }
        }
        Ok(own)
    }

    /// Whether a folder is still there, and its workspace is one of this identity's and not archived.
    pub(super) fn is_in_use(&self, binding: &Binding) -> Result<bool, Error> {
        let is_open = |cell: &Cell| cell.shelf == binding.shelf && !cell.archived;
        Ok(binding.folder().exists() && self.find(&binding.name)?.is_some_and(|it| is_open(&it.cell)))
    }

    /// Forgets the workspace's former folder, and those out of use that overlap with its new one.
    pub(super) fn bind(&self, name: &Name, shelf: &str, folder: &Path) -> Result<Binding, Error> {
        for other in self.home.bindings()?.iter().filter(|other| other.folder() != folder) {
            if other.is_of(name, shelf) || overlap(folder, other.folder()) {
                self.home.forget(other)?;
            }
        }
        Ok(Binding::new(name, shelf, folder))
    }
}

impl Binding {
    pub(super) fn in_the_way_of(&self, folder: &Path) -> Error {
        let (name, other) = (self.name.clone(), self.folder().to_owned());
        if other == folder {
            Error::Bound { folder: other, name }
        } else {
            Error::Overlap { folder: folder.to_owned(), other, name }
        }
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

fn canonical(path: &Path) -> Result<PathBuf, Error> {
    let path = std::path::absolute(path).map_err(Error::io("find", path))?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(cause), Some((parent, name))) if cause.kind() == ErrorKind::NotFound => {
            Ok(canonical(parent)?.join(name))
        }
        (found, _) => found.map_err(Error::io("find", &path)),
    }
}
