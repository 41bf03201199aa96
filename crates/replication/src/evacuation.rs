//! Watching an evacuation, and removing the volume at its end. The planner moves the copies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use covey_drive::{Drive, DriveError, KnownVolume, Needed, SharedDrive};
use covey_index::{CopyState, Freshness, SetDigest};
use covey_membership::{Liveness, Roster};
use covey_model::{NodeId, Principal, VolumeId};
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;

use crate::safety::good_until;
use crate::worker::Worker;

/// How far a volume is from being empty. Versions in history count like files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evacuation {
    /// The volume.
    pub volume_id: VolumeId,
    /// Whether it is being evacuated.
    pub evacuating: bool,
    /// The files that are still on it.
    pub remaining: u64,
    /// Those of them that have no sound copy within reach elsewhere.
    pub sole_copies: u64,
    /// The size of the remaining files.
    pub bytes: u64,
    /// Whether it is no longer a volume of the cluster.
    pub removed: bool,
}

/// The latest count for each volume, with what it is true of and until when it may be repeated.
#[derive(Default)]
pub(crate) struct Counts(HashMap<VolumeId, (Evacuation, Basis, Instant)>);

/// The index, and the volumes that are present.
type Basis = (SetDigest, Vec<VolumeId>);

impl Counts {
    pub(crate) async fn of(&mut self, drive: &SharedDrive, id: VolumeId) -> Result<Evacuation, DriveError> {
        let (roster, digest) = (drive.membership().roster(), drive.index().committed().head.digest);
        let present = KnownVolume::all(&roster).filter(KnownVolume::is_present);
        let basis = (digest, present.map(|it| it.record.id).collect());
        self.0.retain(|id, _| KnownVolume::find(&roster, *id).is_some());
        let known = KnownVolume::find(&roster, id);
        let (evacuating, removed) = (known.is_some_and(|it| it.record.evacuating), known.is_none());
        let mut count =
            Evacuation { volume_id: id, evacuating, remaining: 0, sole_copies: 0, bytes: 0, removed };
        match self.0.get(&id) {
            _ if removed => return Ok(count),
            Some((old, of, until)) if *of == basis || (old.remaining > 0 && Instant::now() < *until) => {
                return Ok(Evacuation { evacuating, ..old.clone() });
            }
            _ => {}
        }
        let (began, mut census) = (Instant::now(), drive.census().boxed());
        while let Some(page) = census.try_next().await? {
            for file in page.iter().filter(|file| depends_on(file, id, &roster)) {
                count.remaining += 1;
                count.sole_copies += u64::from(!is_elsewhere(file, id, &roster));
                count.bytes = count.bytes.saturating_add(file.body.content.size);
            }
        }
        self.0.insert(id, (count.clone(), basis, good_until(began)));
        Ok(count)
    }
}

/// A damaged copy is never dropped. It stays in the folder, and matters only while it is the last.
fn depends_on(file: &Needed, volume: VolumeId, roster: &Roster) -> bool {
    let here = file.copies.iter().find(|copy| copy.volume == volume);
    here.is_some_and(|copy| copy.state != CopyState::Damaged || !is_elsewhere(file, volume, roster))
}

fn is_elsewhere(file: &Needed, volume: VolumeId, roster: &Roster) -> bool {
    file.holders().any(|it| it != volume && KnownVolume::find(roster, it).is_some_and(|it| it.is_present()))
}

/// Why a volume that seems empty is not removed.
#[derive(Debug, thiserror::Error)]
enum RetireError {
    #[error("its last scan ended early ({0}), so it may have files that the drive lacks")]
    Unscanned(String),
    #[error("node {0} cannot be asked whether it has just written to it")]
    Unheard(NodeId),
    #[error(transparent)]
    Drive(#[from] DriveError),
}

/// Removes each of this node's evacuating volumes once nothing depends on it.
pub(crate) async fn retire_when_empty(drive: Drive, worker: Arc<Worker>) {
    let shared = &worker.drive;
    let (mut rosters, mut counts) = (shared.membership().watch(), Counts::default());
    let mut retry_at = Instant::now();
    while rosters.changed().await.is_ok() {
        let roster = rosters.borrow_and_update().clone();
        if *shared.sync().freshness().borrow() != Freshness::Current || Instant::now() < retry_at {
            continue;
        }
        for known in
            KnownVolume::all(&roster).filter(|it| it.member.local && it.record.evacuating && it.is_present())
        {
            if let Err(error) = retire_if_empty(&drive, shared, &mut counts, known.record.id).await {
                tracing::warn!(folder = known.record.folder, %error, "cannot remove an evacuated volume yet");
                retry_at = Instant::now() + shared.timing().plan;
            }
        }
    }
}

async fn retire_if_empty(
    drive: &Drive,
    shared: &SharedDrive,
    counts: &mut Counts,
    id: VolumeId,
) -> Result<(), RetireError> {
    if counts.of(shared, id).await?.remaining > 0 {
        return Ok(());
    }
    // Somebody may have put a file into the folder, and a peer may just have written one to it.
    if let Some(error) = shared.volume(id)?.rescan().await.map_err(DriveError::from)?.error {
        return Err(RetireError::Unscanned(error));
    }
    let roster = shared.membership().roster();
    for peer in roster.peers().filter(|peer| peer.liveness == Liveness::Online) {
        if !shared.sync().barrier(&peer.id).await.unwrap_or(false) {
            return Err(RetireError::Unheard(peer.id.clone()));
        }
    }
    let count = counts.of(shared, id).await?;
    if count.evacuating && count.remaining == 0 {
        drive.remove_volume(&Principal::admin(), id, false).await?;
        tracing::info!(volume = %id, "removed an evacuated volume");
    }
    Ok(())
}
