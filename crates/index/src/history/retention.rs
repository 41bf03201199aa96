//! When history expires.
//!
//! No wall clock has a say, and neither has any other node. Each node counts how long it has been
//! running, and notes that count on a kept row at its first step after the row arrived. So a row's age is
//! time that this very node has spent with it. A node that is off, crashes or loses its index makes
//! history last longer; nothing makes it shorter.

use std::ops::ControlFlow;
use std::time::Duration;

use covey_model::VolumeId;
use rusqlite::params;

use crate::row::Kind;
use crate::{Copy, CopyState, Fate, Former, IndexError, Policies, Policy, Txn};

/// The date of a row that has arrived since the last step. No count ever reaches it.
pub(crate) const UNDATED: i64 = i64::MAX;

/// Steps are a day apart. A monotonic clock that claims much more may have jumped with a virtual machine.
const LONGEST_STEP: Duration = Duration::from_secs(2 * 86_400);

/// Rows dated in one change.
const BATCH: usize = 2000;

fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

/// The count of running milliseconds after a step of `elapsed`.
fn advanced(running: i64, elapsed: Duration) -> i64 {
    running.saturating_add(millis(elapsed.min(LONGEST_STEP))).min(UNDATED - 1)
}

/// The latest date of a row that has been kept for `keep`.
fn cutoff(running: i64, keep: Duration) -> i64 {
    running.saturating_sub(millis(keep))
}

impl Txn<'_> {
    /// Counts the monotonic time since the last call, then dates new rows, and says whether more of those
    /// may wait. This is local, and writes nothing while history is empty.
    pub fn age_history(&mut self, elapsed: Duration) -> Result<bool, IndexError> {
        if !self.db().prepare_cached("SELECT 1 FROM rows WHERE kept_since IS NOT NULL")?.exists([])? {
            return Ok(false);
        }
        self.head.running_millis = advanced(self.head.running_millis, elapsed);
        let sql = "UPDATE rows SET kept_since = ?1 WHERE (kind, key) IN
                   (SELECT kind, key FROM rows WHERE kept_since = ?2 LIMIT +?3)";
        let values = params![self.head.running_millis, UNDATED, BATCH as i64];
        Ok(self.db().prepare_cached(sql)?.execute(values)? == BATCH)
    }

    /// Turns up to `limit` rows that this node has had for `keep` into tombstones, and says how many were
    /// due. A version that is better kept than the one that replaced it starts its time again; only copies
    /// on the volumes `on_record` count for that.
    pub fn expire_history(
        &mut self,
        keep: Duration,
        limit: u32,
        on_record: &[VolumeId],
    ) -> Result<u32, IndexError> {
        let (sql, mut due) = ("SELECT key, state FROM rows WHERE kept_since <= ?1 LIMIT +?2", Vec::new());
        self.visit(sql, params![cutoff(self.head.running_millis, keep), limit], |former| {
            due.push(former);
            ControlFlow::Continue(())
        })?;
        let policies = self.policies()?;
        for former in &due {
            if self.successor_is_short(former, &policies, on_record)? {
                let sql = "UPDATE rows SET kept_since = ?1 WHERE kind = ?2 AND key = ?3";
                self.db().prepare_cached(sql)?.execute(params![UNDATED, Kind::PAST.0, former.key()])?;
            } else {
                self.forget(former)?;
            }
        }
        Ok(due.len() as u32)
    }

    /// Whether the file now at the path has fewer copies than both `former` and its policy.
    fn successor_is_short(
        &self,
        former: &Former,
        policies: &Policies,
        on_record: &[VolumeId],
    ) -> Result<bool, IndexError> {
        let (Fate::Replaced, Some(old), Some(new)) =
            (former.past.fate, former.past.version.body, self.slot(&former.path)?.body())
        else {
            return Ok(false);
        };
        let counts = |it: &&Copy| it.state == CopyState::Held && on_record.contains(&it.volume);
        let held = |body| Ok::<_, IndexError>(self.copies(body)?.iter().filter(counts).count());
        let policy = policies.nearest(&former.path).unwrap_or(Policy::default_for(usize::MAX));
        Ok(held(&new)? < held(&old)?.min(policy.copies.into()))
    }
}
