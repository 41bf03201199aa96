//! What the HTTP interface shows, in the shapes that ArozOS clients expect. Times are Unix seconds.
#![expect(missing_docs, reason = "the fields are those of the HTTP interface")]

use std::collections::BTreeMap;
use std::time::Duration;

use covey_drive::load_of;
use covey_membership::{Member, NodeState, Roster};
use covey_model::{Digest, DrivePath, FileId, NodeId, Time, VolumeId};
use covey_scheduling::{Candidate, Factor, Weights, free_share, rank};
use serde::Serialize;

use crate::Safety;
use crate::plan::{Cluster, Purpose, Shortfall, Volume};
use crate::planner::{Board, Job};

/// The most waiting tasks that are listed.
const LISTED: usize = 100;

/// How the copies stand, and the tasks of this node if it leads.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicationStatus {
    pub in_cluster: bool,
    pub is_leader: bool,
    /// Empty while there is none.
    pub leader: String,
    pub leader_name: String,
    pub files: u64,
    pub under_replicated: u64,
    pub over_replicated: u64,
    pub stale_copies: u64,
    pub no_healthy_copy: u64,
    pub evacuating: u64,
    pub queued: usize,
    pub running: usize,
    pub tasks: Vec<TaskView>,
    pub history: Vec<TaskView>,
    pub last_plan: i64,
    pub last_result: PlanReport,
}

/// How the files stand, and what the planner has done since it last began to look at them all.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanReport {
    pub files: u64,
    pub under_replicated: u64,
    pub over_replicated: u64,
    pub queued: u64,
    pub dropped: u64,
    pub marked_stale: u64,
    pub evacuating: u64,
    /// Always 0: an evacuated volume is removed by its own node, and not by a plan.
    pub retired: u64,
    pub time: i64,
}

/// One copy to make or drop.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub id: String,
    pub file_id: FileId,
    pub path: DrivePath,
    pub size: u64,
    pub checksum: Digest,
    /// One of the holders. The target reads from whichever suits it best.
    pub source_node: String,
    pub source_volume: String,
    pub target_node: NodeId,
    pub target_volume: VolumeId,
    pub reason: Purpose,
    /// `queued`, `running`, `done` or `failed`.
    pub state: &'static str,
    pub attempts: u32,
    pub lease_expires: i64,
    /// Always 0: a file that is resting after a failure has no task.
    pub not_before: i64,
    pub created: i64,
    pub updated: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// How the scorer sees the nodes.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SchedulingStatus {
    pub in_cluster: bool,
    pub weights: Weights,
    pub defaults: Weights,
    /// The best place for a new copy first.
    pub nodes: Vec<ScoredNode>,
    /// Round trips in milliseconds, from each node to each.
    pub matrix: BTreeMap<NodeId, BTreeMap<NodeId, f64>>,
    pub updated: i64,
}

/// One node as a place for a new copy. What is free is a share from 0 to 1.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScoredNode {
    pub id: NodeId,
    pub name: String,
    pub state: NodeState,
    pub local: bool,
    /// 0 for this node, -1 when unknown.
    pub latency_ms: f64,
    pub cpu_free: f64,
    pub mem_free: f64,
    pub disk_free: f64,
    pub score: f64,
    pub features: usize,
    pub eligible: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub factors: Vec<Factor>,
}

impl ReplicationStatus {
    pub(crate) fn new(
        roster: &Roster,
        leader: Option<&NodeId>,
        files: u64,
        safety: &Safety,
        board: &Board,
        cluster: &Cluster,
    ) -> Self {
        let leader = leader.and_then(|id| roster.member(id));
        let running = board.underway().map(|(job, expires)| TaskView {
            lease_expires: expires.seconds(),
            ..TaskView::new(job, "running", cluster)
        });
        let queued = board.waiting().take(LISTED).map(|job| TaskView::new(job, "queued", cluster));
        let history = board.history().map(|(job, outcome)| TaskView {
            error: outcome.clone().err(),
            ..TaskView::new(job, if outcome.is_ok() { "done" } else { "failed" }, cluster)
        });
        let count = |reason| safety.shortages.iter().find(|it| it.reason == reason).map_or(0, |it| it.files);
        let began = board.tally.began.seconds();
        Self {
            in_cluster: roster.cluster.is_some(),
            is_leader: leader.is_some_and(|it| it.local),
            leader: leader.map(|it| it.id.to_string()).unwrap_or_default(),
            leader_name: leader.map(|it| it.name.clone()).unwrap_or_default(),
            files,
            under_replicated: safety.short_files,
            over_replicated: safety.over_replicated,
            stale_copies: safety.stale_copies,
            no_healthy_copy: safety.no_sound_copy + count(Shortfall::Unreachable),
            evacuating: safety.evacuating,
            queued: board.waiting().count(),
            running: board.underway().count(),
            tasks: running.chain(queued).collect(),
            history: history.collect(),
            last_plan: began,
            last_result: PlanReport {
                files,
                under_replicated: safety.short_files,
                over_replicated: safety.over_replicated,
                queued: board.tally.queued,
                dropped: board.tally.dropped,
                marked_stale: safety.stale_copies - safety.damaged_copies,
                evacuating: safety.evacuating,
                retired: 0,
                time: began,
            },
        }
    }
}

