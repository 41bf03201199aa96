//! The thread that does a volume's slow work: walking the folder, hashing, and the keeper's chores.
//! It moves no file of the user's and writes no version; what it learns goes to the keeper.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use covey_model::{Body, Content, DrivePath};
use tokio::sync::oneshot;

use crate::File;
use crate::decide::{Found, Seen};
use crate::disk::{self, Disk};
use crate::error::About;
use crate::keeper::Request;
use crate::ledger::Chore;
use crate::pass::News;
use crate::shared::Shared;
use crate::walk::Walk;
use crate::{ScanReport, Stage, VolumeError, digests, stage};

pub(crate) enum Order {
    /// Walk the whole volume.
    Rescan(Option<oneshot::Sender<ScanReport>>),
    /// Hash a copy that failed a read.
    Recheck(Body),
    /// The keeper has left new chores, or the volume is stopping.
    Chores,
}

pub(crate) struct Scanner {
    shared: Arc<Shared>,
    orders: Receiver<Order>,
    /// Callers who wait for the next rescan.
    waiting: Vec<oneshot::Sender<ScanReport>>,
    rescan_at: Instant,
    chores_at: Option<Instant>,
}

impl Scanner {
    pub(crate) fn new(shared: Arc<Shared>, orders: Receiver<Order>) -> Self {
        Self { shared, orders, waiting: Vec::new(), rescan_at: Instant::now(), chores_at: None }
    }

