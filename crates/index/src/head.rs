//! The index at a glance, kept up with every change so that nothing has to be counted.

use std::fmt;

use covey_model::ClusterId;
use serde::{Deserialize, Serialize};

use crate::Slot;
use crate::row::Kind;

/// A digest of a set, which does not depend on the order in which items came and went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetDigest(#[serde(with = "serde_bytes")] [u8; 32]);

impl SetDigest {
    /// Puts an item in, or takes it out again.
    pub(crate) fn toggle(&mut self, kind: Kind, key: &[u8], value: &[u8]) {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&kind.0.to_be_bytes()).update(&(key.len() as u64).to_be_bytes());
        let item = hasher.update(key).update(value).finalize();
        self.0.iter_mut().zip(item.as_bytes()).for_each(|(ours, theirs)| *ours ^= theirs);
    }
}

impl fmt::Display for SetDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// Digests and totals, stored with every commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The cluster that the rows belong to.
    pub cluster: Option<ClusterId>,
    /// Whether the index has ever held all that the cluster knew. Until then absence means nothing.
    pub filled: bool,
    /// Of all rows. Equal on nodes that have converged.
    pub digest: SetDigest,
    /// Of the log positions.
    pub positions: SetDigest,
    /// Changes applied, by all writers.
    pub applied: u64,
    /// The end of the local feed of changed entries.
    pub seq: i64,
    /// Files shown.
    pub files: u64,
    /// Folders shown.
    pub folders: u64,
    /// Bytes of the files shown.
    pub bytes: u64,
    /// Conflict copies shown.
    pub conflicts: u64,
    /// Paths with a conflict that is not yet resolved.
    pub contested: u64,
    /// Grows whenever a version that could be restored becomes a tombstone.
    pub expiries: u64,
    /// Grows whenever a copy is said to be damaged.
    pub damages: u64,
    /// The place of the latest change in this node's log. It never goes back.
    pub logged: i64,
    /// Grows whenever a job changes.
    pub job_changes: u64,
    /// How long this node has been running with history to keep.
    pub(crate) running_millis: i64,
    pub(crate) log_bytes: u64,
    /// Grows whenever a policy, a permission or a setting changes.
    pub(crate) rule_changes: u64,
}

impl Head {
    /// Adds a slot to the totals, or with a negative `sign` takes it out.
    pub(crate) fn count(&mut self, slot: &Slot, sign: i64) {
        let add = |total: &mut u64, amount: u64| {
            *total = total.wrapping_add_signed(amount.cast_signed().wrapping_mul(sign));
        };
        add(&mut self.folders, slot.is_folder().into());
        add(&mut self.files, slot.file().is_some().into());
        add(&mut self.bytes, slot.body().map_or(0, |body| body.content.size));
        add(&mut self.conflicts, slot.is_conflict_copy().into());
        add(&mut self.contested, slot.losers().next().is_some().into());
    }
}
