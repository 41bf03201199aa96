//! Saving folders as they change, and keeping their leases.
//!
//! Events only say when to look. What is saved comes from a scan, and who holds a lease from a reading.

mod alarm;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use covey_directory::{Cell, Code, Hold, Lease, limits};
use notify::RecommendedWatcher;

use self::alarm::News;
pub use self::alarm::Stopper;
use super::{Report, Saving};
use crate::{Device, Error, Name, Socket};

/// A folder is saved once it has been still for this long, or has waited for the longer time.
const STILL: Duration = Duration::from_millis(750);
const LONGEST_WAIT: Duration = Duration::from_secs(15);

const RENEWAL: Duration = Duration::from_millis(limits::RENEWAL);

/// Between scans of a folder of which no change was heard, as on a network disk.
const RESCAN: Duration = Duration::from_secs(300);

/// After a failure, doubling up to [`RENEWAL`].
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// What a watch has to tell.
#[derive(Debug)]
pub enum Happening {
    /// The folder is saved and held, and is watched from now on.
    Watching(Report),
    /// At the start of a watch without names: a folder of this device that it leaves out.
    Skipped(Name, PathBuf, Unwatched),
    /// A change was saved.
    Saved(Report),
    /// Another command of this device released the workspace, which is no longer watched.
    Released(Name),
    /// Another device took one, which is no longer watched. The last such error ends the watch.
    Lost(Error),
    /// Something failed and will be tried again. A failure that repeats is told once.
    Trouble(Error),
    /// The system tells of no changes in this folder, so it is scanned with each renewal.
    Blind(PathBuf, String),
}

/// Why a folder is not watched.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the variants are")]
pub enum Unwatched {
    #[error("{0} has taken it; `covey workspace take` brings it back, and keeps what is unsaved here")]
    Taken(String),
    #[error("it was released; `covey workspace take` holds it again")]
    Released,
    #[error("your devices have no such workspace any more; `covey workspace create` makes one of it")]
    Unknown,
}

struct Watched {
    folder: PathBuf,
    fence: u64,
    eye: Option<RecommendedWatcher>,
    is_announced: bool,
    /// When to save it, and how far further changes can put that off.
    due: Instant,
    latest: Option<Instant>,
    retry: Retry,
}

struct Watch<'a, T> {
    device: &'a mut Device,
    /// Empty for whatever the device holds.
    names: &'a [Name],
    alarm: &'a Stopper,
    tell: T,
    watched: BTreeMap<Name, Watched>,
    socket: Option<(Vec<Hold>, Socket)>,
    sockets: u64,
    review_due: Instant,
    review_retry: Retry,
    lost: Option<Error>,
}

#[derive(Default)]
struct Retry {
    pause: Duration,
    told: String,
}

impl Retry {
    /// When to try again, and the error unless it has been told.
    fn after(&mut self, error: Error) -> (Instant, Option<Happening>) {
        self.pause = (self.pause * 2).clamp(FIRST_RETRY, RENEWAL);
        let is_news = std::mem::replace(&mut self.told, error.to_string()) != self.told;
        (Instant::now() + self.pause, is_news.then_some(Happening::Trouble(error)))
    }
}

impl Device {
    /// Watches these workspaces, or with no names all that the device holds, until it is stopped or has
    /// none left. It outlasts outages and follows a rotation.
    pub fn watch<E: From<Error>>(
        &mut self,
        names: &[Name],
        stopper: &Stopper,
        tell: impl FnMut(Happening) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut watch = Watch {
            device: self,
            names,
            alarm: stopper,
            tell,
            watched: BTreeMap::new(),
            socket: None,
            sockets: 0,
            review_due: Instant::now(),
            review_retry: Retry::default(),
            lost: None,
        };
        watch.begin()?;
        watch.run()
    }
}

