//! From a method, path and query to what is asked.

use std::ops::Range;

use http::request::Parts;
use serde::Deserialize;

use crate::id::is_plain;
use crate::limits::{BATCH, ID_BYTES, WORD_BYTES};
use crate::wire::Stored;
use crate::{Applicant, Code, DeviceId, Hash, Hold, Query, Refusal, Rid, v1};

/// Every route, by method and path.
pub const ROUTES: [(&str, &str); 37] = [
    ("GET", "/v2/cluster/info"),
    ("POST", "/v1/link/requests"),
    ("GET", "/v1/link/requests/{code}"),
    ("POST", "/v2/cluster/api"),
    ("POST", "/v2/identities"),
    ("GET", "/v2/cluster/doors"),
    ("GET", "/v2/me"),
    ("GET", "/v2/sessions/{id}"),
    ("GET", "/v1/dir/list"),
    ("GET", "/v1/dir/cells/{id}"),
    ("GET", "/v1/dir/presence"),
    ("GET", "/v1/dir/watch"),
    ("GET", "/v1/identity/rotation"),
    ("POST", "/v2/joins/{code}"),
    ("PUT", "/v2/frames/{shelf}/{rid}"),
    ("GET", "/v2/frames/{shelf}/{rid}"),
    ("POST", "/v2/receipts"),
    ("GET", "/v2/worker"),
    ("POST", "/v2/worker/receipts"),
    ("GET", "/v2/workers"),
    ("GET", "/v2/runs"),
    ("GET", "/v2/runs/{id}"),
    ("POST", "/v2/arrivals"),
    ("GET", "/v2/export"),
    ("GET", "/v2/frames"),
    ("PUT", "/v1/dir/devices/{id}"),
    ("POST", "/v1/dir/devices/{id}/revoke"),
    ("POST", "/v1/dir/vault"),
    ("POST", "/v1/dir/requests/{code}/approve"),
    ("POST", "/v1/dir/requests/{code}/deny"),
    ("POST", "/v1/dir/cells/{id}"),
    ("POST", "/v1/dir/cells/{id}/acquire"),
    ("POST", "/v1/dir/cells/{id}/heartbeat"),
    ("POST", "/v1/dir/cells/{id}/publish"),
    ("POST", "/v1/dir/cells/{id}/release"),
    ("POST", "/v1/dir/cells/{id}/archive"),
    ("POST", "/v1/identity/rotation"),
];

/// Whether a request for `path` belongs to the [`Gateway`](crate::Gateway).
pub fn serves(path: &str) -> bool {
    ["/v2/", "/v1/dir/", "/v1/link/", "/v1/identity/"].iter().any(|prefix| path.starts_with(prefix))
}

pub(super) enum Route {
    Info,
    AskToLink,
    Link { code: String, wait: u64 },
    Command,
    Found,
    Doors,
    Read(Query),
    Watch { holds: Vec<Hold> },
    Join { code: String },
    PutFrame { shelf: String, rid: Rid, sha256: Hash },
    GetFrame { shelf: String, rid: Rid, range: Range<u64> },
    Receipt,
    RunReceipt,
    ChangeV1,
    Arrive,
    ListFrames { after: Option<Stored> },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    wait: u64,
    after: String,
    holds: String,
    sha256: Option<Hash>,
    from: u64,
    to: Option<u64>,
}

