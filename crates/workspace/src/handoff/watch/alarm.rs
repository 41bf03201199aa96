//! What wakes a watch: changes on disk, the socket, and a request to stop.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::{Condvar, Mutex};

use crate::Heard;
use crate::snapshot::{IGNORE_FILE, Rules};

/// What has happened since it was last looked at. It does not grow with the number of events.
#[derive(Default)]
pub(crate) struct News {
    /// When each folder last changed.
    pub(super) changed: BTreeMap<PathBuf, Instant>,
    pub(super) has_notice: bool,
    /// The number of the newest socket that has closed.
    pub(crate) closed: Option<u64>,
    pub(crate) must_stop: bool,
}

/// Ends a watch or a worker from another thread. A watch first saves what has changed, and a worker ends its run.
#[derive(Clone, Default)]
pub struct Stopper(Arc<(Mutex<Option<News>>, Condvar)>);

impl Stopper {
    /// Asks the watch to end, also if it has yet to begin.
    pub fn stop(&self) {
        self.ring(|news| news.must_stop = true);
    }

    /// Waits for news, until `deadline` at most.
    pub(crate) fn wait(&self, deadline: Instant) -> News {
        let mut news = self.0.0.lock();
        self.0.1.wait_while_until(&mut news, |news| news.is_none(), deadline);
        news.take().unwrap_or_default()
    }

    pub(crate) fn ear(&self, socket: u64) -> Box<dyn Fn(Heard) + Send> {
        let alarm = self.clone();
        Box::new(move |heard| match heard {
            Heard::Notice => alarm.ring(|news| news.has_notice = true),
            Heard::Closed => alarm.ring(|news| news.closed = news.closed.max(Some(socket))),
        })
    }

    /// Rings for each change in `folder` that its ignore file does not hide, until the result is dropped.
    pub(super) fn eye(&self, folder: &Path) -> notify::Result<RecommendedWatcher> {
        let (alarm, top, ignore_file) = (self.clone(), folder.to_owned(), folder.join(IGNORE_FILE));
        let mut rules = Rules::read(&ignore_file).ok();
        let see = move |event: notify::Result<Event>| {
            // An error or an overflow has no paths, and counts as a change.
            let paths = event.map(|event| event.paths).unwrap_or_default();
            if paths.is_empty() || paths.contains(&ignore_file) {
                rules = Rules::read(&ignore_file).ok();
            }
            let is_hidden = |path: &PathBuf| match (&rules, path.strip_prefix(&top)) {
                (Some(rules), Ok(place)) => rules.hides(place, path.is_dir() && !path.is_symlink()),
                _ => false,
            };
            if paths.is_empty() || !paths.iter().all(is_hidden) {
                alarm.ring(|news| _ = news.changed.insert(top.clone(), Instant::now()));
            }
        };
        let config = Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(see, config)?;
        watcher.watch(folder, RecursiveMode::Recursive)?;
        Ok(watcher)
    }

    fn ring(&self, note: impl FnOnce(&mut News)) {
        note(self.0.0.lock().get_or_insert_default());
        self.0.1.notify_one();
    }
}
