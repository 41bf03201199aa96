//! Checks passwords: slowly the first time, then from memory.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};
use tokio::task::JoinError;
use tokio::time::Instant;

use crate::AuthError;
use crate::directory::Account;
use crate::forward::Verdict;
use crate::password::{StoredPassword, Typed};
use crate::throttle::Throttle;

/// Addresses that may be waiting for a slow check.
const MAX_QUEUED: usize = 64;

/// A check that did not end in a refusal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checked {
    Right,
    /// The accounts have changed meanwhile.
    Again,
}

struct Attempt<'a> {
    id: Option<&'a Arc<str>>,
    stored: &'a StoredPassword,
    password: &'a Typed,
    fingerprint: blake3::Hash,
}

pub(crate) struct Checker {
    /// Keys the fingerprints, so that they mean nothing outside this process.
    key: [u8; 32],
    decoy: StoredPassword,
    /// The fingerprint of each account's right password, by its id, once it has been seen.
    accepted: RwLock<HashMap<Arc<str>, blake3::Hash>>,
    throttle: Throttle,
    queue: Semaphore,
    /// One slow hash at a time bounds the memory.
    hasher: Arc<Mutex<()>>,
    #[cfg(test)]
    slow_checks: std::sync::atomic::AtomicUsize,
}

impl Checker {
    pub(crate) fn new() -> Self {
        Self {
            key: rand::random(),
            decoy: StoredPassword::decoy(),
            accepted: RwLock::default(),
            throttle: Throttle::default(),
            queue: Semaphore::new(MAX_QUEUED),
            hasher: Arc::default(),
            #[cfg(test)]
            slow_checks: 0.into(),
        }
    }

