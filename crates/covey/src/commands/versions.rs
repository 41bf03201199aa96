//! `covey versions`.

use clap::{Args, Subcommand};
use covey_api::wire::Entry;
use covey_model::Vpath;

use super::look::print_file;
use super::restore::Destination;
use crate::client::Client;
use crate::error::Error;
use crate::output::{Output, instant, size};

#[derive(Debug, Args)]
pub(crate) struct Versions {
    /// The file, which may have been deleted
    path: Vpath,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List its versions, the newest first (the default)
    #[command(alias = "ls")]
    List,
    /// Print a version
    Cat {
        /// Its id in the list
        version: String,
    },
    /// Make a version the current one. The file that is there becomes a version in turn
    Restore {
        /// Its id in the list
        version: String,
        #[command(flatten)]
        destination: Destination,
    },
}

impl Versions {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let path = &self.path;
        match self.action.unwrap_or(Action::List) {
            Action::List => list(path, client, out).await,
            Action::Cat { version } => {
                let mut versions = client.old_entries("/versions", path);
                while let Some(old) = versions.next().await? {
                    if old.version == version {
                        return print_file(path, &old.entry, Some(&version), client).await;
                    }
                }
                Err(Error::NoVersion { path: self.path, version })
            }
            Action::Restore { version, destination } => {
                destination.restore(path, Some(version), None, client, out).await
            }
        }
    }
}

async fn list(path: &Vpath, client: &Client, out: Output) -> Result<(), Error> {
    let line = |id: &str, entry: &Entry, fate: &str| {
        let by = if entry.author.is_empty() { String::new() } else { format!(" by {}", entry.author) };
        format!("{id:<12}  {:>11}  {}{by}{fate}", size(entry.size), instant(entry.modified))
    };
    if let Some(current) = client.entry(path).await?.filter(|entry| !entry.folder) {
        out.text(line("current", &current, ""))?;
    }
    let mut versions = client.old_entries("/versions", path);
    while let Some(old) = versions.next().await? {
        let mut fate =
            format!(", {} {}", if old.deleted { "deleted" } else { "replaced" }, instant(old.ended));
        if old.entry.path != path.path {
            fate += &format!(" as {}", old.entry.path);
        }
        out.result(&old, line(&old.version, &old.entry, &fate))?;
    }
    Ok(())
}
