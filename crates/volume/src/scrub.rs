//! The thread that reads every byte of a volume again now and then, so that rot is found while a good
//! copy is still to be had. It works in passes and leaves the disk alone in between. Each pass takes its
//! share of the bodies that were checked longest ago, and all that could not wait for the next.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use covey_index::{CopyState, IndexError, View};
use covey_model::{Body, CHUNK_BYTES, ChunkHash, ChunkTree, DrivePath, Time};
use tokio::sync::oneshot;

use crate::checks::Check;
use crate::ledger::PAGE;
use crate::shared::Shared;
use crate::{File, VolumeError};

/// At most about this much is checked twice when a pass is cut short.
const COMMIT_BYTES: u64 = 256 << 20;

/// What came of checking copies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct VerifyReport {
    /// Copies looked at.
    pub checked: u64,
    /// Their size.
    pub bytes: u64,
    /// Those that are sound.
    pub verified: u64,
    /// Those that are damaged, changed, gone or out of reach.
    pub stale: u64,
    /// When the checking began.
    pub time: Time,
}

/// Someone's wish for a pass now, of about this many bytes.
pub(crate) struct Demand(pub(crate) u64, pub(crate) oneshot::Sender<Result<VerifyReport, VolumeError>>);

/// Runs until the volume stops; an empty demand makes it notice that.
pub(crate) fn run(shared: &Arc<Shared>, demands: &Receiver<Option<Demand>>) {
    let (mut next, mut failed) = (None, false);
    let is_held = || shared.routine_held.load(Ordering::Relaxed);
    while !shared.is_stopping() {
        let wait = if is_held() {
            shared.timing.volume_refresh
        } else if failed {
            shared.timing.scrub_pass.min(shared.timing.rescan)
        } else {
            until_next_pass(shared)
        };
        match next.take().map_or_else(|| demands.recv_timeout(wait), Ok) {
            Ok(Some(Demand(budget, caller))) => {
                let report = Scrub::on_demand(shared, budget, || caller.is_closed());
                let _caller_gone = caller.send(report);
            }
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) if is_held() || !(failed || until_next_pass(shared).is_zero()) => {
            }
            Err(RecvTimeoutError::Timeout) => {
                let outcome = Scrub::scheduled(shared, || {
                    next = demands.try_recv().ok();
                    next.is_some() || is_held()
                });
                failed = outcome.inspect_err(|error| shared.note_failure(error)).is_err();
            }
        }
    }
}

fn until_next_pass(shared: &Shared) -> Duration {
    let schedule = shared.index.read_blocking(|view| shared.ledger.schedule(view));
    shared
        .timing
        .scrub_pass
        .saturating_sub(schedule.map_or(Duration::ZERO, |it| it.passed.distance(shared.now())))
}

/// One pass.
pub(crate) struct Scrub<'a> {
    shared: &'a Shared,
    /// Whether it rests as long as it reads, to leave the disk to others.
    paced: bool,
    /// The size of all that there is to check.
    total: u64,
    /// Later than every check before this pass.
    stamp: Time,
    report: VerifyReport,
    uncommitted: Vec<(i64, Option<Time>)>,
}

impl<'a> Scrub<'a> {
    pub(crate) fn on_demand(
        shared: &'a Shared,
        budget: u64,
        give_way: impl FnMut() -> bool,
    ) -> Result<VerifyReport, VolumeError> {
        let mut scrub = Self::begin(shared, false)?;
        scrub.check_oldest(budget, Time::from_nanos(i64::MIN), give_way)?;
        Ok(scrub.report)
    }

