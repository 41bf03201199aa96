//! The calls that a volume makes on the operating system.
//!
//! Everything goes name by name from an open folder and follows no symbolic link. So nothing outside a
//! volume can be reached, and work that began on one disk cannot end up on another mounted in its place.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use covey_model::Time;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::decide::{Found, Seen, Stat};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Without `NONBLOCK`, opening a pipe that someone left in a volume would hang.
const FILE: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// An open folder.
#[derive(Debug)]
pub(crate) struct Dir(OwnedFd);

impl Dir {
    /// Opens a volume's own folder, which may be reached through links.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, FOLDER, Mode::empty())?))
    }

    pub(crate) fn child(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, name.as_ref(), FOLDER | OFlags::NOFOLLOW, Mode::empty())?))
    }

    /// Makes a folder, and says whether there was nothing of that name before.
    pub(crate) fn make_child(&self, name: impl AsRef<OsStr>) -> io::Result<bool> {
        match fs::mkdirat(&self.0, name.as_ref(), Mode::from_raw_mode(0o777)) {
            Err(Errno::EXIST) => Ok(false),
            made => Ok(made.map(|()| true)?),
        }
    }

    /// Removes a folder if it is empty, and says whether it did.
    pub(crate) fn remove_empty_child(&self, name: &OsStr) -> io::Result<bool> {
        match fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY | Errno::EXIST | Errno::NOENT | Errno::NOTDIR | Errno::BUSY) => Ok(false),
            removed => Ok(removed.map(|()| true)?),
        }
    }

    pub(crate) fn look(&self, name: impl AsRef<OsStr>) -> io::Result<Found> {
        match fs::statat(&self.0, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(Found::Nothing),
            stat => Ok(found(&stat?)),
        }
    }

    pub(crate) fn open_file(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        Ok(fs::openat(&self.0, name.as_ref(), FILE | OFlags::RDONLY, Mode::empty())?.into())
    }

    /// Opens one of Covey's own files for reading and writing, and makes it if need be.
    pub(crate) fn open_draft(&self, name: &str) -> io::Result<File> {
        let flags = FILE | OFlags::RDWR | OFlags::CREATE;
        Ok(fs::openat(&self.0, name, flags, Mode::from_raw_mode(0o666))?.into())
    }

    pub(crate) fn remove_file(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        match fs::unlinkat(&self.0, name.as_ref(), AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// Renames a file, and fails rather than replace anything.
    pub(crate) fn rename(&self, name: &OsStr, to: &Self, new_name: &OsStr) -> io::Result<()> {
        match fs::renameat_with(&self.0, name, &to.0, new_name, RenameFlags::NOREPLACE) {
            // Some network and FUSE file systems lack the flag. Looking first is the best they allow.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match to.look(new_name)? {
                Found::Nothing => self.rename_over(name, to, new_name),
                _ => Err(io::ErrorKind::AlreadyExists.into()),
            },
            renamed => Ok(renamed?),
        }
    }

    /// Renames a file onto one of Covey's own.
    pub(crate) fn rename_over(&self, name: &OsStr, to: &Self, new_name: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(&self.0, name, &to.0, new_name)?)
    }

    /// Makes the folder's names durable.
    pub(crate) fn sync(&self) -> io::Result<()> {
        Ok(fs::fsync(&self.0)?)
    }

    /// The names in the folder, read as they are needed.
    pub(crate) fn names(&self) -> io::Result<impl Iterator<Item = io::Result<OsString>> + use<>> {
        let name = |entry: fs::DirEntry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
        let names = fs::Dir::read_from(&self.0)?.map(move |entry| Ok(name(entry?)));
        Ok(names.filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == "..")))
    }

    /// The disk's size and the room left on it, in bytes.
    pub(crate) fn space(&self) -> io::Result<(u64, u64)> {
        let disk = fs::fstatvfs(&self.0)?;
        Ok((disk.f_blocks.saturating_mul(disk.f_frsize), disk.f_bavail.saturating_mul(disk.f_frsize)))
    }
}

/// Opens a file whose every byte will be checked against a digest, so that the way to it does not matter.
pub(crate) fn open_to_verify(path: &Path) -> io::Result<File> {
    Ok(fs::open(path, FILE | OFlags::RDONLY, Mode::empty())?.into())
}

pub(crate) fn look_at(file: &File) -> io::Result<Found> {
    Ok(found(&fs::fstat(file)?))
}

/// Reads `length` bytes at `offset`, or fewer at the end of the file.
pub(crate) fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let at = offset.saturating_add(bytes.len() as u64);
        match rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), at) {
            Ok(0) => break,
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}

pub(crate) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// A name as it was stored by [`OsStr::as_encoded_bytes`].
pub(crate) fn name_from_bytes(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
fn found(stat: &fs::Stat) -> Found {
    let time = |seconds: i64, nanos: i64| {
        Time::from_nanos(Time::from_seconds(seconds).nanos().saturating_add(nanos))
    };
    let modified = time(stat.st_mtime as i64, stat.st_mtime_nsec as i64);
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Found::File(Seen {
            stat: Stat { size: stat.st_size as u64, modified },
            inode: stat.st_ino as u64,
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }),
        FileType::Directory => Found::Folder(modified),
        FileType::Symlink => Found::Symlink,
        _ => Found::Special,
    }
}
