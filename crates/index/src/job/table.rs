//! Storing and finding jobs.

use std::collections::BTreeSet;

use covey_model::{JobId, NodeId, Time};
use rusqlite::{Params, params};

use super::{Job, Output, Status};
use crate::codec::{decode, encode};
use crate::row::{Kind, Row, State, Value, WriterId};
use crate::view::{blob, collect};
use crate::{IndexError, Positions, Txn, View};

/// Jobs dropped in one change.
const EXPIRY_BATCH: usize = 2000;

/// A job in the queue, not yet read.
#[derive(Debug, Clone, Copy)]
pub struct Waiting {
    /// Equal for jobs that the same nodes can take.
    pub class: i64,
    row: i64,
}

/// Which jobs to list.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    /// Only this account's.
    pub owner: Option<String>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only the children of this job.
    pub parent: Option<JobId>,
    /// Only those without a parent.
    pub top_level: bool,
    /// Only those submitted before this time.
    pub before: Option<Time>,
    /// The most to give.
    pub limit: u32,
}

impl View<'_> {
    /// The job with this id.
    pub fn job(&self, id: JobId) -> Result<Option<Job>, IndexError> {
        Ok(self.jobs_where("id = ?1", [id.as_bytes()])?.pop())
    }

    /// Jobs, the newest first.
    pub fn jobs(&self, listing: &Listing) -> Result<Vec<Job>, IndexError> {
        let Listing { owner, status, parent, top_level, before, limit } = listing;
        let by_parent = if parent.is_some() { "parent = ?3" } else { "?3 IS NULL" };
        let terms = format!(
            "(?1 IS NULL OR owner = ?1) AND (?2 IS NULL OR status = ?2) AND {by_parent}
             AND (NOT ?4 OR parent IS NULL) AND created < ?5 ORDER BY created DESC LIMIT +?6"
        );
        let (status, parent) = (status.map(|it| it as u8), parent.as_ref().map(JobId::as_bytes));
        self.jobs_where(
            &terms,
            params![owner, status, parent, top_level, before.map_or(i64::MAX, Time::nanos), limit],
        )
    }

    /// The jobs that are scheduled or running, on one node or anywhere. Parents are on no node.
    pub fn active_jobs(&self, node: Option<&NodeId>) -> Result<Vec<Job>, IndexError> {
        self.jobs_where("status IN (1, 2) AND (?1 IS NULL OR node = ?1)", [node.map(NodeId::as_str)])
    }

    /// Some of a job's children that have one of these statuses.
    pub fn children(
        &self,
        parent: JobId,
        [least, most]: [Status; 2],
        limit: u32,
    ) -> Result<Vec<Job>, IndexError> {
        let terms = "parent = ?1 AND status BETWEEN ?2 AND ?3 LIMIT +?4";
        self.jobs_where(terms, params![parent.as_bytes(), least as u8, most as u8, limit])
    }

    /// How many of a job's children have succeeded.
    pub fn succeeded_children(&self, parent: JobId) -> Result<u32, IndexError> {
        let mut count =
            self.db().prepare_cached("SELECT count(*) FROM jobs WHERE parent = ?1 AND status = ?2")?;
        Ok(count.query_row(params![parent.as_bytes(), Status::Succeeded as u8], |row| row.get(0))?)
    }

    /// How many jobs have `status`, of one account or of all.
    pub fn count_jobs(&self, owner: Option<&str>, status: Status) -> Result<u32, IndexError> {
        let sql = match owner {
            Some(_) => "SELECT count(*) FROM jobs WHERE owner = ?1 AND status = ?2",
            None => "SELECT count(*) FROM jobs WHERE ?1 IS NULL AND status = ?2",
        };
        Ok(self.db().prepare_cached(sql)?.query_row(params![owner, status as u8], |row| row.get(0))?)
    }

    /// Shows `visit` the queue, the most urgent first, for as long as it says to go on.
    pub fn scan_queue(
        &self,
        mut visit: impl FnMut(Waiting) -> Result<bool, IndexError>,
    ) -> Result<(), IndexError> {
        let sql = "SELECT class, rowid FROM jobs WHERE status = 0 ORDER BY priority DESC, created";
        let mut statement = self.db().prepare_cached(sql)?;
        let mut queue = statement.query([])?;
        while let Some(row) = queue.next()?
            && visit(Waiting { class: row.get(0)?, row: row.get(1)? })?
        {}
        Ok(())
    }

    /// The keys of the unended jobs whose record a node at `theirs` has had. If it has them no longer,
    /// they ended long ago.
    pub(crate) fn open_jobs_known_at(&self, theirs: &Positions) -> Result<BTreeSet<Vec<u8>>, IndexError> {
        let ours = self.positions()?;
        let open = collect(self.db(), "SELECT id, writer FROM jobs WHERE status < 3", [], |row| {
            let writer = WriterId(row.get(1)?);
            Ok(Some(row.get(0)?)
                .filter(|_| ours.get(&writer).is_some_and(|it| theirs.get(&writer) >= Some(it))))
        })?;
        Ok(open.into_iter().collect())
    }

    /// Reads a job of the queue.
    pub fn waiting_job(&self, waiting: Waiting) -> Result<Option<Job>, IndexError> {
        Ok(self.jobs_where("rowid = ?1", [waiting.row])?.pop())
    }

    /// The last lines that a job logged on this node.
    pub fn job_log(&self, id: JobId) -> Result<Option<Vec<String>>, IndexError> {
        let sql = "SELECT lines FROM job_logs WHERE id = ?1";
        Ok(collect(self.db(), sql, [id.as_bytes()], |row| decode(blob(row, 0)?).map(Some))?.pop())
    }

    fn jobs_where(&self, terms: &str, values: impl Params) -> Result<Vec<Job>, IndexError> {
        let sql = format!("SELECT payload FROM jobs WHERE {terms}");
        collect(self.db(), &sql, values, |row| decode(blob(row, 0)?).map(Some))
    }
}

