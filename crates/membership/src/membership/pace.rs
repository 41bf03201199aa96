//! When things happen: the tasks that run from [`Membership::open`] to [`Membership::stop`].

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use covey_acn::{NodeUrl, Peer};
use covey_model::NodeId;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::machine::Gauge;
use crate::{Liveness, Membership, MembershipError};

/// How long a change waits for the peers to hear of it. A slower one hears with a later heartbeat.
pub(super) const PUSH_WAIT: Duration = Duration::from_secs(2);

/// A task for each peer sends its heartbeats, so that one that is slow holds up no other.
#[derive(Default)]
pub(super) struct Pacers(Mutex<HashMap<NodeId, Pacer>>);

struct Pacer {
    wake: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Pacers {
    pub(super) fn wake(&self, peer: &NodeId) {
        if let Some(pacer) = self.0.lock().get(peer) {
            pacer.wake.notify_one();
        }
    }
}

impl Membership {
    /// Sends every peer a heartbeat soon. Calls that come close together share one.
    pub fn beat_now(&self) {
        self.0.pacers.0.lock().values().for_each(|pacer| pacer.wake.notify_one());
    }

    /// Brings the peers but `except` up to date, waiting briefly for those that are likely to answer.
    pub(super) async fn push(&self, except: Option<&NodeId>) {
        let roster = self.roster();
        let likely = roster.peers().filter(|peer| {
            Some(&peer.id) != except
                && peer.liveness != Liveness::Offline
                && !self.transport().is_failing(&peer.id)
        });
        if timeout(PUSH_WAIT, join_all(likely.map(|peer| self.beat(&peer.id)))).await.is_err() {
            self.beat_now();
        }
    }

    pub(super) fn start_tasks(&self, gauge: Gauge, data: PathBuf, former_url: Option<NodeUrl>) {
        self.spawn(self.clone().follow_roster());
        self.spawn(self.clone().sample_health(gauge, data));
        self.spawn(self.clone().keep_tunnel());
        self.spawn(self.clone().announce_guests());
        self.spawn(self.clone().recheck_urls());
        if former_url.is_some() && former_url != self.config().advertise_url {
            self.spawn(self.clone().watch_former_url(former_url));
        }
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        let task = self.0.stop.clone().run_until_cancelled_owned(task);
        self.0.tasks.spawn(async { task.await.unwrap_or_default() })
    }

    /// Keeps a pacer for each peer, logs new warnings, and publishes what the passing of time changes.
    async fn follow_roster(self) {
        let mut rosters = self.watch();
        let mut logged = Vec::new();
        loop {
            rosters.mark_unchanged();
            self.match_pacers();
            let warnings = self.lasting_warnings();
            for warning in warnings.iter().filter(|warning| !logged.contains(*warning)) {
                tracing::warn!("{warning}");
            }
            logged = warnings;
            let wait = self.observe(|live| live.next_change(Instant::now(), &self.0.timing));
            let _ = timeout(wait.unwrap_or(self.0.timing.offline_window), rosters.changed()).await;
        }
    }

    fn match_pacers(&self) {
        let roster = self.roster();
        let mut pacers = self.0.pacers.0.lock();
        pacers.retain(|peer, _| roster.member(peer).is_some());
        for peer in roster.peers() {
            pacers.entry(peer.id.clone()).or_insert_with(|| {
                let wake = Arc::new(Notify::new());
                let task = self.spawn(self.clone().pace(peer.id.clone(), wake.clone()));
                Pacer { wake, _task: AbortOnDropHandle::new(task) }
            });
        }
    }

    async fn pace(self, peer: NodeId, wake: Arc<Notify>) {
        loop {
            let due = tokio::time::Instant::now() + self.0.timing.heartbeat;
            self.beat(&peer).await;
            let _ = tokio::time::timeout_at(due, wake.notified()).await;
        }
    }

    async fn sample_health(self, gauge: Gauge, data: PathBuf) {
        let mut tools = (gauge, data);
        loop {
            sleep(self.0.timing.heartbeat).await;
            let sampled = self.0.tasks.spawn_blocking(move || (tools.0.sample(&tools.1), tools));
            let Ok((health, returned)) = sampled.await else { return };
            tools = returned;
            self.observe(|live| live.set_health(health, Instant::now()));
            // Takes back this node's record from a twin that has stopped. Otherwise it writes nothing.
            let _ = self.update(|_| Ok::<_, MembershipError>(())).await;
        }
    }

    /// A data folder that starts at a new URL was moved or copied. If copied, the original is still at the
    /// old URL. Asking there finds a clone even when there is no third node to notice it.
    async fn watch_former_url(self, url: Option<NodeUrl>) {
        let place = Peer { id: self.id().clone(), key: self.state().key.public(), url };
        while self.meet_twin(&place).await.is_some() {
            sleep(self.0.timing.heartbeat).await;
        }
    }
}
