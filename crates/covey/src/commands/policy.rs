//! `covey policy`.

use clap::{ArgGroup, Args, Subcommand};
use covey_api::wire::{self, FolderPolicy};
use covey_model::{DrivePath, Vpath};
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, count};

#[derive(Debug, Args)]
pub(crate) struct Policy {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List the policies (the default)
    #[command(alias = "ls")]
    List,
    /// Set the policy of a folder and of everything below it that has no nearer one
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Set {
        /// The folder or file, which need not exist yet
        path: Vpath,
        /// Keep this many copies of each file, on different nodes
        #[arg(long, value_name = "N", group = "change")]
        copies: Option<u8>,
        /// Answer a write only once this many nodes have it
        #[arg(long, value_name = "N", group = "change")]
        write_copies: Option<u8>,
        /// Spread the copies over at least this many sites, which `covey node set` names
        #[arg(long, value_name = "N", group = "change")]
        sites: Option<u8>,
    },
    /// Let a folder follow its parent again
    Unset {
        /// The folder
        path: Vpath,
    },
}

impl Policy {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(Action::List) {
            Action::List => list(client, out).await,
            Action::Set { path, copies, write_copies, sites } => {
                let request = wire::SetPolicy { path: path.to_string(), copies, write_copies, sites };
                let set: FolderPolicy = client.ask(Call::put("/policies").json(&request)).await?;
                let policy =
                    wire::Policy { copies: set.copies, write_copies: set.write_copies, sites: set.sites };
                out.result(&set, format_args!("{path}: {}", describe(policy)))
            }
            Action::Unset { path } => {
                client.tell(Call::delete("/policies").path(&path)).await?;
                out.result(&json!({ "unset": path.path }), format_args!("{path} has no policy of its own."))
            }
        }
    }
}

async fn list(client: &Client, out: Output) -> Result<(), Error> {
    let wire::Policies { root, mut folders } = client.ask(Call::get("/policies")).await?;
    if !folders.iter().any(|policy| policy.folder.is_root()) {
        let wire::Policy { copies, write_copies, sites } = root;
        folders.insert(0, FolderPolicy { folder: DrivePath::root(), copies, write_copies, sites });
    }
    out.list(&folders, ["FOLDER", "COPIES", "WRITE COPIES", "SITES"], |policy| {
        [
            policy.folder.to_string(),
            policy.copies.to_string(),
            policy.write_copies.to_string(),
            policy.sites.to_string(),
        ]
    })
}

pub(super) fn describe(wire::Policy { copies, write_copies, sites }: wire::Policy) -> String {
    let spread = if sites > 1 { format!(" on at least {sites} sites") } else { String::new() };
    format!("{}{spread}, {write_copies} before a write is answered", count(copies.into(), "copy"))
}
