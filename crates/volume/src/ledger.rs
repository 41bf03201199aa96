//! A node's notes on one of its volumes, kept in the index's database.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use covey_index::{IndexError, Txn, View, blob, collect, decode, encode, path_in};
use covey_model::{Body, DrivePath, VolumeId};
use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::decide::Line;
use crate::os::name_from_bytes;

/// The tables to open the index with.
pub const TABLES: &str = include_str!("ledger.sql");

const PAGE: u32 = 256;

/// Work on a path that is too slow for the keeper, or that failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Chore {
    /// Hash the file, then visit.
    Examine,
    /// Stage a second copy of a body that two paths show, then visit.
    Duplicate(Body),
    /// Visit again.
    Revisit,
    /// The last visit failed, for this reason.
    Failed(String),
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) cursor: i64,
    pub(crate) walked: bool,
    pub(crate) files: u64,
    pub(crate) bytes: u64,
}

/// Names one volume's part of the tables.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ledger(i64);

impl Ledger {
    pub(crate) fn open(txn: &Txn<'_>, volume: VolumeId) -> Result<Self, IndexError> {
        let id = volume.as_bytes();
        txn.db().execute("INSERT OR IGNORE INTO volumes (id) VALUES (?1)", [id])?;
        Ok(Self(txn.db().query_row("SELECT number FROM volumes WHERE id = ?1", [id], |row| row.get(0))?))
    }

    pub(crate) fn erase(self, txn: &Txn<'_>) -> Result<(), IndexError> {
        for table in ["ledger", "chores", "spellings"] {
            txn.db().execute(&format!("DELETE FROM {table} WHERE volume = ?1"), [self.0])?;
        }
        txn.db().execute("DELETE FROM volumes WHERE number = ?1", [self.0])?;
        Ok(())
    }

    pub(crate) fn totals(self, view: View<'_>) -> Result<Totals, IndexError> {
        let sql = "SELECT cursor, walked, files, bytes FROM volumes WHERE number = ?1";
        let totals = collect(view.db(), sql, [self.0], |row| {
            let (cursor, walked, files, bytes) = <(i64, bool, i64, i64)>::try_from(row)?;
            Ok(Some(Totals { cursor, walked, files: files.cast_unsigned(), bytes: bytes.cast_unsigned() }))
        });
        Ok(totals?.pop().unwrap_or_default())
    }

    pub(crate) fn set_cursor(self, txn: &Txn<'_>, cursor: i64) -> Result<(), IndexError> {
        txn.db()
            .prepare_cached("UPDATE volumes SET cursor = ?2 WHERE number = ?1")?
            .execute([self.0, cursor])?;
        Ok(())
    }

    pub(crate) fn set_walked(self, txn: &Txn<'_>) -> Result<(), IndexError> {
        txn.db().execute("UPDATE volumes SET walked = 1 WHERE number = ?1 AND NOT walked", [self.0])?;
        Ok(())
    }

    pub(crate) fn line(self, view: View<'_>, path: &DrivePath) -> Result<Option<Line>, IndexError> {
        self.one(view, "SELECT line FROM ledger WHERE volume = ?1 AND parent = ?2 AND name = ?3", path)
    }

    pub(crate) fn lines_of(self, view: View<'_>, body: &Body) -> Result<Vec<(DrivePath, Line)>, IndexError> {
        let sql =
            "SELECT parent, name, line FROM ledger INDEXED BY ledger_by_born WHERE volume = ?1 AND born = ?2";
        let mut lines: Vec<(_, Line)> = collect(view.db(), sql, [self.0, body.born], path_and_value)?;
        lines.retain(|(_, line)| line.body == *body);
        Ok(lines)
    }

    pub(crate) fn lines_after(
        self,
        view: View<'_>,
        after: &DrivePath,
    ) -> Result<Vec<(DrivePath, Line)>, IndexError> {
        let sql = "SELECT parent, name, line FROM ledger
                   WHERE volume = ?1 AND (parent, name) > (?2, ?3) ORDER BY 1, 2 LIMIT +?4";
        self.page(view, sql, after)
    }

    pub(crate) fn set_line(
        self,
        txn: &Txn<'_>,
        path: &DrivePath,
        line: Option<Line>,
    ) -> Result<(), IndexError> {
        let ((parent, name), old) = (path.split(), self.line(**txn, path)?);
        if let Some(line) = line {
            let sql = "INSERT OR REPLACE INTO ledger (volume, parent, name, born, line) VALUES (?1, ?2, ?3, ?4, ?5)";
            txn.db().prepare_cached(sql)?.execute(params![
                self.0,
                parent,
                name,
                line.body.born,
                encode(&line)
            ])?;
        } else {
            let sql = "DELETE FROM ledger WHERE volume = ?1 AND parent = ?2 AND name = ?3";
            txn.db().prepare_cached(sql)?.execute(params![self.0, parent, name])?;
        }
        let size = |line: Option<Line>| line.map_or(0, |line| line.stat.size.cast_signed());
        let files = i64::from(line.is_some()) - i64::from(old.is_some());
        let sql = "UPDATE volumes SET files = files + ?2, bytes = bytes + ?3 WHERE number = ?1";
        txn.db().prepare_cached(sql)?.execute([self.0, files, size(line) - size(old)])?;
        Ok(())
    }

