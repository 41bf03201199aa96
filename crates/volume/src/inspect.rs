//! Hashing a file that is not as the ledger says, or that failed a check, and telling the keeper.

use std::path::Path;
use std::sync::Arc;

use covey_model::{Body, Content, DrivePath};

use crate::disk::{self, Disk};
use crate::error::About;
use crate::keeper::Request;
use crate::pass::News;
use crate::shared::Shared;
use crate::{File, Found, Reader, Seen, Stage, VolumeError, digests};

impl Shared {
    /// Hashes the file at `path` for the keeper. Returns false if it is still being written.
    pub(crate) fn examine(&self, disk: &mut Disk, path: DrivePath) -> Result<bool, VolumeError> {
        let hashed = self.place_of(disk, &path).and_then(|place| match disk.look(&place)? {
            Found::File(seen) if self.is_being_written(&place, seen) => Ok(None),
            Found::File(_) => {
                Ok(self.hash(&disk.open_file(&place)?, disk)?.map(|(seen, it)| News::Hashed(seen, it)))
            }
            _ => Ok(Some(News::None)),
        });
        let news = match hashed {
            Err(VolumeError::Stopped) => return Err(VolumeError::Stopped),
            Err(error) => {
                self.warn(error);
                Some(News::None)
            }
            Ok(news) => news,
        };
        self.visit(path, news.unwrap_or(News::None))?;
        Ok(news.is_some())
    }

    pub(crate) fn has_file(&self, disk: &mut Disk, path: &DrivePath) -> bool {
        matches!(self.place_of(disk, path).and_then(|place| disk.look(&place)), Ok(Found::File(_)))
    }

    fn is_being_written(&self, place: &Path, seen: Seen) -> bool {
        let (modified, timing) = (seen.stat.modified, &self.timing);
        // Setting a date sounds like a write that is never closed, but leaves the two times apart.
        let is_open = modified.distance(seen.changed) < timing.settle && self.changes.lock().is_open(place);
        modified.distance(self.now()) < if is_open { timing.settle_open } else { timing.settle }
    }

    /// The file's content, unless it changed while it was read.
    fn hash(&self, file: &File, disk: &mut Disk) -> Result<Option<(Seen, Content)>, VolumeError> {
        let look = || file.look().about(&self.folder, "");
        let Found::File(seen) = look()? else { return Ok(None) };
        let content = digests::hash_file(file, disk, |bytes| {
            self.report(|report| report.hashed_bytes += u64::from(report.running) * bytes);
            self.check_running()
        })?;
        Ok((look()? == Found::File(seen)).then_some((seen, content)))
    }

    /// Finds out what is wrong with a `file` that should be `body` and failed a check.
    pub(crate) fn recheck(
        &self,
        body: Body,
        file: &File,
        path: Option<DrivePath>,
    ) -> Result<(), VolumeError> {
        let Found::File(seen) = file.look().about(&self.folder, "")? else { return Ok(()) };
        if let Some(path) = &path
            && self.line(path)?.is_none_or(|line| line.stat != seen.stat)
        {
            // Someone has edited it, and may still be at it.
            return self.visit(path.clone(), News::None);
        }
        let news = match self.hash(file, &mut self.disk()?) {
            Ok(hashed) => hashed.map_or(News::None, |(seen, content)| News::Hashed(seen, content)),
            Err(VolumeError::Unreadable { .. }) => News::Unreadable(seen),
            Err(error) => return Err(error),
        };
        match (news, path) {
            (news, Some(path)) => self.visit(path, news),
            (News::None, None) => Ok(()),
            (News::Hashed(_, content), None) if content == body.content => {
                self.request(Request::Clear(body, seen))
            }
            (_, None) => self.request(Request::SetAside(body, seen)),
        }
    }

    /// Stages a second copy of a body that two paths show.
    pub(crate) fn duplicate(self: &Arc<Self>, body: Body) -> Result<(), VolumeError> {
        let mut disk = self.disk()?;
        if disk.look(&disk::staged(&body))? != Found::Nothing {
            return Ok(());
        }
        let mut reader = Reader::located(self, body)?;
        let stage = Stage::create(disk, body.content.size)?;
        let copy = |number| reader.chunk(number).and_then(|(chunk, hash)| stage.write(number, &chunk, hash));
        (0..body.content.chunk_count()).try_for_each(copy).inspect_err(|_| stage.discard())?;
        stage.finish(&body, self.now())
    }
}
