//! What the watcher has heard of and the scanner has yet to look at. Paths are relative to the volume.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// With more paths waiting than this, a rescan is no dearer than looking at each.
const MAX_WAITING: usize = 50_000;

/// What happened to a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Happening {
    /// It was made or moved here; from this path, if that is on the volume too.
    Appeared(Option<PathBuf>),
    Written,
    /// Its writer closed it, or it has lost its name.
    Released,
    Touched,
}

/// Why the changes that are waiting are not all there were.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    /// They came too fast.
    Overflow,
    /// The folder or its marker was moved, removed or unmounted.
    Uprooted,
}

#[derive(Debug)]
pub(crate) struct Change {
    latest: Instant,
    pub(crate) appeared: bool,
    pub(crate) moved_from: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub(crate) struct Changes {
    waiting: BTreeMap<PathBuf, Change>,
    /// Files that were written and have not been closed since.
    open: BTreeMap<PathBuf, Instant>,
    pub(crate) gap: Option<Gap>,
}

impl Changes {
    /// Says whether the scanner must be woken.
    pub(crate) fn note(&mut self, place: &Path, happening: Happening, now: Instant) -> bool {
        match happening {
            Happening::Written if self.open.len() < MAX_WAITING => {
                _ = self.open.insert(place.to_owned(), now)
            }
            Happening::Released | Happening::Appeared(_) => _ = self.open.remove(place),
            Happening::Written | Happening::Touched => {}
        }
        if self.gap.is_some() || self.waiting.len() >= MAX_WAITING {
            return self.note_gap(Gap::Overflow);
        }
        let was_quiet = self.waiting.is_empty();
        let fresh = Change { latest: now, appeared: false, moved_from: None };
        let change = self.waiting.entry(place.to_owned()).or_insert(fresh);
        change.latest = now;
        if let Happening::Appeared(from) = happening {
            (change.appeared, change.moved_from) = (true, from.or(change.moved_from.take()));
        }
        was_quiet
    }

    /// Says whether the scanner must be woken.
    pub(crate) fn note_gap(&mut self, gap: Gap) -> bool {
        self.waiting.clear();
        let widest = self.gap.max(Some(gap));
        std::mem::replace(&mut self.gap, widest) != widest
    }

    /// Takes the paths at which nothing has happened for `rest`.
    pub(crate) fn take_rested(&mut self, now: Instant, rest: Duration) -> Vec<(PathBuf, Change)> {
        self.waiting.extract_if(.., |_, change| now.duration_since(change.latest) >= rest).collect()
    }

    /// When the path that has been quiet for longest last changed.
    pub(crate) fn quietest(&self) -> Option<Instant> {
        self.waiting.values().map(|change| change.latest).min()
    }

    pub(crate) fn is_open(&self, place: &Path) -> bool {
        self.open.contains_key(place)
    }

    /// Gives up waiting for writers that have been silent for `limit`.
    pub(crate) fn forget_writers(&mut self, now: Instant, limit: Duration) {
        self.open.retain(|_, latest| now.duration_since(*latest) < limit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REST: Duration = Duration::from_secs(2);

    #[test]
    fn a_path_is_handed_over_once_when_it_has_rested() {
        let (mut changes, start, file) = (Changes::default(), Instant::now(), Path::new("a"));
        assert!(changes.note(file, Happening::Appeared(None), start));
        assert!(!changes.note(file, Happening::Written, start + REST));
        assert!(changes.take_rested(start + REST, REST).is_empty() && changes.is_open(file));
        changes.note(file, Happening::Released, start + REST);
        let rested = changes.take_rested(start + 2 * REST, REST);
        assert!(matches!(&rested[..], [(_, Change { appeared: true, .. })]));
        assert!(changes.quietest().is_none() && !changes.is_open(file));
    }

    #[test]
    fn too_many_changes_become_one_gap() {
        let (mut changes, now) = (Changes::default(), Instant::now());
        let note = |number: &usize| changes.note(number.to_string().as_ref(), Happening::Written, now);
        assert_eq!((0..2 * MAX_WAITING).filter(note).collect::<Vec<_>>(), [0, MAX_WAITING]);
        assert_eq!(
            (changes.gap, changes.waiting.len(), changes.open.len()),
            (Some(Gap::Overflow), 0, MAX_WAITING)
        );
    }
}
