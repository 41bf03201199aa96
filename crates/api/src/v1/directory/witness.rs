//! Adding and removing the cluster's witness.

use axum::Json;
use axum::response::NoContent;
use covey_acn::NodeUrl;
use covey_directory::SeatView;
use covey_directory::witness::HOST;
use covey_membership::MembershipError;
use covey_relay::WitnessView;

use super::roll_call::role_of;
use crate::error::ApiError;
use crate::route::Call;
use crate::wire;

pub(crate) async fn list(call: Call) -> Result<Json<Vec<wire::Witness>>, ApiError> {
    let relay = call.node.relay()?;
    Ok(Json(relay.witness().await.map(|view| describe(view, &relay.status().seats)).into_iter().collect()))
}

pub(crate) async fn add(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::AddWitness { url, password } = call.json().await?;
    let message = "this is not a witness's URL; write it like https://covey.example.workers.dev";
    let url: NodeUrl = url.parse().map_err(|_| ApiError::invalid(message))?;
    if call.node.membership()?.roster().cluster.is_none() {
        return Err(MembershipError::NoCluster.into());
    }
    call.node.relay()?.add_witness(&url, &password).await?;
    tracing::info!(user = %call.who.user, %url, "a witness has been added");
    Ok(NoContent)
}

pub(crate) async fn remove(call: Call) -> Result<Json<wire::RemovedWitness>, ApiError> {
    let wire::ForceQuery { force } = call.query()?;
    let released = call.node.relay()?.remove_witness(force).await?;
    tracing::info!(user = %call.who.user, released, "the witness has been removed");
    Ok(Json(wire::RemovedWitness { released }))
}

pub(super) fn describe(WitnessView { url, trouble }: WitnessView, seats: &[SeatView]) -> wire::Witness {
    let role = seats.iter().find(|seat| seat.host == HOST && !seat.is_lost).map(role_of);
    wire::Witness { url: url.to_string(), role, trouble }
}
