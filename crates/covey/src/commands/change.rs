//! `covey mkdir`, `rm`, `mv` and `cp`. Like their namesakes they print nothing when all goes well.

use std::collections::HashSet;

use clap::Args;
use covey_api::wire::{self, Entry};
use covey_model::Vpath;
use serde_json::json;

use super::Tally;
use crate::client::{Call, Client};
use crate::error::{Error, Exit};
use crate::output::Output;
use crate::transfer::{FileError, parse_path};

#[derive(Debug, Args)]
pub(crate) struct Mkdir {
    /// The new folders
    #[arg(required = true)]
    paths: Vec<Vpath>,
    /// Make missing folders above, and accept a folder that exists
    #[arg(short, long)]
    parents: bool,
}

impl Mkdir {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let mut tally = Tally::new(out);
        for path in &self.paths {
            let made = client.make_folder(path, self.parents).await;
            tally.record(made.map_err(Error::from).and_then(|entry| out.object(&entry)))?;
        }
        tally.finish()
    }
}

#[derive(Debug, Args)]
pub(crate) struct Rm {
    /// Files, folders, or quoted patterns of *, ? and **
    #[arg(required = true)]
    paths: Vec<Vpath>,
    /// Remove folders, with everything in them
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    /// Do not mind a path that does not exist
    #[arg(short, long)]
    force: bool,
}

impl Rm {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let mut tally = Tally::new(out);
        for path in &self.paths {
            let found = client.find(path).await;
            if self.force && found.as_ref().is_err_and(|error| error.exit() == Exit::NotFound) {
                continue;
            }
            let Some(mut found) = tally.check(found)? else { continue };
            while let Some(entry) = found.next().await? {
                tally.record(self.remove(&path.with_path(entry.path), client, out).await)?;
            }
        }
        tally.finish()
    }

    async fn remove(&self, path: &Vpath, client: &Client, out: Output) -> Result<(), Error> {
        let query = wire::RemoveQuery { path: path.to_string(), recursive: self.recursive };
        match client.tell(Call::delete("/files").query(&query)).await {
            Ok(()) => out.object(&json!({ "removed": path.path })),
            Err(error) if error.is(wire::ErrorCode::NotEmpty) => {
                Err(Error::remote(path, FileError::NotEmpty))
            }
            Err(error) => Err(error.into()),
        }
    }
}

#[derive(Debug, Args)]
pub(crate) struct Cp {
    #[command(flatten)]
    pub(super) relocation: Relocation,
    /// Accepted out of habit; folders are always copied whole
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Relocation {
    /// Files, folders, or quoted patterns of *, ? and **
    #[arg(required = true)]
    sources: Vec<Vpath>,
    /// The new path, or an existing folder to put them in
    destination: String,
    /// Leave a file alone if it is already there
    #[arg(short, long)]
    no_clobber: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Move,
    Copy,
}

impl Relocation {
    pub(super) async fn run(self, verb: Verb, client: &Client, out: Output) -> Result<(), Error> {
        let destination = parse_path(&self.destination)?;
        let into_folder = client.entry(&destination).await?.is_some_and(|entry| entry.folder);
        let mut work = Work { verb, no_clobber: self.no_clobber, client, out, tally: Tally::new(out) };
        let mut names = HashSet::new();
        for source in &self.sources {
            let Some(mut found) = work.tally.check(client.find(source).await)? else { continue };
            let may_rename = self.sources.len() == 1
                && found.only().is_some_and(|entry| entry.folder || !self.destination.ends_with('/'));
            if !into_folder && !may_rename {
                return Err(Error::NoFolder(destination));
            }
            while let Some(entry) = found.next().await? {
                let from = source.with_path(entry.path);
                let to = if !into_folder {
                    Ok(destination.clone())
                } else if names.insert(from.path.name().to_owned()) {
                    destination
                        .path
                        .join(from.path.name())
                        .map(|path| destination.with_path(path))
                        .map_err(Into::into)
                } else {
                    Err(FileError::SameName)
                };
                if let Some(to) = work.tally.check(to.map_err(|problem| Error::remote(&from, problem)))? {
                    work.relocate(&from, entry.folder, &to).await?;
                }
            }
        }
        work.tally.finish()
    }
}

struct Work<'a> {
    verb: Verb,
    no_clobber: bool,
    client: &'a Client,
    out: Output,
    tally: Tally,
}

impl Work<'_> {
    async fn relocate(&mut self, from: &Vpath, is_folder: bool, to: &Vpath) -> Result<(), Error> {
        let there = self.client.entry(to).await?;
        if self.verb == Verb::Copy && is_folder && there.as_ref().is_some_and(|there| there.folder) {
            return self.merge(from, to).await;
        }
        let result = self.replace(from, is_folder, to, there).await;
        self.tally.record(result)
    }

    /// The node would replace a folder with all that is in it, so only a file may take a file's place.
    async fn replace(
        &self,
        from: &Vpath,
        is_folder: bool,
        to: &Vpath,
        there: Option<Entry>,
    ) -> Result<(), Error> {
        match &there {
            Some(_) if from == to => return Err(Error::remote(to, FileError::Itself)),
            Some(_) if self.no_clobber => return Ok(()),
            Some(there) if there.folder => return Err(Error::remote(to, FileError::FolderInTheWay)),
            Some(_) if is_folder => return Err(Error::remote(to, FileError::FileInTheWay)),
            _ => {}
        }
        let route = if self.verb == Verb::Move { "/files/move" } else { "/files/copy" };
        let request =
            wire::Transfer { from: from.to_string(), to: to.to_string(), overwrite: there.is_some() };
        self.out.object(&self.client.ask::<Entry>(Call::post(route).json(&request)).await?)
    }

    /// Copies what is in one folder into another that exists, keeping what only that one has.
    async fn merge(&mut self, from: &Vpath, to: &Vpath) -> Result<(), Error> {
        if from.space == to.space && to.path.is_within(&from.path) {
            return self.tally.record(Err(Error::remote(to, FileError::Itself)));
        }
        let mut below = self.client.walk(from);
        while let Some(entry) = below.next().await? {
            let source = from.with_path(entry.path);
            let result = self.merge_one(&source, entry.folder, from, to).await;
            self.tally.record(result)?;
        }
        Ok(())
    }

    async fn merge_one(
        &self,
        source: &Vpath,
        is_folder: bool,
        from: &Vpath,
        to: &Vpath,
    ) -> Result<(), Error> {
        let target =
            source.path.rebase(&from.path, &to.path).map_err(|cause| Error::remote(source, cause))?;
        let target = to.with_path(target);
        if is_folder {
            return self.out.object(&self.client.make_folder(&target, true).await?);
        }
        self.replace(source, false, &target, self.client.entry(&target).await?).await
    }
}
