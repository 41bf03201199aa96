//! One request, and the steps that every method shares: finding the target, conditions, locks.

use std::sync::Arc;

use covey_drive::{Condition, Drive, Entry, ErrorKind, Etags};
use covey_model::{Body, Content, DrivePath, FileId, Principal, Time, Vpath};
use http::header::{IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use http::{HeaderMap, HeaderName};

use crate::client::Client;
use crate::error::DavError;
use crate::if_header::{self, List};
use crate::locks::{Change, Keys, Locks, Reach};
use crate::place::{BASE, Place};
use crate::{date, etags, headers};

/// Spotlight reads every file of a mounted drive unless it finds this one at the top.
const NO_INDEX: &str = ".metadata_never_index";

/// The date of what exists on no drive: 2020. Finder refuses to mount a folder with an absurd one.
const MADE_UP_DATE: Time = Time::from_seconds(1_577_836_800);

pub(crate) struct Call<'a> {
    pub(crate) drive: &'a Drive,
    pub(crate) locks: &'a Arc<Locks>,
    pub(crate) who: &'a Principal,
    pub(crate) client: Client,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) target: Place,
    /// The `If` header; empty without one.
    if_lists: Vec<List<'a>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        drive: &'a Drive,
        locks: &'a Arc<Locks>,
        who: &'a Principal,
        request: &'a http::request::Parts,
    ) -> Result<Self, DavError> {
        let headers = &request.headers;
        let client = Client::of(headers);
        let target = Place::from_path(request.uri.path().as_bytes(), client)?;
        let if_lists =
            headers::parsed(headers, "If", if_header::SYNTAX, if_header::parse)?.unwrap_or_default();
        Ok(Self { drive, locks, who, client, headers, target, if_lists })
    }

    /// What a read finds at the target.
    pub(crate) async fn look_up(&self) -> Result<Entry, DavError> {
        let is_no_index =
            |path: &DrivePath, top| self.client == Client::Finder && path.split() == (top, NO_INDEX);
        let empty_file = |path| made_up(path, Some(Body { content: Content::of(&[]), born: 0 }));
        match &self.target {
            Place::Lobby(path) if path.is_root() || path.as_str() == BASE => Ok(made_up(path, None)),
            Place::Lobby(path) if is_no_index(path, BASE) => Ok(empty_file(path)),
            Place::Lobby(path) => Err(DavError::NoSuchDrive(path.clone())),
            Place::Drive(at) => match self.drive.stat(self.who, at).await {
                Err(error) if error.kind() == ErrorKind::NotFound && is_no_index(&at.path, "/") => {
                    Ok(empty_file(&at.path))
                }
                found => Ok(found?),
            },
        }
    }

    /// What is at a path, if anything.
    pub(crate) async fn find(&self, at: &Vpath) -> Result<Option<Entry>, DavError> {
        match self.drive.stat(self.who, at).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub(crate) fn destination(&self) -> Result<Place, DavError> {
        let missing = DavError::Header { name: "Destination", expected: "the URL to copy or move to" };
        Place::from_url(headers::text(self.headers, "destination").ok_or(missing)?, self.client)
    }

    /// All that the request demands of its target's entity tag, for the drive to check with the change.
    /// What else it demands is checked here.
    pub(crate) async fn condition(&self) -> Result<Condition, DavError> {
        Ok(self.conditions(None).await?.0)
    }

    /// The same, and all that the request demands of the entity tag at the destination `to`.
    pub(crate) async fn conditions(&self, to: Option<&Vpath>) -> Result<(Condition, Condition), DavError> {
        let unwanted = Condition { if_match: None, if_none_match: self.if_none_match() };
        let (wanted, (listed, destination)) = (self.if_match().await?, self.if_conditions(to).await?);
        Ok((etags::both(etags::both(wanted, listed), unwanted), destination))
    }

    /// [`Call::condition`] without `If-None-Match`, which does not make a GET fail.
    pub(crate) async fn condition_for_read(&self) -> Result<Condition, DavError> {
        Ok(etags::both(self.if_match().await?, self.if_conditions(None).await?.0))
    }

    async fn if_match(&self) -> Result<Condition, DavError> {
        let if_match = match self.etags(IF_MATCH) {
            None => self.unmodified_since().await?,
            given => given,
        };
        Ok(Condition { if_match, if_none_match: None })
    }

    pub(crate) fn if_none_match(&self) -> Option<Etags> {
        self.etags(IF_NONE_MATCH)
    }

    fn etags(&self, name: HeaderName) -> Option<Etags> {
        etags::parse(self.headers.get_all(name).iter().map(|line| line.as_bytes()))
    }

    /// Checks `If-Unmodified-Since`, and gives the tag of the version that passed. Only the very date
    /// passes, since a file can be replaced by one with an older date.
    async fn unmodified_since(&self) -> Result<Option<Etags>, DavError> {
        let since = headers::text(self.headers, IF_UNMODIFIED_SINCE).and_then(date::parse_http);
        let (Some(since), Place::Drive(at)) = (since, &self.target) else { return Ok(None) };
        match self.find(at).await? {
            Some(entry) if entry.modified.seconds() != since.seconds() => {
                Err(DavError::Precondition("If-Unmodified-Since"))
            }
            found => Ok(found.map(|entry| Etags::OneOf(vec![entry.etag()]))),
        }
    }

    /// Settles all of the `If` header but its tests on the entity tags of the target and of `to`, and gives those.
    async fn if_conditions(&self, to: Option<&Vpath>) -> Result<(Condition, Condition), DavError> {
        if self.if_lists.is_empty() {
            return Ok(Default::default());
        }
        let (mut open, mut open_at_destination) = (Vec::new(), Vec::new());
        for list in &self.if_lists {
            let at = self.subject(list);
            let is_locked_by = |token| at.as_ref().is_some_and(|at| self.is_locked_by(at, token, list));
            if !list.tokens.iter().all(|test| is_locked_by(test.value) == test.wanted) {
                continue;
            }
            let entry = match &at {
                _ if list.etags.is_empty() => None,
                Some(at) if self.target.on_drive().is_ok_and(|target| target == at) => {
                    open.push(list);
                    continue;
                }
                Some(at) if Some(at) == to => {
                    open_at_destination.push(list);
                    continue;
                }
                Some(at) => self.find(at).await?,
                None => None,
            };
            if list.admits(entry.map(|entry| entry.etag()).as_deref()) {
                return Ok(Default::default());
            }
        }
        // One alternative is enough. Where both ends have some, the drive checks the end that holds now.
        if let Some(to) = to.filter(|_| !open_at_destination.is_empty()) {
            let condition = if_header::condition(&open_at_destination);
            if open.is_empty() || condition.holds(self.find(to).await?.map(|entry| entry.etag()).as_deref()) {
                return Ok((Condition::default(), condition));
            }
        }
        if open.is_empty() {
            return Err(DavError::Precondition("If"));
        }
        Ok((if_header::condition(&open), Condition::default()))
    }

    /// The path that a list tests; none for a URL that names nothing on a drive.
    fn subject(&self, list: &List<'_>) -> Option<Vpath> {
        match list.resource {
            Some(url) => Place::from_url(url, self.client).ok()?.on_drive().ok().cloned(),
            None => self.target.on_drive().ok().cloned(),
        }
    }

    fn is_locked_by(&self, at: &Vpath, token: &str, list: &List<'_>) -> bool {
        let has_lock = |at: &Vpath| self.locks.is_locked_by(self.who, at, token);
        // Clients often leave out the URL before the token of the target's folder or of the destination.
        let is_nearby = || {
            at.path.parent().is_some_and(|parent| has_lock(&at.with_path(parent)))
                || matches!(self.destination(), Ok(Place::Drive(to)) if has_lock(&to))
        };
        has_lock(at) || (list.resource.is_none() && is_nearby())
    }

    /// The lock tokens that came with the request, wherever in the `If` header they stand.
    pub(crate) fn keys(&self) -> Keys<'a> {
        Keys::Tokens(self.if_lists.iter().flat_map(|list| &list.tokens).map(|test| test.value).collect())
    }

    /// Checks that no lock forbids a change, and holds off new ones until the result is dropped.
    pub(crate) async fn begin(&self, at: &Vpath, reach: Reach) -> Result<Change<'a>, DavError> {
        self.begin_with(at, reach, &self.keys()).await
    }

    /// A lock's refusal names its file, so it is only for those who could otherwise make the change.
    pub(crate) async fn begin_with(
        &self,
        at: &Vpath,
        reach: Reach,
        keys: &Keys<'_>,
    ) -> Result<Change<'a>, DavError> {
        let begun = self.locks.begin(self.who, at, reach, keys);
        if begun.is_err() {
            self.drive.require_write(self.who, at, matches!(reach, Reach::Tree)).await?;
        }
        Ok(begun?)
    }

    /// The same for a write that makes `at` unless it exists. Which it does matters only under a lock.
    pub(crate) async fn begin_write(&self, at: &Vpath) -> Result<Change<'a>, DavError> {
        match self.begin(at, Reach::Name).await {
            Err(_) if self.find(at).await?.is_some() => self.begin(at, Reach::Content).await,
            change => change,
        }
    }
}

/// Checks a condition where no change follows for the drive to check it with.
pub(crate) fn require(condition: &Condition, etag: Option<&str>) -> Result<(), DavError> {
    if condition.holds(etag) { Ok(()) } else { Err(DavError::Precondition("If, If-Match or If-None-Match")) }
}

/// An entry for something that is on no drive.
pub(crate) fn made_up(path: &DrivePath, body: Option<Body>) -> Entry {
    Entry {
        path: path.clone(),
        id: FileId::from_bytes([0; 16]),
        body,
        modified: MADE_UP_DATE,
        created: MADE_UP_DATE,
        author: String::new(),
        version: 0,
        properties: Vec::new(),
        checksums: String::new(),
    }
}
