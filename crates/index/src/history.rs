//! Versions that are no longer live: the trash, earlier versions, and tombstones.

use covey_model::{Body, DrivePath, Time};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::row::{Dot, Kind};
use crate::view::{blob, collect, latest};
use crate::{IndexError, Txn, Version, View};

/// How a version left its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// Another version took its place.
    Replaced,
    /// It was deleted.
    Deleted,
    /// It lives on under another path. A fate that a later release added also reads as this.
    #[serde(other)]
    Moved,
}

/// A version that has left its path: the payload of a history row.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Past {
    /// What it was.
    pub version: Version,
    /// How it left.
    pub fate: Fate,
    /// When it left.
    pub ended: Time,
    /// Whether it can be restored, so that its copies must be kept. Otherwise the row is a tombstone,
    /// kept for good so that a leftover on some disk is never taken for a new file.
    pub kept: bool,
}

impl View<'_> {
    /// Finds a former version of `path`, stopping at the first that `wanted` accepts.
    pub fn find_past(
        &self,
        path: &DrivePath,
        mut wanted: impl FnMut(&Past) -> bool,
    ) -> Result<Option<Past>, IndexError> {
        let edge = |last: u8| [path.as_str().as_bytes(), &[last]].concat();
        let sql = "SELECT state FROM rows WHERE kind = ?1 AND key > ?2 AND key < ?3";
        let mut statement = self.db().prepare_cached(sql)?;
        let mut rows = statement.query(params![Kind::PAST.0, edge(0), edge(1)])?;
        while let Some(row) = rows.next()? {
            if let Some(past) = latest::<Past>(row, 0)?.map(|(_, past)| past).filter(&mut wanted) {
                return Ok(Some(past));
            }
        }
        Ok(None)
    }

    /// The files that can be restored, in order of birth from after `born`. Bodies born together are
    /// never split over two pages, so a page can be longer than `limit`.
    pub fn kept_after(&self, born: i64, limit: u32) -> Result<Vec<(DrivePath, Past)>, IndexError> {
        let sql = "SELECT key, state FROM rows WHERE kept_born IN
                   (SELECT kept_born FROM rows WHERE kept_born > ?1 ORDER BY kept_born LIMIT +?2)
                   ORDER BY kept_born";
        collect(self.db(), sql, params![born, limit], |row| {
            let path = blob(row, 0)?.split(|byte| *byte == 0).next().and_then(|it| str::from_utf8(it).ok());
            Ok(path.and_then(|text| text.parse().ok()).zip(latest(row, 1)?.map(|(_, past)| past)))
        })
    }

    /// Whether a version that can be restored has this body.
    pub fn history_keeps(&self, body: &Body) -> Result<bool, IndexError> {
        let sql = "SELECT state FROM rows WHERE kept_born = ?1";
        let kept = collect(self.db(), sql, [body.born], |row| latest::<Past>(row, 0))?;
        Ok(kept.iter().any(|(_, past)| past.version.body.as_ref() == Some(body)))
    }
}

impl Txn<'_> {
    pub(crate) fn remember(
        &mut self,
        path: &DrivePath,
        dot: Dot,
        mut version: Version,
        fate: Fate,
    ) -> Result<(), IndexError> {
        // Clients create a file empty and then fill it; that first version is of no use to anyone.
        let placeholder = fate == Fate::Replaced && version.content().is_some_and(|it| it.size == 0);
        let kept = fate != Fate::Moved && !placeholder;
        if !kept {
            version = Version::new(version.id, version.body, version.modified);
        }
        let (writer, counter) = (dot.writer.0.to_be_bytes(), dot.counter.to_be_bytes());
        let key = [path.as_str().as_bytes(), &[0], &writer, &counter].concat();
        self.set_latest(Kind::PAST, key, &Past { version, fate, ended: self.now(), kept })
    }
}
