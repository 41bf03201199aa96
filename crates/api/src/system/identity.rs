//! The identity origin.

use axum::Json;
use covey_identity::{Attempt, Status, User};
use serde_json::json;

use super::params::Params;
use super::{Answer, ok};
use crate::route::Call;

pub(super) async fn status(call: Call) -> Answer {
    describe(&call.node.identity.status())
}

pub(super) async fn sync(call: Call) -> Answer {
    describe(&call.node.identity.sync().await)
}

pub(super) async fn set_origin(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let membership = call.node.membership()?;
    let origin = match params.get("id") {
        Some("self") => Some(membership.id().clone()),
        id => id.map(str::parse).transpose()?,
    };
    membership.set_identity_origin(origin).await?;
    ok()
}

fn describe(status: &Status) -> Answer {
    let names = |is_meant: fn(&User) -> bool| -> Vec<&str> {
        status.users.iter().filter(|user| is_meant(user)).map(|user| &*user.who.user).collect()
    };
    let time = |attempt: &Attempt| attempt.succeeded.map_or(0, |time| time.seconds());
    let (origin, name) = status.origin.as_ref().map_or(("", ""), |(id, name)| (id.as_str(), name));
    Ok(Json(json!({
        "enabled": status.origin.is_some(),
        "origin": origin,
        "originName": name,
        "isOrigin": status.is_origin,
        "managedAccounts": names(|user| !user.who.local && user.admitted && !user.shadowed).len(),
        "localAccounts": names(|user| user.who.local).len(),
        "skipped": names(|user| !user.admitted),
        "conflicts": names(|user| user.shadowed),
        "lastSync": time(&status.sync),
        "lastSyncError": status.sync.error.as_deref().unwrap_or_default(),
        "lastForward": time(&status.forward),
        "lastForwardError": status.forward.error.as_deref().unwrap_or_default(),
    })))
}
