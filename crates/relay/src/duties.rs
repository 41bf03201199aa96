//! When this node does the directory's duties. Each pass wakes the group, so none is made without a cause.

use std::time::Duration;

use covey_directory::Status;
use covey_membership::{Liveness, Roster};
use covey_model::NodeId;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Relay;

/// The pauses after passes that fail in a row. After the last, only a new cause brings another.
const RETRIES: [u64; 5] = [1, 2, 10, 60, 600];

/// Between passes, since anyone's long poll is a cause.
const REST: Duration = Duration::from_millis(100);

/// What makes a pass due when it changes.
#[derive(Default, PartialEq)]
struct Conditions {
    is_in_use: bool,
    /// The latest term that this member has led, and who was online when it last looked as the leader.
    led: Option<(u64, Vec<NodeId>)>,
}

impl Conditions {
    /// Takes the news in, and says whether it is a cause.
    fn update(&mut self, status: &Status, roster: &Roster) -> bool {
        let online =
            roster.members.iter().filter(|it| it.liveness == Liveness::Online).map(|it| it.id.clone());
        let led = status.is_leader.then(|| (status.term, online.collect())).or_else(|| self.led.clone());
        let now = Self { is_in_use: !status.is_empty, led };
        std::mem::replace(self, now) != *self
    }
}

/// Runs until it is cancelled.
pub(crate) async fn run(relay: Relay) {
    let (host, mut conditions) = (relay.host(), Conditions::default());
    let (mut statuses, mut rosters) = (host.group.standing(), host.membership.watch());
    let (mut due, mut failures) = (None, 0);
    loop {
        let has_changed = conditions.update(&statuses.borrow_and_update(), &rosters.borrow_and_update());
        if has_changed {
            failures = 0;
        } else {
            tokio::select! {
                () = host.duties.notified() => failures = 0,
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                Ok(()) = statuses.changed() => continue,
                Ok(()) = rosters.changed() => continue,
            }
        }
        if statuses.borrow().is_empty {
            due = None;
            continue;
        }
        let pause = match relay.0.gateway.do_duties().await {
            Ok(millis) => {
                failures = 0;
                millis.map(Duration::from_millis)
            }
            Err(cause) => {
                tracing::debug!(%cause, "the directory's duties must wait");
                failures += 1;
                RETRIES.get(failures - 1).copied().map(Duration::from_secs)
            }
        };
        due = pause.map(|pause| Instant::now() + pause);
        sleep(REST).await;
    }
}
