//! Trying everything that nodes need of each other's URLs, to say what is in the way.

use bytes::Bytes;
use covey_acn::{CallError, Request};
use covey_model::NodeId;

use crate::Membership;

/// More than any request between nodes: a chunk, a batch of small files, a page of rows.
pub const NEEDED_BODY_BYTES: usize = 4 << 20;

/// The first thing that does not work at a member's URL.
#[derive(Debug, Clone)]
pub enum Obstacle {
    /// The member does not answer there.
    Unanswered(CallError),
    /// No tunnel can be opened there.
    NoTunnel(CallError),
    /// A request of [`NEEDED_BODY_BYTES`] does not get through.
    SmallBodies(CallError),
}

impl Membership {
    /// Calls a member, which may be this node, at its URL in each of the ways that nodes do.
    pub async fn examine_url(&self, node: &NodeId) -> Result<(), Obstacle> {
        let (transport, ping) =
            (self.transport(), |bytes| Request::post("ping", Bytes::from(vec![0; bytes])));
        let brief = ping(0).timeout(self.0.timing.connect_timeout * 2);
        transport.call_directly(node, brief).await.map_err(Obstacle::Unanswered)?;
        transport.try_tunnel(node).await.map_err(Obstacle::NoTunnel)?;
        match transport.call_directly(node, ping(NEEDED_BODY_BYTES)).await {
            // A slow line is no obstacle.
            Ok(_) | Err(CallError::TimedOut { .. }) => Ok(()),
            Err(error) => Err(Obstacle::SmallBodies(error)),
        }
    }
}
