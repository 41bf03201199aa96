//! Events. They ride in the change that caused them, so they reach every node exactly as the change does:
//! once, durably, and never ahead of what they tell of. The log is their only store, and each reader
//! follows it at its own pace.

use covey_model::{Body, DrivePath, Event, FileId, Principal, VolumeId};

use crate::codec::{decode, encode, pack};
use crate::row::{Dot, Kind, Row, State, Value, WriterId};
use crate::view::blob;
use crate::{CopyState, Fate, IndexError, Slot, Txn, Version, View};

/// No node has a position for this writer, so what is logged under it stays on this node.
const LOCAL: WriterId = WriterId(0);

/// A page ends once this much of the log has been read.
const PAGE_BYTES: usize = 128 << 10;

/// An event in this node's log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Logged {
    /// The same on every node that has the event.
    pub id: String,
    /// The place of its change in this node's log.
    pub place: i64,
    /// What happened.
    pub event: Event,
}

/// A stretch of the log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EventPage {
    /// Its events, in the order in which this node learned of them.
    pub events: Vec<Logged>,
    /// The last place that it covers.
    pub end: i64,
    /// Whether the log had already dropped changes that were asked for.
    pub missed: bool,
}

impl View<'_> {
    /// The events of the next few changes after the place `after`.
    pub fn events_after(&self, after: i64) -> Result<EventPage, IndexError> {
        let sql = "SELECT place, writer, counter, rows FROM log WHERE place > ?1 ORDER BY place";
        let mut statement = self.db().prepare_cached(sql)?;
        let mut changes = statement.query([after])?;
        let (mut page, mut bytes) = (EventPage { events: Vec::new(), end: after, missed: false }, 0);
        while bytes < PAGE_BYTES {
            let Some(change) = changes.next()? else {
                page.end = self.head()?.logged;
                break;
            };
            let (place, writer, counter): (i64, i64, i64) = (change.get(0)?, change.get(1)?, change.get(2)?);
            page.missed |= place - 1 != page.end;
            (page.end, bytes) = (place, bytes + blob(change, 3)?.len());
            for (number, event) in events_in(decode(blob(change, 3)?)?).into_iter().enumerate() {
                page.events.push(Logged { id: format!("{writer:016x}-{counter}-{number}"), place, event });
            }
        }
        Ok(page)
    }
}

fn events_in(mut rows: Vec<Row>) -> Vec<Event> {
    match rows.pop() {
        Some(Row { kind: Kind::EVENTS, state: State::Latest(value), .. }) => {
            decode(&value.payload).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

fn row_of(events: &[Event]) -> Row {
    let value = Value { stamp: 0, writer: LOCAL, payload: encode(&events) };
    Row { kind: Kind::EVENTS, key: Vec::new(), state: State::Latest(value) }
}

impl Txn<'_> {
    /// Names the user whose change this is, for the events that follow.
    pub fn act_as(&mut self, who: &Principal) {
        self.actor = Some(who.clone());
    }

    /// An event of this node, time and user, unless the index raises none.
    pub fn event(&self, kind: &str) -> Option<Event> {
        let event = Event::new(kind, self.author.node.clone()?, self.now);
        Some(self.actor.iter().fold(event, Event::by))
    }

    /// Logs an event with this change, for every node.
    pub fn raise(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Logs an event for this node alone.
    pub fn raise_locally(&mut self, event: Event) -> Result<(), IndexError> {
        self.append(Dot { writer: LOCAL, counter: self.next_place() }, &pack(&[row_of(&[event])]))
    }

    /// A folder counts as put only so that its rename can be recognised.
    pub(crate) fn take_events(&mut self) -> Option<Row> {
        let mut events = std::mem::take(&mut self.events);
        events.retain(|event| !event.kind.is_empty());
        (!events.is_empty()).then(|| row_of(&events))
    }

    pub(crate) fn note_put(&mut self, old: &Slot, new: &Version) {
        let kind = if new.body.is_some() && old.body() != new.body { Event::CREATED } else { "" };
        self.note(kind, old.path(), new.id, None);
    }

    /// A rename is a put, and then the removal of the same id from where it was.
    pub(crate) fn note_removal(&mut self, old: &Slot, fate: Fate) {
        let Some(id) = old.siblings().first().map(|winner| winner.version.id) else { return };
        match (fate, self.events.last_mut()) {
            (Fate::Moved, Some(put)) if put.subject == Some(id.to_string()) && put.from.is_none() => {
                (put.kind, put.from) = (Event::RENAMED.to_owned(), Some(old.path().clone()));
            }
            _ => self.note(Event::REMOVED, old.path(), id, None),
        }
    }

    /// A copy that leaves as surplus, or whose file is no longer shown, is no news.
    pub(crate) fn note_copy(
        &mut self,
        body: &Body,
        volume: VolumeId,
        was: CopyState,
        now: CopyState,
    ) -> Result<(), IndexError> {
        let kind = match (was, now) {
            _ if self.author.node.is_none() => return Ok(()),
            (CopyState::Gone | CopyState::Damaged, CopyState::Held) => "replica.verified",
            (_, CopyState::Damaged) | (CopyState::Held, CopyState::Gone) => "replica.stale",
            _ => return Ok(()),
        };
        for path in self.paths_of(body)? {
            if let Some(id) = self.slot(&path)?.file().map(|file| file.id) {
                self.note(kind, &path, id, Some(format!(r#"{{"volume":"{volume}"}}"#)));
            }
        }
        Ok(())
    }

    fn note(&mut self, kind: &str, path: &DrivePath, id: FileId, data: Option<String>) {
        if let Some(event) = self.event(kind).filter(|_| !path.is_in_frame_area()) {
            self.raise(Event { path: Some(path.clone()), subject: Some(id.to_string()), data, ..event });
        }
    }
}