impl TaskView {
    fn new(job: &Job, state: &'static str, cluster: &Cluster) -> Self {
        let source = cluster.among(&job.task.others).find(|it| it.is_present());
        Self {
            id: job.number.to_string(),
            file_id: job.file,
            path: job.task.path.reported(),
            size: job.task.size(),
            checksum: job.task.body.content.sha256,
            source_node: source.map(|it| it.node.to_string()).unwrap_or_default(),
            source_volume: source.map(|it| it.id.to_string()).unwrap_or_default(),
            target_node: job.node.clone(),
            target_volume: job.task.volume,
            reason: job.purpose,
            state,
            attempts: job.attempts.saturating_add((state != "queued").into()),
            lease_expires: 0,
            not_before: 0,
            created: job.created.seconds(),
            updated: job.updated.seconds(),
            error: None,
        }
    }
}

impl SchedulingStatus {
    pub(crate) fn new(roster: &Roster, cluster: &Cluster) -> Self {
        let ranking =
            rank(&cluster.weights, roster.members.iter().map(|it| candidate(it, cluster, 0)).collect());
        let nodes = ranking.into_iter().filter_map(|score| {
            let member = roster.member(&score.node)?;
            let value = |name| score.factors.iter().find(|it| it.name == name).map_or(0.0, |it| it.value);
            Some(ScoredNode {
                name: member.name.clone(),
                state: member.state(),
                local: member.local,
                latency_ms: member.latency.map_or(-1.0, millis),
                cpu_free: value("cpu free"),
                mem_free: value("memory free"),
                disk_free: value("disk free"),
                score: score.points,
                features: member.capabilities.features.values().filter(|present| **present).count(),
                eligible: score.refusal.is_none(),
                reason: score.refusal.map(Into::into),
                id: score.node,
                factors: score.factors,
            })
        });
        let row = |row: &BTreeMap<NodeId, Duration>| {
            row.iter().map(|(to, span)| (to.clone(), millis(*span))).collect()
        };
        Self {
            in_cluster: roster.cluster.is_some(),
            weights: cluster.weights,
            defaults: Weights::default(),
            nodes: nodes.collect(),
            matrix: cluster.latencies.0.iter().map(|(from, spans)| (from.clone(), row(spans))).collect(),
            updated: Time::now().seconds(),
        }
    }
}

/// A node as a place for a new copy of `size` bytes.
pub(crate) fn candidate(member: &Member, cluster: &Cluster, size: u64) -> Candidate {
    let volumes: Vec<&Volume> = cluster.volumes.iter().filter(|it| it.node == member.id).collect();
    let refusal = match volumes.iter().map(|it| it.refusal(size)).min() {
        None => Some("it has no volume"),
        Some(None) => None,
        Some(Some(Shortfall::NoRoom)) => Some("it has no volume with room"),
        Some(Some(Shortfall::OutsideWindow)) => Some("it is outside its daily window"),
        Some(Some(Shortfall::HolderAway)) => Some("it is offline, or its volumes are missing"),
        Some(Some(_)) => Some("it or its volumes are closed to new copies"),
    };
    Candidate {
        disk_free: volumes.iter().filter_map(|it| free_share(it.free, it.capacity)).reduce(f64::max),
        refusal: refusal.map(Into::into),
        ..Candidate::new(member.id.clone(), volumes.first().map_or_else(|| load_of(member), |it| it.load))
    }
}

fn millis(span: Duration) -> f64 {
    span.as_micros() as f64 / 1000.0
}