impl Txn<'_> {
    /// Records a job, unless the record that is here has come further.
    pub fn put_job(&mut self, job: &Job) -> Result<(), IndexError> {
        let value = Value { stamp: job.rank(), writer: self.author.last.writer, payload: encode(job) };
        let key = job.spec.id.as_bytes().to_vec();
        self.write_row(Row { kind: Kind::JOB, key, state: State::Latest(value) })
    }

    /// Keeps a job's log, on this node only.
    pub fn set_job_log(&mut self, id: JobId, lines: &[String]) -> Result<(), IndexError> {
        let sql = "INSERT OR REPLACE INTO job_logs (id, lines) VALUES (?1, ?2)";
        self.db().prepare_cached(sql)?.execute(params![id.as_bytes(), encode(&lines)])?;
        Ok(())
    }

    /// Drops some of the jobs that ended before `old` or are not among the `kept` that ended last, and
    /// children whose parent never came. Says whether there may be more.
    pub fn expire_jobs(&mut self, old: Time, kept: u32) -> Result<bool, IndexError> {
        let sql = "DELETE FROM jobs WHERE rowid IN (SELECT rowid FROM jobs AS it WHERE
                     (finished < ?1
                      OR finished <= (SELECT finished FROM jobs ORDER BY finished DESC LIMIT 1 OFFSET ?2)
                      OR parent IS NOT NULL AND finished IS NULL AND created < ?1)
                     AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = it.parent AND status < 3) LIMIT ?3)";
        let dropped = self.db().execute(sql, params![old.nanos(), kept, EXPIRY_BATCH as u32])?;
        self.head.job_changes += dropped as u64;
        if dropped < EXPIRY_BATCH {
            self.db().execute("DELETE FROM job_logs WHERE id NOT IN (SELECT id FROM jobs)", [])?;
            self.drop_texts(old)?;
        }
        Ok(dropped == EXPIRY_BATCH)
    }

    pub(crate) fn forget_jobs(&mut self, keys: &BTreeSet<Vec<u8>>) -> Result<(), IndexError> {
        for key in keys {
            self.head.job_changes +=
                self.db().prepare_cached("DELETE FROM jobs WHERE id = ?1")?.execute([key])? as u64;
        }
        Ok(())
    }

    /// A job that this release cannot read is passed on by the log, and left to the nodes that can.
    pub(crate) fn merge_job(&mut self, value: Value) -> Result<(), IndexError> {
        let Ok(job) = decode::<Job>(&value.payload) else { return Ok(()) };
        let (Job { spec, state }, Value { stamp, writer: WriterId(writer), payload }) = (&job, value);
        let sql = "INSERT INTO jobs (id, status, owner, parent, node, priority, created, finished, class, script,
                                     output, rank, writer, payload)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
                   ON CONFLICT (id) DO UPDATE SET status = ?2, node = ?5, finished = ?8, class = ?9, output = ?11,
                                                  rank = ?12, writer = ?13, payload = ?14
                   WHERE (rank, writer, payload) < (?12, ?13, ?14)";
        let text = if let Some(Output::Text(digest)) = &state.output { Some(digest.0) } else { None };
        let changed = self.db().prepare_cached(sql)?.execute(params![
            spec.id.as_bytes(),
            state.status as u8,
            spec.owner.id,
            job.parent().map(|parent| *parent.as_bytes()),
            job.node().map(NodeId::as_str),
            spec.priority,
            spec.created.nanos(),
            state.finished.map(Time::nanos),
            job.class(),
            spec.script.0,
            text,
            stamp,
            writer,
            payload,
        ])?;
        self.head.job_changes += changed as u64;
        Ok(())
    }
}
