//! Holding background copies to this node's bandwidth cap and daily window. Users' own reads and writes
//! never wait here.

use std::time::Duration;

use covey_model::Time;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::DriveError;
use crate::namespace::Namespace;

/// How soon a transfer that is waiting notices that the rules have changed.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Pace {
    pub(crate) sending: Direction,
    pub(crate) receiving: Direction,
}

/// The latest transfer's size and start. The next may start once the cap has paid for that one, so over
/// any stretch of time the cap is exceeded by one transfer at most. The lock is the queue.
#[derive(Default)]
pub(crate) struct Direction(Mutex<Option<(u64, Instant)>>);

impl Direction {
    /// Waits until `bytes` may pass. Giving up the wait costs nothing.
    pub(crate) async fn take_turn(&self, namespace: &Namespace, bytes: u64) -> Result<(), DriveError> {
        let (own, mut latest) = (namespace.peers()?.membership.id(), self.0.lock().await);
        loop {
            let rules = namespace.rules(own);
            if !rules.allows_copies(Time::now()) {
                return Err(DriveError::OutsideWindow(own.clone()));
            }
            let owed = |((bytes, began), cap): ((u64, Instant), u64)| {
                Duration::from_micros(bytes.saturating_mul(1_000_000) / cap.max(1))
                    .checked_sub(began.elapsed())
            };
            match latest.zip(rules.bandwidth).and_then(owed) {
                Some(wait) => tokio::time::sleep(wait.min(RECHECK)).await,
                None => break,
            }
        }
        *latest = Some((bytes, Instant::now()));
        Ok(())
    }
}
