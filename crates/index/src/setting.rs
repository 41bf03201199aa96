//! Cluster-wide settings, each a row of its own. What a key means is up to whoever reads it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::decode;
use crate::row::{Kind, State};
use crate::view::{blob, collect};
use crate::{IndexError, Txn, View};

/// Every setting.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings(BTreeMap<Vec<u8>, Vec<u8>>);

impl Settings {
    /// The value of `key`, if it is set and is a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        decode(self.0.get(key.as_bytes())?).ok().flatten()
    }
}

impl View<'_> {
    /// Every setting.
    pub fn settings(&self) -> Result<Settings, IndexError> {
        let set =
            collect(self.db(), "SELECT key, state FROM rows WHERE kind = ?1", [Kind::SETTING.0], |row| {
                let State::Latest(value) = decode(blob(row, 1)?)? else { return Ok(None) };
                Ok(Some((row.get(0)?, value.payload)))
            })?;
        Ok(Settings(set.into_iter().collect()))
    }
}

impl Txn<'_> {
    /// Sets `key`, or with none unsets it.
    pub fn set_setting<T: Serialize>(&mut self, key: &str, value: Option<&T>) -> Result<(), IndexError> {
        self.set_latest(Kind::SETTING, key.into(), &value)
    }
}
