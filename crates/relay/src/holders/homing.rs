//! Copying frames from the bucket to the nodes: of its own accord after an event, and before the bucket is let go.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use covey_directory::{FrameName, Refusal};
use covey_membership::{Liveness, Roster};
use covey_model::NodeId;
use tokio::sync::watch;
use tokio::time::sleep;

use super::{Holders, path_of, paths_of, refuse_frame};
use crate::host::unavailable;

/// The seconds before each try at a pass. After the last, only a new event brings another.
const PAUSES: [u64; 6] = [0, 1, 2, 10, 60, 600];
/// The frames that may fail before a pass is given up. One that is damaged must not strand those after it.
const FAILURES: usize = 8;

/// What a pass makes sure of for each frame in the bucket.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// A node that is up has a frame of this name. This reads no frame that is at home.
    Named,
    /// The nodes have these very bytes: so many of them do, or else one from which they can be read now.
    Proved(usize),
}

impl Holders {
    /// Makes a pass whenever a line opens, or a node with a volume comes or goes. Runs until it is cancelled.
    pub(crate) async fn keep_home(self, mut rosters: watch::Receiver<Arc<Roster>>) {
        loop {
            self.is_home.store(false, Ordering::Relaxed);
            let (known, next_line) = (keepers(&rosters.borrow_and_update()), self.witness.next_line());
            tokio::select! {
                () = async { self.try_passes().await; std::future::pending().await } => {}
                () = next_line => {}
                true = async { rosters.wait_for(|roster| keepers(roster) != known).await.is_ok() } => {}
            }
        }
    }

    async fn try_passes(&self) {
        for pause in PAUSES {
            sleep(Duration::from_secs(pause)).await;
            if !self.witness.is_reached() {
                return;
            }
            // Or else it would fetch what another node is about to tell it of.
            self.frames.catch_up().await;
            match self.bring_home("", Goal::Named).await {
                Ok(()) => return self.is_home.store(true, Ordering::Relaxed),
                Err(cause) => tracing::debug!(%cause, "some frames stay in the witness's bucket for now"),
            }
        }
        tracing::warn!("some frames cannot be copied from the witness's bucket; keep it");
    }

    /// One pass over the frames under `prefix`.
    pub(crate) async fn bring_home(&self, prefix: &str, goal: Goal) -> Result<(), Refusal> {
        let (mut after, mut failures) = (String::new(), Vec::new());
        loop {
            let names = self.witness.list(prefix, &after).await?;
            let Some(last) = names.last().map(ToString::to_string) else {
                return failures.into_iter().next().map_or(Ok(()), Err);
            };
            if last <= after {
                return Err(unavailable("the witness lists its bucket out of order"));
            }
            let holders = self.frames.present_holders(&paths_of(&names)?).await.map_err(refuse_frame)?;
            for (name, holders) in names.iter().zip(holders) {
                failures.extend(self.bring(name, holders, goal).await.err());
                if failures.len() == FAILURES {
                    return Err(failures.swap_remove(0));
                }
            }
            after = last;
        }
    }

    async fn bring(&self, name: &FrameName, holders: usize, goal: Goal) -> Result<(), Refusal> {
        match goal {
            _ if holders == 0 => self.restore(name).await,
            Goal::Named => Ok(()),
            Goal::Proved(enough) if holders >= enough || self.frames.is_readable(&path_of(name)?).await => {
                self.is_in_bucket(name).await.map(drop)
            }
            Goal::Proved(_) => self.restore(name).await,
        }
    }
}

/// The nodes with a volume, and whether each is up.
fn keepers(roster: &Roster) -> Vec<(NodeId, bool)> {
    let keepers = roster.members.iter().filter(|it| !it.volumes.is_empty());
    keepers.map(|it| (it.id.clone(), it.liveness == Liveness::Online)).collect()
}
