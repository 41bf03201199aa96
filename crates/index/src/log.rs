//! The log of recent changes, and the snapshot for peers that it no longer reaches.

use covey_model::DrivePath;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::codec::{decode, pack};
use crate::row::{Dot, Kind, Positions, Row, State, Value, WriterId};
use crate::view::{blob, collect, path_in};
use crate::{IndexError, Txn, View};

/// A page of changes or rows ends once it is this big.
pub(crate) const PAGE_BYTES: usize = 512 << 10;

/// The rows that one transaction wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Its place in its writer's log.
    pub dot: Dot,
    #[serde(with = "serde_bytes")]
    rows: Vec<u8>,
}

/// Where a snapshot goes on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SnapshotCursor {
    /// At the beginning.
    #[default]
    Start,
    /// After all other rows, and after this entry.
    Entry(DrivePath),
    /// After this row of another kind.
    Other(Kind, #[serde(with = "serde_bytes")] Vec<u8>),
    /// After the entries, and after this text or job.
    Fleeting(Kind, #[serde(with = "serde_bytes")] Vec<u8>),
}

/// Part of all the rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotPage {
    /// The rows.
    pub rows: Vec<Row>,
    /// None on the last page.
    pub next: Option<SnapshotCursor>,
}

impl View<'_> {
    /// How far each writer's changes have been applied.
    pub fn positions(&self) -> Result<Positions, IndexError> {
        let read = |row: &rusqlite::Row<'_>| Ok(Some((WriterId(row.get(0)?), row.get(1)?)));
        Ok(collect(self.db(), "SELECT writer, counter FROM writers", [], read)?.into_iter().collect())
    }

    /// How far one writer's changes have been applied.
    pub fn position(&self, writer: WriterId) -> Result<i64, IndexError> {
        let sql = "SELECT counter FROM writers WHERE writer = ?1";
        Ok(collect(self.db(), sql, [writer.0], |row| Ok(row.get(0)?))?.pop().unwrap_or(0))
    }

    /// A page of the changes that a node at `theirs` lacks, or none if the log does not reach that far.
    pub fn changes_for(&self, theirs: &Positions) -> Result<Option<Vec<Change>>, IndexError> {
        let behind = collect(self.db(), "SELECT writer, counter, floor FROM writers", [], |row| {
            let writer = WriterId(row.get(0)?);
            let counter = theirs.get(&writer).copied().unwrap_or(0);
            Ok((counter < row.get(1)?).then_some((Dot { writer, counter }, counter >= row.get(2)?)))
        })?;
        if !behind.iter().all(|(_, reached)| *reached) {
            return Ok(None);
        }
        self.changes_after(behind.into_iter().map(|(dot, _)| dot)).map(Some)
    }

    /// A page of the logged changes that follow each of `dots`.
    pub fn changes_after(&self, dots: impl IntoIterator<Item = Dot>) -> Result<Vec<Change>, IndexError> {
        let sql = "SELECT counter, rows FROM log WHERE writer = ?1 AND counter > ?2 ORDER BY counter";
        let mut statement = self.db().prepare_cached(sql)?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        for Dot { writer, counter } in dots {
            let mut logged = statement.query([writer.0, counter])?;
            while bytes < PAGE_BYTES
                && let Some(row) = logged.next()?
            {
                let change = Change { dot: Dot { writer, counter: row.get(0)? }, rows: row.get(1)? };
                bytes += change.rows.len();
                page.push(change);
            }
        }
        Ok(page)
    }

    /// The next page of all rows. Pages read at different times still cover every change that was
    /// applied before the first, since rows only ever grow.
    ///
    /// Entries follow history. A node that had merged a delete but not its tombstone, as it would for long if
    /// the snapshot broke off, would take a leftover of the file for a new one. Jobs come last, after
    /// what they wrote.
    pub fn snapshot(&self, cursor: &SnapshotCursor) -> Result<SnapshotPage, IndexError> {
        match cursor {
            SnapshotCursor::Start => self.snapshot_others(Kind(0), &[]),
            SnapshotCursor::Entry(path) => self.snapshot_entries(path.split()),
            SnapshotCursor::Other(kind, key) => self.snapshot_others(*kind, key),
            SnapshotCursor::Fleeting(kind, key) => self.snapshot_fleeting(*kind, key),
        }
    }

    fn snapshot_entries(&self, after: (&str, &str)) -> Result<SnapshotPage, IndexError> {
        let sql = "SELECT parent, name, state FROM entries WHERE (parent, name) > (?1, ?2) ORDER BY 1, 2";
        let mut statement = self.db().prepare_cached(sql)?;
        let mut stored = statement.query(after)?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = stored.next()? {
            let (Some(path), state) = (path_in(row)?, blob(row, 2)?) else { continue };
            bytes += path.as_str().len() + state.len();
            rows.push(Row { kind: Kind::ENTRY, key: path.as_str().into(), state: decode::<State>(state)? });
            if bytes >= PAGE_BYTES {
                return Ok(SnapshotPage { rows, next: Some(SnapshotCursor::Entry(path)) });
            }
        }
        let has_more =
            self.db().prepare_cached("SELECT 1 FROM texts UNION ALL SELECT 1 FROM jobs")?.exists([])?;
        Ok(SnapshotPage { rows, next: has_more.then(|| SnapshotCursor::Fleeting(Kind::TEXT, Vec::new())) })
    }

    fn snapshot_fleeting(&self, kind: Kind, after: &[u8]) -> Result<SnapshotPage, IndexError> {
        let (sql, then) = if kind == Kind::TEXT {
            let jobs = SnapshotCursor::Fleeting(Kind::JOB, Vec::new());
            ("SELECT key, stamp, 0, bytes FROM texts WHERE key > ?1 ORDER BY key", Some(jobs))
        } else {
            ("SELECT id, rank, writer, payload FROM jobs WHERE id > ?1 ORDER BY id", None)
        };
        let mut statement = self.db().prepare_cached(sql)?;
        let mut stored = statement.query([after])?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = stored.next()? {
            let key: Vec<u8> = row.get(0)?;
            let value = Value { stamp: row.get(1)?, writer: WriterId(row.get(2)?), payload: row.get(3)? };
            bytes += value.payload.len();
            rows.push(Row { kind, key: key.clone(), state: State::Latest(value) });
            if bytes >= PAGE_BYTES {
                return Ok(SnapshotPage { rows, next: Some(SnapshotCursor::Fleeting(kind, key)) });
            }
        }
        Ok(SnapshotPage { rows, next: then })
    }

    fn snapshot_others(&self, kind: Kind, key: &[u8]) -> Result<SnapshotPage, IndexError> {
        let sql = "SELECT kind, key, state FROM rows WHERE (kind, key) > (?1, ?2) ORDER BY 1, 2";
        let mut statement = self.db().prepare_cached(sql)?;
        let mut stored = statement.query(params![kind.0, key])?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = stored.next()? {
            let (kind, key, state) = (Kind(row.get(0)?), blob(row, 1)?, blob(row, 2)?);
            bytes += key.len() + state.len();
            rows.push(Row { kind, key: key.to_vec(), state: decode(state)? });
            if bytes >= PAGE_BYTES {
                return Ok(SnapshotPage { rows, next: Some(SnapshotCursor::Other(kind, key.to_vec())) });
            }
        }
        Ok(SnapshotPage { rows, next: Some(SnapshotCursor::Entry(DrivePath::root())) })
    }
}

