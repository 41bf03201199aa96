//! Staying within reach: this node's tunnel, its guests', and the URLs that have stopped working.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use covey_acn::{CallError, Request, Route, Tunnel};
use covey_model::NodeId;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::pace::PUSH_WAIT;
use crate::{Liveness, Membership, host};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const REMEMBERED_CUTS: usize = 2;

/// Who refused a tunnel or broke one at once, and when. They get another chance after a while.
type Refusals = HashMap<NodeId, Instant>;

/// Why this node's tunnel is not what it should be.
#[derive(Debug, Clone, Default)]
pub struct TunnelTrouble {
    /// Why the latest attempt to open one failed.
    pub error: Option<CallError>,
    /// How long each of the last few lasted, if it broke although its host stayed up.
    pub cut_after: Vec<Duration>,
}

impl Membership {
    /// What has gone wrong with this node's tunnel lately.
    pub fn tunnel_trouble(&self) -> TunnelTrouble {
        self.0.tunnel_trouble.lock().clone()
    }

    /// Keeps a tunnel open for as long as one is needed.
    pub(super) async fn keep_tunnel(self) {
        let (mut refusals, mut pause) = (Refusals::new(), FIRST_PAUSE);
        let mut broken: Option<(NodeId, Duration)> = None;
        loop {
            let host = self.until(|| self.best_host(None, &refusals)).await;
            let (began, opened) = (Instant::now(), self.transport().open_tunnel(&host).await);
            let before = broken.take().filter(|(former, _)| *former == host && opened.is_ok());
            self.note_attempt(opened.as_ref().err(), before.map(|(_, lasted)| lasted));
            if let Ok(tunnel) = opened {
                let broke = self.be_guest(&host, tunnel, &mut refusals).await;
                broken = broke.then(|| (host.clone(), began.elapsed()));
                if !broke || began.elapsed() > pause * 2 {
                    pause = FIRST_PAUSE;
                    continue;
                }
            }
            self.note_refusal(host, &mut refusals);
            sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = (pause * 2).min(self.0.timing.heartbeat);
        }
    }

    /// Serves the tunnel until it breaks, which gives true, or is no longer the one to have.
    async fn be_guest(&self, host: &NodeId, tunnel: Tunnel, refusals: &mut Refusals) -> bool {
        self.observe(|live| live.local.tunnel_host = Some(host.clone()));
        let broke = tokio::select! {
            () = tunnel.serve(self.server().clone()) => true,
            () = self.until_replaced(host, refusals) => false,
        };
        self.observe(|live| live.local.tunnel_host = None);
        broke
    }

    /// A better host is tried first, so that one that takes no tunnels does not cost the one that works.
    async fn until_replaced(&self, host: &NodeId, refusals: &mut Refusals) {
        loop {
            let other = || Some(self.best_host(Some(host), refusals)).filter(|it| it.as_ref() != Some(host));
            let Some(better) = self.until(other).await else { return };
            if self.transport().try_tunnel(&better).await.is_ok() {
                return;
            }
            self.note_refusal(better, refusals);
            sleep(self.0.timing.heartbeat).await;
        }
    }

    fn best_host(&self, current: Option<&NodeId>, refusals: &Refusals) -> Option<NodeId> {
        let recent = refusals.iter().filter(|(_, at)| at.elapsed() < self.0.timing.online_window);
        let refused = recent.map(|(host, _)| host.clone()).collect();
        host::choose(&self.roster(), current, &refused).map(|host| host.id.clone())
    }

    fn note_refusal(&self, host: NodeId, refusals: &mut Refusals) {
        // If the host has removed this node or never heard of it, a heartbeat puts that right.
        self.0.pacers.wake(&host);
        refusals.retain(|host, _| self.roster().member(host).is_some());
        refusals.insert(host, Instant::now());
    }

    fn note_attempt(&self, error: Option<&CallError>, cut_after: Option<Duration>) {
        let mut trouble = self.0.tunnel_trouble.lock();
        if let (Some(error), None) = (error, &trouble.error) {
            tracing::info!(%error, "cannot open a tunnel");
        }
        trouble.error = error.cloned();
        match cut_after {
            Some(lasted) => trouble.cut_after.insert(0, lasted),
            None => trouble.cut_after.clear(),
        }
        trouble.cut_after.truncate(REMEMBERED_CUTS);
    }

    /// Waits for a roster in which `probe` finds something. Heartbeats change it often enough.
    async fn until<T>(&self, probe: impl Fn() -> Option<T>) -> T {
        let mut rosters = self.watch();
        loop {
            if let Some(found) = probe() {
                return found;
            }
            _ = rosters.changed().await;
        }
    }

    /// Gives a node without a URL a moment to become callable.
    pub(super) async fn await_tunnel(&self) {
        let roster = self.roster();
        let hosts = roster.peers().filter(|peer| peer.url.is_some() && peer.liveness == Liveness::Online);
        if roster.local().url.is_none() && hosts.count() > 0 {
            _ = timeout(PUSH_WAIT, self.until(|| self.roster().local().tunnel_host.clone())).await;
        }
    }

    /// Tells the peers at once whom they can reach through this node.
    pub(super) async fn announce_guests(self) {
        let mut guests = self.transport().guests();
        while guests.changed().await.is_ok() {
            let present = guests.borrow_and_update().clone();
            present.iter().for_each(|guest| self.transport().forgive(guest, &Route::Tunnel));
            self.beat_now();
        }
    }

    /// Tries again the URLs that have failed. A peer that lives and stays out of reach is told so.
    pub(super) async fn recheck_urls(self) {
        loop {
            let roster = self.roster();
            let with_url = roster.peers().filter(|peer| peer.url.is_some());
            join_all(with_url.map(|peer| self.recheck_url(&peer.id, peer.liveness))).await;
            _ = timeout(self.0.timing.heartbeat, self.0.url_failed.notified()).await;
        }
    }

    async fn recheck_url(&self, peer: &NodeId, liveness: Liveness) {
        let ping = Request::post("ping", Bytes::new()).timeout(self.0.timing.connect_timeout * 2);
        let fails = liveness == Liveness::Online
            && self.transport().has_failed(peer, &Route::Direct)
            && self.transport().call_directly(peer, ping).await.is_err_and(|error| error.is_silence());
        let failed =
            self.observe(|live| Some(std::mem::replace(&mut live.peer(peer)?.is_out_of_reach, fails)));
        if failed == Some(!fails) {
            self.0.pacers.wake(peer);
        }
    }
}
