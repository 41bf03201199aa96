//! What an owner and a worker tell each other about a run. All of it is sealed under the lent workspace's
//! content keys, so a relay can neither read nor make up any of it.

use std::time::Duration;

use covey_directory::{Ending, Hash, Order, Report, Rid, RunRef, Sealed, limits, pack, unpack};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::snapshot::{ContentKeys, Frames, Id};
use crate::{Error, Name};

/// The files of a [`Transcript`], in [`RECORD`](crate::snapshot::RECORD).
pub(crate) const OUTPUT: &str = "output.json";
pub(crate) const ERROR: &str = "error.txt";
pub(crate) const LOG: &str = "log.txt";
pub(crate) const CALLS: &str = "calls.jsonl";

/// A packed [`Script`].
pub(crate) const MAX_SCRIPT_BYTES: usize = 2 << 20;
const SCRIPT_PADDING: usize = 4 << 10;

/// With this, padding and the seal, an outcome fits its place in the directory.
const MAX_REASON_BYTES: usize = 700;
const PADDING: usize = 768;
const _: () = assert!(MAX_REASON_BYTES + 8 <= PADDING && PADDING + 64 <= limits::OUTCOME_BYTES);

/// What is to be run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Script {
    /// For people.
    pub name: Name,
    /// The name of its file, for messages.
    pub file: String,
    /// The source.
    pub text: String,
    /// JSON.
    pub args: Option<String>,
    /// Paths in the workspace, for the script to make of what it will.
    pub inputs: Vec<String>,
    /// How long it may take.
    pub timeout: Duration,
}

/// What came of running a script.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transcript {
    /// JSON, or why there is none. The first line of that stands for the rest.
    pub output: Result<String, String>,
    /// Lines of text.
    pub log: String,
    /// A line of JSON for each.
    pub calls: String,
}

/// An order's payload. It is bound to one revision, worker and incarnation, so it cannot be shown to another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Brief {
    /// The script's.
    pub(crate) name: Name,
    pub(crate) frame: Rid,
    /// The only snapshot that it may run on.
    pub(crate) head: Hash,
    /// The device that ordered it.
    pub(crate) owner: Name,
    pub(crate) worker: String,
}

impl Script {
    pub(crate) fn store(&self, run: &str, keys: &ContentKeys, store: &dyn Frames) -> Result<Rid, Error> {
        if pack(self).len() > MAX_SCRIPT_BYTES - SCRIPT_PADDING {
            return Err(Error::ScriptTooLong);
        }
        let (frame, sealed) = (Rid(rand::random()), seal(keys, &Self::context(run), self, SCRIPT_PADDING)?);
        store.put(frame, sealed.0.into()).map_err(crate::snapshot::Error::Store)?;
        Ok(frame)
    }

    pub(crate) fn fetch(
        run: &str,
        frame: Rid,
        keys: &ContentKeys,
        store: &dyn Frames,
    ) -> Result<Self, Error> {
        let sealed = store.get(frame, 0..MAX_SCRIPT_BYTES as u64).map_err(crate::snapshot::Error::Store)?;
        open(keys, &Self::context(run), &sealed).ok_or(Error::Forged("a script"))
    }

    fn context(run: &str) -> Vec<u8> {
        pack(&("covey script 1", run))
    }
}

impl Brief {
    pub(crate) fn seal(&self, run: &RunRef, keys: &ContentKeys) -> Result<Sealed, Error> {
        seal(keys, &Self::context(run), self, PADDING)
    }

    pub(crate) fn of(order: &Order, keys: &ContentKeys) -> Result<Self, Error> {
        open(keys, &Self::context(&order.run), &order.payload.0).ok_or(Error::Forged("a run"))
    }

    fn context(run: &RunRef) -> Vec<u8> {
        pack(&("covey order 1", run))
    }
}

/// A report whose outcome is `reason`, cut to fit, and vouches for the rest.
pub(crate) fn report(
    run: &RunRef,
    head: Hash,
    ending: Ending,
    reason: &str,
    keys: &ContentKeys,
) -> Result<Report, Error> {
    let reason = &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)];
    Ok(Report { head, ending, outcome: seal(keys, &outcome_context(run, head, ending), &reason, PADDING)? })
}

/// The reason in a report, if a holder of the keys made it.
pub(crate) fn reason(run: &RunRef, report: &Report, keys: &ContentKeys) -> Option<String> {
    open(keys, &outcome_context(run, report.head, report.ending), &report.outcome.0)
}

fn outcome_context(run: &RunRef, head: Hash, ending: Ending) -> Vec<u8> {
    pack(&("covey outcome 1", run, head, ending))
}

/// The writer's token of the one snapshot that a run saves.
pub(crate) fn writer(run: &str) -> Id {
    Id(blake3::derive_key("covey run 1 writer token", run.as_bytes()))
}

fn seal(keys: &ContentKeys, context: &[u8], value: &impl Serialize, padding: usize) -> Result<Sealed, Error> {
    let mut plain = pack(value);
    plain.resize(plain.len().next_multiple_of(padding), 0);
    Ok(Sealed(keys.runs().seal(context, &plain)?))
}

fn open<T: DeserializeOwned>(keys: &ContentKeys, context: &[u8], sealed: &[u8]) -> Option<T> {
    unpack(&keys.runs().open(context, sealed)?).ok()
}
