//! Leaving without taking anything along that the cluster has nowhere else.

use std::cmp::Reverse;

use covey_drive::{DriveError, KnownVolume, Needed, SharedDrive};
use covey_membership::Roster;
use covey_model::DrivePath;
use futures_util::{StreamExt, TryStreamExt};

use crate::wire::{self, Task};

/// Peers' changes can keep arriving during a round; a node that is still busy after these many is not leaving yet.
const ROUNDS: usize = 5;

/// Why a node cannot leave safely.
#[derive(Debug, thiserror::Error)]
pub enum HandOverError {
    /// No other volume would take a file.
    #[error(
        "this node has the only copy of {path} and cannot hand it over ({reason}); \
         add a volume on another node, or leave by force"
    )]
    SoleCopy {
        /// The first such file.
        path: DrivePath,
        /// The last refusal.
        reason: String,
    },
    /// No peer has all of this node's changes.
    #[error("no other node has all of this node's changes yet; bring one online, or leave by force")]
    Unsent,
    /// The index could not be read.
    #[error(transparent)]
    Drive(#[from] DriveError),
}

pub(crate) async fn run(drive: &SharedDrive) -> Result<(), HandOverError> {
    for round in 0..ROUNDS {
        let roster = drive.membership().roster();
        if roster.peers().next().is_none() {
            return Ok(());
        }
        let (mut census, mut handed) = (drive.census().boxed(), false);
        while let Some(mut page) = census.try_next().await? {
            page.retain(|file| is_only_here(&roster, file));
            for batch in page.chunks(wire::BATCH) {
                hand(drive, &roster, batch).await?;
                handed = true;
            }
        }
        if !handed {
            if changes_are_elsewhere(drive, &roster).await {
                return Ok(());
            }
            // A heartbeat makes the peers pull what this node has from other writers.
            drive.membership().beat_now();
            tokio::time::sleep(drive.timing().connect_timeout / (ROUNDS - round) as u32).await;
        }
    }
    Err(HandOverError::Unsent)
}

fn is_only_here(roster: &Roster, file: &Needed) -> bool {
    let holders: Vec<_> = file.holders().filter_map(|volume| KnownVolume::find(roster, volume)).collect();
    holders.iter().any(|it| it.member.local) && holders.iter().all(|it| it.member.local || !it.is_present())
}

/// Offers the files to one volume after another, until each has been taken.
async fn hand(drive: &SharedDrive, roster: &Roster, files: &[Needed]) -> Result<(), HandOverError> {
    let open = |it: &KnownVolume<'_>| !it.member.local && !it.record.read_only && it.is_present();
    let mut volumes: Vec<_> = KnownVolume::all(roster).filter(open).collect();
    volumes.sort_by_key(|volume| Reverse(volume.free()));
    let mut left: Vec<_> =
        files.iter().map(|file| (file, "no other node has a volume online".to_owned())).collect();
    for volume in volumes {
        let tasks: Vec<_> = left.iter().map(|(file, _)| Task::new(file, volume.record.id)).collect();
        let ask = |tasks: Vec<Task>| async move { wire::ask(drive, &volume.member.id, &tasks).await };
        let failures = wire::until_ended(&tasks, ask).await;
        left = left
            .into_iter()
            .zip(failures)
            .filter_map(|((file, _), failure)| Some((file, failure?)))
            .collect();
    }
    left.into_iter()
        .next()
        .map_or(Ok(()), |(file, reason)| Err(HandOverError::SoleCopy { path: file.path.clone(), reason }))
}

async fn changes_are_elsewhere(drive: &SharedDrive, roster: &Roster) -> bool {
    let change = drive.index().committed().own;
    for peer in roster.peers() {
        if drive.sync().delivered(&peer.id, change).await.is_ok()
            && drive.sync().is_covered_by(&peer.id).await.unwrap_or(false)
        {
            return true;
        }
    }
    false
}