    pub(crate) fn chore(self, view: View<'_>, path: &DrivePath) -> Result<Option<Chore>, IndexError> {
        self.one(view, "SELECT chore FROM chores WHERE volume = ?1 AND parent = ?2 AND name = ?3", path)
    }

    pub(crate) fn chores_after(
        self,
        view: View<'_>,
        after: &DrivePath,
    ) -> Result<Vec<(DrivePath, Chore)>, IndexError> {
        let sql = "SELECT parent, name, chore FROM chores
                   WHERE volume = ?1 AND (parent, name) > (?2, ?3) ORDER BY 1, 2 LIMIT +?4";
        self.page(view, sql, after)
    }

    pub(crate) fn set_chore(
        self,
        txn: &Txn<'_>,
        path: &DrivePath,
        chore: Option<&Chore>,
    ) -> Result<(), IndexError> {
        let (parent, name) = path.split();
        if let Some(chore) = chore {
            let sql = "INSERT OR REPLACE INTO chores (volume, parent, name, chore) VALUES (?1, ?2, ?3, ?4)";
            txn.db().prepare_cached(sql)?.execute(params![self.0, parent, name, encode(chore)])?;
        } else {
            let sql = "DELETE FROM chores WHERE volume = ?1 AND parent = ?2 AND name = ?3";
            txn.db().prepare_cached(sql)?.execute(params![self.0, parent, name])?;
        }
        Ok(())
    }

    /// Where `path` is on the disk, relative to the volume's folder.
    pub(crate) fn on_disk(self, view: View<'_>, path: &DrivePath) -> Result<PathBuf, IndexError> {
        let mut any = view.db().prepare_cached("SELECT 1 FROM spellings WHERE volume = ?1")?;
        if !any.exists([self.0])? {
            return Ok(path.names().collect());
        }
        let steps = std::iter::once(path.clone()).chain(path.ancestors()).filter(|step| !step.is_root());
        let names = steps.map(|step| Ok(self.spelling(view, &step)?.unwrap_or_else(|| step.name().into())));
        Ok(names.collect::<Result<Vec<OsString>, IndexError>>()?.into_iter().rev().collect())
    }

    pub(crate) fn spelling(self, view: View<'_>, path: &DrivePath) -> Result<Option<OsString>, IndexError> {
        let (parent, name) = path.split();
        let sql = "SELECT on_disk FROM spellings WHERE volume = ?1 AND parent = ?2 AND name = ?3";
        let read = |row: &rusqlite::Row<'_>| Ok(Some(name_from_bytes(blob(row, 0)?)));
        Ok(collect(view.db(), sql, params![self.0, parent, name], read)?.pop())
    }

    /// The path that is spelt `on_disk` in `folder`, if one is.
    pub(crate) fn spelt(
        self,
        view: View<'_>,
        folder: &DrivePath,
        on_disk: &OsStr,
    ) -> Result<Option<DrivePath>, IndexError> {
        let sql = "SELECT parent, name FROM spellings WHERE volume = ?1 AND parent = ?2 AND on_disk = ?3";
        Ok(collect(view.db(), sql, params![self.0, folder.as_str(), on_disk.as_encoded_bytes()], path_in)?
            .pop())
    }

    pub(crate) fn set_spelling(
        self,
        txn: &Txn<'_>,
        path: &DrivePath,
        on_disk: &OsStr,
    ) -> Result<(), IndexError> {
        let (parent, name) = path.split();
        let sql = "INSERT OR REPLACE INTO spellings (volume, parent, name, on_disk) VALUES (?1, ?2, ?3, ?4)";
        txn.db().prepare_cached(sql)?.execute(params![self.0, parent, name, on_disk.as_encoded_bytes()])?;
        Ok(())
    }

    fn one<T: DeserializeOwned>(
        self,
        view: View<'_>,
        sql: &str,
        path: &DrivePath,
    ) -> Result<Option<T>, IndexError> {
        let (parent, name) = path.split();
        Ok(collect(view.db(), sql, params![self.0, parent, name], |row| decode(blob(row, 0)?).map(Some))?
            .pop())
    }

    fn page<T: DeserializeOwned>(
        self,
        view: View<'_>,
        sql: &str,
        after: &DrivePath,
    ) -> Result<Vec<(DrivePath, T)>, IndexError> {
        let (parent, name) = after.split();
        collect(view.db(), sql, params![self.0, parent, name, PAGE], path_and_value)
    }
}

fn path_and_value<T: DeserializeOwned>(
    row: &rusqlite::Row<'_>,
) -> Result<Option<(DrivePath, T)>, IndexError> {
    Ok(path_in(row)?.zip(Some(decode(blob(row, 2)?)?)))
}
