//! Scoring and ordering candidates.

use std::borrow::Cow;
use std::time::Duration;

use covey_model::NodeId;
use serde::Serialize;

use crate::Weights;

/// The share of memory or disk that is taken to be free where nobody has said.
const UNKNOWN_SHARE: f64 = 0.5;

const HELD_BACK: &str = "it is degraded, and a healthy node is available";

/// How busy and how far away a node is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Load {
    /// The share of its processors that is in use.
    pub cpu_used: f64,
    /// The share of its memory that is free.
    pub memory_free: Option<f64>,
    /// Jobs or copies that it has been given and has not finished.
    pub queued: usize,
    /// The round trip from the node that scores.
    pub latency: Option<Duration>,
    /// Whether it is nearly out of processor, memory or disk.
    pub degraded: bool,
}

impl Load {
    /// A queue any longer than this counts no worse.
    pub const FULL_QUEUE: usize = 8;
}

/// A node that might be given the work.
#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    /// The node.
    pub node: NodeId,
    /// How busy it is.
    pub load: Load,
    /// The share of the work's data that it has.
    pub locality: f64,
    /// The share of its emptiest disk that is free.
    pub disk_free: Option<f64>,
    /// The share of the preferred features that it has, if any are preferred.
    pub preferred: Option<f64>,
    /// For a new copy, the round trip to the nearest one that exists.
    pub distance: Option<Duration>,
    /// Why it cannot be used.
    pub refusal: Option<Cow<'static, str>>,
}

impl Candidate {
    /// An eligible node of which only the load is known.
    pub fn new(node: NodeId, load: Load) -> Self {
        Self { node, load, locality: 0.0, disk_free: None, preferred: None, distance: None, refusal: None }
    }

    fn factors(&self, weights: &Weights) -> Vec<Factor> {
        let Load { cpu_used, memory_free, queued, latency, degraded } = self.load;
        let seconds = |span: Duration| span.as_secs_f64();
        let measures = [
            ("locality", Some(self.locality), weights.locality, 1.0),
            ("cpu free", Some(1.0 - cpu_used), weights.cpu, 1.0),
            ("memory free", memory_free.or(Some(UNKNOWN_SHARE)), weights.memory, 1.0),
            ("disk free", self.disk_free.or(Some(UNKNOWN_SHARE)), weights.disk, 1.0),
            ("preferred features", self.preferred, weights.preferred, 1.0),
            ("site diversity", self.distance.map(seconds), weights.diversity, 1.0),
            ("queue depth", Some(queued as f64 / Load::FULL_QUEUE as f64), weights.queue, -1.0),
            ("network distance", latency.filter(|it| !it.is_zero()).map(seconds), weights.latency, -1.0),
            ("degraded", degraded.then_some(1.0), weights.degraded, -1.0),
        ];
        let factor = |(name, value, weight, sign): (_, Option<f64>, f64, f64)| {
            let (value, weight) = (share(value?), share(weight));
            // Adding zero turns a negative zero into the plain one.
            Some(Factor { name, value, weight, points: sign * weight * value + 0.0 })
        };
        measures.into_iter().filter_map(factor).collect()
    }
}

/// The figures come from other machines, and may be anything.
fn share(value: f64) -> f64 {
    if value.is_nan() { 0.0 } else { value.clamp(0.0, 1.0) }
}

/// One term of a score.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Factor {
    /// What was measured.
    pub name: &'static str,
    /// The measure, from 0 to 1.
    pub value: f64,
    /// How much it counts.
    pub weight: f64,
    /// What it adds to the score, or takes from it.
    pub points: f64,
}

/// A candidate's standing, and the reasons for it.
#[derive(Debug, Clone, PartialEq)]
pub struct Score {
    /// The node.
    pub node: NodeId,
    /// The sum of the factors' points. It can be negative.
    pub points: f64,
    /// Why it is not eligible.
    pub refusal: Option<Cow<'static, str>>,
    /// The factors that apply.
    pub factors: Vec<Factor>,
}

/// Every candidate: the eligible ones first, then by points, then by id. A degraded node is eligible
/// only while no healthy one is.
pub fn rank(weights: &Weights, candidates: Vec<Candidate>) -> Vec<Score> {
    let any_healthy = candidates.iter().any(|it| it.refusal.is_none() && !it.load.degraded);
    let score = |candidate: Candidate| {
        let factors = candidate.factors(weights);
        let held_back = (any_healthy && candidate.load.degraded).then_some(HELD_BACK.into());
        Score {
            node: candidate.node,
            points: factors.iter().map(|factor| factor.points).sum(),
            refusal: candidate.refusal.or(held_back),
            factors,
        }
    };
    let mut scores: Vec<_> = candidates.into_iter().map(score).collect();
    scores.sort_by(|a, b| {
        let eligibility = a.refusal.is_some().cmp(&b.refusal.is_some());
        eligibility.then(b.points.total_cmp(&a.points)).then_with(|| a.node.cmp(&b.node))
    });
    scores
}
