//! How many copies a folder's files get.

use std::collections::BTreeMap;

use covey_model::DrivePath;
use serde::{Deserialize, Serialize};

use crate::row::{Kind, Stamp};
use crate::view::{blob, collect, latest};
use crate::{IndexError, Txn, View};

/// The most copies that a policy may ask for.
pub const MAX_COPIES: u8 = 16;

/// The rule for the files in and below a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// On how many nodes each file is kept.
    pub copies: u8,
    /// How many nodes must have a write before it is answered.
    pub write_copies: u8,
    /// Over how many sites the copies are spread at least.
    pub sites: u8,
}

impl Policy {
    /// Whether `other` asks for at least as much in every respect.
    pub fn is_laxer_than(&self, other: &Self) -> bool {
        self.copies <= other.copies && self.write_copies <= other.write_copies && self.sites <= other.sites
    }

    /// The rule where none is set, given how many nodes have a volume.
    pub fn default_for(nodes_with_volumes: usize) -> Self {
        Self { copies: if nodes_with_volumes > 1 { 2 } else { 1 }, write_copies: 1, sites: 1 }
    }
}

/// Every policy that is set, by folder, and when it was set.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Policies(pub BTreeMap<DrivePath, (Stamp, Policy)>);

impl Policies {
    /// The policy of `path` itself or of the nearest folder above it that has one. Frames follow the
    /// root's, but only where that gives them two copies or more.
    pub fn nearest(&self, path: &DrivePath) -> Option<Policy> {
        if self.0.is_empty() {
            return None;
        } else if path.is_in_frame_area() {
            return self.nearest(&DrivePath::root()).filter(|policy| policy.copies > 1);
        }
        let found = self.0.get(path).or_else(|| path.ancestors().find_map(|folder| self.0.get(&folder)));
        found.map(|(_, policy)| *policy)
    }
}

impl View<'_> {
    /// Every policy that is set.
    pub fn policies(&self) -> Result<Policies, IndexError> {
        let set =
            collect(self.db(), "SELECT key, state FROM rows WHERE kind = ?1", [Kind::POLICY.0], |row| {
                let folder = str::from_utf8(blob(row, 0)?).ok().and_then(|text| text.parse().ok());
                let policy = latest::<Option<Policy>>(row, 1)?.and_then(|(stamp, it)| Some((stamp, it?)));
                Ok(folder.zip(policy))
            })?;
        Ok(Policies(set.into_iter().collect()))
    }
}

impl Txn<'_> {
    /// Sets a folder's policy, or with none lets it inherit again.
    pub fn set_policy(&mut self, folder: &DrivePath, policy: Option<Policy>) -> Result<(), IndexError> {
        self.set_latest(Kind::POLICY, folder.as_str().into(), &policy)
    }

    /// Lets the policies at and below a path follow it to its new name.
    pub fn move_policies(&mut self, from: &DrivePath, to: &DrivePath) -> Result<(), IndexError> {
        self.copy_policies(from, to)?.iter().try_for_each(|folder| self.set_policy(folder, None))
    }

    /// Sets the policies at and below a path under its new name as well, and says which they are.
    pub fn copy_policies(&mut self, from: &DrivePath, to: &DrivePath) -> Result<Vec<DrivePath>, IndexError> {
        let mut copied = Vec::new();
        for (folder, (_, policy)) in self.policies()?.0.into_iter().filter(|(it, _)| it.is_within(from)) {
            if let Ok(renamed) = folder.rebase(from, to) {
                self.set_policy(&renamed, Some(policy))?;
                copied.push(folder);
            }
        }
        Ok(copied)
    }
}
