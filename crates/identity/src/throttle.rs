//! Slows guessing, one client address at a time.
//!
//! A failure never shuts an account: it makes the next attempt from the same address wait, for a
//! few seconds at most. Attempts from one address take turns, right and wrong alike, because a
//! right password that jumped the queue would let a guesser test passwords at the cache's speed.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::AuthError;

const FREE_FAILURES: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(4);
const FORGET_AFTER: Duration = Duration::from_secs(15 * 60);

const MAX_ADDRESSES: usize = 4096;
const MAX_WAITING: usize = 256;
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// One address's failures. Whoever holds its lock has the turn.
#[derive(Clone, Copy, Default)]
pub(crate) struct Failures {
    count: u32,
    latest: Option<Instant>,
    /// A client that keeps sending one outdated password is not guessing, and delays nobody.
    pub(crate) known_wrong: Option<blake3::Hash>,
}

impl Failures {
    /// How long the next attempt must wait.
    pub(crate) fn delay(&self, now: Instant) -> Duration {
        let (Some(latest), Some(doublings)) = (self.latest, self.count.checked_sub(FREE_FAILURES + 1)) else {
            return Duration::ZERO;
        };
        let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_DELAY);
        delay.saturating_sub(now.duration_since(latest))
    }

    pub(crate) fn add(&mut self, now: Instant) {
        let recent = self.latest.is_some_and(|latest| now.duration_since(latest) < FORGET_AFTER);
        self.count = if recent { self.count.saturating_add(1) } else { 1 };
        self.latest = Some(now);
    }
}

type Line = Arc<tokio::sync::Mutex<Failures>>;

#[derive(Default)]
pub(crate) struct Throttle {
    lines: Mutex<HashMap<IpAddr, Line>>,
}

impl Throttle {
    /// Whether an attempt from `address` would have its turn at once.
    pub(crate) fn is_clear(&self, address: IpAddr) -> bool {
        let lines = self.lines.lock();
        lines.get(&network(address)).is_none_or(|line| {
            line.try_lock()
                .is_ok_and(|failures| failures.count == 0 || failures.delay(Instant::now()).is_zero())
        })
    }

    /// Waits for the attempts ahead of this one.
    pub(crate) async fn turn(&self, address: IpAddr) -> Result<OwnedMutexGuard<Failures>, AuthError> {
        let line = self.line(network(address));
        if Arc::strong_count(&line) > MAX_WAITING {
            return Err(AuthError::Throttled);
        }
        tokio::time::timeout(LONGEST_WAIT, line.lock_owned()).await.map_err(|_| AuthError::Throttled)
    }

    fn line(&self, network: IpAddr) -> Line {
        let mut lines = self.lines.lock();
        if lines.len() >= MAX_ADDRESSES && !lines.contains_key(&network) {
            let stalest = lines.iter().min_by_key(|(_, line)| {
                line.try_lock().map_or((true, None), |failures| (false, failures.latest))
            });
            if let Some(stalest) = stalest.map(|(network, _)| *network) {
                lines.remove(&stalest);
            }
        }
        lines.entry(network).or_default().clone()
    }
}

/// One machine can use a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn the_delay_grows_to_a_cap_and_is_forgotten() {
        let now = Instant::now();
        let mut failures = Failures::default();
        let mut delays = Vec::new();
        for _ in 0..50 {
            failures.add(now);
            delays.push(failures.delay(now).as_millis());
        }
        assert_eq!(delays[..8], [0, 0, 250, 500, 1000, 2000, 4000, 4000]);
        assert_eq!(delays[49], 4000);
        assert_eq!(failures.delay(now + LONGEST_DELAY), Duration::ZERO);
        failures.add(now + FORGET_AFTER);
        assert_eq!(failures.delay(now + FORGET_AFTER), Duration::ZERO);
    }

    #[tokio::test]
    async fn one_address_holds_up_no_other() {
        let throttle = Throttle::default();
        let address = |text: &str| text.parse().unwrap();
        let _turn = throttle.turn(address("2001:db8::1")).await.unwrap();
        assert!(!throttle.is_clear(address("2001:db8::2")));
        assert!(throttle.is_clear(address("2001:db8:0:1::1")));
    }

    #[test]
    fn the_table_is_bounded() {
        let throttle = Throttle::default();
        for number in 0..MAX_ADDRESSES as u32 + 10 {
            throttle.line(Ipv4Addr::from_bits(number).into());
        }
        assert_eq!(throttle.lines.lock().len(), MAX_ADDRESSES);
    }
}
