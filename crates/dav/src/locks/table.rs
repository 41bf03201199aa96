//! The rules of locking, with no clock and no waiting.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Instant;

use covey_model::{DrivePath, Principal};

const MAX_LOCKS: usize = 8192;
const MAX_LOCKS_PER_USER: usize = 2048;
/// Every listing of a path repeats all of its locks.
const MAX_LOCKS_PER_PATH: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LockError {
    #[error("{0} is locked; close it where it is open, wait for the lock to expire, or send its token in If")]
    Locked(DrivePath),
    #[error("{0} is being changed and cannot be locked yet; try again")]
    Changing(DrivePath),
    #[error("there are already {0} locks {1}; release some, or wait for them to expire")]
    TooMany(usize, &'static str),
    #[error("no lock on {0} has that token; it may have expired")]
    NoSuchLock(DrivePath),
    #[error("the lock on {0} is another user's; they or an administrator can release it")]
    Foreign(DrivePath),
}

/// A set of paths. Each user's `user:/` is one of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Realm {
    Cluster,
    Home(Arc<str>),
}

/// What a change at a path touches. Each includes the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Its bytes or properties.
    Content,
    /// Its folder's list of names.
    Name,
    /// Everything below it.
    Tree,
}

/// What a request offers to get past its own user's locks. Nothing gets past another user's.
pub(crate) enum Keys<'a> {
    Tokens(Vec<&'a str>),
    /// No token is asked for.
    Waived,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Lock {
    pub(crate) token: String,
    pub(crate) root: DrivePath,
    pub(crate) on_folder: bool,
    pub(crate) deep: bool,
    pub(crate) exclusive: bool,
    pub(crate) user: Arc<str>,
    /// The client's `owner` element; may be empty.
    pub(crate) owner_xml: String,
    pub(crate) expires: Instant,
}

impl Lock {
    pub(super) fn opens_to(&self, user: &str, keys: &Keys<'_>) -> bool {
        *self.user == *user
            && match keys {
                Keys::Tokens(tokens) => tokens.contains(&self.token.as_str()),
                Keys::Waived => true,
            }
    }

    fn covers(&self, path: &DrivePath) -> bool {
        self.root == *path || (self.deep && path.is_within(&self.root))
    }

    fn forbids(&self, path: &DrivePath, reach: Reach) -> bool {
        self.covers(path)
            || (reach != Reach::Content && self.root.as_str() == path.split().0)
            || (reach == Reach::Tree && self.root.is_within(path))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChangeId(u64);

/// Expired locks count for nothing, and are cleared out whenever one is granted.
#[derive(Default)]
pub(super) struct Table {
    /// By the path of their root.
    locks: HashMap<Realm, BTreeMap<String, Vec<Lock>>>,
    /// At most two for each request being served.
    changes: BTreeMap<ChangeId, (Realm, DrivePath, Reach)>,
    changes_begun: u64,
}

impl Table {
    /// The locks on `path` itself and the deep ones above it.
    pub(super) fn covering(&self, realm: &Realm, path: &str, now: Instant) -> impl Iterator<Item = &Lock> {
        let found = self.locks.get(realm).into_iter().flat_map(move |by_root| {
            let above = path.rmatch_indices('/').filter_map(move |(slash, _)| path.get(..slash.max(1)));
            let inherited = above.filter(move |root| *root != path).filter_map(|root| by_root.get(root));
            by_root.get(path).into_iter().flatten().chain(inherited.flatten().filter(|lock| lock.deep))
        });
        found.filter(move |lock| lock.expires > now)
    }

    /// The locks on `path` itself and on anything below it.
    fn within(&self, realm: &Realm, path: &DrivePath, now: Instant) -> impl Iterator<Item = &Lock> {
        let found = self.locks.get(realm).into_iter().flat_map(move |by_root| {
            let from_path = by_root.range::<str, _>((Bound::Included(path.as_str()), Bound::Unbounded));
            from_path
                .take_while(move |(root, _)| root.starts_with(path.as_str()))
                .flat_map(|(_, locks)| locks)
        });
        found.filter(move |lock| lock.expires > now && lock.root.is_within(path))
    }

    /// Whether a change may go ahead: all that it touches must be free, or under a lock that `opens`.
    pub(super) fn check(
        &self,
        realm: &Realm,
        path: &DrivePath,
        reach: Reach,
        opens: impl Fn(&Lock) -> bool,
        now: Instant,
    ) -> Result<(), LockError> {
        // Of shared locks any one will do. One on a folder alone does not open what is in the folder.
        let require = |path: &str, contents: bool| {
            let locks = || self.covering(realm, path, now).filter(|lock| lock.deep || !contents);
            match locks().next() {
                Some(lock) if !locks().any(&opens) => Err(LockError::Locked(lock.root.clone())),
                _ => Ok(()),
            }
        };
        require(path.as_str(), false)?;
        if reach != Reach::Content {
            require(path.split().0, false)?;
        }
        if reach == Reach::Tree {
            for lock in self.within(realm, path, now) {
                require(lock.root.as_str(), false)?;
                require(lock.root.as_str(), lock.on_folder)?;
            }
        }
        Ok(())
    }

    /// Notes a change that has passed its check and is under way.
    pub(super) fn begin(&mut self, realm: Realm, path: DrivePath, reach: Reach) -> ChangeId {
        self.changes_begun += 1;
        let id = ChangeId(self.changes_begun);
        self.changes.insert(id, (realm, path, reach));
        id
    }

    pub(super) fn end(&mut self, id: ChangeId) {
        self.changes.remove(&id);
    }

    pub(super) fn grant(&mut self, realm: &Realm, new: &Lock, now: Instant) -> Result<(), LockError> {
        self.locks.retain(|_, by_root| retain(by_root, |lock| lock.expires > now));
        let below = self.within(realm, &new.root, now).filter(|_| new.deep);
        let overlapping = self.covering(realm, new.root.as_str(), now).chain(below);
        if let Some(rival) = { overlapping }.find(|lock| lock.exclusive || new.exclusive) {
            return Err(LockError::Locked(rival.root.clone()));
        }
        self.check_room(realm, new, now)?;
        // Otherwise the lock's holder could read a file that is replaced a moment later.
        if self.changes.values().any(|(other, path, reach)| other == realm && new.forbids(path, *reach)) {
            return Err(LockError::Changing(new.root.clone()));
        }
        self.locks
            .entry(realm.clone())
            .or_default()
            .entry(new.root.to_string())
            .or_default()
            .push(new.clone());
        Ok(())
    }

    fn check_room(&self, realm: &Realm, new: &Lock, now: Instant) -> Result<(), LockError> {
        let all = || self.locks.values().flat_map(BTreeMap::values).flatten();
        if self.covering(realm, new.root.as_str(), now).count() >= MAX_LOCKS_PER_PATH {
            Err(LockError::TooMany(MAX_LOCKS_PER_PATH, "on this path"))
        } else if all().filter(|lock| lock.user == new.user).count() >= MAX_LOCKS_PER_USER {
            Err(LockError::TooMany(MAX_LOCKS_PER_USER, "held by this user"))
        } else if all().count() >= MAX_LOCKS {
            Err(LockError::TooMany(MAX_LOCKS, "on this node"))
        } else {
            Ok(())
        }
    }

    pub(super) fn refresh(
        &mut self,
        realm: &Realm,
        path: &DrivePath,
        opens: impl Fn(&Lock) -> bool,
        expires: Instant,
        now: Instant,
    ) -> Option<Lock> {
        let old = self.covering(realm, path.as_str(), now).find(|lock| opens(lock))?.clone();
        let lock =
            self.locks.get_mut(realm)?.get_mut(old.root.as_str())?.iter_mut().find(|lock| **lock == old)?;
        lock.expires = expires;
        Some(lock.clone())
    }

    pub(super) fn release(
        &mut self,
        realm: &Realm,
        path: &DrivePath,
        token: &str,
        who: &Principal,
        now: Instant,
    ) -> Result<(), LockError> {
        let lock = self.covering(realm, path.as_str(), now).find(|lock| lock.token == token);
        let lock = lock.ok_or_else(|| LockError::NoSuchLock(path.clone()))?;
        if lock.user != who.id && !who.admin {
            return Err(LockError::Foreign(lock.root.clone()));
        }
        self.retain(realm, |lock| lock.token != token);
        Ok(())
    }

    pub(super) fn retain(&mut self, realm: &Realm, keep: impl Fn(&Lock) -> bool) {
        if self.locks.get_mut(realm).is_some_and(|by_root| !retain(by_root, keep)) {
            self.locks.remove(realm);
        }
    }
}

/// Returns whether any lock is left.
fn retain(by_root: &mut BTreeMap<String, Vec<Lock>>, keep: impl Fn(&Lock) -> bool) -> bool {
    by_root.retain(|_, locks| {
        locks.retain(&keep);
        !locks.is_empty()
    });
    !by_root.is_empty()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Reach::{Content, Name, Tree};
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const REALM: &Realm = &Realm::Cluster;

    struct Bench {
        table: Table,
        now: Instant,
    }

    fn path(text: &str) -> DrivePath {
        text.parse().unwrap()
    }

    impl Bench {
        fn new() -> Self {
            Self { table: Table::default(), now: Instant::now() }
        }

        /// A lock of Ann's. Its token says what it is: `deep` or not, `shared` or not.
        fn lock(&self, root: &str, token: &str) -> Lock {
            Lock {
                token: token.into(),
                root: path(root),
                on_folder: root.ends_with('/'),
                deep: token.contains("deep"),
                exclusive: !token.contains("shared"),
                user: "ann".into(),
                owner_xml: String::new(),
                expires: self.now + MINUTE,
            }
        }

        fn grant(&mut self, root: &str, token: &str) -> Result<(), LockError> {
            self.table.grant(REALM, &self.lock(root, token), self.now)
        }

        fn allows(&self, at: &str, reach: Reach, tokens: &[&str]) -> bool {
            let keys = Keys::Tokens(tokens.to_vec());
            self.table.check(REALM, &path(at), reach, |lock| lock.opens_to("ann", &keys), self.now).is_ok()
        }
    }

    #[test]
    fn only_shared_locks_overlap() {
        let mut bench = Bench::new();
        bench.grant("/a/b", "shared").unwrap();
        assert_eq!(bench.grant("/a/b", "x"), Err(LockError::Locked(path("/a/b"))));
        assert_eq!(bench.grant("/", "deep"), Err(LockError::Locked(path("/a/b"))));
        bench.grant("/a/", "flat").unwrap();
        bench.grant("/a/b", "shared too").unwrap();
        bench.grant("/a b/", "deep").unwrap();
        assert_eq!(bench.grant("/a b/c/d", "shared"), Err(LockError::Locked(path("/a b"))));
        let home = Realm::Home("ann".into());
        assert_eq!(bench.table.grant(&home, &bench.lock("/", "deep"), bench.now), Ok(()));
    }

    #[test]
    fn a_lock_on_a_folder_alone_guards_its_names_and_not_their_content() {
        let mut bench = Bench::new();
        bench.grant("/a/", "flat").unwrap();
        assert!(bench.allows("/a/b", Content, &[]) && bench.allows("/a/b/c", Tree, &[]));
        assert!(!bench.allows("/a/b", Name, &[]) && !bench.allows("/a", Content, &[]));
        assert!(bench.allows("/a/b", Name, &["flat"]));
    }

    #[test]
    fn removing_a_tree_needs_a_key_to_every_lock_in_it() {
        let mut bench = Bench::new();
        for (root, token) in
            [("/a/b", "b"), ("/a/c/", "shared deep"), ("/a/c/", "shared"), ("/a.txt", "other")]
        {
            bench.grant(root, token).unwrap();
        }
        assert!(bench.allows("/a", Name, &[]) && bench.allows("/a/c", Content, &["shared"]));
        assert!(!bench.allows("/a", Tree, &["b"]) && !bench.allows("/a", Tree, &["shared deep"]));
        assert!(!bench.allows("/a", Tree, &["b", "shared"]));
        assert!(bench.allows("/a", Tree, &["b", "shared deep"]));
    }

    #[test]
    fn a_token_is_of_no_use_to_another_user() {
        let mut bench = Bench::new();
        bench.grant("/", "deep").unwrap();
        let lock = bench.lock("/", "deep");
        assert!(!lock.opens_to("bob", &Keys::Tokens(vec!["deep"])) && !lock.opens_to("bob", &Keys::Waived));
        let mut release = |who| bench.table.release(REALM, &path("/a/b"), "deep", &who, bench.now);
        assert_eq!(release(Principal::named("bob")), Err(LockError::Foreign(path("/"))));
        assert_eq!(release(Principal::admin()), Ok(()));
        assert_eq!(release(Principal::admin()), Err(LockError::NoSuchLock(path("/a/b"))));
        assert!(bench.table.locks.is_empty());
    }

    #[test]
    fn a_lock_ends_on_time_unless_it_is_refreshed() {
        let mut bench = Bench::new();
        bench.grant("/a/", "deep").unwrap();
        bench.grant("/b", "x").unwrap();
        let later = bench.now + 2 * MINUTE;
        assert!(bench.table.refresh(REALM, &path("/a/c"), |_| true, later, bench.now).is_some());
        bench.now += MINUTE;
        assert!(bench.allows("/b", Tree, &[]) && !bench.allows("/a/c", Content, &[]));
        assert_eq!(bench.table.refresh(REALM, &path("/b"), |_| true, later, bench.now), None);
        assert_eq!(bench.grant("/b", "y"), Ok(()));
    }

    #[test]
    fn no_lock_is_granted_over_a_change_under_way() {
        let mut bench = Bench::new();
        let change = bench.table.begin(Realm::Cluster, path("/a/b"), Tree);
        for (root, token) in [("/a/b", "x"), ("/a/b/c", "x"), ("/a/", "flat"), ("/", "deep")] {
            assert_eq!(bench.grant(root, token), Err(LockError::Changing(path(root))));
        }
        bench.grant("/a/c", "beside").unwrap();
        bench.table.end(change);
        bench.grant("/a/b", "x").unwrap();
    }

    #[test]
    fn the_table_is_bounded_and_expiry_makes_room() {
        let mut bench = Bench::new();
        for number in 0..MAX_LOCKS_PER_PATH {
            bench.grant("/a", &format!("shared {number}")).unwrap();
        }
        assert!(matches!(bench.grant("/a", "shared"), Err(LockError::TooMany(MAX_LOCKS_PER_PATH, _))));
        let many = vec![bench.lock("/b", "shared"); MAX_LOCKS_PER_USER];
        bench.table.locks.insert(Realm::Home("ann".into()), [("/b".to_owned(), many)].into());
        assert!(matches!(bench.grant("/c", "x"), Err(LockError::TooMany(MAX_LOCKS_PER_USER, _))));
        bench.now += MINUTE;
        assert_eq!(bench.grant("/c", "x"), Ok(()));
    }
}
