//! What should happen to one file's copies: a pure function of what a node knows.
//!
//! A plan is only advice. A copy counts once its own node has said so in the index, and goes only after
//! its own node has found that [`may_drop`] holds for copies that were checked just then.

mod facts;
mod shortfall;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use covey_model::VolumeId;
use covey_scheduling::{Candidate, Load, free_share, rank};
use serde::Serialize;

pub use self::facts::{Cluster, Duty, File, Need, Presence, Volume};
pub use self::shortfall::Shortfall;

/// Why a copy is made or dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// There are too few, or they are on too few sites.
    Replica,
    /// The one on this volume is damaged.
    Repair,
    /// One is on a volume that is being emptied.
    Evacuate,
    /// There are too many.
    Trim,
}

/// How a file stands, and the next steps for it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// The volumes that should fetch it, the most useful first.
    pub fetches: Vec<(VolumeId, Purpose)>,
    /// The volume that should try to drop it.
    pub drop: Option<VolumeId>,
    /// The volumes that can vouch for that.
    pub vouchers: Vec<VolumeId>,
    /// What must remain.
    pub need: Need,
    /// On how many nodes a sound copy can be read now.
    pub reachable: usize,
    /// Why those are too few, if they are.
    pub shortfall: Option<Shortfall>,
    /// Why no more of the copies that it lacks can be made.
    pub obstacle: Option<Shortfall>,
}

/// Plans for one file.
pub fn plan(file: &File, cluster: &Cluster) -> Plan {
    let holders: Vec<_> = cluster.among(&file.sound).filter(|it| it.presence > Presence::Lost).collect();
    let staying: Vec<_> = holders.iter().copied().filter(|it| it.duty != Duty::Emptying).collect();
    let present: Vec<_> = holders.iter().copied().filter(|it| it.is_present()).collect();
    let need = if file.past { need_in_history(file, cluster) } else { file.need };
    let mut plan = Plan { need, reachable: nodes(&present), ..Plan::default() };
    // History is moved when its volume is emptied and made good when it loses a copy. Otherwise it is left
    // as it is, or every overwrite would copy a version that never reached its policy.
    let moves = !file.past || staying.len() < holders.len();
    if moves || holders.len() < file.sound.len() || !file.damaged.is_empty() {
        (plan.fetches, plan.obstacle) = fetches(file, cluster, need, &holders, staying.clone());
        if moves && plan.fetches.is_empty() && present.len() == holders.len() {
            plan.drop = surplus(file, need, &holders, &staying);
        }
    }
    // Nobody may be seeing this copy off any more. Trying again either drops it or unmarks it.
    plan.drop = cluster.among(&file.leaving).find(|it| it.is_present()).map(|it| it.id).or(plan.drop);
    if let Some(leaving) = plan.drop {
        plan.vouchers =
            staying.iter().filter(|it| it.is_present() && it.id != leaving).map(|it| it.id).collect();
    }
    if !file.past && !need.is_met_by(&present) {
        let waiting = present.len() < holders.len() && plan.fetches.is_empty();
        let delay = if waiting { Shortfall::HolderAway } else { Shortfall::Copying };
        let unreadable = shortfall::of_sources(file, cluster).filter(|_| present.is_empty());
        plan.shortfall = unreadable.or(plan.obstacle).or(Some(delay));
    }
    plan
}

/// Whether the copy on `leaving` may go, given the volumes whose copies stay. They must be on enough
/// nodes, on enough sites or at least on as many as with it, and on enough volumes unless it is being emptied.
pub fn may_drop(need: Need, leaving: &Volume, vouchers: &[&Volume]) -> bool {
    let others: Vec<_> = vouchers.iter().copied().filter(|it| it.id != leaving.id).collect();
    let site_stays = others.iter().any(|it| it.site == leaving.site);
    let volumes = others.iter().map(|it| it.id).collect::<BTreeSet<_>>().len();
    nodes(&others) >= need.copies.max(1).into()
        && (volumes >= need.volumes.into() || leaving.duty == Duty::Emptying)
        && (site_stays || sites(&others) >= need.sites.into())
}

impl Need {
    fn is_met_by(self, volumes: &[&Volume]) -> bool {
        nodes(volumes) >= self.copies.max(1).into() && sites(volumes) >= self.sites.into()
    }
}

fn nodes(volumes: &[&Volume]) -> usize {
    volumes.iter().map(|it| &it.node).collect::<BTreeSet<_>>().len()
}

fn sites(volumes: &[&Volume]) -> usize {
    volumes.iter().map(|it| &it.site).collect::<BTreeSet<_>>().len()
}

/// A past version never holds up an evacuation for want of nodes or sites.
fn need_in_history(file: &File, cluster: &Cluster) -> Need {
    let could_hold = |it: &&Volume| {
        let keeps = it.duty != Duty::Emptying && file.sound.contains(&it.id);
        it.presence > Presence::Lost && (it.duty == Duty::Open || keeps)
    };
    let possible = nodes(&cluster.volumes.iter().filter(could_hold).collect::<Vec<_>>());
    Need {
        copies: file.need.copies.min(possible.try_into().unwrap_or(u8::MAX)).max(1),
        sites: 1,
        ..file.need
    }
}