impl Route {
    pub(super) fn of(head: &Parts) -> Result<Self, Refusal> {
        let parameters = head.uri.query().map(serde_urlencoded::from_str).transpose();
        let Parameters { wait, after, holds, sha256, from, to } = parameters
            .map_err(|cause| bad(format_args!("the query is malformed: {cause}")))?
            .unwrap_or_default();
        let names: Vec<_> = head.uri.path().splitn(6, '/').skip(1).collect();
        Ok(match (head.method.as_str(), names.as_slice()) {
            ("POST", ["v2", "cluster", "api"]) => Self::Command,
            ("GET", ["v2", "cluster", "info"]) => Self::Info,
            ("POST", ["v1", "link", "requests"]) => Self::AskToLink,
            ("GET", ["v1", "link", "requests", code]) => Self::Link { code: link_code(code)?, wait },
            ("POST", ["v2", "identities"]) => Self::Found,
            ("GET", ["v2", "cluster", "doors"]) => Self::Doors,
            ("GET", ["v2", "me"]) => Self::Read(Query::Caller),
            ("GET", ["v2", "sessions", id]) => Self::Read(Query::Session(plain("session", id, WORD_BYTES)?)),
            ("GET", ["v1", "dir", "list"]) => Self::Read(Query::Listing { after: cursor("cell", after)? }),
            ("GET", ["v1", "dir", "cells", id]) => Self::Read(Query::Cell(plain("cell", id, ID_BYTES)?)),
            ("GET", ["v1", "dir", "presence"]) => Self::Read(Query::Presence),
            ("GET", ["v1", "dir", "watch"]) => Self::Watch { holds: parse_holds(&holds)? },
            ("GET", ["v1", "identity", "rotation"]) => Self::Read(Query::Rotation),
            ("POST", ["v2", "joins", code]) => Self::Join { code: link_code(code)? },
            ("PUT", ["v2", "frames", shelf, rid]) => {
                let sha256 = sha256.ok_or_else(|| bad("a frame needs its hash, as ?sha256=HEX"))?;
                Self::PutFrame { shelf: plain("shelf", shelf, ID_BYTES)?, rid: parse_rid(rid)?, sha256 }
            }
            ("GET", ["v2", "frames", ..]) if to.is_some_and(|to| to < from) => {
                return Err(bad("the range ends before it begins"));
            }
            ("GET", ["v2", "frames", shelf, rid]) => {
                let range = from..to.unwrap_or(u64::MAX);
                Self::GetFrame { shelf: plain("shelf", shelf, ID_BYTES)?, rid: parse_rid(rid)?, range }
            }
            ("POST", ["v2", "receipts"]) => Self::Receipt,
            ("GET", ["v2", "worker"]) => Self::Read(Query::Enrollment),
            ("POST", ["v2", "worker", "receipts"]) => Self::RunReceipt,
            ("GET", ["v2", "workers"]) => Self::Read(Query::Workers { after: worker_cursor(&after)? }),
            ("GET", ["v2", "runs"]) => Self::Read(Query::Runs { after: cursor("run", after)? }),
            ("GET", ["v2", "runs", id]) => Self::Read(Query::Run(plain("run", id, ID_BYTES)?)),
            ("POST", ["v2", "arrivals"]) => Self::Arrive,
            ("GET", ["v2", "export"]) => Self::Read(Query::Export { after: export_cursor(after)? }),
            ("GET", ["v2", "frames"]) => Self::ListFrames { after: frame_cursor(&after)? },
            (method, _) if v1::is_change(method, head.uri.path()) => Self::ChangeV1,
            _ => return Err(Refusal::no_route()),
        })
    }
}

fn bad(message: impl ToString) -> Refusal {
    Refusal::new(Code::BadRequest, message)
}

/// The id of a `thing`, if it is one.
pub(super) fn plain(thing: &str, id: &str, limit: usize) -> Result<String, Refusal> {
    if is_plain(id, limit) {
        return Ok(id.to_owned());
    }
    Err(bad(format_args!("the id of a {thing} is 1 to {limit} letters, digits, `-` or `_`")))
}

/// Where a page begins. The first one begins after nothing.
fn cursor(thing: &str, after: String) -> Result<String, Refusal> {
    if after.is_empty() { Ok(after) } else { plain(thing, &after, ID_BYTES) }
}

fn export_cursor(after: String) -> Result<String, Refusal> {
    after.splitn(2, '.').try_for_each(|part| cursor("row", part.to_owned()).map(drop)).map(|()| after)
}

fn frame_cursor(after: &str) -> Result<Option<Stored>, Refusal> {
    let (shelf, rid) = after.split_once('.').unwrap_or((after, ""));
    let stored = || Ok(Stored { shelf: plain("shelf", shelf, ID_BYTES)?, rid: parse_rid(rid)? });
    (!after.is_empty()).then(stored).transpose()
}

fn worker_cursor(after: &str) -> Result<Option<DeviceId>, Refusal> {
    let parsed = (!after.is_empty()).then(|| after.parse()).transpose();
    parsed.map_err(|cause| bad(format_args!("that is not the id of a worker: {cause}")))
}

fn parse_rid(text: &str) -> Result<Rid, Refusal> {
    text.parse().map_err(|cause| bad(format_args!("that is not the name of a frame: {cause}")))
}

fn link_code(typed: &str) -> Result<String, Refusal> {
    let code = Applicant::tidy_code(&typed.replace("%20", ""));
    if code.len() == 8 { Ok(code) } else { Err(bad("a pairing code has 8 letters and digits")) }
}

fn parse_holds(text: &str) -> Result<Vec<Hold>, Refusal> {
    let hold = |item: &str| {
        let (cell, fence) = item.split_once(':').filter(|(cell, _)| is_plain(cell, ID_BYTES))?;
        Some(Hold { cell: cell.to_owned(), fence: fence.parse().ok()? })
    };
    let holds: Option<Vec<_>> = text.split_terminator(',').take(BATCH + 1).map(hold).collect();
    let refusal = || bad(format_args!("holds are up to {BATCH} of CELL:FENCE, with commas between"));
    holds.filter(|holds| holds.len() <= BATCH).ok_or_else(refusal)
}
