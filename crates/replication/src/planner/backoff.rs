//! When a file whose task has failed is tried again. It is told the time.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use covey_model::{Body, VolumeId};
use tokio::time::Instant;

/// Failures remembered one by one. The rest are found again by a later sweep.
const MAX_FILES: usize = 10_000;

const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// The longest pause grows by one `Timing::plan` for this many failing files, or attempts on one of them,
/// and up to this many. So however many files fail, trying them again is a trickle.
const FILES_PER_STEP: usize = 256;
const ATTEMPTS_PER_STEP: u32 = 16;
const MAX_STEPS: u32 = 60;

/// A failure is worth a line in the log once it has happened this often.
pub(super) const NOTABLE_ATTEMPTS: u32 = 8;

#[derive(Default)]
struct Record {
    attempts: u32,
    /// None while the file is being tried again.
    due: Option<Instant>,
    failed_on: Vec<VolumeId>,
}

pub(super) struct Backoff {
    step: Duration,
    records: HashMap<Body, Record>,
    timers: BTreeSet<(Instant, Body)>,
}

impl Backoff {
    pub(super) fn new(step: Duration) -> Self {
        Self { step, records: HashMap::new(), timers: BTreeSet::new() }
    }

    /// Notes a failure and says how many there have been; none if there is no room to remember it.
    pub(super) fn fail(&mut self, body: Body, volume: VolumeId, now: Instant) -> Option<u32> {
        if self.records.len() >= MAX_FILES && !self.records.contains_key(&body) {
            return None;
        }
        let attempts = self.attempts(&body);
        let pause =
            FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(attempts)).min(self.longest_pause(attempts));
        let record = self.records.entry(body).or_default();
        if let Some(earlier) = record.due.replace(now + pause) {
            self.timers.remove(&(earlier, body));
        }
        self.timers.insert((now + pause, body));
        // Once every volume has failed they are all tried again, the latest failure last.
        if record.failed_on.contains(&volume) {
            record.failed_on.clear();
        }
        record.failed_on.push(volume);
        record.attempts = attempts.saturating_add(1);
        Some(record.attempts)
    }

    pub(super) fn longest_pause(&self, attempts: u32) -> Duration {
        let steps = (attempts / ATTEMPTS_PER_STEP).max((self.records.len() / FILES_PER_STEP) as u32);
        self.step * steps.clamp(1, MAX_STEPS)
    }

    pub(super) fn attempts(&self, body: &Body) -> u32 {
        self.records.get(body).map_or(0, |record| record.attempts)
    }

    pub(super) fn failed_on(&self, body: &Body) -> Vec<VolumeId> {
        self.records.get(body).map(|record| record.failed_on.clone()).unwrap_or_default()
    }

    pub(super) fn is_resting(&self, body: &Body) -> bool {
        self.records.get(body).is_some_and(|record| record.due.is_some())
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn take_due(&mut self, now: Instant, limit: usize) -> Vec<Body> {
        let mut bodies = Vec::new();
        while bodies.len() < limit
            && self.next_due().is_some_and(|due| due <= now)
            && let Some((_, body)) = self.timers.pop_first()
        {
            self.records.entry(body).or_default().due = None;
            bodies.push(body);
        }
        bodies
    }

    /// Forgets the failures of a file that has nothing left to do.
    pub(super) fn forgive(&mut self, body: &Body) {
        if !self.is_resting(body) {
            self.records.remove(body);
        }
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(self.step);
    }
}

#[cfg(test)]
mod tests {
    use covey_model::Content;

    use super::*;

    const VOLUME: VolumeId = VolumeId::from_bytes([1; 16]);
    const MINUTE: Duration = Duration::from_secs(60);

    /// How many tries `files` that always fail get in each of four hours.
    fn tries_by_hour(files: i64) -> [usize; 4] {
        let (mut backoff, start, content) = (Backoff::new(MINUTE), Instant::now(), Content::of(b""));
        let remembered = (0..files).filter_map(|born| backoff.fail(Body { content, born }, VOLUME, start));
        assert_eq!(remembered.count(), MAX_FILES.min(files as usize));
        let mut tries = [0; 4];
        while let Some(now) = backoff.next_due().filter(|due| *due < start + 240 * MINUTE) {
            for body in backoff.take_due(now, 100) {
                assert!(!backoff.is_resting(&body));
                tries[((now - start).as_secs() / 3600) as usize] += 1;
                backoff.fail(body, VOLUME, now);
            }
        }
        tries
    }

    #[test]
    fn failures_are_tried_ever_less_often_but_never_given_up() {
        let [first, .., last] = tries_by_hour(1);
        assert!((30..60).contains(&first) && (1..15).contains(&last), "{first} {last}");
        let [.., last] = tries_by_hour(30_000);
        assert!((MAX_FILES..=2 * MAX_FILES).contains(&last), "{last}");
    }
}
