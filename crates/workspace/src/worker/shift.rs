//! One incarnation of a worker, from its registration until it is stopped or shut out.
//!
//! The calling thread works through the runs, one at a time. A second one, the keeper, listens to the directory,
//! renews the worker's availability and lease, and stops a script whose run is no longer the worker's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use covey_directory::{Code, Hash, RunRef, RunStatus, limits};
use parking_lot::Mutex;

use super::attempt::{is_fenced_out, read};
use super::{Activity, Executor, STATE, Worker};
use crate::snapshot::ContentKeys;
use crate::{Error, Stopper};

const RENEWAL: Duration = Duration::from_millis(limits::RENEWAL);

/// Between rounds while there is no socket, or the last one failed.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Shift<'a> {
    pub(super) worker: &'a Worker,
    pub(super) incarnation: u64,
    /// By lent cell.
    pub(super) keys: BTreeMap<String, ContentKeys>,
    pub(super) tell: &'a (dyn Fn(Activity) + Sync),
    held: Mutex<Option<Held>>,
    complaint: Mutex<String>,
    /// It is to begin no further run.
    is_draining: AtomicBool,
    /// One of the two threads has ended.
    is_over: AtomicBool,
}

/// The run that is being worked on.
#[derive(Clone)]
struct Held {
    run: RunRef,
    fence: u64,
    is_lost: bool,
}

/// Tells the other thread that this one has ended, however it did.
struct Leaving<'a>(&'a Shift<'a>, &'a Stopper);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
        self.1.stop();
    }
}

impl Worker {
    /// Registers anew, reports the runs that were interrupted, and does those that it is given. It outlasts
    /// outages. Once stopped, it ends with the run that it is on.
    pub fn serve(
        &self,
        executor: &dyn Executor,
        stopper: &Stopper,
        tell: &(dyn Fn(Activity) + Sync),
    ) -> Result<(), Error> {
        let _lock =
            self.home.try_lock(STATE)?.ok_or_else(|| Error::WorkerBusy(self.home.path().to_owned()))?;
        self.clear_work()?;
        let shift = &self.register(tell)?;
        tell(Activity::Serving(shift.incarnation));
        std::thread::scope(|scope| {
            let (wake, woken) = sync_channel(1);
            let keeper = scope.spawn(move || {
                let _leaving = Leaving(shift, stopper);
                shift.keep(stopper, &wake)
            });
            let leaving = Leaving(shift, stopper);
            shift.labour(executor, &woken);
            drop(leaving);
            keeper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub(crate) fn register<'a>(&'a self, tell: &'a (dyn Fn(Activity) + Sync)) -> Result<Shift<'a>, Error> {
        let enrollment = self.enrollment()?;
        let (keys, incarnation) = (self.keys(&enrollment)?, enrollment.worker.incarnation.saturating_add(1));
        self.directory.register(incarnation, Hash(rand::random()), Vec::new())?;
        if enrollment.worker.draining {
            self.directory.drain(incarnation, false)?;
        }
        self.directory.beat(incarnation)?;
        let (held, complaint, is_draining, is_over) = Default::default();
        Ok(Shift { worker: self, incarnation, keys, tell, held, complaint, is_draining, is_over })
    }
}

impl Shift<'_> {
    /// Has the keeper look after a run that was claimed.
    pub(super) fn hold(&self, run: &RunRef, fence: u64) {
        *self.held.lock() = Some(Held { run: run.clone(), fence, is_lost: false });
    }

    pub(super) fn let_go(&self) {
        *self.held.lock() = None;
    }

    /// Whether the run that is held is known to be this worker's no longer.
    pub(super) fn is_stopped(&self) -> bool {
        self.is_over.load(SeqCst) || self.held.lock().as_ref().is_some_and(|held| held.is_lost)
    }

    pub(super) fn complain(&self, error: Error) {
        let text = error.to_string();
        if std::mem::replace(&mut *self.complaint.lock(), text.clone()) != text {
            (self.tell)(Activity::Trouble(error));
        }
    }

    fn is_ending(&self) -> bool {
        self.is_draining.load(SeqCst) || self.is_over.load(SeqCst)
    }

    fn labour(&self, executor: &dyn Executor, woken: &Receiver<()>) {
        while !self.is_ending() {
            let is_clear = self.work_through(executor);
            let _either_way = woken.recv_timeout(if is_clear { RENEWAL } else { RETRY });
        }
    }

    /// Tries each of its runs, the oldest first, and says whether none needs another try.
    pub(crate) fn work_through(&self, executor: &dyn Executor) -> bool {
        let Ok((runs, now)) = self.worker.directory.runs() else { return false };
        let due = runs.iter().rev().take_while(|_| !self.is_ending()).filter(|run| {
            let may_claim = run.order.run.incarnation == self.incarnation && run.order.expires > now;
            may_claim || run.status == RunStatus::Claimed
        });
        let failures = due.filter_map(|run| self.attempt(&run.order.run, executor).err());
        failures.map(|error| self.complain(error)).count() == 0
    }

    /// The keeper. An error ends the shift.
    fn keep(&self, alarm: &Stopper, wake: &SyncSender<()>) -> Result<(), Error> {
        let (directory, mut renewed) = (&self.worker.directory, Instant::now());
        let (mut socket, mut sockets) = (None, 0);
        loop {
            if socket.is_none() {
                sockets += 1;
                socket = directory.watch(&[], alarm.ear(sockets)).ok();
            }
            let next = match self.round(&mut renewed) {
                Err(error @ (Error::Dismissed(_) | Error::Superseded)) => return Err(error),
                Err(error) => {
                    self.complain(error);
                    Instant::now() + RETRY
                }
                Ok(()) if socket.is_none() => Instant::now() + RETRY,
                Ok(()) => renewed + RENEWAL,
            };
            let _awake_already = wake.try_send(());
            let news = alarm.wait(next);
            if self.is_over.load(SeqCst) {
                return Ok(());
            } else if news.must_stop && !self.is_draining.swap(true, SeqCst) {
                // Unheard, it is offline a little later.
                let _drained = directory.drain(self.incarnation, true);
                let _awake_already = wake.try_send(());
            }
            if socket.take_if(|_| news.closed == Some(sockets)).is_some() {
                // A relay that closes each socket at once must not be flooded.
                std::thread::sleep(RETRY / 10);
            }
        }
    }

    fn round(&self, renewed: &mut Instant) -> Result<(), Error> {
        let (directory, enrollment) = (&self.worker.directory, self.worker.enrollment()?);
        if enrollment.worker.incarnation != self.incarnation {
            return Err(Error::Superseded);
        }
        // This machine's own clock stands still while it sleeps.
        let silence = Duration::from_millis(enrollment.now.saturating_sub(enrollment.worker.seen_at));
        let is_due = renewed.elapsed().max(silence) >= RENEWAL;
        let held = self.held.lock().clone();
        if let Some(Held { run, fence, .. }) = held {
            let renew = |_| if is_due { directory.heartbeat(&run.cell, fence).map(drop) } else { Ok(()) };
            match read(self.worker, &run).and_then(renew) {
                Err(error) if is_fenced_out(&error) => {
                    self.held
                        .lock()
                        .iter_mut()
                        .filter(|held| held.run == run)
                        .for_each(|held| held.is_lost = true);
                }
                // An earlier incarnation's run is held only to report it.
                Err(error) if error.is(Code::Conflict) => {}
                kept => kept?,
            }
        }
        if is_due {
            directory.beat(self.incarnation)?;
            *renewed = Instant::now();
        }
        Ok(())
    }
}