    pub(crate) fn run(mut self) {
        while !self.shared.is_stopping() {
            if self.rescan_at <= Instant::now() {
                self.rescan();
            }
            let due = self.chores_at.map_or(self.rescan_at, |at| at.min(self.rescan_at));
            let order = match self.orders.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Disconnected) => return,
                order => order.ok(),
            };
            self.attend(order).unwrap_or_else(|error| self.shared.note_failure(&error));
        }
    }

    /// Takes the orders and does the chores, whether they are due or not.
    pub(crate) fn step(&mut self) {
        self.attend(Some(Order::Chores)).unwrap_or_else(|error| self.shared.note_failure(&error));
    }

    /// Takes the orders that have come in, and does the chores if they are due.
    fn attend(&mut self, order: Option<Order>) -> Result<(), VolumeError> {
        self.take_orders(order)?;
        if self.chores_at.is_some_and(|at| at <= Instant::now()) { self.do_chores() } else { Ok(()) }
    }

    fn take_orders(&mut self, mut order: Option<Order>) -> Result<(), VolumeError> {
        while let Some(next) = order.take().or_else(|| self.orders.try_recv().ok()) {
            match next {
                Order::Rescan(caller) => {
                    self.waiting.retain(|caller| !caller.is_closed());
                    self.waiting.extend(caller);
                    self.rescan_at = Instant::now();
                }
                Order::Recheck(body) => {
                    self.recheck(body).unwrap_or_else(|error| self.shared.note_failure(&error))
                }
                Order::Chores => self.chores_at = Some(Instant::now()),
            }
        }
        if self.shared.is_stopping() { Err(VolumeError::Stopped) } else { Ok(()) }
    }

    pub(crate) fn rescan(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        self.rescan_at = Instant::now() + self.shared.timing.rescan;
        self.shared.report(|report| {
            *report = ScanReport { running: true, time: self.shared.now(), ..ScanReport::default() }
        });
        let outcome = self.scan();
        outcome.as_ref().err().inspect(|error| self.shared.note_failure(error));
        self.shared.report(|report| {
            (report.running, report.error) = (false, outcome.err().map(|error| error.to_string()));
            if report.adopted + report.attached + report.stale > 0 {
                let ScanReport { scanned, adopted, attached, stale, .. } = report;
                tracing::info!(folder = %self.shared.folder.display(), scanned, adopted, attached, stale, "scanned");
            }
            waiting.into_iter().for_each(|caller| _ = caller.send(report.clone()));
        });
    }

    /// New files come first, so that one that was renamed is found before its old name is missed.
    fn scan(&mut self) -> Result<(), VolumeError> {
        let shared = self.shared.clone();
        let Shared { index, ledger, timing, .. } = &*shared;
        let mut disk = self.shared.disk()?;
        let mut walk = Walk::new(&shared, &mut disk)?;
        let (mut restless, walked) = (false, index.read_blocking(|view| ledger.totals(view))?.walked);
        while let Some((path, found)) = walk.next()? {
            // The first walk is itself what most chores are waiting for.
            if walked { self.attend(None) } else { self.take_orders(None) }?;
            match found {
                Found::File(seen) => {
                    self.shared.report(|report| report.scanned += 1);
                    if index
                        .read_blocking(|view| ledger.line(view, &path))?
                        .is_none_or(|it| it.stat != seen.stat)
                    {
                        restless |= !self.examine(&mut disk, path)?;
                    }
                }
                _ if index.read_blocking(|view| view.slot(&path))?.is_blank() => {
                    self.visit(path, News::Folder)?
                }
                _ => {}
            }
        }
        if !walked {
            let ledger = *ledger;
            index.write_blocking(move |txn| ledger.set_walked(txn))?;
        }
        self.flush()?;
        if restless {
            self.shared.pause(timing.settle);
        }
        self.do_chores()?;
        self.find_vanished(&mut disk)?;
        stage::sweep(&mut disk, timing.upload_idle)?;
        self.flush()
    }

    fn find_vanished(&mut self, disk: &mut Disk) -> Result<(), VolumeError> {
        let shared = self.shared.clone();
        let Shared { index, ledger, .. } = &*shared;
        let mut after = DrivePath::root();
        loop {
            self.attend(None)?;
            let lines = index.read_blocking(|view| ledger.lines_after(view, &after))?;
            let Some((last, _)) = lines.last() else { return Ok(()) };
            after = last.clone();
            for (path, _) in lines {
                let place = index.read_blocking(|view| ledger.on_disk(view, &path))?;
                if !matches!(disk.look(&place), Ok(Found::File(_))) {
                    self.visit(path, News::None)?;
                }
            }
        }
    }

    fn do_chores(&mut self) -> Result<(), VolumeError> {
        let shared = self.shared.clone();
        let Shared { index, ledger, timing, .. } = &*shared;
        self.chores_at = Some(Instant::now() + timing.volume_refresh);
        let (mut after, mut restless) = (DrivePath::root(), false);
        loop {
            let chores = index.read_blocking(|view| ledger.chores_after(view, &after))?;
            let Some((last, _)) = chores.last() else { break };
            after = last.clone();
            let mut disk = self.shared.disk()?;
            for (path, chore) in chores {
                match chore {
                    Chore::Examine => restless |= !self.examine(&mut disk, path)?,
                    Chore::Duplicate(body) => {
                        self.duplicate(body).unwrap_or_else(|error| self.shared.note_failure(&error));
                        self.visit(path, News::None)?;
                    }
                    Chore::Revisit | Chore::Failed(_) => self.visit(path, News::None)?,
                }
            }
        }
        // What has failed waits for the next rescan, so that it does not keep the disk awake.
        self.chores_at = restless.then(|| Instant::now() + timing.settle);
        if after.is_root() { Ok(()) } else { self.flush() }
    }

    /// Hashes the file at `path` for the keeper. Returns false if it is still being written.
    fn examine(&self, disk: &mut Disk, path: DrivePath) -> Result<bool, VolumeError> {
        let shared = self.shared.clone();
        let Shared { index, ledger, timing, .. } = &*shared;
        let place = index.read_blocking(|view| ledger.on_disk(view, &path))?;
        let hashed = disk.look(&place).and_then(|found| match found {
            Found::File(seen) if seen.stat.modified.distance(self.shared.now()) < timing.settle => Ok(None),
            Found::File(_) => {
                Ok(self.hash(&disk.open_file(&place)?, disk)?.map(|(seen, it)| News::Hashed(seen, it)))
            }
            _ => Ok(Some(News::None)),
        });
        let news = match hashed {
            Err(VolumeError::Stopped) => return Err(VolumeError::Stopped),
            Err(error) => {
                self.shared.warn(error);
                Some(News::None)
            }
            Ok(news) => news,
        };
        self.visit(path, news.unwrap_or(News::None))?;
        Ok(news.is_some())
    }

    /// The file's content, unless it changed while it was read.
    fn hash(&self, file: &File, disk: &mut Disk) -> Result<Option<(Seen, Content)>, VolumeError> {
        let look = || file.look().about(&self.shared.folder, "");
        let Found::File(seen) = look()? else { return Ok(None) };
        let content = digests::hash_file(file, disk, |bytes| {
            self.shared.report(|report| report.hashed_bytes += u64::from(report.running) * bytes);
            if self.shared.is_stopping() { Err(VolumeError::Stopped) } else { Ok(()) }
        })?;
        Ok((look()? == Found::File(seen)).then_some((seen, content)))
    }

    fn recheck(&self, body: Body) -> Result<(), VolumeError> {
        let outcome = self.shared.locate(body).and_then(|(file, path)| {
            let Found::File(seen) = file.look().about(&self.shared.folder, "")? else { return Ok(()) };
            let news = match self.hash(&file, &mut self.shared.disk()?) {
                Ok(hashed) => hashed.map_or(News::None, |(seen, content)| News::Hashed(seen, content)),
                Err(VolumeError::Unreadable { .. }) => News::Unreadable(seen),
                Err(error) => return Err(error),
            };
            match (news, path) {
                (news, Some(path)) => self.visit(path, news),
                (News::None, None) => Ok(()),
                (News::Hashed(_, content), None) if content == body.content => Ok(()),
                (_, None) => self.shared.request(Request::SetAside(body, seen)),
            }
        });
        self.shared.suspects.lock().remove(&body);
        outcome
    }

    fn duplicate(&self, body: Body) -> Result<(), VolumeError> {
        let mut disk = self.shared.disk()?;
        if disk.look(&disk::staged(&body))? != Found::Nothing {
            return Ok(());
        }
        let mut reader = crate::Reader::located(&self.shared, body)?;
        let stage = Stage::create(disk, body.content.size)?;
        let copy = |number| reader.chunk(number).and_then(|(chunk, hash)| stage.write(number, &chunk, hash));
        (0..body.content.chunk_count()).try_for_each(copy).inspect_err(|_| stage.discard())?;
        stage.finish(&body, self.shared.now())
    }

    fn visit(&self, path: DrivePath, news: News) -> Result<(), VolumeError> {
        self.shared.request(Request::Visit(path, news, None))
    }

    fn flush(&self) -> Result<(), VolumeError> {
        self.shared.ask(Request::Flush)
    }
}
