//! One user's way through the events.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use covey_index::Index;
use covey_model::Principal;
use tokio::time::Instant;

use crate::audience::as_seen_by;
use crate::{EventError, EventView, Patterns};

const MAX_FEEDS: usize = 512;
const MAX_FEEDS_OF_ONE_USER: usize = 64;

/// How many changes back [`Start::Recent`] is.
const RECENT_CHANGES: i64 = 200;

/// Where a feed begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// With what happens next.
    Now,
    /// A few hundred changes back.
    Recent,
    /// After the [`Batch::next`] of an earlier feed on this node.
    After(i64),
}

/// The next events of a feed.
#[derive(Debug, Clone)]
pub struct Batch {
    /// The events.
    pub events: Vec<EventView>,
    /// Where a new feed would go on.
    pub next: i64,
    /// Whether the log had dropped events before these were read.
    pub missed: bool,
}

/// The events of some types that one user may know of.
pub struct Feed {
    index: Index,
    who: Principal,
    types: Patterns,
    place: i64,
    /// Whether the reader counts on hearing of all that came after `place`.
    is_resumed: bool,
    _seat: Arc<()>,
}

/// Counts each account's feeds, by the seats that they hold.
#[derive(Default)]
pub(crate) struct Seats(HashMap<Arc<str>, Weak<()>>);

impl Seats {
    pub(crate) fn take(&mut self, who: &Principal) -> Result<Arc<()>, EventError> {
        self.0.retain(|_, seats| seats.strong_count() > 0);
        let seat = self.0.get(&who.id).and_then(Weak::upgrade).unwrap_or_default();
        self.0.insert(who.id.clone(), Arc::downgrade(&seat));
        let is_free = Arc::strong_count(&seat) <= MAX_FEEDS_OF_ONE_USER
            && self.0.values().map(Weak::strong_count).sum::<usize>() <= MAX_FEEDS;
        is_free.then_some(seat).ok_or(EventError::TooManyFeeds)
    }
}

impl Feed {
    pub(crate) fn new(index: Index, who: Principal, types: Patterns, start: Start, seat: Arc<()>) -> Self {
        let end = index.committed().head.logged;
        let place = match start {
            Start::Now => end,
            Start::Recent => (end - RECENT_CHANGES).max(0),
            Start::After(place) => place.clamp(0, end),
        };
        Self { index, who, types, place, is_resumed: start != Start::Recent && place > 0, _seat: seat }
    }

    /// The next events, or none once `patience` has run out. Nothing is lost if this is cancelled.
    pub async fn next(&mut self, patience: Duration) -> Result<Batch, EventError> {
        let (deadline, mut commits, mut missed) = (Instant::now() + patience, self.index.watch(), false);
        loop {
            let after = self.place;
            let news = async { commits.wait_for(|it| it.head.logged > after).await.is_ok() };
            let has_news = tokio::time::timeout_at(deadline, news).await;
            if self.who.standing.has_lapsed() {
                return Err(EventError::Lapsed);
            } else if has_news.is_err() {
                return Ok(Batch { events: Vec::new(), next: after, missed });
            } else if has_news == Ok(false) {
                return Err(covey_index::IndexError::Closed.into());
            }
            let page = self.index.read(move |view| view.events_after(after)).await?;
            missed |= std::mem::replace(&mut self.is_resumed, true) && page.missed;
            self.place = page.end;
            let permissions = self.index.committed().permissions;
            let seen = page.events.into_iter().filter_map(|logged| {
                let event = as_seen_by(&self.who, &permissions, logged.event)?;
                self.types.matches(&event.kind).then(|| EventView::new(logged.id, event))
            });
            let events: Vec<_> = seen.collect();
            if !events.is_empty() {
                return Ok(Batch { events, next: self.place, missed });
            }
        }
    }
}
