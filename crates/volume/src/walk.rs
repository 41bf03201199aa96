//! Going through a volume's folder, and giving each name on the disk its name on the drive.
//!
//! Most names are the same on both. One that is not in NFC, or not UTF-8, keeps its spelling on the disk
//! and has that noted in the ledger. Where two names would become one, the second gets a tag.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use covey_index::IndexError;
use covey_model::{Digest, DrivePath, PathError, RESERVED_NAME};

use crate::VolumeError;
use crate::decide::Found;
use crate::disk::Disk;
use crate::error::About;
use crate::names;
use crate::shared::Shared;
use crate::{Dir, Names};

/// What belongs to Covey or the file system, at the top of a volume.
const NOT_THE_USERS: [&str; 2] = [RESERVED_NAME, "lost+found"];

/// Something that a scan could not take as it is.
#[derive(Debug, thiserror::Error)]
enum Oddity {
    #[error("{0} is left out: {1}")]
    BadName(PathBuf, PathError),
    #[error("{0} is left out: it is a symbolic link or a device, and only files and folders are shared")]
    NotPlain(PathBuf),
    #[error("{0} and a file beside it are two spellings of one name; both are kept, this one as {1}")]
    Twin(PathBuf, DrivePath),
}

struct Level {
    path: DrivePath,
    place: PathBuf,
    dir: Arc<dyn Dir>,
    names: Names,
}

/// Depth first, so memory goes with the depth of the tree and not with its size.
pub(crate) struct Walk<'a> {
    shared: &'a Shared,
    levels: Vec<Level>,
    /// The names that lead to where the walk begins, the last first.
    way: Vec<OsString>,
}

impl<'a> Walk<'a> {
    /// Goes to `start` by the folders above it, and then through all that is below.
    pub(crate) fn new(shared: &'a Shared, disk: &mut Disk, start: &Path) -> Result<Self, VolumeError> {
        let mut walk =
            Self { shared, levels: Vec::new(), way: start.iter().rev().map(OsStr::to_owned).collect() };
        walk.enter(DrivePath::root(), PathBuf::new(), disk.make_dir(Path::new(""))?)?;
        Ok(walk)
    }

    /// The next file or folder. What cannot be read is reported and passed over.
    pub(crate) fn next(&mut self, disk: &mut Disk) -> Result<Option<(DrivePath, Found)>, VolumeError> {
        while let Some(level) = self.levels.last_mut() {
            let step = match level.names.next() {
                Some(Ok(name)) => self.step(disk, &name),
                end => {
                    let outcome = end.transpose().about(&self.shared.folder, &level.place);
                    self.levels.pop();
                    outcome.map(|_| None)
                }
            };
            match step {
                Ok(None) => {}
                Err(error @ VolumeError::Io { .. }) => self.shared.warn(error),
                found => return found,
            }
        }
        Ok(None)
    }

    /// Where on the disk the folder is that the walk is in, or has just come upon.
    pub(crate) fn folder(&self) -> &Path {
        self.levels.last().map_or(Path::new(""), |level| &level.place)
    }

    fn enter(&mut self, path: DrivePath, place: PathBuf, dir: Arc<dyn Dir>) -> Result<(), VolumeError> {
        let names: Names = match self.way.pop() {
            Some(name) => Box::new(std::iter::once(Ok(name))),
            None => dir.names().about(&self.shared.folder, &place)?,
        };
        self.levels.push(Level { path, place, dir, names });
        Ok(())
    }

    fn step(&mut self, disk: &mut Disk, name: &OsStr) -> Result<Option<(DrivePath, Found)>, VolumeError> {
        let Some(level) = self.levels.last() else { return Ok(None) };
        if level.path.is_root() && NOT_THE_USERS.iter().any(|other| name == *other) {
            return Ok(None);
        }
        let (folder, place) = (&self.shared.folder, level.place.join(name));
        let found = level.dir.look(name).about(folder, &place)?;
        let path = match (found, level.path.join(&names::natural(name))) {
            (Found::Nothing, _) => return Ok(None),
            (Found::Symlink | Found::Special, _) => Err(Oddity::NotPlain(folder.join(&place))),
            (_, Err(cause)) => Err(Oddity::BadName(folder.join(&place), cause)),
            (_, Ok(natural)) => self
                .name(disk, level, name, natural)?
                .map_err(|cause| Oddity::BadName(folder.join(&place), cause)),
        };
        let Ok(path) = path.map_err(|oddity| self.shared.warn(oddity)) else { return Ok(None) };
        if let Found::Folder(_) = found {
            let dir = level.dir.child(name).about(folder, &place)?;
            self.enter(path.clone(), place, dir)?;
        }
        Ok(Some((path, found)))
    }

    /// The path on the drive of `on_disk`, which is `natural` unless another name on the disk has that.
    fn name(
        &self,
        disk: &mut Disk,
        level: &Level,
        on_disk: &OsStr,
        natural: DrivePath,
    ) -> Result<Result<DrivePath, PathError>, VolumeError> {
        let Shared { index, ledger, folder, .. } = self.shared;
        let (known, spelling) = index.read_blocking(|view| {
            Ok::<_, IndexError>((ledger.spelt(view, &level.path, on_disk)?, ledger.spelling(view, &natural)?))
        })?;
        let holder =
            match spelling.map_or_else(|| disk.spell(&level.place, natural.name()).map(Into::into), Ok) {
                Err(VolumeError::Unnameable { .. }) => None,
                holder => Some(holder?),
            };
        if holder.as_deref() == Some(on_disk) {
            return Ok(Ok(natural));
        }
        let look = |name| level.dir.look(name).about(folder, &level.place);
        // A file system that ignores the difference finds this very file under the other spelling.
        let other = holder.as_deref().map_or(Ok(Found::Nothing), look)?;
        let path = match known.clone() {
            Some(path) => path,
            None if other == Found::Nothing || other == look(on_disk)? => natural.clone(),
            None => {
                match natural.annotated(&format!("spelling {:.8}", Digest::of(on_disk.as_encoded_bytes()))) {
                    Ok(path) => path,
                    Err(cause) => return Ok(Err(cause)),
                }
            }
        };
        if path != natural {
            self.shared.warn(Oddity::Twin(folder.join(&level.place).join(on_disk), path.clone()));
        }
        if known.is_none() {
            let (ledger, path, on_disk) = (*ledger, path.clone(), on_disk.to_owned());
            index.write_blocking(move |txn| ledger.set_spelling(txn, &path, &on_disk))?;
        }
        Ok(Ok(path))
    }
}
