//! The judge. It is told what the users and the faults did, looks at every index and disk after each
//! step, and demands a reason for every version that comes or goes and for every last copy that goes.
//! It calls none of the rules that it judges.

mod bytes;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use covey_index::Dot;
use covey_model::{Body, Digest, DrivePath, Time};

use crate::disk::Listed;
use crate::node::Node;
use crate::world::Trace;

/// The promises, by their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Promise {
    Durable = 1,
    NoEditLost,
    Undoable,
    AbsenceIsNotIntent,
    BadBytesStop,
    LastCopyStays,
    PlainFiles,
    Converges,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Breach {
    pub(crate) promise: Promise,
    what: String,
}

impl Breach {
    pub(crate) fn new(promise: Promise, what: String) -> Self {
        Self { promise, what }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let promise = match self.promise {
            Promise::Durable => "acknowledged is durable",
            Promise::NoEditLost => "no edit is lost",
            Promise::Undoable => "deleted stays deleted, and can be undone",
            Promise::AbsenceIsNotIntent => "absence is never intent",
            Promise::BadBytesStop => "bad bytes stop where they are",
            Promise::LastCopyStays => "housekeeping never takes the last good copy",
            Promise::PlainFiles => "files stay plain files",
            Promise::Converges => "everything converges",
        };
        write!(f, "promise {} ({promise}) is broken: {}", self.promise as u8, self.what)
    }
}

/// Returns a breach of `promise` unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $promise:expr, $($what:tt)*) => {
        if !$holds {
            return Err($crate::oracle::Breach::new($promise, format!($($what)*)));
        }
    };
}
pub(crate) use ensure;

/// What a user did to one path through the drive.
pub(crate) enum Deed {
    Made {
        path: DrivePath,
        body: Body,
    },
    /// The user saw this body there, and deleted or replaced it or moved it on.
    Ended {
        path: DrivePath,
        seen: Body,
        moved: bool,
    },
}

/// Names one version of one path.
type Key = (DrivePath, Dot);

/// The true story of a version.
struct Record {
    body: Body,
    /// The change that made it.
    made: Dot,
    end: Option<End>,
    /// Whether its making or its end was known only to a database that has since been restored.
    forgotten: bool,
}

struct End {
    by: Dot,
    at: Duration,
    /// Whether it must still be possible to restore it.
    kept: bool,
}

/// What the oracle knows of one node.
#[derive(Default)]
struct Watch {
    /// How far the index's feed has been read.
    seq: i64,
    live: BTreeMap<Key, Body>,
    gone: BTreeSet<Key>,
    /// What a user has done here, which the next look at the index must show.
    deeds: Vec<Deed>,
    disk_changes: u64,
    listings: u64,
    files: Vec<Listed>,
    /// Files that were put on the disk by hand, each of which may become one version.
    placed: Vec<(String, Digest)>,
    /// The dates that files were given by hand.
    touched: Vec<Time>,
    /// Files that were edited, renamed or removed by hand.
    taken: Vec<(String, Digest)>,
    /// The plain files that the disk had when the database was restored.
    inherited: Vec<(String, Digest)>,
    /// Whether the ledger may have fallen behind the disk.
    interrupted: bool,
    restored: bool,
}

#[derive(Default)]
pub(crate) struct Oracle {
    now: Duration,
    nodes: Vec<Watch>,
    records: BTreeMap<Key, Record>,
    /// New bytes that were written by hand, and that the drive has yet to take in.
    unadopted: BTreeSet<Digest>,
    /// What rot has made, and of what.
    rotten: BTreeMap<Digest, Digest>,
    /// When a fault or a person last destroyed a copy of each content.
    harmed: BTreeMap<Digest, Duration>,
    last_restore: Option<Duration>,
    /// Since when a harm excuses what the present step destroys, and the promise that is broken otherwise.
    blame: Option<(Duration, Promise)>,
    breach: Option<Breach>,
}

impl Oracle {
    pub(crate) fn new(nodes: usize) -> Self {
        Self { nodes: (0..nodes).map(|_| Watch::default()).collect(), ..Self::default() }
    }

    pub(crate) fn begin_step(&mut self, now: Duration) {
        (self.now, self.blame) = (now, None);
    }

    pub(crate) fn observe(&mut self, at: usize, node: &Node, trace: &mut Trace) {
        let index = node.process.as_ref().map_or(Ok(()), |it| self.observe_index(at, &it.index, trace));
        if let Err(breach) = index.and(self.observe_disk(at, node, trace)) {
            self.report(breach);
        }
    }

    pub(crate) fn report(&mut self, breach: Breach) {
        self.breach.get_or_insert(breach);
    }

    pub(crate) fn end_step(&mut self) -> Result<(), Breach> {
        self.breach.take().map_or(Ok(()), Err)
    }
}
