//! `covey events` and `covey hook`.

use clap::{Args, Subcommand};
use covey_api::wire;
use covey_model::{Time, Vpath};
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{self, Output};

/// How long one request waits for an event.
const WAIT_MILLIS: u64 = 30_000;

#[derive(Debug, Args)]
pub(crate) struct Events {
    /// Only these types, such as file.created or 'job.*'
    #[arg(value_name = "TYPE")]
    types: Vec<String>,
    /// Print what happens from now on, until Ctrl-C, in place of the latest events
    #[arg(short, long)]
    follow: bool,
}

impl Events {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let mut query = wire::EventsQuery { types: Some(self.types.join(",")), after: None, wait: None };
        if self.follow {
            let start = wire::EventsQuery { after: Some("now".to_owned()), ..query.clone() };
            let start: wire::Events = client.ask(Call::get("/events").query(&start)).await?;
            (query.after, query.wait) = (Some(start.next), Some(WAIT_MILLIS));
            out.note("Waiting for events.");
        }
        loop {
            let page: wire::Events = client.ask(Call::get("/events").query(&query)).await?;
            if page.missed {
                out.note("Some events are no longer kept, and were missed.");
            }
            if page.events.is_empty() && !self.follow {
                return Ok(());
            }
            page.events.iter().try_for_each(|event| out.result(event, describe(event)))?;
            query.after = Some(page.next);
        }
    }
}

fn describe(event: &wire::Event) -> String {
    let subject = event.path.as_ref().map(ToString::to_string).or(event.file_id.clone());
    let parts = [
        Some(format!("{}  {:16}", output::instant(Time::from_seconds(event.time)), event.kind)),
        subject.or(event.kind.starts_with("node.").then(|| event.node.to_string())),
        event.data.as_ref().map(ToString::to_string),
        event.user.as_ref().map(|user| format!("by {user}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

#[derive(Debug, Args)]
pub(crate) struct Hook {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List your hooks on this node (the default)
    #[command(alias = "ls")]
    List,
    /// Have this node run a script for each event of some types
    Add {
        /// The types, with commas between them, such as file.created or 'job.*'
        types: String,
        /// The script, on a drive. It is read anew for each run
        script: Vpath,
    },
    /// Remove a hook
    #[command(alias = "rm")]
    Remove {
        /// Its id, or the start of that
        hook: String,
    },
}

impl Hook {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let hooks: Vec<wire::Hook> = client.ask(Call::get("/hooks")).await?;
                out.list(&hooks, ["HOOK", "OWNER", "TYPES", "SCRIPT", "RUNS", "LAST RUN"], |hook| {
                    let miss =
                        hook.last_miss.map(|time| format!("missed events before {}", output::date(time)));
                    let last: Vec<_> = [hook.last_run.map(output::instant), hook.last_error.clone(), miss]
                        .into_iter()
                        .flatten()
                        .collect();
                    [
                        hook.id.clone(),
                        hook.owner.clone(),
                        hook.types.join(","),
                        hook.script.clone(),
                        hook.runs.to_string(),
                        last.join("; "),
                    ]
                })
            }
            Action::Add { types, script } => {
                let request = wire::AddHook { types: vec![types], script: script.to_string() };
                let hook: wire::Hook = client.ask(Call::post("/hooks").json(&request)).await?;
                out.result(&hook, format_args!("Hook {} runs {script} on this node.", hook.id))
            }
            Action::Remove { hook } => {
                let hooks: Vec<wire::Hook> = client.ask(Call::get("/hooks")).await?;
                let id = super::pick("hook", &hook, hooks, |it| it.id.clone(), |it| it.script == hook)?.id;
                client.tell(Call::delete("/hooks").segment(&id)).await?;
                out.result(&json!({ "removed": id }), format_args!("Removed the hook {id}."))
            }
        }
    }
}
