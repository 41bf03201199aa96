//! One node's hardware, as its volume and index see it: a clock that may be wrong, a disk that may be full
//! or missing, and a fuse that stops everything in the middle of whatever is going on.

use std::any::Any;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use covey_model::Time;
use covey_volume::{Dir, File, Found, Machine, Names, OpenFile};
use parking_lot::{Mutex, MutexGuard};

use crate::disk::{Data, Disk, Number, ROOT};

/// Where every node has its volume.
pub(crate) const FOLDER: &str = "/volume";

const CAPACITY: u64 = 1 << 40;

pub(crate) struct Hardware {
    pub(crate) disk: Disk,
    pub(crate) now: Time,
    pub(crate) full: bool,
    pub(crate) missing: bool,
    /// How many more writes and syncs the process lives to make.
    pub(crate) fuse: Option<usize>,
    pub(crate) dead: bool,
    pub(crate) ignores_syncs: bool,
    draws: u64,
}

impl Hardware {
    /// Counts a write or a sync against the fuse.
    fn burn(&mut self) -> io::Result<()> {
        self.dead |= self.fuse == Some(0);
        self.fuse = self.fuse.and_then(|left| left.checked_sub(1));
        if self.dead { Err(io::Error::other("the process is dead")) } else { Ok(()) }
    }