    fn scheduled(shared: &'a Shared, give_way: impl FnMut() -> bool) -> Result<(), VolumeError> {
        let (mut scrub, timing) = (Self::begin(shared, true)?, shared.timing);
        // One pass is set aside for the wait until the next, and one for the time that it takes.
        let cycle = timing.scrub.saturating_sub(2 * timing.scrub_pass);
        let share = scrub.total as f64 * timing.scrub_pass.div_duration_f64(cycle.max(timing.scrub_pass));
        let (began, ledger) = (scrub.report.time, shared.ledger);
        if scrub.check_oldest(share as u64, began.minus(cycle), give_way)? {
            shared.index.write_blocking(move |txn| ledger.set_passed(txn, began))?;
            let VerifyReport { checked, bytes, stale, .. } = scrub.report;
            if checked > 0 {
                tracing::info!(folder = %shared.folder.display(), checked, bytes, stale, "scrubbed");
            }
        }
        Ok(())
    }

    /// Enrols what has arrived since the last pass.
    fn begin(shared: &'a Shared, paced: bool) -> Result<Self, VolumeError> {
        shared.flush()?;
        let (index, ledger, now) = (&shared.index, shared.ledger, shared.now());
        let since = index.read_blocking(|view| ledger.schedule(view))?.enrolled.min(now);
        let enrol = |births: Vec<i64>| {
            index.write_blocking(move |txn| ledger.enrol(txn, &births, since))?;
            shared.check_running()
        };
        let (mut after, mut total) = (i64::MIN, shared.status.lock().bytes);
        loop {
            let births = index.read_blocking(|view| ledger.unenrolled(view, after))?;
            let Some(last) = births.last() else { break };
            after = *last;
            enrol(births)?;
        }
        after = i64::MIN;
        while let (Some(last), bodies) =
            index.read_blocking(|view| history_after(shared, view, after, PAGE))?
        {
            after = last;
            total = bodies.iter().fold(total, |sum, body| sum.saturating_add(body.content.size));
            enrol(bodies.iter().map(|body| body.born).collect())?;
        }
        let (horizon, due) = (now.plus(shared.timing.scrub_pass), now.minus(shared.timing.scrub));
        let schedule = index.write_blocking(move |txn| {
            ledger.set_enrolled(txn, now, horizon, due)?;
            ledger.schedule(**txn)
        })?;
        let stamp = schedule.newest.max(now).plus(Duration::from_nanos(1));
        Ok(Self {
            shared,
            paced,
            total,
            stamp,
            report: VerifyReport { time: now, ..VerifyReport::default() },
            uncommitted: Vec::new(),
        })
    }

    /// Checks `budget` bytes, and more while they were last checked before `overdue`. Says whether it
    /// got to the end.
    fn check_oldest(
        &mut self,
        budget: u64,
        overdue: Time,
        mut give_way: impl FnMut() -> bool,
    ) -> Result<bool, VolumeError> {
        let (Shared { index, ledger, .. }, until) = (self.shared, self.stamp.minus(Duration::from_nanos(1)));
        let (mut after, mut committed) = (Check { time: Time::from_nanos(i64::MIN), born: i64::MIN }, 0);
        let mut check_all = || loop {
            let page = index.read_blocking(|view| ledger.checks_after(view, after, until))?;
            let Some(last) = page.last() else { return Ok(true) };
            after = *last;
            for check in page {
                if self.report.bytes >= budget && check.time > overdue {
                    return Ok(true);
                } else if give_way() {
                    return Ok(false);
                }
                self.check_born(check.born)?;
                if self.report.bytes - committed > COMMIT_BYTES || self.uncommitted.len() >= PAGE as usize {
                    committed = self.report.bytes;
                    self.commit()?;
                }
            }
        };
        let outcome: Result<_, VolumeError> = check_all();
        self.commit()?;
        self.shared.flush().and(outcome)
    }

    fn commit(&mut self) -> Result<(), VolumeError> {
        let (ledger, checks) = (self.shared.ledger, std::mem::take(&mut self.uncommitted));
        let schedule = self.shared.index.write_blocking(move |txn| {
            checks.into_iter().try_for_each(|(born, checked)| ledger.set_check(txn, born, checked))?;
            ledger.schedule(**txn)
        })?;
        self.shared.update(|status| status.oldest_check = schedule.oldest);
        Ok(())
    }

