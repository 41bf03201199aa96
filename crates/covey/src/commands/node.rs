//! `covey node`.

use clap::{Args, Subcommand};
use covey_api::wire;
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::Output;

#[derive(Debug, Args)]
pub(crate) struct Node {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List the members (the default)
    #[command(alias = "ls")]
    List,
    /// Try to reach a node now
    Probe {
        /// Its name or id
        node: String,
    },
    /// Keep new work away from a node, or let it come again
    State {
        /// Its name or id
        node: String,
        /// Its new state
        #[arg(value_parser = ["normal", "maintenance", "draining"])]
        state: String,
    },
    /// Remove a lost or retired node for good. One that still runs should `covey leave` instead
    #[command(alias = "rm")]
    Remove {
        /// Its name or id
        node: String,
        /// Remove it even if it has the only copy of some files
        #[arg(long)]
        force: bool,
    },
}

impl Node {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let nodes: Vec<wire::Node> = client.ask(Call::get("/nodes")).await?;
        match self.action.unwrap_or(Action::List) {
            Action::List => print(&nodes, out),
            Action::Probe { node } => probe(pick(nodes, &node)?, client, out).await,
            Action::State { node, state } => {
                let wire::Node { id, name, .. } = pick(nodes, &node)?;
                let call = Call::put("/nodes").segment(&id).segment("state");
                client.tell(call.json(&wire::SetState { state: state.clone() })).await?;
                out.result(&json!({ "node": id, "state": state }), format_args!("Set {name} to {state}."))
            }
            Action::Remove { node, force } => {
                let wire::Node { id, name, .. } = pick(nodes, &node)?;
                client.tell(Call::delete("/nodes").segment(&id).query(&wire::ForceQuery { force })).await?;
                out.result(&json!({ "removed": id }), format_args!("Removed {name} from the cluster."))
            }
        }
    }
}

fn pick(nodes: Vec<wire::Node>, wanted: &str) -> Result<wire::Node, Error> {
    super::pick("node", wanted, nodes, |node| node.id.to_string(), |node| node.name == wanted)
}

async fn probe(node: wire::Node, client: &Client, out: Output) -> Result<(), Error> {
    let probe: wire::Probe = client.ask(Call::post("/nodes").segment(&node.id).segment("probe")).await?;
    out.object(&probe)?;
    match probe.error {
        Some(cause) => Err(Error::Silent { name: node.name, cause }),
        None => out.text(format_args!(
            "{} answers in {} ({}).",
            node.name,
            latency(probe.latency_ms),
            probe.route
        )),
    }
}

pub(super) fn print(nodes: &[wire::Node], out: Output) -> Result<(), Error> {
    out.list(nodes, ["NODE", "STATE", "URL", "LATENCY", "ID"], |node| {
        [
            node.name.clone(),
            if node.cloned { format!("{} (cloned)", node.state) } else { node.state.clone() },
            node.url.clone().unwrap_or_else(|| "none".to_owned()),
            if node.local {
                "this node".to_owned()
            } else {
                latency(node.latency_ms.filter(|_| node.state != "offline"))
            },
            node.id.to_string(),
        ]
    })
}

fn latency(milliseconds: Option<f64>) -> String {
    milliseconds.map_or_else(|| "-".to_owned(), |milliseconds| format!("{milliseconds:.1} ms"))
}