impl<E: From<Error>, T: FnMut(Happening) -> Result<(), E>> Watch<'_, T> {
    fn begin(&mut self) -> Result<(), E> {
        for name in self.names {
            // This takes the lease if it is free, and refuses what no retry would mend.
            let (_lock, workspace) = self.device.lock_workspace(name)?;
            let (report, fence) = self.device.save_locked(workspace, Saving::default())?;
            self.watched.insert(name.clone(), Watched::new(report.folder, fence));
        }
        self.review()?;
        if self.names.is_empty() {
            self.skipped()?.into_iter().try_for_each(&mut self.tell)?;
        }
        if self.watched.is_empty() { Err(Error::NothingHeld.into()) } else { Ok(()) }
    }

    /// Their owner would take them for saved.
    fn skipped(&self) -> Result<Vec<Happening>, Error> {
        let (device, mut skipped) = (&*self.device, Vec::new());
        let (listing, mut bindings) = (device.directory.listing()?, device.home.bindings()?);
        bindings.sort_by(|a, b| a.name.cmp(&b.name));
        for binding in &bindings {
            let (id, folder) = (device.state.keys.cell(&binding.name), binding.folder());
            let cell = listing.cells.iter().find(|it| it.id == id && it.shelf == binding.shelf);
            let is_watched = self.watched.get(&binding.name).is_some_and(|it| it.folder == folder);
            let why = match cell.map(|cell| (cell, device.state.keys.title(cell))) {
                Some((cell, _)) if is_watched || cell.archived => continue,
                Some((cell, Some(title))) => match title.owner(cell.lease).unwrap_or(cell.lease.device) {
                    last if last == device.id() => Unwatched::Released,
                    last => Unwatched::Taken(device.name_of(last)),
                },
                _ => Unwatched::Unknown,
            };
            skipped.push(Happening::Skipped(binding.name.clone(), folder.to_owned(), why));
        }
        Ok(skipped)
    }

    fn run(&mut self) -> Result<(), E> {
        while !self.watched.is_empty() {
            let deadline = self.watched.values().map(|it| it.due).fold(self.review_due, Instant::min);
            let news = self.alarm.wait(deadline);
            if news.must_stop {
                return self.finish();
            }
            self.note(&news);
            if self.review_due <= Instant::now() {
                self.review_or_retry()?;
            }
            let due = self.watched.iter().filter(|(_, it)| it.due <= Instant::now());
            for name in Vec::from_iter(due.map(|(name, _)| name.clone())) {
                self.save_or_retry(&name)?;
            }
        }
        self.lost.take().map_or(Ok(()), |error| Err(error.into()))
    }

    /// The last change may not have been heard of yet, so every folder is saved.
    fn finish(&mut self) -> Result<(), E> {
        self.device.follow()?;
        let mut failure = None;
        for name in Vec::from_iter(self.watched.keys().cloned()) {
            match self.save(&name) {
                Ok(happening) => happening.map_or(Ok(()), &mut self.tell)?,
                Err(error) => {
                    failure.replace(error).map(Happening::Trouble).map_or(Ok(()), &mut self.tell)?
                }
            }
        }
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    fn note(&mut self, news: &News) {
        for watched in self.watched.values_mut() {
            if let Some(&at) = news.changed.get(&watched.folder) {
                watched.due = (at + STILL).min(*watched.latest.get_or_insert(at + LONGEST_WAIT));
            }
        }
        if news.closed == Some(self.sockets) {
            self.socket = None;
            self.review_due = self.review_due.min(Instant::now() + FIRST_RETRY);
        }
        if news.has_notice {
            self.review_due = Instant::now();
        }
    }

    fn review_or_retry(&mut self) -> Result<(), E> {
        match self.review() {
            Ok(()) => self.review_retry = Retry::default(),
            Err(error) if is_final(&error) => return Err(error.into()),
            Err(error) => {
                let trouble;
                (self.review_due, trouble) = self.review_retry.after(error);
                trouble.map_or(Ok(()), &mut self.tell)?;
            }
        }
        Ok(())
    }

    /// Reads who holds what, renews what the socket does not, and opens that if need be.
    fn review(&mut self) -> Result<(), Error> {
        let identity = self.device.identity();
        let rotation = self.device.follow()?;
        if rotation.by.is_some() || rotation.departure.is_some() {
            // The socket stays open, and tells of the rotation's end.
            self.device.require_active()?;
        }
        self.socket.take_if(|_| self.device.identity() != identity);
        let (device, mut holds) = (&*self.device, Vec::new());
        let (listing, bindings) = (device.directory.listing()?, device.home.bindings()?);
        let is_unbound = |cell: &Cell| bindings.iter().all(|it| device.state.keys.cell(&it.name) != cell.id);
        // A create or a take has the lease a moment before it notes its folder, and no notice tells of that.
        let is_arriving = self.names.is_empty()
            && listing.cells.iter().any(|cell| {
                let Lease { device: holder, expires, .. } = cell.lease;
                holder == device.id()
                    && expires > listing.now + limits::LEASE - limits::RENEWAL
                    && is_unbound(cell)
            });
        for binding in &bindings {
            let id = device.state.keys.cell(&binding.name);
            let Some(cell) = listing.cells.iter().find(|it| it.id == id && it.shelf == binding.shelf) else {
                continue;
            };
            let Lease { fence, expires, .. } = cell.lease;
            let is_held = cell.lease.device == device.id() && expires != 0;
            let owner = device.state.keys.title(cell).and_then(|title| title.owner(cell.lease));
            if self.names.is_empty() && owner == Some(device.id()) && !cell.archived {
                let folder = binding.folder().to_owned();
                self.watched.entry(binding.name.clone()).or_insert_with(|| Watched::new(folder, fence));
            }
            let Some(watched) = self.watched.get_mut(&binding.name) else { continue };
            if !is_held || watched.fence != fence {
                // A save finds out what became of it.
                watched.due = watched.due.min(Instant::now());
            } else if expires < listing.now + limits::LEASE / 2 {
                device.directory.heartbeat(&id, fence)?;
            }
            holds.extend(is_held.then_some(Hold { cell: id, fence }));
        }
        holds.truncate(limits::BATCH);
        self.review_due = Instant::now() + if is_arriving { FIRST_RETRY } else { RENEWAL };
        if self.socket.as_ref().is_none_or(|(held, _)| *held != holds) {
            self.sockets += 1;
            // Where a proxy lets no socket through, the renewals above do its work.
            self.socket =
                device.directory.watch(&holds, self.alarm.ear(self.sockets)).ok().map(|it| (holds, it));
        }
        Ok(())
    }

    fn save_or_retry(&mut self, name: &Name) -> Result<(), E> {
        let happening = match self.look_at(name)?.save(name) {
            Err(error) if is_final(&error) => return Err(error.into()),
            Err(error @ (Error::Displaced { .. } | Error::NotHere(_))) => {
                self.watched.remove(name);
                self.review_due = Instant::now();
                if self.watched.is_empty() {
                    self.lost = Some(error);
                    return Ok(());
                }
                Some(Happening::Lost(error))
            }
            Err(error) => self.watched.get_mut(name).and_then(|watched| {
                let trouble;
                (watched.due, trouble) = watched.retry.after(error);
                // The folder may come back as another, which the old watch does not see.
                (watched.eye, watched.latest) = (None, None);
                trouble
            }),
            Ok(happening) => happening,
        };
        happening.map_or(Ok(()), &mut self.tell)
    }

    /// Begins to listen before the scan, so that no change falls between the two.
    fn look_at(&mut self, name: &Name) -> Result<&mut Self, E> {
        if let Some(watched) = self.watched.get_mut(name).filter(|it| it.eye.is_none() && it.folder.is_dir())
        {
            match self.alarm.eye(&watched.folder) {
                Ok(eye) => watched.eye = Some(eye),
                Err(_) if watched.is_announced => {}
                Err(cause) => (self.tell)(Happening::Blind(watched.folder.clone(), cause.to_string()))?,
            }
        }
        Ok(self)
    }

    fn save(&mut self, name: &Name) -> Result<Option<Happening>, Error> {
        let (_lock, workspace) = self.device.lock_workspace(name)?;
        if workspace.owner.is_none() && workspace.cell.lease.device == self.device.id() {
            self.watched.remove(name);
            self.review_due = Instant::now();
            return Ok(Some(Happening::Released(name.clone())));
        }
        let (report, fence) = self.device.save_locked(workspace, Saving::default())?;
        let Some(watched) = self.watched.get_mut(name) else { return Ok(None) };
        if watched.folder != report.folder {
            *watched = Watched::new(report.folder.clone(), fence);
            return Ok(report.changed.then_some(Happening::Saved(report)));
        }
        watched.due = Instant::now() + if watched.eye.is_some() { RESCAN } else { RENEWAL };
        (watched.fence, watched.latest, watched.retry) = (fence, None, Retry::default());
        Ok(match std::mem::replace(&mut watched.is_announced, true) {
            false => Some(Happening::Watching(report)),
            true => report.changed.then_some(Happening::Saved(report)),
        })
    }
}

impl Watched {
    fn new(folder: PathBuf, fence: u64) -> Self {
        let (due, retry) = (Instant::now(), Retry::default());
        Self { folder, fence, eye: None, is_announced: false, due, latest: None, retry }
    }
}

/// Whether the device can do nothing more under this identity.
fn is_final(error: &Error) -> bool {
    matches!(error, Error::LeftBehind { .. } | Error::IdentityGone | Error::NoIdentity(_))
        || matches!(error.code(), Some(Code::Revoked | Code::Unauthorized))
}
