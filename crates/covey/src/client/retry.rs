//! Trying again after the line broke.

use std::time::Duration;

use super::ClientError;

const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// The pauses double, so a node gets about six seconds to come back.
const ATTEMPTS: u32 = 6;

#[derive(Default)]
pub(crate) struct Retry {
    failures: u32,
    furthest: u64,
}

impl Retry {
    /// Waits before the next attempt, or gives `error` back if there should be none.
    pub(crate) async fn pause_after(&mut self, error: ClientError) -> Result<(), ClientError> {
        if error.is_transient() && self.pause().await { Ok(()) } else { Err(error) }
    }

    /// Waits before the next attempt, if one is left.
    pub(crate) async fn pause(&mut self) -> bool {
        if self.failures == ATTEMPTS {
            return false;
        }
        tokio::time::sleep(FIRST_PAUSE * (1 << self.failures)).await;
        self.failures += 1;
        true
    }

    /// A transfer that gets further than ever before earns its attempts back.
    pub(crate) fn reached(&mut self, offset: u64) {
        if offset > self.furthest {
            *self = Self { failures: 0, furthest: offset };
        }
    }
}
