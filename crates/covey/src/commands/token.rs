//! `covey token`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::{Args, Subcommand};
use covey_api::wire;
use covey_model::Time;
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, date};

#[derive(Debug, Args)]
pub(crate) struct Token {
    /// How long the new token is good for, as in 10m or 7d [default: 1d]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List the tokens that this node has issued
    #[command(alias = "ls")]
    List,
    /// Make a token useless
    Revoke {
        /// As `covey token list` shows it
        id: String,
    },
}

impl Token {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action {
            None => issue(self.ttl, client, out).await,
            Some(Action::List) => {
                let tokens: Vec<wire::Token> = client.ask(Call::get("/tokens")).await?;
                out.list(&tokens, ["ID", "STATE", "CREATED", "EXPIRES"], |token| {
                    [token.id.clone(), state(token).to_owned(), date(token.created), date(token.expires)]
                })
            }
            Some(Action::Revoke { id }) => {
                client.tell(Call::delete("/tokens").segment(&id)).await?;
                out.result(&json!({ "revoked": id }), format_args!("Revoked token {id}."))
            }
        }
    }
}

async fn issue(ttl: Option<Duration>, client: &Client, out: Output) -> Result<(), Error> {
    let request = wire::CreateToken { ttl_seconds: ttl.map(|ttl| ttl.as_secs()) };
    let new: wire::NewToken = client.ask(Call::post("/tokens").json(&request)).await?;
    out.result(&new, &new.token)?;
    if io::stdout().is_terminal() && !out.is_json() {
        out.note(format_args!("It lets one node join, until {}. On that machine run:", date(new.expires)));
        out.note("  covey serve --volume FOLDER --join TOKEN");
    }
    Ok(())
}

fn state(token: &wire::Token) -> &'static str {
    match token {
        wire::Token { used: true, .. } => "used",
        wire::Token { expires, .. } if *expires <= Time::now() => "expired",
        _ => "open",
    }
}
