//! The directory as one device or worker of one identity sees it: every read, and every verb.

mod moving;
mod runs;
mod verbs;

use std::ops::Range;

use bytes::Bytes;
use covey_directory::wire::{
    AskReceipt, Caller, CellView, Door, Doors, Listing, Presence, RotationView, SessionView,
};
use covey_directory::{
    Answer, Certificate, Change, Code, Command, DeviceId, Genesis, Hash, Hold, IdentityId, Key, LinkView,
    Proof, Purpose, Rid, Saved, Signer, Target, limits, pack,
};
use http::Method;
use serde::de::DeserializeOwned;

use crate::home::Home;
use crate::line::Line;
use crate::{Error, Heard, Request, Socket};

pub(crate) const COMMANDS: &str = "/v2/cluster/api";
pub(crate) const IDENTITIES: &str = "/v2/identities";

/// A slot's session is renamed each time that it is found closed.
const SESSIONS_PER_SLOT: u32 = 64;

/// A command of a process that died can land just after its sequence number was read.
const SEQUENCE_ATTEMPTS: u32 = 3;

/// More pages than the largest ceiling has room for.
const MAX_PAGES: usize = 4096;

/// The cells of a listing, packed. The margin is for what a ceiling lets grow, such as leases.
const MAX_LISTED_BYTES: u64 = limits::MAX_CEILING_BYTES / 4 * 5;

/// Signs for one device. A refusal is [`Error::Refused`], whichever step gave it.
pub struct Directory {
    line: Line,
    home: Home,
    cluster: String,
    signer: Signer,
    root: Key,
    certificate: Certificate,
}

impl Directory {
    pub(crate) fn new(line: Line, home: Home, cluster: &str, root: &Signer, signer: Signer) -> Self {
        let certificate = Certificate::issue(root, Purpose::Device, signer.key());
        Self::certified(line, home, cluster, root.key(), certificate, signer)
    }

    /// For a worker, which does not have the root key.
    pub(crate) fn certified(
        line: Line,
        home: Home,
        cluster: &str,
        root: Key,
        certificate: Certificate,
        signer: Signer,
    ) -> Self {
        Self { line, home, cluster: cluster.to_owned(), signer, root, certificate }
    }

    /// Whose rows these are.
    pub fn identity(&self) -> IdentityId {
        self.root.identity()
    }

    /// Who signs.
    pub fn device(&self) -> DeviceId {
        self.certificate.key.device()
    }

    /// This device, as the directory knows it.
    pub fn caller(&self) -> Result<Caller, Error> {
        self.ask(&Request::get("/v2/me"))
    }

    /// The other relays of the cluster.
    pub fn doors(&self) -> Result<Vec<Door>, Error> {
        self.ask(&Request::get("/v2/cluster/doors")).map(|Doors { doors }| doors)
    }

    /// The devices and all the cells.
    pub fn listing(&self) -> Result<Listing, Error> {
        self.listing_within(MAX_LISTED_BYTES)
    }

    pub(crate) fn listing_within(&self, max_bytes: u64) -> Result<Listing, Error> {
        let mut whole: Listing = self.ask(&Request::get("/v1/dir/list"))?;
        let mut bytes = pack(&whole.cells).len() as u64;
        for _ in 0..MAX_PAGES {
            let Some(after) = whole.next.take() else { return Ok(whole) };
            let page: Listing = self.ask(&Request::get(format!("/v1/dir/list?after={after}")))?;
            bytes += pack(&page.cells).len() as u64;
            if bytes > max_bytes {
                break;
            }
            whole.cells.extend(page.cells);
            whole.next = page.next;
        }
        Err(Error::Forged("a listing without an end"))
    }

