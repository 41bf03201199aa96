//! What the routes need of the world.
#![expect(async_fn_in_trait, reason = "a native host's futures are Send, and a WebAssembly host's cannot be")]

use std::fmt;
use std::net::IpAddr;
use std::ops::Range;

use bytes::Bytes;
use http::HeaderMap;

use crate::id::is_plain;
use crate::limits::ID_BYTES;
use crate::wire::Door;
use crate::{
    Answer, Applicant, Code, Hash, IdentityId, LinkCall, LinkView, Query, Refusal, Rid, Sender, Signed,
    Signer, Survey, View,
};

/// A member of the directory, with its store of frames, its mailbox and its cluster's accounts.
pub trait Host {
    /// The bytes of a frame on their way out.
    type Frame;

    /// The id that commands must name.
    fn cluster(&self) -> Result<String, Refusal>;

    /// This member's clock, in Unix milliseconds.
    fn now(&self) -> u64;

    /// This member's key for recording what happened outside the log.
    fn effects(&self) -> Signer;

    /// This member's key for what an account or an administrator asks.
    fn anchor(&self) -> Signer;

    /// Every place where this directory answers.
    fn doors(&self) -> Vec<Door>;

    /// The evaluator's verdict on a command, once that is committed.
    async fn submit(&self, signed: Signed) -> Result<Answer, Refusal>;

    /// A device's read, behind the barrier, if its time is right and it may.
    async fn query(&self, sender: Sender, query: Query) -> Result<View, Refusal>;

    /// The member's own read, behind the barrier.
    async fn survey(&self, survey: Survey) -> Result<View, Refusal>;

    /// The id of the cluster account whose own password is in the `Authorization` header.
    async fn login(&self, headers: &HeaderMap, origin: Origin) -> Result<String, Refusal>;

    /// Whether the account with this id still exists. Asked for every command, so a yes must be quick.
    async fn has_account(&self, id: &str) -> Result<bool, Refusal>;

    /// Stores a frame durably on all its holders. `bad_request` unless the bytes have that hash, and `exists`
    /// if others have its name.
    async fn put_frame(&self, name: &FrameName, bytes: Bytes, sha256: Hash) -> Result<(), Refusal>;

    /// A range of a frame, cut to its end.
    async fn get_frame(&self, name: &FrameName, range: Range<u64>) -> Result<Self::Frame, Refusal>;

    /// Refuses unless all these frames are stored on all their holders.
    async fn require_frames(&self, names: &[FrameName]) -> Result<(), Refusal>;

    /// The next few frames of `store`, in an order of the host's own. None are left if there are none.
    async fn list_frames(
        &self,
        store: IdentityId,
        after: Option<&FrameName>,
    ) -> Result<Vec<FrameName>, Refusal>;

    /// Takes a request to pair into this member's [`Mailbox`](crate::Mailbox).
    fn post_link(&self, applicant: Applicant, address: &str) -> Result<LinkView, Refusal>;

    /// Makes a call on whichever members' mailboxes hold `code`.
    async fn call_link(&self, code: &str, call: LinkCall) -> Result<LinkView, Refusal>;

    /// Looks at a request once it has a decision, or after `millis`.
    async fn await_decision(&self, code: &str, millis: u64) -> Result<LinkView, Refusal>;

    /// Has [`Gateway::do_duties`](crate::Gateway::do_duties) run soon.
    fn wake_duties(&self);
}

/// A request's body, which nobody has read yet.
pub trait Body {
    /// All of it, or `size` as soon as it shows to be longer than `limit`.
    async fn read(self, limit: usize) -> Result<Bytes, Refusal>;
}

impl Body for Bytes {
    async fn read(self, limit: usize) -> Result<Bytes, Refusal> {
        if self.len() > limit { Err(Refusal::too_large(limit)) } else { Ok(self) }
    }
}

impl Refusal {
    /// For a body of over `limit` bytes.
    pub fn too_large(limit: usize) -> Self {
        Self::new(Code::Size, format_args!("the body is too large; this route takes {limit} bytes at most"))
    }
}

/// Where a request comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    /// The client's, also behind a trusted proxy.
    pub address: IpAddr,
    /// Whether it came over TLS.
    pub tls: bool,
}

/// Where a frame is filed. It displays as a relative path whose names need no escaping.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FrameName {
    pub(super) store: IdentityId,
    pub(super) shelf: String,
    pub(super) rid: Rid,
}

impl FrameName {
    /// Reads one as it displays.
    pub fn parse(path: &str) -> Option<Self> {
        let [store, shelf, _, rid] = path.split('/').collect::<Vec<_>>().try_into().ok()?;
        let name = Self { store: store.parse().ok()?, shelf: shelf.to_owned(), rid: rid.parse().ok()? };
        (is_plain(shelf, ID_BYTES) && name.to_string() == path).then_some(name)
    }
}

impl fmt::Display for FrameName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { store, shelf, rid } = self;
        // The first digit spreads a shelf over 16 folders, as some file systems slow down with many in one.
        write!(f, "{store}/{shelf}/{rid:.1}/{rid}")
    }
}
