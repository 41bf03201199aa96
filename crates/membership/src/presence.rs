//! What this process has seen of one peer. Never stored, and timed on the monotonic clock. No I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use covey_model::{NodeId, Time, Timing};
use serde::{Deserialize, Serialize};

use crate::{Health, Liveness, VolumeHealth};

/// A message from a process that has just died may arrive this long after its successor's first.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);
const MAX_RUNS: usize = 4;
/// The weight of the newest round trip in the latency.
const LATENCY_WEIGHT: f64 = 0.3;

/// Names the process that sent a heartbeat, and the heartbeat's place among its others.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pulse {
    pub(crate) run: u64,
    pub(crate) sequence: u64,
    pub(crate) age_millis: u64,
}

/// Which of two live processes with one key this is. The elder keeps the node's record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Twin {
    Elder,
    Younger,
}

/// How a heartbeat relates to those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// The first from this process.
    First,
    Next,
    /// A later one got here first.
    Overtaken,
}

#[derive(Debug)]
struct Run {
    latest: Pulse,
    first_heard: Instant,
    last_heard: Instant,
}

#[derive(Debug)]
pub(crate) struct Presence {
    /// Until the peer is heard, when this process learned of it.
    pub(crate) last_heard: Instant,
    pub(crate) last_seen: Option<Time>,
    pub(crate) latency: Option<Duration>,
    pub(crate) health: Health,
    pub(crate) volume_health: Vec<VolumeHealth>,
    /// Why the latest heartbeat to the peer failed.
    pub(crate) error: Option<String>,
    pub(crate) tunnel_host: Option<NodeId>,
    pub(crate) cannot_call_us: bool,
    pub(crate) is_out_of_reach: bool,
    /// In the order in which they were first heard.
    runs: Vec<Run>,
}

impl Presence {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            last_heard: now,
            last_seen: None,
            latency: None,
            health: Health::default(),
            volume_health: Vec::new(),
            error: None,
            tunnel_host: None,
            cannot_call_us: false,
            is_out_of_reach: false,
            runs: Vec::new(),
        }
    }

    pub(crate) fn hear(&mut self, pulse: Pulse, now: Instant, time: Time) -> Arrival {
        (self.last_heard, self.last_seen) = (now, Some(time));
        let Some(run) = self.runs.iter_mut().find(|run| run.latest.run == pulse.run) else {
            if self.runs.len() == MAX_RUNS {
                let quietest = self.runs.iter().min_by_key(|run| run.last_heard).map(|run| run.latest.run);
                self.runs.retain(|run| Some(run.latest.run) != quietest);
            }
            self.runs.push(Run { latest: pulse, first_heard: now, last_heard: now });
            return Arrival::First;
        };
        if pulse.sequence < run.latest.sequence {
            return Arrival::Overtaken;
        }
        (run.latest, run.last_heard) = (pulse, now);
        Arrival::Next
    }

    pub(crate) fn measure(&mut self, round_trip: Duration) {
        let blend = |mean: Duration| mean.mul_f64(1.0 - LATENCY_WEIGHT) + round_trip.mul_f64(LATENCY_WEIGHT);
        self.latency = Some(self.latency.map_or(round_trip, blend));
    }

    pub(crate) fn liveness(&self, now: Instant, timing: &Timing) -> Liveness {
        let silence = now.duration_since(self.last_heard);
        if silence >= timing.offline_window {
            Liveness::Offline
        } else if silence >= timing.online_window || self.last_seen.is_none() {
            Liveness::Unknown
        } else {
            Liveness::Online
        }
    }

    /// How long until silence alone changes the peer's liveness.
    pub(crate) fn next_change(&self, now: Instant, timing: &Timing) -> Option<Duration> {
        let silence = now.duration_since(self.last_heard);
        [timing.online_window, timing.offline_window]
            .into_iter()
            .find_map(|window| window.checked_sub(silence))
    }

    pub(crate) fn is_cloned(&self, now: Instant, timing: &Timing) -> bool {
        self.overlap(now, timing).is_some()
    }

    /// The two runs that hold the peer's key, or none.
    pub(crate) fn twins(&self, now: Instant, timing: &Timing) -> BTreeMap<u64, Twin> {
        let Some(mut runs) = self.overlap(now, timing) else { return BTreeMap::new() };
        runs.sort_by_key(|run| {
            Duration::from_millis(run.latest.age_millis) + now.duration_since(run.last_heard)
        });
        runs.map(|run| run.latest.run).into_iter().zip([Twin::Younger, Twin::Elder]).collect()
    }

    /// After a restart the old process falls silent. One that goes on beside the new one was cloned.
    fn overlap(&self, now: Instant, timing: &Timing) -> Option<[&Run; 2]> {
        let live =
            || self.runs.iter().filter(|run| now.duration_since(run.last_heard) < timing.online_window);
        live().enumerate().find_map(|(place, earlier)| {
            let outlived =
                |later: &&Run| earlier.last_heard.duration_since(later.first_heard) > STRAGGLER_GRACE;
            live().skip(place + 1).find(outlived).map(|later| [earlier, later])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |seconds| start + Duration::from_secs(seconds)
    }

    fn pulse(run: u64, age_seconds: u64) -> Pulse {
        Pulse { run, sequence: age_seconds, age_millis: age_seconds * 1000 }
    }

    #[test]
    fn silence_makes_a_peer_unknown_and_then_offline() {
        let (at, timing) = (clock(), Timing::default());
        let mut peer = Presence::new(at(0));
        assert_eq!(
            [0, 179, 180].map(|now| peer.liveness(at(now), &timing)),
            [Liveness::Unknown, Liveness::Unknown, Liveness::Offline]
        );
        assert_eq!(peer.hear(pulse(1, 5), at(200), Time::default()), Arrival::First);
        assert_eq!(peer.hear(pulse(1, 4), at(200), Time::default()), Arrival::Overtaken);
        assert_eq!(
            [244, 245, 380].map(|now| peer.liveness(at(now), &timing)),
            [Liveness::Online, Liveness::Unknown, Liveness::Offline]
        );
        assert_eq!(peer.next_change(at(300), &timing), Some(Duration::from_secs(80)));
    }

    #[test]
    fn restarts_are_not_clones_but_overlap_is() {
        let (at, timing) = (clock(), Timing::default());
        let mut peer = Presence::new(at(0));
        for run in 0..10 {
            peer.hear(pulse(run, 0), at(run * 2), Time::default());
            peer.hear(pulse(run.saturating_sub(1), 2), at(run * 2), Time::default());
            assert!(!peer.is_cloned(at(run * 2), &timing));
        }
        peer.hear(pulse(20, 0), at(30), Time::default());
        peer.hear(pulse(9, 17), at(35), Time::default());
        assert_eq!(peer.twins(at(35), &timing), [(9, Twin::Elder), (20, Twin::Younger)].into());
        peer.hear(pulse(9, 57), at(75), Time::default());
        assert!(!peer.is_cloned(at(75), &timing), "the copy has stopped");
    }
}
