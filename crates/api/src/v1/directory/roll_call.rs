//! Which members could vote now. Heartbeats take most of a minute to show a loss, and say nothing of a node
//! that runs with a halted directory, so each member is asked.

use covey_acn::{Reply, Request};
use covey_directory::{SeatView, witness};
use covey_membership::{Liveness, Membership};
use covey_model::NodeId;
use covey_relay::{Relay, WitnessView};

use crate::api::Node;
use crate::error::ApiError;
use crate::wire::{DirectoryMember, DirectoryRole};

const ROUTE: &str = "directory/roll-call";
const FORMAT: u32 = 1;

/// Tells other members whether this node's copy is in use or, if they ask that, whether it reaches the witness.
pub(crate) fn serve(membership: &Membership, relay: &Relay) {
    let (standing, reaches_witness) = (relay.group().standing(), relay.reaches_witness());
    membership.routes().add(ROUTE, move |call| {
        let answer = match call.query("witness") {
            Ok(true) => reaches_witness(),
            _ => standing.borrow().fault.is_none(),
        };
        async move {
            call.require_format(FORMAT)?;
            Ok(Reply::json(&answer))
        }
    });
}

/// The id under which a seat's machine is shown.
pub(super) fn id_of(host: &str) -> Result<NodeId, ApiError> {
    Ok(if host == witness::HOST { "witness" } else { host }.parse()?)
}

pub(super) fn role_of(seat: &SeatView) -> DirectoryRole {
    if seat.votes { DirectoryRole::Voter } else { DirectoryRole::Learner }
}

/// The witness's seat, or that of one that has just been removed.
pub(super) fn witness(seat: &SeatView, view: Option<&WitnessView>) -> Result<DirectoryMember, ApiError> {
    let (node, answers) = (id_of(&seat.host)?, view.is_some_and(|view| view.trouble.is_none()));
    let name = view.map_or_else(|| node.to_string(), |view| view.url.authority().to_owned());
    let (reachable, unusable) = (answers && !seat.is_lost, seat.is_lost);
    Ok(DirectoryMember { node, name, role: role_of(seat), reachable, unusable, witness: true })
}

/// The name of a voter that answers but has no line to a witness that votes, and so could not go on with it alone.
pub(super) async fn cut_off(node: &Node, members: &[DirectoryMember]) -> Result<Option<String>, ApiError> {
    let membership = node.membership()?;
    let voters = || members.iter().filter(|it| it.role == DirectoryRole::Voter && it.reachable);
    if voters().any(|it| it.witness) {
        for voter in voters().filter(|it| !it.witness && it.node != *membership.id()) {
            if ask(node, membership, &voter.node, true).await != Some(true) {
                return Ok(Some(voter.name.clone()));
            }
        }
    }
    Ok(None)
}

pub(super) async fn member(node: &Node, seat: &SeatView) -> Result<DirectoryMember, ApiError> {
    let (membership, id) = (node.membership()?, id_of(&seat.host)?);
    let roster = membership.roster();
    let known = roster.member(&id);
    let is_sound = match known {
        _ if seat.is_lost => Some(false),
        // Or it would know of no seats.
        Some(known) if known.local => Some(true),
        Some(known) if known.liveness != Liveness::Offline => ask(node, membership, &id, false).await,
        _ => None,
    };
    let name = known.map_or_else(|| id.to_string(), |known| known.name.clone());
    Ok(DirectoryMember {
        node: id,
        name,
        role: role_of(seat),
        reachable: is_sound == Some(true),
        unusable: is_sound == Some(false),
        witness: false,
    })
}

/// None if it is too slow to be of use in an election.
async fn ask(node: &Node, membership: &Membership, id: &NodeId, of_witness: bool) -> Option<bool> {
    let request = Request::json(ROUTE, &()).ok()?.query("format", FORMAT).query("witness", of_witness);
    let call = membership.transport().call(id, request);
    serde_json::from_slice(&tokio::time::timeout(node.timing.election * 2, call).await.ok()?.ok()?).ok()
}
