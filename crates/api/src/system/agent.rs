//! The cluster, its members and its join tokens. Membership's views already have these routes' shapes.

use std::time::Duration;

use axum::Json;
use covey_membership::{ConfigChange, Membership};
use serde_json::json;

use super::params::Params;
use super::{Answer, ok};
use crate::route::Call;

pub(super) async fn status(call: Call) -> Answer {
    Ok(Json(json!(call.node.membership()?.status())))
}

pub(super) async fn create(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    Ok(Json(json!(call.node.create(params.require("name")?).await?)))
}

pub(super) async fn join(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    Ok(Json(json!(call.node.join(params.require("token")?).await?)))
}

pub(super) async fn leave(mut call: Call) -> Answer {
    let force = Params::of(&mut call).await?.flag("force")?.unwrap_or(false);
    call.node.leave(force).await?;
    ok()
}

pub(super) async fn config(call: Call) -> Answer {
    Ok(Json(json!(call.node.membership()?.config())))
}

pub(super) async fn change_config(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let change = ConfigChange {
        name: params.get("name").map(str::to_owned),
        url: params.given("url").map(str::to_owned),
        tunnel_via: params.given("tunnelvia").map(str::to_owned),
        insecure: params.flag("insecure")?,
    };
    Ok(Json(json!(call.node.membership()?.configure(change).await?)))
}

pub(super) async fn test_url(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    Ok(Json(json!(call.node.membership()?.test_url(params.require("url")?).await?)))
}

pub(super) async fn nodes(call: Call) -> Answer {
    Ok(Json(json!(call.node.membership()?.nodes())))
}

pub(super) async fn capabilities(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let refresh = params.given("refresh").is_some_and(|value| !matches!(value, "false" | "0"));
    Ok(Json(json!(call.node.membership()?.capabilities(refresh).await?)))
}

pub(super) async fn remove_node(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    call.node.remove(&params.require("id")?.parse()?, params.flag("force")?.unwrap_or(false)).await?;
    ok()
}

pub(super) async fn set_state(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let (node, state) = (params.require("id")?.parse()?, params.given("state").unwrap_or_default().parse()?);
    call.node.membership()?.set_admin_state(&node, state).await?;
    ok()
}

pub(super) async fn probe(mut call: Call) -> Answer {
    let node = Params::of(&mut call).await?.require("id")?.parse()?;
    Ok(Json(json!(call.node.membership()?.probe(&node).await)))
}

pub(super) async fn new_token(mut call: Call) -> Answer {
    let lifetime = match Params::of(&mut call).await?.get("ttl").map(str::parse) {
        Some(Ok(hours @ 1..=720)) => Duration::from_hours(hours),
        _ => Membership::TOKEN_LIFETIME,
    };
    Ok(Json(json!(call.node.new_token(&call.who, lifetime).await?)))
}

pub(super) async fn tokens(call: Call) -> Answer {
    Ok(Json(json!(call.node.tokens(&call.who).await?)))
}

pub(super) async fn revoke_token(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    call.node.revoke_token(&call.who, params.require("id")?).await?;
    ok()
}
