//! The committed directory, for those who look after it.

mod identities;
pub(crate) mod roll_call;
pub(super) mod runs;
pub(super) mod witness;

use axum::Json;
use axum::response::NoContent;
use covey_directory::witness::HOST;
use covey_directory::{IdentityId, Status};
use covey_membership::MembershipError;
use futures_util::future::join_all;

use super::wire::{self, DirectoryMember, DirectoryRole, DirectoryState, ErrorCode};
use crate::api::Node;
use crate::error::ApiError;
use crate::route::Call;

pub(super) async fn show(call: Call) -> Result<Json<wire::Directory>, ApiError> {
    let relay = call.node.relay()?;
    let Voters { state, members, summary, witness } = voters(&call.node, call.who.admin).await?;
    let identities = match state {
        DirectoryState::Safe | DirectoryState::Fragile => {
            identities::list(relay, &call.who).await.map_err(|it| it.message)
        }
        _ => Err("devices and workspaces cannot be listed until this node reaches a majority".to_owned()),
    };
    // Only a read that was answered shows that the leader still leads.
    let leader = identities.as_ref().ok().and_then(|_| roll_call::id_of(&relay.status().leader?).ok());
    let (survives_loss, missing) = (state == DirectoryState::Safe, identities.as_ref().err().cloned());
    let identities = identities.ok();
    Ok(Json(wire::Directory { state, summary, leader, members, witness, survives_loss, identities, missing }))
}

pub(super) async fn raise_ceiling(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::Ceiling { bytes } = call.json().await?;
    let message = "this is not the id of an identity; `covey directory status` lists them";
    let identity: IdentityId = call.id.parse().map_err(|_| ApiError::invalid(message))?;
    call.node.relay()?.raise_ceiling(identity, bytes).await?;
    Ok(NoContent)
}

pub(super) async fn recover(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::Recover { confirm } = call.json().await?;
    if matches!(
        voters(&call.node, call.who.admin).await?.state,
        DirectoryState::Safe | DirectoryState::Fragile
    ) {
        let message = "a majority of the voters answers, so there is nothing to recover";
        return Err(ApiError::new(ErrorCode::Conflict, message));
    } else if !confirm {
        return Err(ApiError::invalid("a recovery can lose the latest changes, so it needs `confirm`"));
    }
    call.node.relay()?.recover().await?;
    tracing::warn!(user = %call.who.user, "the directory has been recovered from this node's copy");
    Ok(NoContent)
}

/// What can be said without a majority.
struct Voters {
    state: DirectoryState,
    summary: String,
    members: Vec<DirectoryMember>,
    witness: Option<wire::Witness>,
}

async fn voters(node: &Node, is_for_admin: bool) -> Result<Voters, ApiError> {
    let roster = node.membership()?.roster();
    if roster.cluster.is_none() {
        return Err(MembershipError::NoCluster.into());
    }
    let relay = node.relay()?;
    let Status { seats, fault, .. } = relay.status();
    let (hosted, at_home): (Vec<_>, Vec<_>) = seats.iter().partition(|seat| seat.host == HOST);
    let nodes = join_all(at_home.iter().map(|seat| roll_call::member(node, seat)));
    let (nodes, view) = tokio::join!(nodes, relay.witness());
    let hosted = hosted.iter().map(|seat| roll_call::witness(seat, view.as_ref()));
    let mut members = nodes.into_iter().chain(hosted).collect::<Result<Vec<_>, _>>()?;
    members.sort_by_cached_key(|it| (it.role, it.witness, it.name.clone()));
    // A fault names files of this machine.
    let fault = fault.as_deref().map(|why| if is_for_admin { why } else { "an administrator can see why" });
    let holders = roster.members.iter().filter(|member| !member.volumes.is_empty()).count();
    let (state, summary) = match (judge(&members, holders, fault), roll_call::cut_off(node, &members).await?)
    {
        ((DirectoryState::Safe, _), Some(name)) => (
            DirectoryState::Fragile,
            format!(
                "workspaces would not survive the loss of another voter, because {name} cannot reach the witness"
            ),
        ),
        (verdict, _) => verdict,
    };
    Ok(Voters { state, summary, members, witness: view.map(|view| witness::describe(view, &seats)) })
}

/// `holders` is the number of nodes with a volume.
fn judge(members: &[DirectoryMember], holders: usize, fault: Option<&str>) -> (DirectoryState, String) {
    let voters = members.iter().filter(|member| member.role == DirectoryRole::Voter);
    let (present, absent): (Vec<_>, Vec<_>) = voters.partition(|voter| voter.reachable);
    let majority = (present.len() + absent.len()) / 2 + 1;
    let names =
        |voters: &[&DirectoryMember]| voters.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    let (here, away) = (names(&present), names(&absent));
    if let Some(fault) = fault {
        return (DirectoryState::Halted, format!("this node has stopped serving workspaces: {fault}"));
    } else if members.is_empty() {
        let summary = "this node has no copy of the directory yet; if that lasts, start the other nodes";
        return (DirectoryState::Joining, summary.to_owned());
    } else if present.len() > majority {
        let summary = if holders > 1 {
            "workspaces survive the loss of any one machine"
        } else {
            "voting survives the loss of any one machine, but what is saved does not; give two machines a storage folder"
        };
        return (DirectoryState::Safe, summary.to_owned());
    } else if present.len() < majority {
        let summary = format!(
            "workspaces are paused, because too few voters answer; start {away} again, or run \
             `covey directory recover` if that will never be possible"
        );
        return (DirectoryState::Paused, summary);
    }
    let summary = if !absent.is_empty() {
        format!(
            "workspaces would not survive the loss of another voter; start {away} again, or add a machine"
        )
    } else if members.iter().filter(|member| member.reachable).count() >= 3 {
        format!("workspaces depend on {here} until two more machines have caught up and vote")
    } else {
        format!("workspaces would not survive the loss of {here}; that takes three machines")
    };
    (DirectoryState::Fragile, summary)
}

#[cfg(test)]
mod tests {
    use super::DirectoryState::*;
    use super::*;

    /// `V` is a voter and `L` a learner. In lower case it does not answer.
    fn members(letters: &str) -> Vec<DirectoryMember> {
        let member = |(name, letter): (char, char)| DirectoryMember {
            node: name.to_string().parse().unwrap(),
            name: name.into(),
            role: if "Vv".contains(letter) { DirectoryRole::Voter } else { DirectoryRole::Learner },
            reachable: letter.is_uppercase(),
            unusable: false,
            witness: false,
        };
        ('a'..).zip(letters.chars()).map(member).collect()
    }

    #[test]
    fn only_voters_that_answer_count() {
        for (letters, state, words) in [
            ("", Joining, "no copy"),
            ("V", Fragile, "loss of a;"),
            ("VLl", Fragile, "three machines"),
            ("VLL", Fragile, "caught up"),
            ("vLL", Paused, "start a again"),
            ("VVV", Safe, "any one"),
            ("VVVl", Safe, "any one"),
            ("VvVL", Fragile, "start b again"),
            ("VvvL", Paused, "start b, c again"),
            ("Vv", Paused, "recover"),
        ] {
            let (judged, summary) = judge(&members(letters), 2, None);
            assert!(judged == state && summary.contains(words), "{letters}: {judged:?}, {summary}");
        }
        assert!(judge(&members("VVV"), 1, None).1.contains("what is saved does not"));
        assert_eq!(judge(&[], 2, Some("the store is damaged")).0, Halted);
    }
}
