//! Runs the lease over the heartbeats.

use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_membership::{AdminState, Gossip, Liveness, Membership, Roster};
use covey_model::{NodeId, Timing};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::lease::{Claim, Lease};

/// This node's view of who leads. It takes part for as long as this lives.
pub struct Leadership {
    shared: Arc<Shared>,
    leader: watch::Receiver<Option<NodeId>>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    started: Instant,
    lease: Mutex<Lease>,
    heard: Notify,
}

#[derive(Serialize, Deserialize)]
struct News {
    claim: Claim,
    remaining_ms: u32,
}

impl Leadership {
    /// Starts listening for, claiming and renewing the lease.
    pub fn start(membership: Membership, timing: Timing) -> Self {
        let lease = Mutex::new(Lease::new(membership.id().clone(), timing, Duration::ZERO));
        let shared = Arc::new(Shared { started: Instant::now(), lease, heard: Notify::new() });
        membership.add_topic("lease", shared.clone());
        let (announce, leader) = watch::channel(None);
        let task = tokio::spawn(run(shared.clone(), membership, timing, announce));
        Self { shared, leader, _task: AbortOnDropHandle::new(task) }
    }

    /// The leader, while there is one.
    pub fn watch(&self) -> watch::Receiver<Option<NodeId>> {
        self.leader.clone()
    }

    /// The greatest claim heard of, and how much longer it holds.
    pub fn claim(&self) -> Option<(Claim, Duration)> {
        self.shared.claim()
    }
}

impl Shared {
    fn claim(&self) -> Option<(Claim, Duration)> {
        let lease = self.lease.lock();
        Some((lease.claim()?.clone(), lease.remaining(self.started.elapsed())))
    }
}

impl Gossip for Shared {
    fn tell(&self) -> serde_json::Value {
        let news = self.claim().map(|(claim, remaining)| News {
            claim,
            remaining_ms: remaining.as_millis().try_into().unwrap_or(u32::MAX),
        });
        serde_json::json!(news)
    }

    fn hear(&self, from: &NodeId, news: serde_json::Value) {
        if let Ok(News { claim, remaining_ms }) = serde_json::from_value(news) {
            let remaining = Duration::from_millis(remaining_ms.into());
            self.lease.lock().hear(from, claim, remaining, self.started.elapsed());
            self.heard.notify_one();
        }
    }
}

async fn run(
    shared: Arc<Shared>,
    membership: Membership,
    timing: Timing,
    announce: watch::Sender<Option<NodeId>>,
) {
    let mut rosters = membership.watch();
    let mut cluster = membership.roster().cluster.as_ref().map(|cluster| cluster.id);
    loop {
        let (roster, now) = (rosters.borrow_and_update().clone(), shared.started.elapsed());
        let (renewed, leader, due) = {
            let mut lease = shared.lease.lock();
            let current = roster.cluster.as_ref().map(|cluster| cluster.id);
            if std::mem::replace(&mut cluster, current) != current {
                *lease = Lease::new(membership.id().clone(), timing, now);
            }
            let renewed = cluster.is_some() && lease.tick(&succession(&roster), now);
            (renewed, lease.leader(now).cloned(), lease.next_tick(now))
        };
        if renewed {
            membership.beat_now();
        }
        announce.send_if_modified(|known| std::mem::replace(known, leader.clone()) != leader);
        tokio::select! {
            () = tokio::time::sleep(due.saturating_sub(now)) => {}
            () = shared.heard.notified() => {}
            changed = rosters.changed() => if changed.is_err() { return },
        }
    }
}

/// Working nodes before resting ones, then the longest-standing first.
fn succession(roster: &Roster) -> Vec<(NodeId, bool)> {
    let mut members: Vec<_> = roster.members.iter().collect();
    members.sort_by_key(|member| (member.admin_state != AdminState::Normal, member.joined, &member.id));
    members.iter().map(|member| (member.id.clone(), member.liveness == Liveness::Online)).collect()
}
