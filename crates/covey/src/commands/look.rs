//! `covey ls`, `stat` and `cat`.

use std::io::{self, Write};

use clap::Args;
use covey_api::wire::{self, Entry};
use covey_model::{Digest, Vpath};
use sha2::{Digest as _, Sha256};

use super::Tally;
use crate::client::{Call, Client, Download};
use crate::error::Error;
use crate::output::{Output, date, size};
use crate::transfer::FileError;

#[derive(Debug, Args)]
pub(crate) struct Ls {
    /// Folders, files, or quoted patterns of *, ? and **
    #[arg(default_value = "/")]
    paths: Vec<Vpath>,
    /// Show sizes and dates
    #[arg(short, long)]
    long: bool,
    /// Show everything below, with full paths
    #[arg(short = 'R', short_alias = 'r', long)]
    recursive: bool,
    // Nothing is ever hidden, but fingers type `ls -la`.
    #[arg(short, hide = true)]
    all: bool,
}

impl Ls {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let mut tally = Tally::new(out);
        for path in &self.paths {
            tally.record(self.list(path, client, out).await)?;
        }
        tally.finish()
    }

    async fn list(&self, path: &Vpath, client: &Client, out: Output) -> Result<(), Error> {
        let mut found = client.find(path).await?;
        let is_folder = found.only().is_some_and(|entry| entry.folder);
        if is_folder {
            found = if self.recursive { client.walk(path) } else { client.list(path) };
        }
        let names_only = is_folder && !self.recursive && self.paths.len() == 1;
        while let Some(entry) = found.next().await? {
            let name = if names_only { entry.path.name() } else { entry.path.as_str() };
            out.result(&entry, self.line(&entry, name))?;
        }
        Ok(())
    }

    fn line(&self, entry: &Entry, name: &str) -> String {
        let (slash, size) = if entry.folder { ("/", "-".to_owned()) } else { ("", size(entry.size)) };
        if self.long {
            format!("{size:>11}  {}  {name}{slash}", date(entry.modified))
        } else {
            format!("{name}{slash}")
        }
    }
}

#[derive(Debug, Args)]
pub(crate) struct Stat {
    /// Files or folders
    #[arg(required = true)]
    paths: Vec<Vpath>,
}

impl Stat {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let mut tally = Tally::new(out);
        for (number, path) in self.paths.iter().enumerate() {
            if number > 0 {
                out.text("")?;
            }
            let stat = client.ask(Call::get("/files/stat").path(path)).await;
            tally.record(stat.map_err(Error::from).and_then(|stat| print_stat(path, &stat, out)))?;
        }
        tally.finish()
    }
}

fn print_stat(path: &Vpath, stat: &wire::Stat, out: Output) -> Result<(), Error> {
    let field = |name: &str, value: String| out.text(format_args!("  {name:<9} {value}"));
    let entry = &stat.entry;
    out.result(stat, path)?;
    match entry.sha256 {
        Some(sha256) => {
            field("size", format!("{} ({} bytes)", size(entry.size), entry.size))?;
            field("sha256", sha256.to_string())?;
        }
        None => field("kind", "folder".to_owned())?,
    }
    if !entry.path.is_root() {
        let by = if entry.author.is_empty() { String::new() } else { format!(" by {}", entry.author) };
        field("modified", date(entry.modified) + &by)?;
    }
    if let Some(policy) = stat.policy {
        field("policy", super::policy::describe(policy))?;
    }
    stat.copies.iter().try_for_each(|copy| {
        field("copy", format!("{} on {}, in {}", copy.health, copy.node_name, copy.folder))
    })
}

#[derive(Debug, Args)]
pub(crate) struct Cat {
    /// Files, or quoted patterns of *, ? and **
    #[arg(required = true)]
    paths: Vec<Vpath>,
}

impl Cat {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let mut tally = Tally::new(out);
        for path in &self.paths {
            let Some(mut found) = tally.check(client.find(path).await)? else { continue };
            while let Some(entry) = found.next().await? {
                let path = path.with_path(entry.path.clone());
                tally.record(print_file(&path, &entry, None, client).await)?;
            }
        }
        tally.finish()
    }
}

pub(super) async fn print_file(
    path: &Vpath,
    entry: &Entry,
    version: Option<&str>,
    client: &Client,
) -> Result<(), Error> {
    let sha256 = entry.sha256.ok_or_else(|| Error::remote(path, FileError::IsFolder))?;
    let mut download = Download::new(client, path, entry, 0).of_version(version);
    let mut hasher = Sha256::new();
    while let Some(bytes) = download.next().await.map_err(|error| Error::remote(path, error))? {
        hasher.update(&bytes);
        io::stdout().write_all(&bytes).map_err(Error::printing)?;
    }
    io::stdout().flush().map_err(Error::printing)?;
    if Digest(hasher.finalize().into()) == sha256 {
        Ok(())
    } else {
        Err(Error::remote(path, FileError::Garbled))
    }
}
