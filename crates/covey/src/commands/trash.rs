//! `covey trash`.

use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use covey_api::wire;
use covey_model::{DrivePath, Space, Vpath};

use super::restore::Destination;
use super::units;
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, count, instant, size};

#[derive(Debug, Args)]
pub(crate) struct Trash {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List what was deleted (the default)
    #[command(alias = "ls")]
    List {
        /// Only below this folder, which may itself be in the trash
        #[arg(default_value = "/")]
        path: Vpath,
    },
    /// Bring back a deleted file or folder, or all that was deleted from a folder
    Restore {
        /// Where it was
        path: Vpath,
        #[command(flatten)]
        destination: Destination,
    },
    /// Destroy deleted files and their earlier versions for good
    #[command(group = ArgGroup::new("what").required(true))]
    Empty {
        /// What was deleted at or below this path
        #[arg(group = "what")]
        path: Option<Vpath>,
        /// All that was deleted from cluster:/
        #[arg(long, group = "what")]
        all: bool,
        /// Also the earlier versions of the files that are still there
        #[arg(long)]
        versions: bool,
    },
    /// Show or set how long deleted and replaced files are kept
    Keep {
        /// A number of days, or a time such as 12h
        #[arg(value_name = "DAYS", value_parser = units::days)]
        keep: Option<Duration>,
    },
}

impl Trash {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let root = || Vpath::cluster(DrivePath::root());
        match self.action.unwrap_or(Action::List { path: root() }) {
            Action::List { path } => list(&path, client, out).await,
            Action::Restore { path, destination } => {
                destination.restore(&path, None, None, client, out).await
            }
            Action::Empty { path, versions, .. } => {
                empty(&path.unwrap_or_else(root), versions, client, out).await
            }
            Action::Keep { keep } => {
                let call = match keep {
                    Some(keep) => {
                        Call::put("/trash/retention").json(&wire::Retention { seconds: keep.as_secs() })
                    }
                    None => Call::get("/trash/retention"),
                };
                let retention: wire::Retention = client.ask(call).await?;
                let keep = units::span(Duration::from_secs(retention.seconds));
                out.result(&retention, format_args!("Deleted and replaced files are kept for {keep}."))
            }
        }
    }
}

async fn list(path: &Vpath, client: &Client, out: Output) -> Result<(), Error> {
    let (mut trash, mut is_empty) = (client.old_entries("/trash", path), true);
    while let Some(old) = trash.next().await? {
        let (slash, size) = if old.entry.folder { ("/", "-".to_owned()) } else { ("", size(old.entry.size)) };
        out.result(&old, format_args!("{size:>11}  {}  {}{slash}", instant(old.ended), old.entry.path))?;
        is_empty = false;
    }
    if is_empty { out.text(format_args!("Nothing from {path} is in the trash.")) } else { Ok(()) }
}

async fn empty(path: &Vpath, versions: bool, client: &Client, out: Output) -> Result<(), Error> {
    let query = wire::EmptyQuery { path: path.to_string(), versions };
    let emptied: wire::Emptied = client.ask(Call::delete("/trash").query(&query)).await?;
    out.result(&emptied, format_args!("Emptied {}, {}.", count(emptied.files, "file"), size(emptied.bytes)))?;
    if path.space == Space::Cluster && emptied.files > 0 {
        out.text("The disks are freed once every node has heard of it.")?;
    }
    Ok(())
}
