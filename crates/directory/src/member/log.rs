//! The entries since the last compaction, in memory, as Raft reads them.

use std::cell::Cell;
use std::collections::VecDeque;

use bytes::Bytes;
use raft::eraftpb::{ConfState, Entry, EntryType, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// What an entry takes in memory beyond its payload.
const ENTRY_OVERHEAD: usize = 128;

/// A place in the log. Of two, the later is the greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) term: u64,
    pub(super) index: u64,
}

/// An entry as it is stored and sent: its term, whether it changes the seating, and its payload.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record(pub(super) u64, bool, ByteBuf);

impl Record {
    pub(super) fn of(entry: &Entry) -> Self {
        Self(entry.term, is_seating(entry), ByteBuf::from(payload(entry)))
    }

    pub(super) fn into_entry(self, index: u64) -> Entry {
        let Self(term, is_seating, payload) = self;
        let (entry, payload) = (Entry { term, index, ..Entry::default() }, Bytes::from(payload.into_vec()));
        match is_seating {
            true => Entry { entry_type: EntryType::EntryConfChangeV2, context: payload, ..entry },
            false => Entry { data: payload, ..entry },
        }
    }
}

pub(super) fn is_seating(entry: &Entry) -> bool {
    entry.entry_type == EntryType::EntryConfChangeV2
}

/// A change of seating is read from its context, so no protobuf that came from outside is ever decoded.
pub(super) fn payload(entry: &Entry) -> &[u8] {
    if is_seating(entry) { &entry.context } else { &entry.data }
}

fn weight(entry: &Entry) -> usize {
    ENTRY_OVERHEAD + payload(entry).len()
}

pub(super) struct Log {
    initial: RaftState,
    /// The last entry that is no longer kept.
    base: Position,
    entries: VecDeque<Entry>,
    bytes: usize,
    /// The snapshot for members that lag behind `base`, while one is being fetched.
    pub(super) offered: Option<Snapshot>,
    /// Whether Raft has asked for one that was not there.
    pub(super) wants_snapshot: Cell<bool>,
}

impl Log {
    pub(super) fn new(hard_state: HardState, conf_state: ConfState, base: Position) -> Self {
        let initial = RaftState { hard_state, conf_state };
        Self {
            initial,
            base,
            entries: VecDeque::new(),
            bytes: 0,
            offered: None,
            wants_snapshot: Cell::new(false),
        }
    }

    pub(super) fn last(&self) -> Position {
        self.entries.back().map_or(self.base, |entry| Position { term: entry.term, index: entry.index })
    }

    /// The entries after `index`.
    pub(super) fn after(&self, index: u64) -> impl Iterator<Item = &Entry> {
        self.entries.iter().skip(index.saturating_sub(self.base.index) as usize)
    }

    /// Adds an entry, in place of any from its index on.
    pub(super) fn push(&mut self, entry: Entry) {
        while let Some(dropped) = self.entries.pop_back_if(|last| last.index >= entry.index) {
            self.bytes -= weight(&dropped);
        }
        self.bytes += weight(&entry);
        self.entries.push_back(entry);
    }

    /// Once it holds twice `keep` bytes, drops entries up to `through` until it holds that many.
    /// Returns the new base.
    pub(super) fn trim(&mut self, keep: usize, through: u64) -> Option<Position> {
        let before = self.base;
        let target = if self.bytes > 2 * keep { keep } else { usize::MAX };
        while self.bytes > target
            && let Some(dropped) = self.entries.pop_front_if(|first| first.index <= through)
        {
            self.bytes -= weight(&dropped);
            self.base = Position { term: dropped.term, index: dropped.index };
        }
        (self.base != before).then_some(self.base)
    }

    /// Forgets every entry.
    pub(super) fn restart_at(&mut self, base: Position) {
        (self.base, self.entries, self.bytes, self.offered) = (base, VecDeque::new(), 0, None);
    }

    pub(super) fn offered_index(&self) -> Option<u64> {
        self.offered.as_ref().map(|snapshot| snapshot.get_metadata().index)
    }
}

impl raft::Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(self.initial.clone())
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.base.index {
            return Err(StorageError::Compacted.into());
        }
        let (limit, mut taken) = (max_size.into().unwrap_or(u64::MAX), 0);
        let fits = |entry: &&Entry| {
            taken += weight(entry) as u64;
            entry.index == low || taken <= limit
        };
        Ok(self.after(low - 1).take((high - low) as usize).take_while(fits).cloned().collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.checked_sub(self.base.index) {
            None => Err(StorageError::Compacted.into()),
            Some(0) => Ok(self.base.term),
            Some(_) => {
                self.after(index - 1).next().map(|entry| entry.term).ok_or(StorageError::Unavailable.into())
            }
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last().index)
    }

    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        self.wants_snapshot.set(self.offered.is_none());
        self.offered.clone().ok_or(StorageError::SnapshotTemporarilyUnavailable.into())
    }
}
