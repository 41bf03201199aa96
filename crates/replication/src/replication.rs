//! Starting and stopping the planner and the worker.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_drive::{Drive, DriveError, KnownVolume, Needed, SharedDrive};
use covey_index::SetDigest;
use covey_model::{NodeId, VolumeId};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::worker::Worker;
use crate::{HandOverError, handover, planner};

/// This node's part in replication. Cheap to clone.
#[derive(Clone)]
pub struct Replication(Arc<Inner>);

struct Inner {
    drive: SharedDrive,
    worker: Arc<Worker>,
    tasks: Mutex<JoinSet<()>>,
    last_count: Mutex<Option<(Basis, u64)>>,
}

/// All that the number of files short of copies depends on.
#[derive(PartialEq)]
struct Basis {
    index: SetDigest,
    default_copies: u8,
    present: Vec<(VolumeId, NodeId)>,
}

impl Replication {
    /// Starts replicating `cluster:/`, if the node has it.
    pub fn start(drive: Drive) -> Option<Self> {
        let drive = drive.shared()?;
        let worker = Worker::serve(drive.clone());
        let mut tasks = JoinSet::new();
        tasks.spawn(planner::whenever_leading(drive.clone(), worker.clone()));
        Some(Self(Arc::new(Inner { drive, worker, tasks: Mutex::new(tasks), last_count: Mutex::default() })))
    }

    /// Ends all copying. Copies that are under way resume at the next start.
    pub async fn stop(&self) {
        self.0.tasks.lock().await.shutdown().await;
        self.0.worker.stop();
    }

    /// Gives the other members every file and change that only this node has, before it leaves.
    pub async fn hand_over(&self) -> Result<(), HandOverError> {
        handover::run(&self.0.drive).await
    }

    /// How many files have fewer sound copies on present volumes than their policy asks for.
    pub async fn short_files(&self) -> Result<u64, DriveError> {
        let (drive, mut last) = (&self.0.drive, self.0.last_count.lock().await);
        let roster = drive.membership().roster();
        let present = KnownVolume::all(&roster).filter(KnownVolume::is_present);
        let basis = Basis {
            index: drive.index().committed().head.digest,
            default_copies: drive.policy_for(&covey_model::DrivePath::root()).copies,
            present: present.map(|known| (known.record.id, known.member.id.clone())).collect(),
        };
        if let Some((_, count)) = last.as_ref().filter(|(old, _)| *old == basis) {
            return Ok(*count);
        }
        let is_short = |file: &&Needed| {
            let holders = basis.present.iter().filter(|(volume, _)| file.holders().any(|it| it == *volume));
            holders.map(|(_, node)| node).collect::<BTreeSet<_>>().len()
                < drive.policy_for(&file.path).copies.into()
        };
        let (mut count, mut census) = (0, drive.census().boxed());
        while let Some(page) = census.try_next().await?.filter(|page| page.iter().all(|file| file.live)) {
            count += page.iter().filter(is_short).count() as u64;
        }
        *last = Some((basis, count));
        Ok(count)
    }
}