impl Txn<'_> {
    /// Applies other writers' changes. One that comes after a gap is merged all the same, but is not
    /// logged, so the gap stays visible until it is filled. Its jobs wait for that: none may be seen to
    /// have ended before what it wrote.
    pub fn apply(&mut self, changes: &[Change]) -> Result<(), IndexError> {
        for run in changes.chunk_by(|a, b| a.dot.writer == b.dot.writer) {
            let writer = run[0].dot.writer;
            let before = self.position(writer)?;
            let mut counter = before;
            for change in run.iter().filter(|change| change.dot.counter > before) {
                let (mut rows, is_next): (Vec<Row>, _) =
                    (decode(&change.rows)?, change.dot.counter - 1 == counter);
                rows.retain(|row| is_next || !row.kind.is_fleeting());
                self.merge_rows(rows)?;
                if is_next {
                    self.append(change.dot, &change.rows)?;
                    counter += 1;
                }
            }
            self.advance(writer, before, counter, 0)?;
        }
        Ok(())
    }

    /// Merges a page of a peer's snapshot.
    pub fn merge_rows(&mut self, rows: Vec<Row>) -> Result<(), IndexError> {
        rows.into_iter().try_for_each(|row| self.merge_row(row))
    }

    /// Notes that a whole snapshot, begun when its source was at `positions`, has been merged.
    pub fn reach(&mut self, positions: &Positions) -> Result<(), IndexError> {
        positions.iter().try_for_each(|(&writer, &to)| self.advance(writer, self.position(writer)?, to, to))
    }

    /// Logs what this transaction wrote, and returns the writer's last change.
    pub(crate) fn log_written(&mut self) -> Result<Dot, IndexError> {
        let last = self.author.last;
        if let Some(events) = self.take_events() {
            self.written.push(events);
        }
        if self.written.is_empty() {
            return Ok(last);
        }
        let dot = Dot { counter: last.counter + 1, ..last };
        self.append(dot, &pack(&self.written))?;
        self.advance(dot.writer, last.counter, dot.counter, 0)?;
        Ok(dot)
    }

    /// Drops the oldest changes until the log holds at most `limit` bytes.
    pub(crate) fn trim_log(&mut self, limit: u64) -> Result<(), IndexError> {
        while self.head.log_bytes > limit {
            let sql = "SELECT rowid, writer, counter, length(rows) FROM log ORDER BY rowid LIMIT 1";
            let read = |row: &rusqlite::Row<'_>| Ok(Some(<(i64, i64, i64, u32)>::try_from(row)?));
            let Some((rowid, writer, counter, bytes)) = collect(self.db(), sql, [], read)?.pop() else {
                break;
            };
            self.db().prepare_cached("DELETE FROM log WHERE rowid = ?1")?.execute([rowid])?;
            let sql = "UPDATE writers SET floor = max(floor, ?2) WHERE writer = ?1";
            self.db().prepare_cached(sql)?.execute([writer, counter])?;
            self.head.log_bytes = self.head.log_bytes.saturating_sub(bytes.into());
        }
        Ok(())
    }

    /// A new index starts its places at the clock, so that they lie past any that a lost one gave out.
    pub(crate) fn next_place(&self) -> i64 {
        if self.head.logged == 0 { (self.now.nanos() / 1000).max(1) } else { self.head.logged + 1 }
    }

    pub(crate) fn append(&mut self, dot: Dot, rows: &[u8]) -> Result<(), IndexError> {
        self.head.logged = self.next_place();
        let sql = "INSERT INTO log (place, writer, counter, rows) VALUES (?1, ?2, ?3, ?4)";
        self.db().prepare_cached(sql)?.execute(params![self.head.logged, dot.writer.0, dot.counter, rows])?;
        self.head.log_bytes += rows.len() as u64;
        Ok(())
    }

    fn advance(&mut self, writer: WriterId, from: i64, to: i64, floor: i64) -> Result<(), IndexError> {
        if to <= from {
            return Ok(());
        }
        let sql = "INSERT INTO writers (writer, counter, floor) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET counter = ?2, floor = max(floor, ?3)";
        self.db().prepare_cached(sql)?.execute([writer.0, to, floor])?;
        for counter in [from, to].into_iter().filter(|counter| *counter > 0) {
            self.head.positions.toggle(Kind(0), &writer.0.to_be_bytes(), &counter.to_be_bytes());
        }
        self.head.applied = self.head.applied.saturating_add(to.abs_diff(from));
        Ok(())
    }
}
