//! File operations that never follow a symbolic link at the end of a path.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};

use super::rules::is_reserved;
use super::{Entry, Error};

/// Beyond this many files, one flush of the whole file system is faster than one for each.
#[cfg(target_os = "linux")]
const SYNCED_SINGLY: usize = 200;

pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// What is at `path`, if anything.
pub(super) fn look(path: &Path) -> Result<Option<Metadata>, Error> {
    match path.symlink_metadata() {
        Err(error) if is_gone(&error) => Ok(None),
        found => found.map(Some).map_err(Error::io("look at", path)),
    }
}

/// The top of a workspace, which alone may be reached through a link.
pub(crate) fn require_folder(top: &Path) -> Result<Metadata, Error> {
    match top.metadata() {
        Ok(found) if found.is_dir() => Ok(found),
        Err(error) if !is_gone(&error) => Err(Error::io("look at", top)(error)),
        _ => Err(Error::NoFolder(top.to_owned())),
    }
}

/// Removes whatever is at `path`, with all that is in it. Only for paths with a reserved name in them.
pub(super) fn remove(path: &Path) -> Result<(), Error> {
    let Some(found) = look(path)? else { return Ok(()) };
    let removed = if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    removed.map_err(Error::io("remove", path))
}

/// For reading. It does not hang on a pipe that has just taken a file's place.
pub(super) fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// The caller has seen that `path` is no link.
pub(super) fn set_mode(path: &Path, mode: u32) -> Result<(), Error> {
    fs::set_permissions(path, Permissions::from_mode(mode)).map_err(Error::io("set the mode of", path))
}

/// Gives the file at `path` the date and mode of `entry`. A link has neither.
pub(super) fn set_attributes(path: &Path, entry: &Entry) -> Result<(), Error> {
    let Some((mode, modified)) = entry.attributes() else { return Ok(()) };
    set_modified(path, modified)?;
    set_mode(path, mode)
}

pub(super) fn set_modified(path: &Path, (seconds, nanos): (i64, u32)) -> Result<(), Error> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: seconds, tv_nsec: nanos.into() },
    };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)
        .map_err(|cause| Error::io("set the date of", path)(cause.into()))
}

/// Makes `top` and these files and folders below it durable. Those that are gone again are passed over.
pub(super) fn sync<'a>(top: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Error> {
    let paths = Vec::from_iter(paths);
    let opened = File::open(top).map_err(Error::io("open", top))?;
    #[cfg(target_os = "linux")]
    if paths.len() > SYNCED_SINGLY {
        return rustix::fs::syncfs(opened).map_err(|cause| Error::io("flush", top)(cause.into()));
    }
    for path in paths {
        match open(path).and_then(|file| Ok(rustix::fs::fsync(file)?)) {
            Err(error) if is_gone(&error) || path.is_symlink() => {}
            // A mode may keep even its owner out.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => rustix::fs::sync(),
            synced => synced.map_err(Error::io("flush", path))?,
        }
    }
    // On macOS only this empties the drive's own cache, which is too slow to do for each file.
    opened.sync_all().map_err(Error::io("flush", top))
}

/// Whether `folder` is missing, or holds nothing of its owner's.
pub fn is_vacant(folder: &Path) -> Result<bool, Error> {
    let mut children = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
        children => children.map_err(Error::io("list", folder))?,
    };
    Ok(children.all(|child| child.is_ok_and(|child| is_reserved(child.file_name().as_encoded_bytes()))))
}
