//! Refusing a request that came before, in constant memory and without trusting a clock.
//!
//! Each sender's nonces are kept in *epochs*: a random number and a set of limited size. A request names
//! an epoch in its signed target and passes only while that epoch's set is still held. When the set is
//! full a new epoch begins, and the one before it stays for the requests under way. Replies tell the
//! current epoch, so a busy sender follows without being refused. A restart ends every epoch, which is
//! why nothing needs to be stored.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::Denial;

/// Just fits a hash table of 8,192 slots, so a sender costs 144 KiB at most.
const EPOCH_NONCES: usize = 7168;

struct Epoch {
    number: u64,
    began_seconds: i64,
    fingerprints: HashSet<u64>,
}

impl Epoch {
    fn begin(began_seconds: i64) -> Self {
        // A sender that knows no epoch yet names 0.
        Self { number: rand::random_range(1..=u64::MAX), began_seconds, fingerprints: HashSet::new() }
    }
}

/// The nonces that one sender has spent.
pub(super) struct Nonces {
    hasher: RandomState,
    current: Epoch,
    previous: Epoch,
}

impl Nonces {
    /// For a sender that has sent nothing since `seconds`.
    pub(super) fn since(seconds: i64) -> Self {
        Self { hasher: RandomState::new(), current: Epoch::begin(seconds), previous: Epoch::begin(seconds) }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.current.number
    }

    /// Spends a nonce whose signature has been checked. Nodes always name an epoch. A request signed by
    /// some other tool may name none, and must then be dated within the epochs held.
    pub(super) fn spend(
        &mut self,
        nonce: &[u8; 16],
        epoch: Option<u64>,
        dated_seconds: i64,
        now_seconds: i64,
    ) -> Result<(), Denial> {
        let fingerprint = self.hasher.hash_one(nonce);
        let held = [&self.current, &self.previous];
        if held.iter().any(|held| held.fingerprints.contains(&fingerprint)) {
            return Err(Denial::Replayed);
        }
        let remembered = match epoch {
            Some(number) => held.iter().any(|held| held.number == number),
            None => dated_seconds >= self.previous.began_seconds,
        };
        if !remembered {
            return Err(Denial::Epoch);
        }
        self.current.fingerprints.insert(fingerprint);
        if self.current.fingerprints.len() >= EPOCH_NONCES {
            self.previous = std::mem::replace(&mut self.current, Epoch::begin(now_seconds.saturating_add(1)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_request_passes_twice_however_many_came_between() {
        let mut nonces = Nonces::since(0);
        let mut sent = Vec::new();
        let mut epoch = nonces.epoch();
        for count in 0..5 * EPOCH_NONCES as u128 {
            // The sender hears of a new epoch late, as it does with many requests under way.
            if count % 1000 == 0 {
                epoch = nonces.epoch();
            }
            assert_eq!(nonces.spend(&count.to_be_bytes(), Some(epoch), 0, 0), Ok(()));
            sent.push((count.to_be_bytes(), epoch));
        }
        assert!(nonces.previous.fingerprints.capacity() <= EPOCH_NONCES);
        let mut restarted = Nonces::since(0);
        for (nonce, epoch) in sent {
            assert!(nonces.spend(&nonce, Some(epoch), 0, 0).is_err());
            assert_eq!(restarted.spend(&nonce, Some(epoch), 0, 0), Err(Denial::Epoch));
        }
    }

    #[test]
    fn without_an_epoch_the_date_decides() {
        let mut nonces = Nonces::since(100);
        assert_eq!(nonces.spend(&[1; 16], None, 99, 100), Err(Denial::Epoch));
        assert_eq!(nonces.spend(&[1; 16], None, 100, 100), Ok(()));
        assert_eq!(nonces.spend(&[1; 16], None, 100, 100), Err(Denial::Replayed));
    }
}
