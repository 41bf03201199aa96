//! Going over every file, those with the fewest copies first, and then over history.
//!
//! Sorting a million files would take memory, so a sweep makes passes. Each admits the files with at most
//! some number of copies, and notes the lowest number among those it left for the next. An index with
//! nothing to do takes one pass. A file that changes meanwhile moves past the sweep's end, into the feed.

use covey_index::IndexError;

use crate::subject::{PAGE, Reading, Subject};

#[derive(Clone, Copy)]
enum Place {
    Live(i64),
    History(i64),
}

#[derive(Clone, Copy)]
pub(super) struct Sweep {
    place: Place,
    end: i64,
    admitted: usize,
    next_pass: Option<usize>,
}

/// Some files, and where to go on if that was not the end.
type Page = (Vec<Subject>, Option<i64>);

impl Sweep {
    pub(super) fn of_everything(end: i64) -> Self {
        Self { place: Place::Live(0), end, admitted: 1, next_pass: None }
    }

    pub(super) fn of_history() -> Self {
        Self { place: Place::History(i64::MIN), end: 0, admitted: usize::MAX, next_pass: None }
    }

    pub(super) fn page(self, reading: Reading<'_>) -> Result<Page, IndexError> {
        match self.place {
            Place::Live(seq) => changed(reading, seq, self.end),
            Place::History(born) => reading.history_after(born),
        }
    }

    /// Whether it is the turn of a file with work to do and this many copies.
    pub(super) fn admits(&mut self, copies: usize) -> bool {
        if copies > self.admitted {
            self.next_pass = Some(self.next_pass.map_or(copies, |lowest| lowest.min(copies)));
        }
        copies <= self.admitted
    }

    pub(super) fn advance(self, next: Option<i64>) -> Option<Self> {
        match (self.place, next, self.next_pass) {
            (Place::Live(_), Some(seq), _) => Some(Self { place: Place::Live(seq), ..self }),
            (Place::Live(_), None, Some(admitted)) => {
                Some(Self { place: Place::Live(0), admitted, next_pass: None, ..self })
            }
            (Place::Live(_), None, None) => Some(Self::of_history()),
            (Place::History(_), born, _) => born.map(|born| Self { place: Place::History(born), ..self }),
        }
    }
}

/// A page of the files whose place in the feed is after `seq` and not after `end`.
pub(super) fn changed(reading: Reading<'_>, seq: i64, end: i64) -> Result<Page, IndexError> {
    let mut slots = reading.view.changed_since(seq, PAGE)?;
    slots.retain(|(seq, _)| *seq <= end);
    let files = slots.iter().filter_map(|(_, slot)| reading.live(slot).transpose());
    let files = files.map(|subject| reading.recall(subject?)).collect::<Result<_, _>>()?;
    Ok((files, slots.last().map(|(seq, _)| *seq)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pass_admits_the_fewest_copies_that_are_left() {
        let (mut left, mut passes) = (vec![3, usize::MAX, 1, 5, 0, 3], Vec::new());
        let mut next = Some(Sweep::of_everything(9));
        while let Some(mut sweep @ Sweep { place: Place::Live(_), .. }) = next {
            passes.push(left.extract_if(.., |copies| sweep.admits(*copies)).collect::<Vec<_>>());
            next = sweep.advance(None);
        }
        assert_eq!(passes, [vec![1, 0], vec![3, 3], vec![5], vec![usize::MAX]]);
        assert!(next.is_some_and(|history| history.advance(None).is_none()));
    }
}
