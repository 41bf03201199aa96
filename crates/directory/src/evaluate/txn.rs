//! One command's view of its rows, and what it has changed so far.

use std::fmt::Display;

use super::{Fault, RowSet};
use crate::canonical::pack;
use crate::records::Row;
use crate::store::decode;
use crate::{DeviceId, IdentityId, Role, Signed};

/// What a row costs beyond its family, name and value.
const ROW_OVERHEAD: usize = 12;

/// What a row counts against its identity's ceiling.
pub(crate) fn cost(key: &str, value: &[u8]) -> u64 {
    let named: usize = key.splitn(3, '/').step_by(2).map(str::len).sum();
    (ROW_OVERHEAD + named + value.len()) as u64
}

#[derive(Clone)]
pub(super) struct Txn<'a> {
    rows: &'a RowSet,
    writes: RowSet,
    pub(super) cluster: &'a str,
    pub(super) identity: IdentityId,
    pub(super) actor: DeviceId,
    /// The actor's, once that has been looked up.
    pub(super) role: Role,
    pub(super) is_v1: bool,
    pub(super) now: u64,
    /// For a date that is only shown. The committed time stands still until a device vouches for a later one.
    pub(super) date: u64,
    /// By how much the writes raise the identity's cost.
    pub(super) growth: i64,
    /// Whether a listing would differ, other than in a time.
    pub(super) is_visible: bool,
}

impl<'a> Txn<'a> {
    pub(super) fn new(signed: &'a Signed, rows: &'a RowSet, now: u64) -> Self {
        let (identity, actor) = (signed.command.identity, signed.actor);
        let (cluster, role) = (&signed.command.cluster, signed.command.change.role());
        let date = if role == Role::Anchor { now.max(signed.command.now) } else { now };
        Self {
            rows,
            writes: RowSet::new(),
            cluster,
            identity,
            actor,
            role,
            is_v1: signed.v1.is_some(),
            now,
            date,
            growth: 0,
            is_visible: false,
        }
    }

    pub(super) fn get<T: Row>(&self, name: impl Display) -> Result<Option<T>, Fault> {
        self.get_at(&T::key(self.identity, name))
    }

    pub(super) fn get_at<T: Row>(&self, key: &str) -> Result<Option<T>, Fault> {
        self.bytes(key)?.map(|value| decode(key, value)).transpose()
    }

    pub(super) fn put<T: Row>(&mut self, name: impl Display, row: &T) -> Result<(), Fault> {
        self.write(T::key(self.identity, name), Some(pack(row)))
    }

    /// The same for a change that watchers must hear of.
    pub(super) fn show<T: Row>(&mut self, name: impl Display, row: &T) -> Result<(), Fault> {
        let (key, value) = (T::key(self.identity, name), pack(row));
        self.is_visible |= self.bytes(&key)? != Some(&value);
        self.write(key, Some(value))
    }

    pub(super) fn delete<T: Row>(&mut self, name: impl Display) -> Result<(), Fault> {
        self.write(T::key(self.identity, name), None)
    }

    /// Writes a row of bounded size and number that no ceiling counts.
    pub(super) fn put_free<T: Row>(&mut self, name: impl Display, row: &T) -> Result<(), Fault> {
        self.put_free_at(T::key(self.identity, name), pack(row))
    }

    pub(super) fn put_free_at(&mut self, key: String, value: Vec<u8>) -> Result<(), Fault> {
        self.bytes(&key)?;
        self.writes.insert(key, Some(value));
        Ok(())
    }

    pub(super) fn delete_free<T: Row>(&mut self, name: impl Display) -> Result<(), Fault> {
        let key = T::key(self.identity, name);
        if self.bytes(&key)?.is_some() {
            self.discard(&key);
        }
        Ok(())
    }

    /// Deletes a row unseen.
    pub(super) fn discard(&mut self, key: &str) {
        self.writes.insert(key.to_owned(), None);
    }

    pub(super) fn into_writes(self) -> RowSet {
        self.writes
    }

    fn write(&mut self, key: String, value: Option<Vec<u8>>) -> Result<(), Fault> {
        let old = self.bytes(&key)?;
        if old != value.as_deref() {
            let cost = |value: Option<&[u8]>| value.map_or(0, |value| cost(&key, value).cast_signed());
            self.growth += cost(value.as_deref()) - cost(old);
            self.writes.insert(key, value);
        }
        Ok(())
    }

    fn bytes(&self, key: &str) -> Result<Option<&[u8]>, Fault> {
        let found = self.writes.get(key).or_else(|| self.rows.get(key));
        Ok(found.ok_or_else(|| Fault::Unread(key.to_owned()))?.as_deref())
    }
}