    fn grow(&mut self) -> io::Result<()> {
        self.burn()?;
        if self.full { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

#[derive(Clone)]
pub(crate) struct Computer(Arc<Mutex<Hardware>>);

impl Computer {
    pub(crate) fn new() -> Self {
        let (now, full, missing, fuse, dead, ignores_syncs, draws) = Default::default();
        let hardware = Hardware { disk: Disk::new(), now, full, missing, fuse, dead, ignores_syncs, draws };
        Self(Arc::new(Mutex::new(hardware)))
    }

    pub(crate) fn hardware(&self) -> MutexGuard<'_, Hardware> {
        self.0.lock()
    }

    /// The time of a change to the index, unless the process dies before it.
    pub(crate) fn time_of_commit(&self) -> Option<Time> {
        let mut hardware = self.hardware();
        hardware.burn().ok().map(|()| hardware.now)
    }

    fn handle(&self, number: Number) -> Handle {
        Handle { computer: self.clone(), number }
    }
}

impl Machine for Computer {
    fn now(&self) -> Time {
        self.hardware().now
    }

    fn random(&self) -> u64 {
        let mut hardware = self.hardware();
        hardware.draws += 1;
        hardware.draws.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn open(&self, _folder: &Path) -> io::Result<Arc<dyn Dir>> {
        if self.hardware().missing {
            Err(ErrorKind::NotFound.into())
        } else {
            Ok(Arc::new(self.handle(ROOT)))
        }
    }

    fn open_to_verify(&self, file: &Path) -> io::Result<File> {
        let (hardware, path) = (self.hardware(), file.to_str().and_then(|path| path.strip_prefix(FOLDER)));
        let number = path.filter(|_| !hardware.missing).and_then(|path| hardware.disk.resolve(path));
        Ok(Box::new(self.handle(number.ok_or(ErrorKind::NotFound)?)))
    }
}

/// An open file or folder.
struct Handle {
    computer: Computer,
    number: Number,
}

fn text(name: &OsStr) -> io::Result<&str> {
    Ok(name.to_str().ok_or(ErrorKind::InvalidFilename)?)
}

impl Handle {
    fn find(&self, name: &OsStr) -> io::Result<Option<(Number, Found)>> {
        let disk = &self.computer.hardware().disk;
        Ok(disk.find(self.number, text(name)?).map(|number| (number, disk.look(number))))
    }

    fn move_to(&self, name: &OsStr, to: &dyn Dir, new_name: &OsStr, replace: bool) -> io::Result<()> {
        let to: &Self = (to as &dyn Any).downcast_ref().ok_or(ErrorKind::CrossesDevices)?;
        self.find(name)?.ok_or(ErrorKind::NotFound)?;
        match to.find(new_name)? {
            Some((_, Found::File(_))) if replace => {}
            Some(_) => return Err(ErrorKind::AlreadyExists.into()),
            None => {}
        }
        let hardware = &mut *self.computer.hardware();
        hardware.burn()?;
        hardware.disk.rename((self.number, text(name)?), (to.number, text(new_name)?), hardware.now);
        Ok(())
    }

    fn make_durable(&self) -> io::Result<()> {
        let mut hardware = self.computer.hardware();
        hardware.burn()?;
        if !hardware.ignores_syncs {
            hardware.disk.sync(self.number);
        }
        Ok(())
    }
}

impl Dir for Handle {
    fn child(&self, name: &OsStr) -> io::Result<Arc<dyn Dir>> {
        if name == ".." {
            return Err(ErrorKind::PermissionDenied.into());
        }
        match self.find(name)?.ok_or(ErrorKind::NotFound)? {
            (number, Found::Folder(_)) => Ok(Arc::new(self.computer.handle(number))),
            _ => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn make_child(&self, name: &OsStr) -> io::Result<()> {
        if self.find(name)?.is_none() {
            let hardware = &mut *self.computer.hardware();
            hardware.grow()?;
            hardware.disk.make_folder(self.number, text(name)?, hardware.now);
        }
        Ok(())
    }

    fn remove_empty_child(&self, name: &OsStr) -> io::Result<bool> {
        let Some((number, _)) = self.find(name)? else { return Ok(false) };
        let mut hardware = self.computer.hardware();
        let empty = hardware.disk.names(number).is_some_and(|names| names.is_empty());
        if empty {
            hardware.burn()?;
            hardware.disk.remove(self.number, text(name)?);
        }
        Ok(empty)
    }

    fn look(&self, name: &OsStr) -> io::Result<Found> {
        Ok(self.find(name)?.map_or(Found::Nothing, |(_, found)| found))
    }

    fn open_file(&self, name: &OsStr) -> io::Result<File> {
        Ok(Box::new(self.computer.handle(self.find(name)?.ok_or(ErrorKind::NotFound)?.0)))
    }

    fn open_draft(&self, name: &OsStr) -> io::Result<File> {
        if self.find(name)?.is_none() {
            let hardware = &mut *self.computer.hardware();
            hardware.grow()?;
            hardware.disk.make_file(self.number, text(name)?, hardware.now);
        }
        self.open_file(name)
    }

    fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        if let Some((_, Found::Folder(_))) = self.find(name)? {
            return Err(ErrorKind::IsADirectory.into());
        }
        let mut hardware = self.computer.hardware();
        hardware.burn()?;
        hardware.disk.remove(self.number, text(name)?);
        Ok(())
    }

    fn rename(&self, name: &OsStr, to: &dyn Dir, new_name: &OsStr) -> io::Result<()> {
        self.move_to(name, to, new_name, false)
    }

    fn rename_over(&self, name: &OsStr, to: &dyn Dir, new_name: &OsStr) -> io::Result<()> {
        self.move_to(name, to, new_name, true)
    }

    fn sync(&self) -> io::Result<()> {
        self.make_durable()
    }

    fn names(&self) -> io::Result<Names> {
        let disk = &self.computer.hardware().disk;
        let names = disk.names(self.number).ok_or(ErrorKind::NotADirectory)?.keys();
        Ok(Box::new(names.map(|name| Ok(name.into())).collect::<Vec<_>>().into_iter()))
    }

    fn space(&self) -> io::Result<(u64, u64)> {
        Ok((CAPACITY, if self.computer.hardware().full { 0 } else { CAPACITY / 2 }))
    }
}

impl OpenFile for Handle {
    fn look(&self) -> io::Result<Found> {
        Ok(self.computer.hardware().disk.look(self.number))
    }

    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let disk = &self.computer.hardware().disk;
        let bytes = &disk.data(self.number).ok_or(ErrorKind::IsADirectory)?.bytes;
        Ok(bytes.iter().skip(offset as usize).take(length).copied().collect())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (hardware, span) =
            (&mut *self.computer.hardware(), offset as usize..offset as usize + bytes.len());
        let mut new = hardware.disk.data(self.number).ok_or(ErrorKind::IsADirectory)?.bytes.clone();
        if span.end > new.len() { hardware.grow() } else { hardware.burn() }?;
        new.resize(new.len().max(span.end), 0);
        new[span].copy_from_slice(bytes);
        let now = hardware.now;
        hardware.disk.write(self.number, now, |data| *data = Data::new(new, now));
        Ok(())
    }

    fn set_modified(&self, modified: Time) -> io::Result<()> {
        let hardware = &mut *self.computer.hardware();
        hardware.burn()?;
        hardware.disk.write(self.number, hardware.now, |data| data.modified = modified);
        hardware.disk.changes += 1;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.make_durable()
    }
}
