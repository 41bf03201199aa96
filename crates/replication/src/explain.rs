//! Why a file's next copy would go where it would.

use covey_drive::DriveError;
use covey_membership::{Member, NodeState, Roster};
use covey_model::{DrivePath, NodeId, VolumeId, Vpath};
use covey_scheduling::{Candidate, Factor, rank};
use serde::Serialize;

use crate::plan::{Cluster, File};
use crate::worker::Worker;
use crate::{subject, view};

/// One node's standing, in the shape that ArozOS clients expect.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of the HTTP interface")]
pub struct Ranked {
    pub node_id: NodeId,
    pub node_name: String,
    pub state: NodeState,
    pub score: f64,
    pub eligible: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub factors: Vec<Factor>,
}

pub(crate) async fn of(
    worker: &Worker,
    cluster: &Cluster,
    path: &DrivePath,
) -> Result<Vec<Ranked>, DriveError> {
    let (at, path) = (Vpath::cluster(path.clone()), path.clone());
    if path.is_in_frame_area() {
        return Err(DriveError::NotFound(at));
    }
    let found = subject::read(&worker.drive, move |reading| {
        let slot = reading.view.slot(&path)?;
        Ok((slot.is_folder(), reading.live(&slot)?.map(|subject| reading.recall(subject)).transpose()?))
    });
    match found.await? {
        (_, Some(subject)) => Ok(ranking(&worker.drive.membership().roster(), cluster, &subject.file)),
        (true, None) => Err(DriveError::IsFolder(at)),
        (false, None) => Err(DriveError::NotFound(at)),
    }
}

fn ranking(roster: &Roster, cluster: &Cluster, file: &File) -> Vec<Ranked> {
    let holders: Vec<_> = cluster.among(&file.sound).collect();
    let mut sites: Vec<_> = holders.iter().map(|it| &it.site).collect();
    sites.sort();
    sites.dedup();
    let candidate = |member: &Member| {
        let has = |ids: &[VolumeId]| cluster.among(ids).any(|it| it.node == member.id);
        let adds_no_site = cluster.volumes.iter().any(|it| it.node == member.id && sites.contains(&&it.site));
        let general = view::candidate(member, cluster, file.size);
        let refusal = if has(&file.sound) {
            Some("it has a copy".into())
        } else if adds_no_site && sites.len() < file.need.sites.into() {
            general.refusal.or(Some("the policy asks for another site".into()))
        } else {
            general.refusal
        };
        Candidate {
            locality: f64::from(has(&file.familiar)),
            distance: cluster.latencies.to_nearest(&member.id, holders.iter().map(|it| &it.node)),
            refusal,
            ..general
        }
    };
    let scores = rank(&cluster.weights, roster.members.iter().map(candidate).collect());
    let ranked = scores.into_iter().filter_map(|score| {
        let member = roster.member(&score.node)?;
        Some(Ranked {
            node_name: member.name.clone(),
            state: member.state(),
            score: score.points,
            eligible: score.refusal.is_none(),
            reason: score.refusal.map(Into::into),
            node_id: score.node,
            factors: score.factors,
        })
    });
    ranked.collect()
}
