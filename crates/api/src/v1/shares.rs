//! Making, listing and revoking share links.

use std::time::Duration;

use axum::Json;
use axum::response::NoContent;
use covey_drive::Link;
use covey_identity::Identity;

use super::wire;
use crate::error::ApiError;
use crate::route::Call;

pub(super) async fn list(call: Call) -> Result<Json<Vec<wire::Share>>, ApiError> {
    let links = call.node.drive.shares(&call.who).await?;
    Ok(Json(links.into_iter().map(|link| describe(&call.node.identity, link)).collect()))
}

pub(super) async fn add(mut call: Call) -> Result<Json<wire::Share>, ApiError> {
    let wire::AddShare { path, seconds } = call.json().await?;
    let link = call.node.drive.share(&call.who, &path.parse()?, Duration::from_secs(seconds)).await?;
    Ok(Json(describe(&call.node.identity, link)))
}

pub(super) async fn revoke(call: Call) -> Result<NoContent, ApiError> {
    call.node.drive.revoke_share(&call.who, &call.id).await?;
    Ok(NoContent)
}

fn describe(identity: &Identity, Link { token, at, owner, expires }: Link) -> wire::Share {
    let owner = identity.user(&owner).map_or(owner, |user| user.who.user.to_string());
    wire::Share { token, path: at.to_string(), owner, expires }
}
