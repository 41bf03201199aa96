//! Links that let someone without an account read a file or folder.

use covey_model::{DrivePath, FileId, Time};
use serde::{Deserialize, Serialize};

use crate::codec::decode;
use crate::row::{Kind, State};
use crate::view::{blob, collect, latest};
use crate::{IndexError, Txn, View};

/// What a link leads to. Its row's key is the link's secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The id of the account whose rights it reads with.
    pub owner: String,
    /// The file or folder, as its owner names it.
    pub path: DrivePath,
    /// What was at the path. Nothing else that comes to be there is shared.
    pub id: FileId,
    /// The latest reset of the owner's password when it was made. The next one ends it.
    pub reset: Option<Time>,
    /// When it stops working.
    pub expires: Time,
}

impl View<'_> {
    /// The link with this secret, unless it was revoked.
    pub fn share(&self, token: &str) -> Result<Option<Share>, IndexError> {
        let Some(State::Latest(value)) = self.stored(Kind::SHARE, token.as_bytes())? else { return Ok(None) };
        Ok(decode(&value.payload).ok().flatten())
    }

    /// The links for which `is_wanted` holds, with their secrets.
    pub fn shares(&self, is_wanted: impl Fn(&Share) -> bool) -> Result<Vec<(String, Share)>, IndexError> {
        collect(self.db(), "SELECT key, state FROM rows WHERE kind = ?1", [Kind::SHARE.0], |row| {
            let share = latest::<Option<Share>>(row, 1)?.and_then(|(_, share)| share).filter(&is_wanted);
            Ok(str::from_utf8(blob(row, 0)?).ok().map(str::to_owned).zip(share))
        })
    }
}

impl Txn<'_> {
    /// Makes a link, or with none revokes it.
    pub fn set_share(&mut self, token: &str, share: Option<&Share>) -> Result<(), IndexError> {
        self.set_latest(Kind::SHARE, token.into(), &share)
    }
}
