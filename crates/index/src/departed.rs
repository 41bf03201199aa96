//! Versions that have left a path before their history row has arrived.
//!
//! A later change to a path carries every earlier removal there, but not its tombstone. Until that comes,
//! a leftover of the file on a volume would pass for a new one. These notes are rare, and each node makes
//! its own. A snapshot passes them on, since it passes on the removals.

use covey_model::{Body, Content, DrivePath};
use rusqlite::params;

use crate::codec::{decode, encode, pack};
use crate::row::{Causal, Kind, State, Value};
use crate::view::{blob, collect};
use crate::{IndexError, Txn, Version, View, history};

impl View<'_> {
    /// A body with this content that `path` had, and that history may not know of yet.
    pub fn departed(&self, path: &DrivePath, content: Content) -> Result<Option<Body>, IndexError> {
        let [first, end] = [0, 1].map(|last| [path.as_str().as_bytes(), &[last]].concat());
        let sql = "SELECT key FROM rows WHERE kind = ?1 AND key > ?2 AND key < ?3";
        let bodies: Vec<Body> = collect(self.db(), sql, params![Kind::DEPARTED.0, first, end], |row| {
            Ok(blob(row, 0)?.get(first.len()..).and_then(|body| decode(body).ok()))
        })?;
        Ok(bodies.into_iter().find(|body| body.content == content))
    }
}

impl Txn<'_> {
    /// Notes what was live on one of two `sides` and is not in the two `merged`.
    pub(crate) fn note_departures(
        &self,
        path: &DrivePath,
        sides: [&Causal; 2],
        merged: &Causal,
    ) -> Result<(), IndexError> {
        let body_in = |value: &Value| decode::<Version>(&value.payload).ok()?.body;
        let live = sides.into_iter().flat_map(Causal::live);
        for (dot, value) in live.filter(|(dot, _)| merged.live().all(|(kept, _)| kept != *dot)) {
            if let Some(body) = body_in(value)
                && self.stored(Kind::PAST, &history::key(path, dot))?.is_none()
                && merged.live().all(|(_, value)| body_in(value) != Some(body))
            {
                self.store_departure(&[path.as_str().as_bytes(), &[0], &encode(&body)].concat())?;
            }
        }
        Ok(())
    }

    /// The key says it all.
    pub(crate) fn store_departure(&self, key: &[u8]) -> Result<(), IndexError> {
        let sql = "INSERT OR IGNORE INTO rows (kind, key, state) VALUES (?1, ?2, ?3)";
        let state = pack(&State::Causal(Causal::default()));
        self.db().prepare_cached(sql)?.execute(params![Kind::DEPARTED.0, key, state])?;
        Ok(())
    }
}
