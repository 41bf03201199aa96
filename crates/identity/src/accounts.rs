//! The accounts, and the file that they are kept in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use covey_membership::Roster;
use covey_model::{ClusterId, Principal, Time, replace_state_file};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, watch};

use crate::IdentityError;
use crate::password::StoredPassword;

const FILE_NAME: &str = "accounts.json";
const FORMAT: u32 = 1;

/// Every account, as stored and as sent between nodes. Fields from later releases are passed on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Directory {
    format: u32,
    #[serde(flatten)]
    pub(crate) edition: Edition,
    pub(crate) accounts: BTreeMap<String, Account>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// Tells one state of a directory from another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Edition {
    /// The cluster whose accounts these are, or last were.
    pub(crate) cluster: Option<ClusterId>,
    /// Rises with every change.
    pub(crate) version: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) admin: bool,
    pub(crate) password: StoredPassword,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Account {
    pub(crate) fn principal(&self, name: &str) -> Principal {
        Principal { user: name.into(), admin: self.admin }
    }
}

impl Edition {
    /// Whether a member of `cluster` that has `own` should take this instead.
    pub(crate) fn supersedes(self, own: Self, cluster: ClusterId) -> bool {
        self.cluster == Some(cluster) && (own.cluster != self.cluster || self.version > own.version)
    }
}

impl Directory {
    fn empty() -> Self {
        Self { format: FORMAT, edition: Edition::default(), accounts: BTreeMap::new(), unknown: Map::new() }
    }

    /// The accounts that a cluster starts with: `admin` alone.
    pub(crate) fn founded(password: StoredPassword, cluster: Option<ClusterId>) -> Self {
        let admin =
            (Principal::admin().user.to_string(), Account { admin: true, password, unknown: Map::new() });
        // From the clock, so that an admin made anew on a sole member replaces the one before.
        let version = Time::now().millis().try_into().unwrap_or_default();
        Self { edition: Edition { cluster, version }, accounts: [admin].into(), ..Self::empty() }
    }

    pub(crate) fn readable(self) -> Result<Self, IdentityError> {
        if self.format > FORMAT { Err(IdentityError::Format(self.format)) } else { Ok(self) }
    }

    /// Whether these accounts count on a node with this roster. A node without peers keeps its own.
    /// One that has joined others trusts only theirs, so its old password opens nothing there.
    pub(crate) fn applies(&self, roster: &Roster) -> bool {
        is_alone(roster) || self.edition.cluster == roster.cluster.as_ref().map(|cluster| cluster.id)
    }
}

pub(crate) fn is_alone(roster: &Roster) -> bool {
    roster.peers().next().is_none()
}

/// The directory in memory, never ahead of the one on disk.
#[derive(Clone)]
pub(crate) struct Store {
    path: PathBuf,
    current: watch::Sender<Arc<Directory>>,
    writing: Arc<Mutex<()>>,
}

impl Store {
    pub(crate) async fn open(data: &Path) -> Result<Self, IdentityError> {
        let path = data.join(FILE_NAME);
        let file = path.clone();
        let directory = match blocking(move || fs::read(file)).await {
            Ok(bytes) => serde_json::from_slice::<Directory>(&bytes)
                .map_err(|cause| IdentityError::Damaged { path: path.clone(), cause })?
                .readable()?,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Directory::empty(),
            Err(cause) => return Err(IdentityError::Disk { path, cause }),
        };
        Ok(Self { path, current: watch::Sender::new(Arc::new(directory)), writing: Arc::default() })
    }

    pub(crate) fn current(&self) -> Arc<Directory> {
        self.current.borrow().clone()
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Arc<Directory>> {
        self.current.subscribe()
    }

    /// Stores what `decide` makes of the current directory, if anything, and says whether it did.
    /// A write that has begun carries on if the caller is dropped.
    pub(crate) async fn update(
        &self,
        decide: impl FnOnce(&Directory) -> Option<Directory>,
    ) -> Result<bool, IdentityError> {
        let writing = self.writing.clone().lock_owned().await;
        let Some(next) = decide(&self.current()) else { return Ok(false) };
        let store = self.clone();
        let written = blocking(move || {
            replace_state_file(&store.path, &serde_json::to_vec_pretty(&next)?)?;
            store.current.send_replace(Arc::new(next));
            drop(writing);
            Ok(true)
        });
        written.await.map_err(|cause| IdentityError::Disk { path: self.path.clone(), cause })
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_from_a_later_release_are_passed_on() {
        let password = StoredPassword::decoy();
        let stored = json!({
            "format": 1, "cluster": ClusterId::random(), "version": 3, "groups": {"family": {}},
            "accounts": {"admin": {"admin": true, "password": password, "groups": ["family"]}},
        });
        let directory: Directory = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(directory.unknown.keys().collect::<Vec<_>>(), ["groups"]);
        assert_eq!(serde_json::to_value(directory).unwrap(), stored);
    }

    #[test]
    fn only_this_clusters_accounts_supersede_and_only_older_or_foreign_ones() {
        let (ours, theirs) = (ClusterId::random(), ClusterId::random());
        let edition = |cluster, version| Edition { cluster: Some(cluster), version };
        assert!(edition(ours, 1).supersedes(Edition::default(), ours));
        assert!(edition(ours, 1).supersedes(edition(theirs, 9), ours));
        assert!(edition(ours, 2).supersedes(edition(ours, 1), ours));
        assert!(!edition(ours, 2).supersedes(edition(ours, 2), ours));
        assert!(!edition(theirs, 9).supersedes(Edition::default(), ours));
    }
}
