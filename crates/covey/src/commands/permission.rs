//! `covey permission`.

use clap::{Args, Subcommand, ValueEnum};
use covey_api::wire;
use covey_model::Vpath;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::Output;

#[derive(Debug, Args)]
pub(crate) struct Permission {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List the permissions that are set (the default)
    #[command(alias = "ls")]
    List,
    /// Say what someone may do in a folder and below it. The folder is made if it is missing
    Set {
        /// The folder
        path: Vpath,
        /// What they may do
        level: Level,
        #[command(flatten)]
        subject: Subject,
    },
    /// Let someone inherit from the folder above again
    Unset {
        /// The folder
        path: Vpath,
        #[command(flatten)]
        subject: Subject,
    },
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Level {
    None,
    Read,
    Write,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
struct Subject {
    /// For this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// For this group's members
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// For every account of the cluster
    #[arg(long)]
    everyone: bool,
}

impl Subject {
    fn spell(self) -> String {
        let named = self.user.map(|it| format!("user:{it}")).or(self.group.map(|it| format!("group:{it}")));
        named.unwrap_or_else(|| "everyone".to_owned())
    }
}

impl Permission {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let set: Vec<wire::Permission> = client.ask(Call::get("/permissions")).await?;
                out.list(&set, ["FOLDER", "FOR", "LEVEL"], |it| {
                    [it.folder.to_string(), it.subject.clone(), name(it.level).to_owned()]
                })
            }
            Action::Set { path, level, subject } => {
                let level = match level {
                    Level::None => wire::Level::None,
                    Level::Read => wire::Level::Read,
                    Level::Write => wire::Level::Write,
                };
                let request = wire::SetPermission { path: path.to_string(), subject: subject.spell(), level };
                client.tell(Call::put("/permissions").json(&request)).await?;
                out.result(&request, format_args!("{path}: {} for {}", name(level), request.subject))
            }
            Action::Unset { path, subject } => {
                let query = wire::PermissionQuery { path: path.to_string(), subject: subject.spell() };
                client.tell(Call::delete("/permissions").query(&query)).await?;
                out.result(&query, format_args!("{path}: {} inherits from above again.", query.subject))
            }
        }
    }
}

fn name(level: wire::Level) -> &'static str {
    match level {
        wire::Level::None => "none",
        wire::Level::Read => "read",
        wire::Level::Write => "write",
    }
}
