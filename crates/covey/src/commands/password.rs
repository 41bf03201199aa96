//! `covey password` and `covey app-password`. No password is ever an argument, where others could see it.

use std::io::{self, BufRead, IsTerminal, Read};

use clap::{Args, Subcommand};
use covey_api::wire;
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, date};
use crate::process::blocking;

/// More than any password that a node takes, so that the refusal is the node's.
const MAX_LINE_BYTES: u64 = 4096;

#[derive(Debug, Args)]
pub(super) struct Chosen {
    /// Ask for the password, or read it from standard input, instead of making one up
    #[arg(long)]
    ask_password: bool,
}

impl Chosen {
    pub(super) async fn read(self) -> Result<Option<String>, Error> {
        if self.ask_password { blocking(new_password).await.map(Some) } else { Ok(None) }
    }
}

fn new_password() -> Result<String, Error> {
    let unread = |cause| Error::System { action: "read the new password", cause };
    if io::stdin().is_terminal() {
        let password = rpassword::prompt_password("New password: ").map_err(unread)?;
        let again = rpassword::prompt_password("The same again: ").map_err(unread)?;
        return if password == again { Ok(password) } else { Err(Error::PasswordsDiffer) };
    }
    let mut line = String::new();
    io::stdin().lock().take(MAX_LINE_BYTES).read_line(&mut line).map_err(unread)?;
    Ok(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

pub(super) async fn change(client: &Client, out: Output) -> Result<(), Error> {
    let current = client.password().ok_or(Error::NotLoggedIn)?.to_owned();
    let request = wire::ChangePassword { current, password: blocking(new_password).await? };
    client.tell(Call::put("/me/password").json(&request)).await?;
    out.result(&json!({ "changed": true }), "Changed your password. App passwords keep working.")
}

#[derive(Debug, Args)]
pub(crate) struct AppPassword {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List your app passwords (the default)
    #[command(alias = "ls")]
    List,
    /// Print a new one, for a WebDAV client or a script
    Add {
        /// What it is for, such as laptop
        name: String,
    },
    /// Make one stop working
    #[command(alias = "rm")]
    Revoke {
        /// Its name or id
        name: String,
    },
}

impl AppPassword {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        const ROUTE: &str = "/me/app-passwords";
        let list = || client.ask::<Vec<wire::AppPassword>>(Call::get(ROUTE));
        match self.action.unwrap_or(Action::List) {
            Action::List => out.list(&list().await?, ["NAME", "ID", "CREATED"], |it| {
                [it.name.clone(), it.id.clone(), date(it.created)]
            }),
            Action::Add { name } => {
                let made: wire::NewAppPassword =
                    client.ask(Call::post(ROUTE).json(&wire::Name { name })).await?;
                out.result(&made, &made.password)
            }
            Action::Revoke { name } => {
                let found = super::pick(
                    "app-password",
                    &name,
                    list().await?,
                    |it| it.id.clone(),
                    |it| it.name == name,
                )?;
                client.tell(Call::delete(ROUTE).segment(&found.id)).await?;
                out.result(&json!({ "revoked": found.id }), format_args!("Revoked {}.", found.name))
            }
        }
    }
}
