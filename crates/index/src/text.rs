//! Jobs' scripts and long outputs. Each is replicated once, by digest, however many jobs name it.

use covey_model::{Digest, Time};
use rusqlite::params;

use crate::row::{Kind, Row, State, Value, WriterId};
use crate::view::collect;
use crate::{IndexError, Txn, View};

/// A text is written in parts of this size, a change for each, so that no request between nodes is large.
pub const TEXT_PART_BYTES: usize = 256 << 10;

fn key(digest: Digest, part: u32) -> Vec<u8> {
    [&digest.0[..], &part.to_be_bytes()].concat()
}

impl View<'_> {
    /// The text with this digest, if all of it is here.
    pub fn text(&self, digest: Digest) -> Result<Option<String>, IndexError> {
        let sql = "SELECT bytes FROM texts WHERE key BETWEEN ?1 AND ?2 ORDER BY key";
        let parts: Vec<Vec<u8>> =
            collect(self.db(), sql, [key(digest, 0), key(digest, u32::MAX)], |row| Ok(row.get(0)?))?;
        Ok(String::from_utf8(parts.concat()).ok().filter(|text| Digest::of(text.as_bytes()) == digest))
    }
}

impl Txn<'_> {
    /// Writes one part of a text, unless that was done after `fresh`, so that no node can have dropped it.
    pub fn put_text(
        &mut self,
        digest: Digest,
        part: u32,
        bytes: &[u8],
        fresh: Time,
    ) -> Result<(), IndexError> {
        let (key, sql) = (key(digest, part), "SELECT 1 FROM texts WHERE key = ?1 AND stamp > ?2");
        if self.db().prepare_cached(sql)?.exists(params![key, fresh.nanos()])? {
            return Ok(());
        }
        let value = Value { stamp: self.now.nanos(), writer: WriterId(0), payload: bytes.to_vec() };
        self.write_row(Row { kind: Kind::TEXT, key, state: State::Latest(value) })
    }

    pub(crate) fn merge_text(&self, key: &[u8], value: &Value) -> Result<(), IndexError> {
        let sql = "INSERT INTO texts (key, stamp, bytes) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET stamp = max(stamp, ?2)";
        self.db().prepare_cached(sql)?.execute(params![key, value.stamp, value.payload])?;
        Ok(())
    }

    /// Drops the texts from before `old` that no job names.
    pub(crate) fn drop_texts(&self, old: Time) -> Result<(), IndexError> {
        let sql = "DELETE FROM texts WHERE stamp < ?1 AND substr(key, 1, 32) NOT IN
                   (SELECT script FROM jobs UNION SELECT output FROM jobs WHERE output IS NOT NULL)";
        self.db().execute(sql, [old.nanos()])?;
        Ok(())
    }
}
