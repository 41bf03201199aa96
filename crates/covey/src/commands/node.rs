//! `covey node`.

use std::convert::Infallible;
use std::time::Duration;

use clap::{Args, Subcommand};
use covey_api::wire;
use covey_model::NodeId;
use serde_json::json;

use super::units;
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, size};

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
    /// Set a node's site and limits. `none` takes one away
    Set {
        /// Its name or id
        node: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Say which member this node's tunnel should go to while that one is up
    TunnelVia {
        /// Its name or id, or none
        node: String,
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

#[derive(Debug, Args)]
#[group(required = true, multiple = true)]
struct Changes {
    /// Where it stands, for `covey policy set --sites`
    #[arg(long, value_name = "NAME", value_parser = |text: &str| Rule::parse(text, owned))]
    site: Option<Rule<String>>,
    /// How long it may be away before its copies are made again elsewhere, such as 3d
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Rule::parse(text, humantime::parse_duration))]
    grace: Option<Rule<Duration>>,
    /// The most bytes a second, each way, for background copies, such as 500k or 2M
    #[arg(long, value_name = "RATE", value_parser = |text: &str| Rule::parse(text, units::bytes))]
    bandwidth: Option<Rule<u64>>,
    /// When background copies may run: 22:00-06:00 in UTC, or 22:00-06:00+02:00
    #[arg(long, value_name = "HOURS", value_parser = |text: &str| Rule::parse(text, owned))]
    window: Option<Rule<String>>,
}

/// A flag's value, or `none`.
#[derive(Debug, Clone)]
struct Rule<T>(Option<T>);

impl<T> Rule<T> {
    fn parse<E>(text: &str, parse: fn(&str) -> Result<T, E>) -> Result<Self, E> {
        (!["", "none"].contains(&text)).then(|| parse(text)).transpose().map(Self)
    }
}

fn owned(text: &str) -> Result<String, Infallible> {
    Ok(text.to_owned())
}

impl Changes {
    fn apply(self, old: wire::NodeRules) -> wire::NodeRules {
        wire::NodeRules {
            site: self.site.map_or(old.site, |site| site.0),
            grace_seconds: self.grace.map_or(old.grace_seconds, |grace| grace.0.map(|it| it.as_secs())),
            bandwidth: self.bandwidth.map_or(old.bandwidth, |bandwidth| bandwidth.0),
            window: self.window.map_or(old.window, |window| window.0),
        }
    }
}

impl Node {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let nodes: Vec<wire::Node> = client.ask(Call::get("/nodes")).await?;
        match self.action.unwrap_or(Action::List) {
            Action::List => print(&nodes, out),
            Action::Probe { node } => probe(pick(nodes.clone(), &node)?, &nodes, client, out).await,
            Action::State { node, state } => {
                let wire::Node { id, name, .. } = pick(nodes, &node)?;
                let call = Call::put("/nodes").segment(&id).segment("state");
                client.tell(call.json(&wire::SetState { state: state.clone() })).await?;
                out.result(&json!({ "node": id, "state": state }), format_args!("Set {name} to {state}."))
            }
            Action::Set { node, changes } => {
                let wire::Node { id, name, rules, .. } = pick(nodes, &node)?;
                let rules = changes.apply(rules);
                client.tell(Call::put("/nodes").segment(&id).segment("rules").json(&rules)).await?;
                out.result(
                    &json!({ "node": id, "rules": rules }),
                    format_args!("{name}: {}", describe(&rules)),
                )
            }
            Action::TunnelVia { node } => {
                let tunnel_via =
                    Some(id_or_none(client, &node).await?.map(|id| id.to_string()).unwrap_or_default());
                let change = wire::ChangeConfig { tunnel_via, ..Default::default() };
                let config: wire::Config = client.ask(Call::patch("/config").json(&change)).await?;
                out.result(&config, format_args!("The preferred host of this node's tunnel is {node}."))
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

pub(super) async fn id_or_none(client: &Client, wanted: &str) -> Result<Option<NodeId>, Error> {
    if wanted == "none" {
        Ok(None)
    } else {
        Ok(Some(pick(client.ask(Call::get("/nodes")).await?, wanted)?.id))
    }
}

/// With a relay's name in the place of its id.
fn route(route: &str, nodes: &[wire::Node]) -> String {
    let host = nodes.iter().find(|node| route.strip_prefix("relay via ") == Some(node.id.as_str()));
    host.map_or_else(|| route.to_owned(), |host| format!("relay via {}", host.name))
}

async fn probe(node: wire::Node, nodes: &[wire::Node], client: &Client, out: Output) -> Result<(), Error> {
    let probe: wire::Probe = client.ask(Call::post("/nodes").segment(&node.id).segment("probe")).await?;
    out.object(&probe)?;
    match probe.error {
        Some(cause) => Err(Error::Silent { name: node.name, cause }),
        None => out.text(format_args!(
            "{} answers in {} ({}).",
            node.name,
            latency(probe.latency_ms),
            route(&probe.route, nodes)
        )),
    }
}

pub(super) fn print(nodes: &[wire::Node], out: Output) -> Result<(), Error> {
    out.list(nodes, ["NODE", "STATE", "URL", "ROUTE", "LATENCY", "ID", "RULES"], |node| {
        [
            node.name.clone(),
            if node.cloned { format!("{} (cloned)", node.state) } else { node.state.clone() },
            node.url.clone().unwrap_or_else(|| "none".to_owned()),
            if node.local || node.state == "offline" { "-".to_owned() } else { route(&node.route, nodes) },
            if node.local {
                "this node".to_owned()
            } else {
                latency(node.latency_ms.filter(|_| node.state != "offline"))
            },
            node.id.to_string(),
            describe(&node.rules),
        ]
    })
}

fn describe(rules: &wire::NodeRules) -> String {
    let parts = [
        rules.site.as_ref().map(|site| format!("site {site}")),
        rules.grace_seconds.map(|seconds| format!("grace {}", units::span(Duration::from_secs(seconds)))),
        rules.bandwidth.map(|cap| format!("at most {}/s", size(cap))),
        rules.window.as_ref().map(|window| format!("copies {window}")),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
}

fn latency(milliseconds: Option<f64>) -> String {
    milliseconds.map_or_else(|| "-".to_owned(), |milliseconds| format!("{milliseconds:.1} ms"))
}