    /// A body that cannot be got at keeps its old date, which status then shows.
    fn check_born(&mut self, born: i64) -> Result<(), VolumeError> {
        let shared = self.shared;
        let bodies = shared.index.read_blocking(|view| {
            let (_, mut bodies) = history_after(shared, view, born.saturating_sub(1), 1)?;
            bodies.retain(|body| body.born == born);
            bodies.extend(shared.ledger.bodies_born(view, born)?);
            Ok::<_, IndexError>(bodies)
        })?;
        let mut reached = true;
        for body in &bodies {
            let sound = match self.check_body(*body) {
                Ok(sound) => sound,
                Err(VolumeError::NoCopy(_)) => false,
                Err(error @ (VolumeError::Io { .. } | VolumeError::Full(_))) => {
                    shared.warn(error);
                    reached = false;
                    false
                }
                Err(error) => return Err(error),
            };
            self.report.checked += 1;
            self.report.bytes = self.report.bytes.saturating_add(body.content.size);
            *(if sound { &mut self.report.verified } else { &mut self.report.stale }) += 1;
        }
        if reached {
            self.uncommitted.push((born, (!bodies.is_empty()).then(|| shared.now().max(self.stamp))));
        }
        Ok(())
    }

    fn check_body(&self, body: Body) -> Result<bool, VolumeError> {
        let shared = self.shared;
        let (file, at) = shared.locate(body)?;
        let mut sound = self.check_file(body, &file, at.clone())?;
        let lines = shared.index.read_blocking(|view| shared.ledger.lines_of(view, &body))?;
        // A file that was renamed in two ways at once is on the disk twice, and so may one that is in history too.
        let has_more = lines.len() > 1 || at.is_none();
        for (path, _) in lines.iter().filter(|(path, _)| has_more && Some(path) != at.as_ref()) {
            let mut disk = shared.disk()?;
            let place = shared.place_of(&mut disk, path)?;
            sound &= self.check_file(body, &disk.open_file(&place)?, Some(path.clone()))?;
        }
        Ok(sound)
    }

    fn check_file(&self, body: Body, file: &File, path: Option<DrivePath>) -> Result<bool, VolumeError> {
        let (mut tree, mut readable) =
            (ChunkTree::default(), file.size().is_ok_and(|it| it == body.content.size));
        // It is the disk that is on trial, and the cache has better things to hold.
        file.forget_cached();
        for offset in (0..body.content.size).step_by(CHUNK_BYTES) {
            let began = Instant::now();
            let Ok(chunk) = file.read_at(offset, CHUNK_BYTES) else {
                readable = false;
                break;
            };
            tree.push(ChunkHash::of(&chunk));
            if self.paced {
                self.shared.pause(began.elapsed());
            }
            self.shared.check_running()?;
        }
        file.forget_cached();
        let sound = readable && tree.finish().0 == body.content.root;
        // Damage can pass, as when a cable was loose.
        let state = self.shared.index.read_blocking(|view| view.copy_state(&body, self.shared.id))?;
        if !sound || state == CopyState::Damaged {
            self.shared.recheck(body, file, path)?;
        }
        Ok(sound)
    }
}

/// The next bodies of the drive's history that this volume has, and the birth to go on from.
fn history_after(
    shared: &Shared,
    view: View<'_>,
    born: i64,
    limit: u32,
) -> Result<(Option<i64>, BTreeSet<Body>), IndexError> {
    let (mut last, mut held) = (None, BTreeSet::new());
    for body in view.kept_after(born, limit)?.into_iter().filter_map(|(_, past)| past.version.body) {
        last = Some(body.born);
        if view.copy_state(&body, shared.id)? != CopyState::Gone {
            held.insert(body);
        }
    }
    Ok((last, held))
}
