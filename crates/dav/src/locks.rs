//! WebDAV's write locks. They belong to one node, live in its memory, and bind only WebDAV clients.

mod table;

use std::time::{Duration, Instant};

use covey_model::{DrivePath, Principal, Space, Vpath};
use parking_lot::Mutex;
use tokio::sync::Notify;

use table::{ChangeId, Realm, Table};
pub(crate) use table::{Keys, Lock, LockError, Reach};

/// How long a new lock waits for changes that were let through before it.
const PATIENCE: Duration = Duration::from_secs(20);

/// The lock table, shared between requests and on the real clock.
#[derive(Default)]
pub(crate) struct Locks {
    table: Mutex<Table>,
    change_ended: Notify,
}

/// A change that the locks have let through. No lock that would forbid it is granted until this is dropped.
pub(crate) struct Change<'a> {
    locks: &'a Locks,
    id: ChangeId,
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        self.locks.table.lock().end(self.id);
        self.locks.change_ended.notify_waiters();
    }
}

/// A lock that its client has not been told of yet. Dropping this releases it, since nobody else could.
pub(crate) struct Grant<'a> {
    locks: &'a Locks,
    unannounced: Option<(Realm, Lock)>,
}

impl Grant<'_> {
    pub(crate) fn keep(mut self) {
        self.unannounced = None;
    }
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        if let Some((realm, lock)) = &self.unannounced {
            self.locks.table.lock().retain(realm, |other| other.token != lock.token);
        }
    }
}

fn realm(who: &Principal, space: Space) -> Realm {
    match space {
        Space::Cluster => Realm::Cluster,
        Space::User => Realm::Home(who.id.clone()),
    }
}

impl Locks {
    pub(crate) fn begin(
        &self,
        who: &Principal,
        at: &Vpath,
        reach: Reach,
        keys: &Keys<'_>,
    ) -> Result<Change<'_>, LockError> {
        let (realm, now) = (realm(who, at.space), Instant::now());
        let mut table = self.table.lock();
        table.check(&realm, &at.path, reach, |lock| lock.opens_to(&who.id, keys), now)?;
        Ok(Change { locks: self, id: table.begin(realm, at.path.clone(), reach) })
    }

    pub(crate) async fn grant(
        &self,
        who: &Principal,
        space: Space,
        lock: &Lock,
    ) -> Result<Grant<'_>, LockError> {
        let realm = realm(who, space);
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let change_ended = self.change_ended.notified();
            let granted = self.table.lock().grant(&realm, lock, Instant::now());
            match granted {
                Ok(()) => return Ok(Grant { locks: self, unannounced: Some((realm, lock.clone())) }),
                Err(LockError::Changing(_)) if tokio::time::Instant::now() < deadline => {
                    let _ = tokio::time::timeout_at(deadline, change_ended).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives a new end to the lock on `at` that `keys` open.
    pub(crate) fn refresh(
        &self,
        who: &Principal,
        at: &Vpath,
        keys: &Keys<'_>,
        expires: Instant,
    ) -> Option<Lock> {
        let opens = |lock: &Lock| lock.opens_to(&who.id, keys);
        self.table.lock().refresh(&realm(who, at.space), &at.path, opens, expires, Instant::now())
    }

    pub(crate) fn release(&self, who: &Principal, at: &Vpath, token: &str) -> Result<(), LockError> {
        self.table.lock().release(&realm(who, at.space), &at.path, token, who, Instant::now())
    }

    /// Forgets the locks on paths that are gone.
    pub(crate) fn forget(&self, who: &Principal, space: Space, is_gone: impl Fn(&DrivePath) -> bool) {
        self.table.lock().retain(&realm(who, space), |lock| !is_gone(&lock.root));
    }

    /// The locks in force on a path.
    pub(crate) fn covering(
        &self,
        who: &Principal,
        space: Space,
        path: &DrivePath,
        now: Instant,
    ) -> Vec<Lock> {
        self.table.lock().covering(&realm(who, space), path.as_str(), now).cloned().collect()
    }

    pub(crate) fn is_locked_by(&self, who: &Principal, at: &Vpath, token: &str) -> bool {
        let realm = realm(who, at.space);
        self.table.lock().covering(&realm, at.path.as_str(), Instant::now()).any(|lock| lock.token == token)
    }
}
