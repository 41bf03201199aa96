//! Checks passwords: slowly the first time, then from memory.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};
use tokio::task::JoinError;
use tokio::time::Instant;

use crate::AuthError;
use crate::password::StoredPassword;
use crate::throttle::Throttle;

/// Addresses that may be waiting for a slow check.
const MAX_QUEUED: usize = 64;

pub(crate) struct Checker {
    /// Keys the fingerprints, so that they mean nothing outside this process.
    key: [u8; 32],
    decoy: StoredPassword,
    /// The fingerprint of each account's right password, once it has been seen.
    accepted: RwLock<HashMap<String, blake3::Hash>>,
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

    /// `stored` is none for an unknown user, who takes the same path as a wrong password.
    pub(crate) async fn check(
        &self,
        user: &str,
        password: &str,
        stored: Option<&StoredPassword>,
        from: IpAddr,
    ) -> Result<(), AuthError> {
        let stored = stored.unwrap_or(&self.decoy);
        let fingerprint = self.fingerprint([user, password, stored.stamp()]);
        let accepted = || self.accepted.read().get(user) == Some(&fingerprint);
        if self.throttle.is_clear(from) && accepted() {
            return Ok(());
        }

        let mut failures = self.throttle.turn(from).await?;
        if failures.known_wrong == Some(fingerprint) {
            return Err(AuthError::Wrong);
        }
        let delay = failures.delay(Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        if accepted() {
            return Ok(());
        }

        // Counted in advance: a guesser who hangs up at the first sign of slowness has still guessed.
        let before = *failures;
        failures.add(Instant::now());
        let _place = self.queue.try_acquire().map_err(|_| AuthError::Throttled)?;
        let hasher = self.hasher.clone().lock_owned().await;
        let (stored, password) = (stored.clone(), password.to_owned());
        let (right, _hasher) = match accepted() {
            true => (true, hasher),
            false => self.slowly(hasher, move || stored.matches(&password)).await,
        };
        if right {
            self.accepted.write().insert(user.to_owned(), fingerprint);
            *failures = before;
            Ok(())
        } else {
            failures.known_wrong = Some(fingerprint);
            Err(AuthError::Wrong)
        }
    }

    pub(crate) async fn hash(&self, password: String) -> StoredPassword {
        self.slowly(self.hasher.clone().lock_owned().await, move || StoredPassword::new(&password)).await.0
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
    use std::net::Ipv4Addr;
    use std::sync::atomic::Ordering;

    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    const HOME: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
    const STRANGER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));

    fn slow_checks(checker: &Checker) -> usize {
        checker.slow_checks.load(Ordering::Relaxed)
    }

    #[tokio::test]
    async fn sixteen_first_requests_cost_one_slow_check() {
        let (checker, stored) = (Checker::new(), StoredPassword::new("right"));
        let checks = [HOME, STRANGER].repeat(8).into_iter();
        let outcomes =
            join_all(checks.map(|from| checker.check("admin", "right", Some(&stored), from))).await;
        assert_eq!(outcomes, [Ok(()); 16]);
        assert_eq!(checker.check("admin", "right", Some(&stored), HOME).now_or_never(), Some(Ok(())));
        assert_eq!(slow_checks(&checker), 1);
    }

    #[tokio::test]
    async fn an_unknown_user_costs_what_a_wrong_password_does() {
        let (checker, stored) = (Checker::new(), StoredPassword::new("right"));
        for _ in 0..3 {
            assert_eq!(checker.check("admin", "wrong", Some(&stored), HOME).await, Err(AuthError::Wrong));
            assert_eq!(checker.check("nobody", "right", None, STRANGER).await, Err(AuthError::Wrong));
            assert_eq!(slow_checks(&checker), 2);
        }
    }

    #[tokio::test]
    async fn a_new_password_voids_the_cached_one() {
        let checker = Checker::new();
        assert_eq!(checker.check("admin", "old", Some(&StoredPassword::new("old")), HOME).await, Ok(()));
        let changed = StoredPassword::new("new");
        assert_eq!(checker.check("admin", "old", Some(&changed), HOME).await, Err(AuthError::Wrong));
    }

    #[tokio::test]
    async fn guesses_delay_their_own_address_and_lock_nobody_out() {
        let (checker, stored) = (Checker::new(), StoredPassword::new("right"));
        let attempt = |password, from| checker.check("admin", password, Some(&stored), from);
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
