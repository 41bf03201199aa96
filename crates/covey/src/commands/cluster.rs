//! `covey create`, `join` and `leave`.

use clap::Args;
use covey_api::wire;
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::Output;

#[derive(Debug, Args)]
pub(crate) struct Create {
    /// What to call the cluster [default: the node's name]
    name: Option<String>,
}

impl Create {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let name = match self.name {
            Some(name) => name,
            None => client.ask::<wire::Config>(Call::get("/config")).await?.name,
        };
        let cluster: wire::Cluster = client.ask(Call::post("/cluster").json(&wire::Create { name })).await?;
        out.result(&cluster, format_args!("Founded cluster {}.", cluster.name))
    }
}

#[derive(Debug, Args)]
pub(crate) struct Join {
    /// From `covey token` on a member of that cluster
    token: String,
}

impl Join {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let call = Call::post("/cluster/join").json(&wire::Join { token: self.token });
        let cluster: wire::Cluster = client.ask(call).await?;
        out.result(&cluster, format_args!("Joined cluster {}. Its accounts now apply here.", cluster.name))
    }
}

#[derive(Debug, Args)]
pub(crate) struct Leave {
    /// Leave at once, even if the cluster loses files that only this node has
    #[arg(long)]
    force: bool,
}

impl Leave {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        client.tell(Call::post("/cluster/leave").json(&wire::Leave { force: self.force })).await?;
        out.result(
            &json!({ "left": true }),
            "Left the cluster. The files in this node's volumes stay on disk.",
        )
    }
}