    /// Checks a password that was sent `from` a client. Unless it is known, the `origin` is asked, and only
    /// without its verdict is it checked here. An unknown user takes the same path as a wrong password.
    pub(crate) async fn check(
        &self,
        name: &str,
        account: Option<&Account>,
        password: &Typed,
        from: IpAddr,
        origin: impl Future<Output = Result<Option<Verdict>, AuthError>>,
    ) -> Result<Checked, AuthError> {
        let attempt = self.attempt(name, account, password);
        if self.throttle.is_clear(from) && self.is_accepted(&attempt) {
            return Ok(Checked::Right);
        }

        let mut failures = self.throttle.turn(from).await?;
        if failures.known_wrong == Some(attempt.fingerprint) {
            return Err(AuthError::Wrong);
        }
        let delay = failures.delay(Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        if self.is_accepted(&attempt) {
            return Ok(Checked::Right);
        }

        // Counted in advance: a guesser who hangs up at the first sign of slowness has still guessed.
        let before = *failures;
        failures.add(Instant::now());
        let _place = self.queue.try_acquire().map_err(|_| AuthError::Throttled)?;
        let checked = match origin.await.inspect_err(|_| *failures = before)? {
            Some(Verdict::Outdated) => Some(Checked::Again),
            Some(Verdict::Right) => self.accept(&attempt).then_some(Checked::Right),
            Some(Verdict::Wrong) => None,
            None => self.check_here(&attempt).await.then_some(Checked::Right),
        };
        match checked {
            Some(_) => *failures = before,
            None => failures.known_wrong = Some(attempt.fingerprint),
        }
        checked.ok_or(AuthError::Wrong)
    }

    /// Checks a password for a member, which has done the throttling.
    pub(crate) async fn check_for_peer(&self, account: Option<&Account>, password: Typed) -> bool {
        let attempt = self.attempt(account.map_or("", |account| &account.who.user), account, &password);
        self.is_accepted(&attempt) || self.check_here(&attempt).await
    }

    pub(crate) async fn hash(&self, password: Typed) -> StoredPassword {
        self.slowly(self.hasher.clone().lock_owned().await, move || StoredPassword::new(&password)).await.0
    }

    fn attempt<'a>(&'a self, name: &str, account: Option<&'a Account>, password: &'a Typed) -> Attempt<'a> {
        let stored = account.map_or(&self.decoy, |account| &account.password);
        let fingerprint = self.fingerprint([name, password.as_str(), stored.stamp()]);
        Attempt { id: account.map(|account| &account.who.id), stored, password, fingerprint }
    }

    fn is_accepted(&self, attempt: &Attempt<'_>) -> bool {
        attempt.id.is_some_and(|id| self.accepted.read().get(id) == Some(&attempt.fingerprint))
    }

    /// Remembers a right password, if there is an account for it to be right for.
    fn accept(&self, attempt: &Attempt<'_>) -> bool {
        attempt.id.map(|id| self.accepted.write().insert(id.clone(), attempt.fingerprint)).is_some()
    }

    async fn check_here(&self, attempt: &Attempt<'_>) -> bool {
        let hasher = self.hasher.clone().lock_owned().await;
        if self.is_accepted(attempt) {
            return true;
        }
        let (stored, password) = (attempt.stored.clone(), attempt.password.clone());
        let (right, _hasher) = self.slowly(hasher, move || stored.matches(&password)).await;
        right && self.accept(attempt)
    }

    /// The lock goes with the work, which carries on if the caller is dropped, and comes back with it.
    async fn slowly<T: Send + 'static>(
        &self,
        hasher: OwnedMutexGuard<()>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> (T, OwnedMutexGuard<()>) {
        #[cfg(test)]
        self.slow_checks.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        match tokio::task::spawn_blocking(move || (work(), hasher)).await.map_err(JoinError::try_into_panic) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and this task with it.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    fn fingerprint(&self, parts: [&str; 3]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.key);
        for part in parts {
            hasher.update(&part.len().to_le_bytes()).update(part.as_bytes());
        }
        hasher.finalize()
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;
    use std::net::Ipv4Addr;
    use std::sync::atomic::Ordering;

    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    const HOME: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
    const STRANGER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));

    fn account(password: &str) -> Account {
        let password = StoredPassword::new(&Typed::new(password));
        Account { who: covey_model::Principal::admin(), password, app_passwords: Vec::new() }
    }

    impl Checker {
        /// With the origin out of reach.
        async fn alone(
            &self,
            name: &str,
            password: &str,
            account: Option<&Account>,
            from: IpAddr,
        ) -> Result<(), AuthError> {
            self.check(name, account, &Typed::new(password), from, async { Ok(None) }).await.map(drop)
        }
    }

    #[tokio::test]
    async fn an_origin_that_answers_has_the_say_and_spares_the_slow_check() {
        let (checker, account, password) = (Checker::new(), account("right"), Typed::new("right"));
        let check =
            |from, verdict| checker.check("admin", Some(&account), &password, from, ready(Ok(Some(verdict))));
        assert_eq!(check(STRANGER, Verdict::Wrong).await, Err(AuthError::Wrong));
        assert_eq!(check(HOME, Verdict::Outdated).await, Ok(Checked::Again));
        assert_eq!(check(HOME, Verdict::Right).await, Ok(Checked::Right));
        assert_eq!(slow_checks(&checker), 0);
    }

    fn slow_checks(checker: &Checker) -> usize {
        checker.slow_checks.load(Ordering::Relaxed)
    }

    #[tokio::test]
    async fn sixteen_first_requests_cost_one_slow_check() {
        let (checker, stored) = (Checker::new(), account("right"));
        let checks = [HOME, STRANGER].repeat(8).into_iter();
        let outcomes =
            join_all(checks.map(|from| checker.alone("admin", "right", Some(&stored), from))).await;
        assert_eq!(outcomes, [Ok(()); 16]);
        assert_eq!(checker.alone("admin", "right", Some(&stored), HOME).now_or_never(), Some(Ok(())));
        assert_eq!(slow_checks(&checker), 1);
    }

    #[tokio::test]
    async fn an_unknown_user_costs_what_a_wrong_password_does() {
        let (checker, stored) = (Checker::new(), account("right"));
        for _ in 0..3 {
            assert_eq!(checker.alone("admin", "wrong", Some(&stored), HOME).await, Err(AuthError::Wrong));
            assert_eq!(checker.alone("nobody", "right", None, STRANGER).await, Err(AuthError::Wrong));
            assert_eq!(slow_checks(&checker), 2);
        }
    }

    #[tokio::test]
    async fn a_new_password_voids_the_cached_one() {
        let checker = Checker::new();
        assert_eq!(checker.alone("admin", "old", Some(&account("old")), HOME).await, Ok(()));
        let changed = account("new");
        assert_eq!(checker.alone("admin", "old", Some(&changed), HOME).await, Err(AuthError::Wrong));
    }

    #[tokio::test]
    async fn guesses_delay_their_own_address_and_lock_nobody_out() {
        let (checker, stored) = (Checker::new(), account("right"));
        let attempt = |password, from| checker.alone("admin", password, Some(&stored), from);
        assert_eq!(attempt("right", HOME).await, Ok(()));
        for guess in ["a", "b", "c"] {
            assert_eq!(attempt(guess, STRANGER).await, Err(AuthError::Wrong));
        }
        assert_eq!(attempt("right", HOME).now_or_never(), Some(Ok(())));
        assert_eq!(attempt("right", STRANGER).await, Ok(()));

        let turn = checker.throttle.turn(STRANGER).await.unwrap();
        assert_eq!(attempt("right", STRANGER).now_or_never(), None, "the cache must not jump the queue");
        drop(turn);
    }
}
