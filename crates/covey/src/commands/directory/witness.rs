//! `covey directory witness`.

use std::io::{self, IsTerminal};

use clap::{Args, Subcommand};
use covey_api::wire::{self, DirectoryRole};
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::Output;

const PASSWORD: &str = "COVEY_WITNESS_PASSWORD";

#[derive(Debug, Args)]
pub(super) struct Witness {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Say where the witness is, and how it is doing (the default)
    #[command(alias = "ls")]
    List,
    /// Make an empty hosted member the witness. Its password is COVEY_WITNESS_PASSWORD, or is asked for
    Add {
        /// Such as https://covey.example.workers.dev
        url: String,
    },
    /// Do without the witness, once the nodes have its vote and all that is in its bucket
    #[command(alias = "rm")]
    Remove {
        /// Even if they cannot get those. Saves that only it has can then not be read
        #[arg(long)]
        force: bool,
    },
}

impl Witness {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                match &client.ask::<Vec<wire::Witness>>(Call::get("/directory/witnesses")).await?[..] {
                    [] => out.text("The cluster has no witness; `covey directory witness add URL` adds one."),
                    all => out.list(all, ["URL", "STATE"], |it| [it.url.clone(), state(it)]),
                }
            }
            Action::Add { url } => {
                let request = wire::AddWitness { password: password().await?, url };
                client.tell(Call::put("/directory/witness").json(&request)).await?;
                out.result(
                    &json!({ "url": request.url }),
                    "Added the witness. It votes once it has caught up, if there are two nodes; see `covey directory status`.",
                )
            }
            Action::Remove { force } => {
                let call = Call::delete("/directory/witness").query(&wire::ForceQuery { force });
                let removed: wire::RemovedWitness = client.ask(call).await?;
                let outcome = match removed.released {
                    true => {
                        "Removed the witness. The nodes have all that is in its bucket, which you can delete."
                    }
                    false => {
                        "Removed the witness, which has not been told. Keep its bucket: it may have saves that no node \
                         has, and adding the witness again brings them back."
                    }
                };
                out.result(&removed, outcome)
            }
        }
    }
}

pub(super) fn state(witness: &wire::Witness) -> String {
    match (&witness.trouble, witness.role) {
        (Some(trouble), _) => format!("cannot be reached: {trouble}"),
        (None, Some(DirectoryRole::Voter)) => "votes".to_owned(),
        (None, Some(DirectoryRole::Learner)) => {
            "keeps a copy, and votes only as the third of three".to_owned()
        }
        (None, None) => "has no copy yet".to_owned(),
    }
}

async fn password() -> Result<String, Error> {
    if let Some(password) = std::env::var(PASSWORD).ok().filter(|it| !it.is_empty()) {
        return Ok(password);
    }
    let asked = tokio::task::spawn_blocking(|| match io::stderr().is_terminal() {
        true => rpassword::prompt_password("Password of the witness: "),
        false => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, format!("there is no terminal; set {PASSWORD}")))
        }
    });
    let asked = asked.await.map_err(io::Error::other).flatten();
    asked.map_err(|cause| Error::System { action: "ask for the witness's password", cause })
}
