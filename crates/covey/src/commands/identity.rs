//! `covey identity`.

use clap::{Args, Subcommand};
use covey_api::wire;

use super::node;
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, instant};

#[derive(Debug, Args)]
pub(crate) struct Identity {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Name the node that judges passwords. The old one need not be running
    Origin {
        /// Its name or id, or none to let each node judge for itself
        node: String,
    },
    /// Swap accounts with the origin now
    Sync,
}

impl Identity {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        if let Some(Action::Origin { node }) = &self.action {
            let node = node::id_or_none(client, node).await?;
            client.tell(Call::put("/identity/origin").json(&wire::SetOrigin { node })).await?;
        }
        let call = if self.action.is_some() { Call::post("/identity/sync") } else { Call::get("/identity") };
        let status: wire::Identity = client.ask(call).await?;
        let line = match &status.origin_name {
            None => "There is no identity origin; each node judges passwords itself.".to_owned(),
            Some(_) if status.is_origin => "This node is the identity origin.".to_owned(),
            Some(name) if status.forwarding => {
                format!("{name} is the identity origin, and judges passwords.")
            }
            Some(name) => {
                let since =
                    status.last_sync.map(|time| format!(" since {}", instant(time))).unwrap_or_default();
                format!(
                    "{name} is the identity origin, but out of reach{since}; this node judges passwords itself."
                )
            }
        };
        out.result(&status, line)
    }
}
