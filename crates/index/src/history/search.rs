//! Finding history rows: by path, by file, and below a folder.
//!
//! A row's key is its path, a NUL and its dot, so the rows of one path lie together, in order of path.

use std::ops::{ControlFlow, Range};

use covey_model::{DrivePath, FileId, Time};
use rusqlite::{Params, params};

use super::{Fate, Former, Past};
use crate::row::Kind;
use crate::view::{blob, latest};
use crate::{IndexError, View};

type Keys = Range<Vec<u8>>;

fn key(stem: &str, last: u8) -> Vec<u8> {
    [stem.as_bytes(), &[last]].concat()
}

fn keys_at(path: &DrivePath) -> Keys {
    key(path.as_str(), 0)..key(path.as_str(), 1)
}

/// `0` follows `/`.
fn keys_below(folder: &DrivePath, after: Option<&DrivePath>) -> Keys {
    let stem = folder.as_str().trim_end_matches('/');
    key(stem, b'/').max(after.map(|path| keys_at(path).end).unwrap_or_default())..key(stem, b'0')
}

/// Which rows a search is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sought {
    /// What is in the trash, and went there no earlier than this.
    DeletedSince(Time),
    /// What was at its path at this time, whether or not it is still kept.
    ShownAt(Time),
}

impl Sought {
    /// All that is in the trash.
    pub const DELETED: Self = Self::DeletedSince(Time::from_nanos(i64::MIN));

    fn fits(self, past: &Past) -> bool {
        match self {
            Self::DeletedSince(time) => past.kept && past.fate == Fate::Deleted && past.ended >= time,
            Self::ShownAt(time) => (past.version.placed..past.ended).contains(&time),
        }
    }
}

impl View<'_> {
    /// The last to leave `path` of the versions that are sought.
    pub fn former(&self, path: &DrivePath, sought: Sought) -> Result<Option<Former>, IndexError> {
        self.first_former(&keys_at(path), sought)
    }

    /// [`View::former`] for each path below `folder` that has one and comes after `after`.
    pub fn formers_below(
        &self,
        folder: &DrivePath,
        after: Option<&DrivePath>,
        sought: Sought,
        limit: usize,
    ) -> Result<Vec<Former>, IndexError> {
        let (mut keys, mut page) = (keys_below(folder, after), Vec::new());
        while page.len() < limit
            && let Some(former) = self.first_former(&keys, sought)?
        {
            keys.start = keys_at(&former.path).end;
            page.push(former);
        }
        Ok(page)
    }

    /// The trash below `folder`, by path. A deleted folder stands for all that was deleted from it.
    pub fn trash(
        &self,
        folder: &DrivePath,
        after: Option<&DrivePath>,
        limit: usize,
    ) -> Result<Vec<Former>, IndexError> {
        let (mut keys, mut page) = (keys_below(folder, after), Vec::new());
        while page.len() < limit
            && let Some(former) = self.first_former(&keys, Sought::DELETED)?
        {
            if let Some(above) = self.deleted_folder_between(folder, &former.path)? {
                keys.start = keys_below(&above, None).end;
                continue;
            }
            keys.start = keys_at(&former.path).end;
            if former.past.version.body.is_some() || !self.slot(&former.path)?.is_folder() {
                page.push(former);
            }
        }
        Ok(page)
    }

    /// Visits the kept versions of `path` and, under whatever other names, those of the file `id`.
    pub fn each_version(
        &self,
        path: &DrivePath,
        id: Option<FileId>,
        mut visit: impl FnMut(Former),
    ) -> Result<(), IndexError> {
        self.visit_keys(&keys_at(path), true, |former| {
            visit(former);
            ControlFlow::Continue(())
        })?;
        let Some(id) = id else { return Ok(()) };
        self.visit("SELECT key, state FROM rows WHERE kept_id = ?1", [id.as_bytes()], |former| {
            if former.path != *path {
                visit(former);
            }
            ControlFlow::Continue(())
        })
    }

    /// The kept rows at or below `path` that come after `after`.
    pub fn kept_within(
        &self,
        path: &DrivePath,
        after: Option<&Former>,
        limit: usize,
    ) -> Result<Vec<Former>, IndexError> {
        let first = after.map(|former| [former.key(), vec![0]].concat()).unwrap_or_default();
        let mut page = Vec::new();
        for Range { start, end } in [keys_at(path), keys_below(path, None)] {
            self.visit_keys(&(start.max(first.clone())..end), true, |former| {
                if page.len() == limit {
                    return ControlFlow::Break(());
                }
                page.push(former);
                ControlFlow::Continue(())
            })?;
        }
        Ok(page)
    }

    /// Some kept rows of the file `id`.
    pub fn kept_of_file(&self, id: FileId, limit: u32) -> Result<Vec<Former>, IndexError> {
        let (sql, mut page) = ("SELECT key, state FROM rows WHERE kept_id = ?1 LIMIT +?2", Vec::new());
        self.visit(sql, params![id.as_bytes(), limit], |former| {
            page.push(former);
            ControlFlow::Continue(())
        })?;
        Ok(page)
    }

    fn deleted_folder_between(
        &self,
        top: &DrivePath,
        path: &DrivePath,
    ) -> Result<Option<DrivePath>, IndexError> {
        let mut highest = None;
        for folder in path.ancestors().take_while(|folder| folder != top) {
            if self.slot(&folder)?.is_folder() {
                break;
            }
            if self.former(&folder, Sought::DELETED)?.is_some_and(|it| it.past.version.body.is_none()) {
                highest = Some(folder);
            }
        }
        Ok(highest)
    }

    /// [`View::former`] of the first path among `keys` that has one.
    fn first_former(&self, keys: &Keys, sought: Sought) -> Result<Option<Former>, IndexError> {
        let mut found: Option<Former> = None;
        self.visit_keys(keys, matches!(sought, Sought::DeletedSince(_)), |former| {
            match &found {
                Some(best) if best.path != former.path => return ControlFlow::Break(()),
                Some(best) if best.past.ended > former.past.ended => {}
                _ if sought.fits(&former.past) => found = Some(former),
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    fn visit_keys(
        &self,
        keys: &Keys,
        only_kept: bool,
        visit: impl FnMut(Former) -> ControlFlow<()>,
    ) -> Result<(), IndexError> {
        let sql = "SELECT key, state FROM rows WHERE kind = ?1 AND key >= ?2 AND key < ?3
                   AND (NOT ?4 OR kept_since IS NOT NULL) ORDER BY key";
        self.visit(sql, params![Kind::PAST.0, keys.start, keys.end, only_kept], visit)
    }

    /// Runs a query for the key and state of history rows.
    pub(super) fn visit(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(Former) -> ControlFlow<()>,
    ) -> Result<(), IndexError> {
        let mut statement = self.db().prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            let Some((_, past)) = latest(row, 1)? else { continue };
            if Former::parse(blob(row, 0)?, past).is_some_and(|former| visit(former).is_break()) {
                break;
            }
        }
        Ok(())
    }
}