/// The copies to make now, and what stands in the way of any more that are needed.
fn fetches<'a>(
    file: &File,
    cluster: &'a Cluster,
    need: Need,
    holders: &[&Volume],
    mut covered: Vec<&'a Volume>,
) -> (Vec<(VolumeId, Purpose)>, Option<Shortfall>) {
    if let Some(obstacle) = shortfall::of_sources(file, cluster) {
        return (Vec::new(), (!need.is_met_by(&covered)).then_some(obstacle));
    }
    let mendable = |it: &&Volume| match it.refusal(file.size) {
        Some(Shortfall::Closed) => it.duty == Duty::Closed,
        refusal => refusal.is_none(),
    };
    let mended: Vec<_> = cluster.among(&file.damaged).filter(mendable).collect();
    let mut fetches: Vec<_> = mended.iter().map(|it| (it.id, Purpose::Repair)).collect();
    // A repair that has failed is tried again, but the file no longer waits for it.
    covered.extend(mended.iter().filter(|it| !file.failed.contains(&it.id)));
    let purpose = if need.is_met_by(holders) { Purpose::Evacuate } else { Purpose::Replica };
    while !need.is_met_by(&covered) {
        let wants_nodes = nodes(&covered) < need.copies.max(1).into();
        let adds_site = |it: &Volume| {
            sites(&covered) < need.sites.into() && covered.iter().all(|other| other.site != it.site)
        };
        let helps = |it: &&Volume| {
            let taken = file.leaving.contains(&it.id) || mended.iter().any(|other| other.id == it.id);
            !taken && covered.iter().all(|other| other.node != it.node) && (wants_nodes || adds_site(it))
        };
        let (mut fit, unfit): (Vec<_>, Vec<_>) =
            cluster.volumes.iter().filter(helps).partition(|it| it.refusal(file.size).is_none());
        narrow(&mut fit, |it| !file.failed.contains(&it.id));
        narrow(&mut fit, adds_site);
        let Some(best) = best(file, cluster, fit, &covered) else {
            let otherwise = if wants_nodes { Shortfall::TooFewNodes } else { Shortfall::TooFewSites };
            let refusals =
                unfit.iter().filter(|it| it.duty != Duty::Emptying).filter_map(|it| it.refusal(file.size));
            return (fetches, refusals.min().or(Some(otherwise)));
        };
        fetches.push((best.id, purpose));
        covered.push(best);
    }
    (fetches, None)
}

/// Keeps the preferred volumes, if there are any.
fn narrow(volumes: &mut Vec<&Volume>, preferred: impl Fn(&Volume) -> bool) {
    if volumes.iter().any(|it| preferred(it)) {
        volumes.retain(|it| preferred(it));
    }
}

/// The scorer chooses the node, and there the volume is the one that had the file, or else the emptiest.
fn best<'a>(
    file: &File,
    cluster: &Cluster,
    mut fit: Vec<&'a Volume>,
    covered: &[&Volume],
) -> Option<&'a Volume> {
    let familiar = |it: &Volume| file.familiar.contains(&it.id);
    fit.sort_by_key(|it| (&it.node, !familiar(it), Reverse(it.free), it.id));
    let by_node: Vec<_> = fit.chunk_by(|a, b| a.node == b.node).collect();
    let candidate = |volumes: &&[&Volume]| {
        let first = volumes[0];
        // A busy moment is no reason to take a file out of the folder that people know it in.
        let load = Load { degraded: first.load.degraded && !familiar(first), ..first.load };
        Candidate {
            locality: f64::from(familiar(first)),
            disk_free: volumes.iter().filter_map(|it| free_share(it.free, it.capacity)).reduce(f64::max),
            distance: cluster.latencies.to_nearest(&first.node, covered.iter().map(|it| &it.node)),
            ..Candidate::new(first.node.clone(), load)
        }
    };
    let winner = rank(&cluster.weights, by_node.iter().map(candidate).collect()).into_iter().next()?;
    fit.into_iter().find(|it| it.node == winner.node)
}

/// The copy that is missed least: one on a volume being emptied, else the newest on the fullest disk.
/// The oldest is where the file was first put, so it goes only if no other can.
fn surplus(file: &File, need: Need, holders: &[&Volume], staying: &[&Volume]) -> Option<VolumeId> {
    let age = |volume: &Volume| file.sound.iter().position(|id| *id == volume.id);
    let oldest = staying.first().map(|it| it.id);
    let tenths_free = |it: &Volume| it.free / (it.capacity / 10).max(1);
    let spare = holders.iter().filter(|it| it.duty != Duty::Closed && may_drop(need, it, staying));
    spare
        .min_by_key(|it| {
            (it.duty != Duty::Emptying, Some(it.id) == oldest, tenths_free(it), Reverse(age(it)))
        })
        .map(|it| it.id)
}
