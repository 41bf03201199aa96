//! The machines on the local network.

use axum::Json;
use axum::response::NoContent;
use covey_neighbourhood::Sighting;

use super::wire;
use crate::error::ApiError;
use crate::route::Call;

pub(super) async fn list(call: Call) -> Result<Json<Vec<wire::Neighbour>>, ApiError> {
    let describe = |sighting: Sighting| wire::Neighbour {
        online: sighting.is_online(),
        last_seen: sighting.last_seen,
        macs: sighting.host.macs.iter().map(ToString::to_string).collect(),
        id: sighting.host.id,
        name: sighting.host.name,
        addresses: sighting.host.addresses,
        port: sighting.host.port,
    };
    Ok(Json(call.node.neighbourhood()?.sightings().into_iter().map(describe).collect()))
}

pub(super) async fn wake(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::Wake { mac } = call.json().await?;
    call.node.neighbourhood()?.wake(mac.parse()?).await?;
    Ok(NoContent)
}