    /// One cell, if there is such a one.
    pub fn cell(&self, cell: &str) -> Result<Option<CellView>, Error> {
        match self.ask(&Request::get(format!("/v1/dir/cells/{cell}"))) {
            Err(error) if error.is(Code::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Which devices are there.
    pub fn presence(&self) -> Result<Presence, Error> {
        self.ask(&Request::get("/v1/dir/presence"))
    }

    /// Whether the identity is being replaced.
    pub fn rotation(&self) -> Result<RotationView, Error> {
        self.ask(&Request::get("/v1/identity/rotation"))
    }

    /// Hears of changes, and has the relay renew `holds` for as long as the socket lives.
    pub fn watch(&self, holds: &[Hold], hear: Box<dyn Fn(Heard) + Send>) -> Result<Socket, Error> {
        let holds: Vec<_> = holds.iter().map(|Hold { cell, fence }| format!("{cell}:{fence}")).collect();
        let query = if holds.is_empty() { String::new() } else { format!("?holds={}", holds.join(",")) };
        let request = Request::get(format!("/v1/dir/watch{query}"));
        Ok(self.line.link.listen(&self.prove(&request, Hash::of(&[]), self.line.now()), hear)?)
    }

    /// Reserves a request to pair for this identity, which can then decide it.
    pub fn bind(&self, code: &str) -> Result<LinkView, Error> {
        self.ask(&Request::new(Method::POST, format!("/v2/joins/{code}")))
    }

    /// Founds the identity that is to replace this one, which this device has frozen.
    pub fn found_successor(&self, genesis: &Genesis) -> Result<Answer, Error> {
        accepted(self.ask(&Request::post(IDENTITIES, genesis))?)
    }

    /// Stores a frame durably.
    pub fn put_frame(&self, shelf: &str, frame: Rid, bytes: Bytes) -> Result<(), Error> {
        let hash = Hash::of(&bytes);
        let uri = format!("/v2/frames/{shelf}/{frame}?sha256={hash}");
        let request = Request { body: bytes, ..Request::new(Method::PUT, uri) };
        self.line.exchange(|now| self.prove(&request, hash, now)).map(drop)
    }

    /// The bytes of a frame in `range`, which may reach beyond its end.
    pub fn frame(&self, shelf: &str, frame: Rid, range: Range<u64>) -> Result<Bytes, Error> {
        let request =
            Request::get(format!("/v2/frames/{shelf}/{frame}?from={}&to={}", range.start, range.end));
        self.line.exchange(|now| self.prove(&request, Hash::of(&[]), now))
    }

    /// Has the relay vouch for a snapshot, all of which must have been uploaded.
    pub fn receipt(&self, shelf: &str, saved: &Saved) -> Result<Answer, Error> {
        let ask = AskReceipt { shelf: shelf.to_owned(), saved: saved.clone() };
        accepted(self.ask(&Request::post("/v2/receipts", &ask))?)
    }

    /// Has a change made once, however often it must be sent.
    fn submit(&self, change: Change) -> Result<Answer, Error> {
        let slot = self.home.session_slot()?;
        for _ in 0..SEQUENCE_ATTEMPTS {
            let (session, last) = self.session(slot.number)?;
            let answer: Answer = self.line.ask(|now| {
                let command = Command::new(&self.cluster, self.identity(), now, change.clone());
                Request::json(COMMANDS, command.after(&session, last).sign(&self.signer))
            })?;
            if answer.recorded || answer.code != Code::Conflict {
                return accepted(answer);
            }
        }
        Err(Code::Conflict.into())
    }

    /// A slot's open session and its last sequence number. Only the relay keeps these, so no crash loses them.
    fn session(&self, slot: usize) -> Result<(String, u64), Error> {
        for generation in 0..SESSIONS_PER_SLOT {
            let session = format!("s{slot}-{generation}");
            let SessionView { sequence, closed } =
                self.ask(&Request::get(format!("/v2/sessions/{session}")))?;
            if !closed {
                return Ok((session, sequence));
            }
        }
        Err(Code::Capacity.into())
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        let body = Hash::of(&request.body);
        self.line.ask(|now| self.prove(request, body, now))
    }

    fn prove(&self, request: &Request, body: Hash, now: u64) -> Request {
        let target = Target { method: request.method.as_str(), uri: &request.uri, body };
        let mut proven = request.clone();
        proven
            .headers
            .extend(Proof::sign(&self.signer, self.root, self.certificate, now, target).to_headers());
        proven
    }
}

pub(crate) fn accepted(answer: Answer) -> Result<Answer, Error> {
    if answer.code == Code::Ok { Ok(answer) } else { Err(answer.code.into()) }
}
