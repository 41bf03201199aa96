//! The end of history: the leader lets old versions expire, and every node then purges its own volumes.

use std::sync::Arc;

use covey_drive::{Drive, DriveError, KnownVolume, SharedDrive};
use covey_index::Freshness;
use covey_membership::{Liveness, Member};
use covey_model::NodeId;
use covey_volume::Volume;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::worker::Worker;

/// The leader's nightly work. It also runs on taking the lead, as a leader may never last a day.
pub(crate) async fn expire_nightly(drives: Drive, drive: SharedDrive) {
    let (mut leader, mut freshness) = (drive.leadership().watch(), drive.sync().freshness());
    loop {
        if leader.wait_for(|it| it.as_ref() == Some(drive.membership().id())).await.is_err()
            || freshness.wait_for(|it| *it == Freshness::Current).await.is_err()
        {
            return;
        }
        if let Err(error) = drives.expire_shared_history().await {
            tracing::warn!(%error, "cannot expire old history");
        }
        tokio::time::sleep(drive.timing().nightly).await;
    }
}

/// Purges when history has expired, when a volume or an awaited member is back, and nightly.
/// `awaited` is told which members hold that up.
pub(crate) async fn purge_when_due(worker: Arc<Worker>, awaited: watch::Sender<Vec<NodeId>>) {
    let (drive, timing) = (&worker.drive, worker.drive.timing());
    let (mut commits, mut rosters) = (drive.index().watch(), drive.membership().watch());
    let (mut seen, mut nightly, mut retry) = (None, Instant::now(), Instant::now());
    loop {
        let (roster, expiries) =
            (rosters.borrow_and_update().clone(), commits.borrow_and_update().head.expiries);
        let present = KnownVolume::all(&roster).filter(|it| it.member.local && it.is_present());
        let cause = Some((expiries, present.map(|it| it.record.id).collect::<Vec<_>>()));
        let is_back = |node: &NodeId| roster.member(node).is_none_or(|it| is_reachable(drive, it));
        let due = match &awaited.borrow()[..] {
            [] => seen != cause || nightly <= Instant::now(),
            nodes => nodes.iter().all(is_back) && retry <= Instant::now(),
        };
        if due && *drive.sync().freshness().borrow() == Freshness::Current {
            let absent = purge(drive).await;
            // A member that seemed to be there and still failed is not asked again at once.
            retry = Instant::now() + timing.plan * u32::from(absent.iter().any(is_back));
            (seen, nightly) = (cause, Instant::now() + timing.nightly);
            awaited.send_replace(absent);
        }
        tokio::select! {
            changed = rosters.changed() => if changed.is_err() { return },
            open = async { commits.wait_for(|it| it.head.expiries != expiries).await.is_ok() } => if !open { return },
        }
    }
}

fn is_reachable(drive: &SharedDrive, member: &Member) -> bool {
    member.liveness == Liveness::Online && !drive.membership().transport().is_failing(&member.id)
}

/// Purges every volume that is present, or names the members that keep it from doing so.
async fn purge(drive: &SharedDrive) -> Vec<NodeId> {
    for volume in drive.volumes().into_iter().filter(|volume| !volume.status().missing) {
        match purge_volume(drive, &volume).await {
            Ok(absent) if absent.is_empty() => {}
            Ok(absent) => return absent,
            Err(error) => tracing::warn!(%error, "cannot purge expired history"),
        }
    }
    Vec::new()
}

async fn purge_volume(drive: &SharedDrive, volume: &Arc<Volume>) -> Result<Vec<NodeId>, DriveError> {
    // What was deleted a moment ago may not be parked yet.
    volume.flush().await?;
    let mut after = None;
    loop {
        let (lister, present) = (volume.clone(), drive.present_volumes());
        let bodies = tokio::task::spawn_blocking(move || lister.expired(after, &present)).await??;
        let Some(last) = bodies.last() else { return Ok(Vec::new()) };
        after = Some(*last);
        let absent = barrier(drive).await;
        if !absent.is_empty() {
            return Ok(absent);
        }
        volume.purge(bodies, drive.present_volumes()).await?;
    }
}

/// Any member may have renamed or re-dated a file without seeing it deleted, and so still need its bytes.
/// Gives the members that could not be shown to have no such change left to tell.
async fn barrier(drive: &SharedDrive) -> Vec<NodeId> {
    let roster = drive.membership().roster();
    let meetings = roster.peers().map(|peer| async move {
        let met = is_reachable(drive, peer) && drive.sync().barrier(&peer.id).await.unwrap_or(false);
        met.then_some(&peer.id)
    });
    let met = join_all(meetings).await;
    let members = drive.membership().roster();
    members.peers().filter(|peer| !met.contains(&Some(&peer.id))).map(|peer| peer.id.clone()).collect()
}
