//! `covey status` and `covey verify`.

use std::time::Duration;

use clap::Args;
use covey_api::wire::{self, Finding, Status};
use covey_model::Time;

use super::{node, units, volume};
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, count, size};

pub(super) async fn run(client: &Client, out: Output) -> Result<(), Error> {
    let status: Status = client.ask(Call::get("/status")).await?;
    let printed = print(&status, out);
    // The verdict outranks a closed pipe, as in `covey status | head -1`.
    if status.safety.safe { printed } else { Err(Error::NotSafe) }
}

fn print(status: &Status, out: Output) -> Result<(), Error> {
    out.result(status, &status.safety.summary)?;
    if out.is_json() {
        return Ok(());
    }
    status.safety.findings.iter().try_for_each(|finding| out.text(describe(finding)))?;
    let (Some(cluster), Some(index)) = (&status.cluster, &status.index) else {
        return out.text("`covey join TOKEN` joins a cluster and `covey create` founds one.");
    };
    let online = status.nodes.iter().filter(|node| !["offline", "unknown"].contains(&node.state.as_str()));
    let nodes = count(status.nodes.len() as u64, "node");
    out.text("")?;
    out.text(format_args!("Cluster {}: {} of {nodes} online", cluster.name, online.count()))?;
    let checked = match status.safety.oldest_check {
        _ if index.files == 0 => String::new(),
        Some(time) => format!("; the oldest check is {} old", age(time)),
        None => "; not every volume has reported a check yet".to_owned(),
    };
    out.text(format_args!("{}, {}{checked}", count(index.files, "file"), size(index.bytes)))?;
    out.text("")?;
    node::print(&status.nodes, out)?;
    out.text("")?;
    volume::print(&status.volumes, out)
}

fn describe(finding: &Finding) -> String {
    let mut line = format!("{}: {}", if finding.danger { "Danger" } else { "Warning" }, finding.message);
    if !finding.examples.is_empty() {
        let examples: Vec<_> = finding.examples.iter().map(|path| path.as_str()).collect();
        line += &format!(" (such as {})", examples.join(", "));
    }
    line
}

/// In the largest unit that fits.
fn age(time: Time) -> String {
    let seconds = time.distance(Time::now().max(time)).as_secs();
    let unit = [86_400, 3600, 60].into_iter().find(|unit| seconds >= *unit).unwrap_or(1);
    units::span(Duration::from_secs((seconds - seconds % unit).max(1)))
}

#[derive(Debug, Args)]
pub(crate) struct Verify {
    /// Stop after about this much, such as 50G. What was checked longest ago goes first
    #[arg(long, value_name = "SIZE", value_parser = units::bytes)]
    budget: Option<u64>,
}

impl Verify {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let call = Call::post("/verify").json(&wire::Verify { budget_bytes: self.budget });
        let report: wire::Verified = client.ask(call).await?;
        let checked = format!("Checked {}, {}", count(report.checked, "copy"), size(report.bytes));
        if report.stale == 0 {
            return out.result(&report, format_args!("{checked}: none is damaged."));
        }
        let remedy = "Covey repairs them where it has a sound copy; `covey status` shows how that goes.";
        out.result(&report, format_args!("{checked}: {} damaged or gone. {remedy}", report.stale))?;
        Err(Error::NotSafe)
    }
}
