//! Cutting a dataset into maps. The node that takes the submit does this, once, and the parent records how
//! many maps there are. The children's ids derive from that, so whoever leads, a file is counted once.

use std::collections::{BTreeMap, BTreeSet};

use covey_drive::{CopyHealth, CopyInfo};
use covey_index::job::{Job, Output, Role, Spec, State, Status};
use covey_model::{Digest, JobId, NodeId, Principal, Space, Time, Vpath};

use crate::jobs::Shared;
use crate::{JobError, life};

const MAX_MAPS: u32 = 100_000;
const PAGE: usize = 1000;

/// A map's list of files is part of its record.
const MAX_PARTITION_BYTES: usize = 32 << 10;

/// The id of a parent's nth map, from 1.
pub(crate) fn map_id(parent: JobId, number: u32) -> JobId {
    let digest = Digest::of(&[&parent.as_bytes()[..], &number.to_be_bytes()].concat());
    JobId::from_random(std::array::from_fn(|at| digest.0[at]))
}

pub(crate) fn reduce_id(parent: JobId) -> JobId {
    map_id(parent, 0)
}

/// The nodes with a copy that can be read now.
pub(crate) fn holders(copies: &[CopyInfo]) -> BTreeSet<NodeId> {
    copies.iter().filter(|copy| copy.health == CopyHealth::Verified).map(|copy| copy.node.clone()).collect()
}

/// Files that the same nodes hold, so that any of those can map them all from its own disk.
pub(crate) type Partition = (BTreeSet<NodeId>, Vec<String>);

pub(crate) struct Partitioner {
    pub(crate) most: usize,
    /// The partitions that are filling, with their bytes.
    pub(crate) open: BTreeMap<BTreeSet<NodeId>, (Vec<String>, usize)>,
}

impl Partitioner {
    /// Gives the partition that this file fills.
    pub(crate) fn add(&mut self, holders: BTreeSet<NodeId>, path: String) -> Option<Partition> {
        let (files, bytes) = self.open.entry(holders.clone()).or_default();
        *bytes += path.len();
        files.push(path);
        let is_full = files.len() >= self.most || *bytes >= MAX_PARTITION_BYTES;
        is_full
            .then(|| self.open.remove_entry(&holders))
            .flatten()
            .map(|(holders, (files, _))| (holders, files))
    }

    pub(crate) fn rest(&mut self) -> impl Iterator<Item = Partition> + use<> {
        std::mem::take(&mut self.open).into_iter().map(|(holders, (files, _))| (holders, files))
    }
}

/// Records the children, and gives the parent for the caller to record. They wait until it has done so.
pub(crate) async fn plan(
    shared: &Shared,
    who: &Principal,
    mut parent: Job,
    pattern: &Vpath,
    partition: u32,
) -> Result<Job, JobError> {
    let mut partitioner = Partitioner { most: partition as usize, open: BTreeMap::new() };
    let (mut after, mut maps, mut unreachable) = (None, 0, None);
    loop {
        let files = shared.files.glob(who, pattern, after.as_ref(), PAGE).await?;
        let copies = shared.files.copies(who, Space::Cluster, &files).await?;
        let is_lost = |(file, copies): &(&covey_drive::Entry, &Vec<CopyInfo>)| {
            file.size() > 0 && holders(copies).is_empty()
        };
        if let Some((file, _)) = files.iter().zip(&copies).find(is_lost) {
            unreachable = Some(file.path.clone());
            break;
        }
        let add = |(file, copies): (&covey_drive::Entry, &Vec<CopyInfo>)| {
            partitioner.add(holders(copies), file.path.to_string())
        };
        let mut partitions: Vec<_> = files.iter().zip(&copies).filter_map(add).collect();
        if files.len() < PAGE {
            partitions.extend(partitioner.rest());
        }
        let mut children: Vec<_> = partitions
            .into_iter()
            .zip(maps + 1..)
            .map(|(it, number)| map(&parent.spec, number, it))
            .collect();
        maps += children.len() as u32;
        if maps > MAX_MAPS {
            let (limit, remedy) = (format!("{MAX_MAPS} partitions"), "raise the partition size");
            return Err(JobError::Limit { field: "dataset", limit, remedy });
        } else if files.len() < PAGE && maps > 0 {
            children.push(child(
                &parent.spec,
                "reduce",
                maps + 1,
                reduce_id(parent.spec.id),
                Role::Reduce(parent.spec.id),
            ));
        }
        shared.record_all(children).await?;
        match files.last().filter(|_| files.len() == PAGE) {
            Some(last) => after = Some(last.path.clone()),
            None => break,
        }
    }
    let now = Time::now();
    parent.spec.role = Role::MapReduce { dataset: pattern.path.to_string(), partition, maps };
    (parent.state.status, parent.state.started) = (Status::Running, Some(now));
    Ok(match unreachable {
        Some(path) => life::fail(
            parent,
            &format!("no copy of {path} can be reached; `covey stat` shows where they are"),
            None,
            now,
        ),
        None if maps == 0 => life::succeed(parent, Output::Json("{}".to_owned()), now),
        None => parent,
    })
}

fn map(parent: &Spec, number: u32, (holders, files): Partition) -> Job {
    let mut map =
        child(parent, &format!("map {number}"), number, map_id(parent.id, number), Role::Map(parent.id));
    (map.spec.inputs, map.spec.held) = (files, holders.into_iter().map(|node| (node, 1.0)).collect());
    map
}

/// `place` keeps the children in order.
fn child(parent: &Spec, title: &str, place: u32, id: JobId, role: Role) -> Job {
    let (name, created) =
        (format!("{} {title}", parent.name), Time::from_nanos(parent.created.nanos() + i64::from(place)));
    let (args, inputs, held) = Default::default();
    Job {
        spec: Spec { id, name, role, created, args, inputs, held, ..parent.clone() },
        state: State::default(),
    }
}
