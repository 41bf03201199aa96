//! What a member needs of a disk: one ordered map, changed in atomic batches.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Bound;

use crate::canonical::unpack;
use crate::records::Row;
use crate::{Fault, IdentityId};

/// The store failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// What it holds is not what was written. Trying again cannot help.
    #[error("the store is damaged: {0}")]
    Corrupt(String),
    /// It cannot be read or written just now.
    #[error("the store cannot be used: {0}")]
    Failing(String),
}

/// Changes that are made together or not at all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Batch {
    /// Ranges of keys to delete first, each from its start up to but without its end.
    pub cleared: Vec<(String, String)>,
    /// New values. `None` deletes.
    pub writes: BTreeMap<String, Option<Vec<u8>>>,
}

/// An ordered map that outlives its process.
pub trait Store {
    /// The value at `key`.
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError>;

    /// The first `limit` pairs whose keys are greater than `after` and less than `before`.
    fn range(&self, after: &str, before: &str, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StoreError>;

    /// Makes the whole batch durable before it returns.
    fn commit(&mut self, batch: &Batch) -> Result<(), StoreError>;

    /// The first `limit` pairs under `prefix`, which ends in a slash, whose names are greater than `after`.
    fn scan(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        self.range(&format!("{prefix}{after}"), &end_of(prefix), limit)
    }
}

/// The first key after all those under `prefix`. `0` is the character after `/`.
pub(crate) fn end_of(prefix: &str) -> String {
    format!("{}0", prefix.strip_suffix('/').unwrap_or(prefix))
}

/// A store in memory, for tests and simulations.
impl Store for BTreeMap<String, Vec<u8>> {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(Self::get(self, key).cloned())
    }

    fn range(&self, after: &str, before: &str, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let rest = Self::range::<str, _>(self, (Bound::Excluded(after), Bound::Unbounded));
        let found = rest.take_while(|(key, _)| key.as_str() < before).take(limit);
        Ok(found.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn commit(&mut self, batch: &Batch) -> Result<(), StoreError> {
        for (start, end) in &batch.cleared {
            self.retain(|key, _| key < start || key >= end);
        }
        for (key, value) in &batch.writes {
            match value {
                Some(value) => self.insert(key.clone(), value.clone()),
                None => self.remove(key),
            };
        }
        Ok(())
    }
}

pub(crate) fn decode<T: serde::de::DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, Fault> {
    unpack(value).map_err(|cause| StoreError::Corrupt(format!("{key}: {cause}")).into())
}

/// A store's applied rows, by type.
pub(crate) struct Rows<'a, S>(pub(crate) &'a S);

impl<S> Clone for Rows<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Rows<'_, S> {}

impl<S: Store> Rows<'_, S> {
    pub(crate) fn get<T: Row>(self, identity: IdentityId, name: impl Display) -> Result<Option<T>, Fault> {
        self.at(&T::key(identity, name))
    }

    pub(crate) fn at<T: serde::de::DeserializeOwned>(self, key: &str) -> Result<Option<T>, Fault> {
        self.0.get(key)?.map(|value| decode(key, &value)).transpose()
    }

    /// One identity's rows of a family.
    pub(crate) fn list<T: Row>(
        self,
        identity: IdentityId,
        after: &str,
        limit: usize,
    ) -> Result<Vec<T>, Fault> {
        let found = self.0.scan(&T::key(identity, ""), after, limit)?;
        found.iter().map(|(key, value)| decode(key, value)).collect()
    }

    /// Everyone's rows of a family, from after a key.
    pub(crate) fn across<T: Row>(self, after: Option<&str>, limit: usize) -> Result<Vec<T>, Fault> {
        let prefix = T::shared_key("");
        let found = self.0.range(after.unwrap_or(&prefix), &end_of(&prefix), limit)?;
        found.iter().map(|(key, value)| decode(key, value)).collect()
    }
}
