//! `covey status`.

use covey_api::wire::{Index, Status};

use super::{node, volume};
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, count, size};

pub(super) async fn run(client: &Client, out: Output) -> Result<(), Error> {
    let status: Status = client.ask(Call::get("/status")).await?;
    if out.is_json() {
        return out.object(&status);
    }
    let Some(cluster) = &status.cluster else {
        out.text("This node is in no cluster. `covey join TOKEN` joins one and `covey create` founds one.")?;
        return warn(&status, out);
    };
    let online = status.nodes.iter().filter(|node| !["offline", "unknown"].contains(&node.state.as_str()));
    let nodes = count(status.nodes.len() as u64, "node");
    out.text(format_args!("Cluster {}: {} of {nodes} online", cluster.name, online.count()))?;
    if let Some(index) = &status.index {
        out.text(describe(index))?;
    }
    warn(&status, out)?;
    out.text("")?;
    node::print(&status.nodes, out)?;
    out.text("")?;
    volume::print(&status.volumes, out)
}

fn describe(index: &Index) -> String {
    let mut line = format!("{}, {}", count(index.files, "file"), size(index.bytes));
    if index.short_files > 0 {
        line += &format!("; {} short of copies", count(index.short_files, "file"));
    } else if index.files > 0 {
        line += "; every file has its copies";
    }
    if index.conflicts > 0 {
        line += &format!(
            "; {} kept beside the winner, with \"(conflict\" in the name",
            count(index.conflicts, "conflict")
        );
    }
    if !index.caught_up {
        line += "; catching up with the other nodes";
    }
    line
}

fn warn(status: &Status, out: Output) -> Result<(), Error> {
    status.warnings.iter().try_for_each(|warning| out.text(format_args!("Warning: {warning}")))
}
