//! A node's right to go on with its attempts.
//!
//! The leader gives a job to another node once its own has been silent for the online window. A node that
//! was frozen, or knew no leader, for nearly that long must assume that this has happened.

use std::time::{Duration, Instant};

use covey_model::Timing;
use tokio_util::sync::CancellationToken;

pub(crate) struct Lease {
    length: Duration,
    renewed: Instant,
    lapse: CancellationToken,
}

impl Lease {
    pub(crate) fn new(timing: &Timing, now: Instant) -> Self {
        // The last heartbeat that the leader heard may be that much older than the silence.
        let length = timing.online_window.saturating_sub(timing.heartbeat).max(timing.online_window / 2);
        Self { length, renewed: now, lapse: CancellationToken::new() }
    }

    /// How often to call [`Lease::renew`] while attempts are under way.
    pub(crate) fn interval(&self) -> Duration {
        (self.length / 8).max(Duration::from_millis(1))
    }

    /// Ends the attempts if it has run out. Gives the token that ends those that start now.
    pub(crate) fn renew(&mut self, knows_leader: bool, now: Instant) -> CancellationToken {
        if now.duration_since(self.renewed) > self.length {
            std::mem::take(&mut self.lapse).cancel();
            self.renewed = now;
        } else if knows_leader {
            self.renewed = now;
        }
        self.lapse.clone()
    }
}
