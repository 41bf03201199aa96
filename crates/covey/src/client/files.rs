//! Reading the drive: entries a page at a time, and bytes across broken connections.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use covey_api::wire::{self, Entry, ErrorCode};
use covey_model::{DrivePath, Vpath};
use http::StatusCode;
use http::header::{IF_MATCH, RANGE};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Answer, Call, Client, ClientError, Retry};
use crate::error::Error;

impl Client {
    async fn stat(&self, path: &Vpath) -> Result<Entry, ClientError> {
        Ok(self.ask::<wire::Stat>(Call::get("/files/stat").path(path)).await?.entry)
    }

    /// What is at `path`, if anything.
    pub(crate) async fn entry(&self, path: &Vpath) -> Result<Option<Entry>, ClientError> {
        match self.stat(path).await {
            Err(error) if error.is(ErrorCode::NotFound) || error.is(ErrorCode::NoParent) => Ok(None),
            found => found.map(Some),
        }
    }

    /// What is at `path` or, if nothing is and it has wildcards, the files that match it. Never empty.
    pub(crate) async fn find(&self, path: &Vpath) -> Result<Listing, Error> {
        let mut found = Listing::new(self, "/files/glob", path);
        match self.stat(path).await {
            Ok(entry) => (found.entries, found.more, found.is_literal) = ([entry].into(), false, true),
            Err(error) if error.is(ErrorCode::NotFound) && path.path.as_str().contains(['*', '?']) => {
                found.fill().await?;
            }
            Err(error) => return Err(error.into()),
        }
        if found.entries.is_empty() { Err(Error::NoMatch(path.clone())) } else { Ok(found) }
    }

    /// A folder's children.
    pub(crate) fn list(&self, folder: &Vpath) -> Listing {
        Listing::new(self, "/files/list", folder)
    }

    /// Everything below a folder, each folder before what is in it.
    pub(crate) fn walk(&self, folder: &Vpath) -> Listing {
        Listing::new(self, "/files/walk", folder)
    }

    /// What `/trash` or `/versions` has for a path.
    pub(crate) fn old_entries(&self, route: &'static str, path: &Vpath) -> Listing<wire::OldEntry> {
        Listing::new(self, route, path)
    }

    pub(crate) fn conflicts(&self) -> Listing {
        Listing::new(self, "/conflicts", &Vpath::cluster(DrivePath::root()))
    }

    pub(crate) async fn make_folder(&self, path: &Vpath, parents: bool) -> Result<Entry, ClientError> {
        let request = wire::MakeFolder { path: path.to_string(), parents };
        let mut retry = Retry::default();
        loop {
            match self.ask(Call::post("/files/mkdir").json(&request)).await {
                // Accepting a folder that exists is what makes the call safe to repeat.
                Err(error) if parents => retry.pause_after(error).await?,
                made => return made,
            }
        }
    }
}

/// Entries, of which one page is in memory.
pub(crate) struct Listing<T = Entry> {
    client: Client,
    route: &'static str,
    query: wire::ListQuery,
    entries: VecDeque<T>,
    more: bool,
    is_literal: bool,
}

/// What the pages of all listings have in common.
#[derive(Deserialize)]
struct Page<T> {
    entries: Vec<T>,
    next: Option<String>,
}

impl<T: DeserializeOwned> Listing<T> {
    fn new(client: &Client, route: &'static str, path: &Vpath) -> Self {
        let query = wire::ListQuery { path: path.to_string(), ..wire::ListQuery::default() };
        Self { client: client.clone(), route, query, entries: VecDeque::new(), more: true, is_literal: false }
    }

    /// The entry, if [`Client::find`] found the path itself rather than matches of it.
    pub(crate) fn only(&self) -> Option<&T> {
        self.entries.front().filter(|_| self.is_literal)
    }

    pub(crate) async fn next(&mut self) -> Result<Option<T>, ClientError> {
        self.fill().await?;
        Ok(self.entries.pop_front())
    }

    /// The first page, and whether that is all.
    pub(crate) async fn first_page(mut self) -> Result<(VecDeque<T>, bool), ClientError> {
        self.fill().await?;
        Ok((self.entries, !self.more))
    }

    async fn fill(&mut self) -> Result<(), ClientError> {
        while self.entries.is_empty() && self.more {
            let page: Page<T> = self.client.ask(Call::get(self.route).query(&self.query)).await?;
            if page.next.is_some() && page.next == self.query.after {
                return Err(ClientError::Nonsense("a listing does not advance"));
            }
            (self.entries, self.more, self.query.after) =
                (page.entries.into(), page.next.is_some(), page.next);
        }
        Ok(())
    }
}

/// The bytes of one version of a file from an offset on. A broken connection is picked up where it broke.
pub(crate) struct Download<'a> {
    client: &'a Client,
    path: &'a Vpath,
    entry: &'a Entry,
    version: Option<&'a str>,
    offset: u64,
    answer: Option<Answer>,
    retry: Retry,
}

impl<'a> Download<'a> {
    pub(crate) fn new(client: &'a Client, path: &'a Vpath, entry: &'a Entry, offset: u64) -> Self {
        Self { client, path, entry, version: None, offset, answer: None, retry: Retry::default() }
    }

    /// Names the earlier version that the entry is, if it is one.
    pub(crate) fn of_version(self, version: Option<&'a str>) -> Self {
        Self { version, ..self }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, ClientError> {
        loop {
            match self.attempt().await {
                Err(error) => self.retry.pause_after(error).await?,
                bytes => return bytes,
            }
        }
    }

    async fn attempt(&mut self) -> Result<Option<Bytes>, ClientError> {
        let left = self.entry.size.saturating_sub(self.offset);
        let mut answer = match self.answer.take() {
            Some(answer) => answer,
            None if left == 0 => return Ok(None),
            None => self.request().await?,
        };
        match answer.next().await? {
            None if left == 0 => Ok(None),
            None => Err(self.client.broken(io::ErrorKind::UnexpectedEof.into())),
            Some(bytes) if bytes.len() as u64 > left => {
                Err(ClientError::Nonsense("a file is longer than listed"))
            }
            Some(bytes) => {
                self.offset += bytes.len() as u64;
                self.retry.reached(self.offset);
                self.answer = Some(answer);
                Ok(Some(bytes))
            }
        }
    }

    async fn request(&self) -> Result<Answer, ClientError> {
        let query =
            wire::ContentQuery { path: self.path.to_string(), version: self.version.map(str::to_owned) };
        let call = Call::get("/files/content").query(&query).header(IF_MATCH, &self.entry.etag);
        if self.offset == 0 {
            return self.client.send(&call).await;
        }
        let answer = self.client.send(&call.header(RANGE, format!("bytes={}-", self.offset))).await?;
        match answer.response.status() {
            StatusCode::PARTIAL_CONTENT => Ok(answer),
            _ => Err(ClientError::Nonsense("a request for the rest of a file got all of it")),
        }
    }
}
