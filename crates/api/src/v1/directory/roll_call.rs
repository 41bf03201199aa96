//! Which members could vote now. Heartbeats take most of a minute to show a loss, and say nothing of a node
//! that runs with a halted directory, so each member is asked.

use covey_acn::{Reply, Request};
use covey_directory::SeatView;
use covey_membership::{Liveness, Membership};
use covey_model::NodeId;
use covey_relay::Relay;

use crate::api::Node;
use crate::error::ApiError;
use crate::wire::{DirectoryMember, DirectoryRole};

const ROUTE: &str = "directory/roll-call";
const FORMAT: u32 = 1;

/// Tells other members whether this node's copy is in use.
pub(crate) fn serve(membership: &Membership, relay: &Relay) {
    let standing = relay.group().standing();
    membership.routes().add(ROUTE, move |call| {
        let is_sound = standing.borrow().fault.is_none();
        async move {
            call.require_format(FORMAT)?;
            Ok(Reply::json(&is_sound))
        }
    });
}

pub(super) async fn member(node: &Node, seat: &SeatView) -> Result<DirectoryMember, ApiError> {
    let (membership, id): (_, NodeId) = (node.membership()?, seat.host.parse()?);
    let roster = membership.roster();
    let known = roster.member(&id);
    let is_sound = match known {
        _ if seat.is_lost => Some(false),
        // Or it would know of no seats.
        Some(known) if known.local => Some(true),
        Some(known) if known.liveness != Liveness::Offline => ask(node, membership, &id).await,
        _ => None,
    };
    let name = known.map_or_else(|| id.to_string(), |known| known.name.clone());
    let role = if seat.votes { DirectoryRole::Voter } else { DirectoryRole::Learner };
    Ok(DirectoryMember {
        node: id,
        name,
        role,
        reachable: is_sound == Some(true),
        unusable: is_sound == Some(false),
    })
}

/// None if it is too slow to be of use in an election.
async fn ask(node: &Node, membership: &Membership, id: &NodeId) -> Option<bool> {
    let call = membership.transport().call(id, Request::json(ROUTE, &()).ok()?.query("format", FORMAT));
    serde_json::from_slice(&tokio::time::timeout(node.timing.election * 2, call).await.ok()?.ok()?).ok()
}
