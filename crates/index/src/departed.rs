//! Versions that have left a path before their history row has arrived.
//!
//! A later change to a path carries every earlier removal there, but not its tombstone. Until that comes,
//! a leftover of the file on a volume would pass for a new one. These notes are local, and rare.

use covey_model::{Body, Content, DrivePath};
use rusqlite::params;

use crate::codec::{decode, encode};
use crate::row::{Causal, Kind};
use crate::view::{blob, collect};
use crate::{IndexError, Slot, Txn, Version, View, history};

impl View<'_> {
    /// A body with this content that `path` had, and that history may not know of yet.
    pub fn departed(&self, path: &DrivePath, content: Content) -> Result<Option<Body>, IndexError> {
        let sql = "SELECT body FROM departed WHERE path = ?1";
        let bodies: Vec<Body> =
            collect(self.db(), sql, [path.as_str()], |row| decode(blob(row, 0)?).map(Some))?;
        Ok(bodies.into_iter().find(|body| body.content == content))
    }
}

impl Txn<'_> {
    pub(crate) fn note_departures(&self, old: &Slot, merged: &Causal) -> Result<(), IndexError> {
        for sibling in old.siblings().iter().filter(|it| merged.live().all(|(dot, _)| dot != it.dot)) {
            let Some(body) = sibling.version.body else { continue };
            let mut live = merged.live().filter_map(|(_, value)| decode::<Version>(&value.payload).ok());
            if self.stored(Kind::PAST, &history::key(&old.path, sibling.dot))?.is_none()
                && live.all(|version| version.body != Some(body))
            {
                let sql = "INSERT OR IGNORE INTO departed (path, body) VALUES (?1, ?2)";
                self.db().prepare_cached(sql)?.execute(params![old.path.as_str(), encode(&body)])?;
            }
        }
        Ok(())
    }
}
