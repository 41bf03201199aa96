//! Dropping old jobs, and the pairs of map/reduces that have ended. Each node does so for itself.

use std::sync::Arc;
use std::time::Duration;

use covey_model::Time;

use crate::jobs::Shared;
use crate::pairs;

/// The finished jobs that are kept, however young they are.
const MAX_FINISHED: u32 = 100_000;

/// Between two looks while jobs keep changing.
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn run(shared: Arc<Shared>) {
    let (index, timing) = (shared.drive.index(), shared.drive.timing());
    let (mut commits, mut expired_at) = (index.watch(), index.committed().head.job_changes);
    let mut expiries = tokio::time::interval(timing.nightly.min(timing.job_retention / 4).max(PAUSE));
    expiries.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let seen = commits.borrow().head.job_changes;
        if let Err(error) = pairs::sweep(&shared).await {
            tracing::warn!(%error, "cannot remove the pairs of finished maps");
        }
        tokio::time::sleep(PAUSE).await;
        let is_due = tokio::select! {
            _ = expiries.tick() => true,
            true = async { commits.wait_for(|it| it.head.job_changes != seen).await.is_ok() } => false,
        };
        if is_due || seen.saturating_sub(expired_at) > MAX_FINISHED.into() {
            let old = Time::now().minus(timing.job_retention);
            while index.write(move |txn| txn.expire_jobs(old, MAX_FINISHED)).await.is_ok_and(|more| more) {}
            expired_at = index.committed().head.job_changes;
        }
    }
}
