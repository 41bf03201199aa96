//! Users, groups, passwords and the identity origin.

use axum::Json;
use axum::response::NoContent;
use covey_identity::{Group, Rights, Status, User};

use super::wire;
use crate::error::ApiError;
use crate::route::Call;

pub(super) async fn users(call: Call) -> Result<Json<Vec<wire::User>>, ApiError> {
    Ok(Json(call.node.identity.users().into_iter().map(Into::into).collect()))
}

pub(super) async fn add_user(mut call: Call) -> Result<Json<wire::Credentials>, ApiError> {
    let wire::AddUser { name, password, admin, groups, local } = call.json().await?;
    let rights = Rights { admin: admin.then_some(true), join: groups, leave: Vec::new() };
    let (user, password) = call.node.identity.add_user(&call.who, (&name, local), password, rights).await?;
    Ok(Json(wire::Credentials { user: user.into(), password }))
}

pub(super) async fn change_user(mut call: Call) -> Result<Json<wire::User>, ApiError> {
    let wire::ChangeUser { admin, join, leave } = call.json().await?;
    Ok(Json(call.node.identity.change_user(&call.who, &call.id, Rights { admin, join, leave }).await?.into()))
}

pub(super) async fn remove_user(call: Call) -> Result<NoContent, ApiError> {
    call.node.identity.remove_user(&call.who, &call.id).await?;
    Ok(NoContent)
}

pub(super) async fn reset_password(mut call: Call) -> Result<Json<wire::Credentials>, ApiError> {
    let wire::ResetPassword { password } = call.json().await?;
    let (user, password) = call.node.identity.reset_password(&call.who, &call.id, password).await?;
    Ok(Json(wire::Credentials { user: user.into(), password }))
}

pub(super) async fn groups(call: Call) -> Result<Json<Vec<wire::Group>>, ApiError> {
    Ok(Json(call.node.identity.groups().into_iter().map(Into::into).collect()))
}

pub(super) async fn add_group(mut call: Call) -> Result<Json<wire::Group>, ApiError> {
    let wire::AddGroup { name, scripts } = call.json().await?;
    Ok(Json(call.node.identity.add_group(&call.who, &name, scripts).await?.into()))
}

pub(super) async fn change_group(mut call: Call) -> Result<Json<wire::Group>, ApiError> {
    let wire::ChangeGroup { scripts } = call.json().await?;
    Ok(Json(call.node.identity.allow_scripts(&call.who, &call.id, scripts).await?.into()))
}

pub(super) async fn remove_group(call: Call) -> Result<NoContent, ApiError> {
    call.node.identity.remove_group(&call.who, &call.id).await?;
    Ok(NoContent)
}

pub(super) async fn me(call: Call) -> Result<Json<wire::User>, ApiError> {
    Ok(Json(call.node.identity.user(&call.who.id)?.into()))
}

pub(super) async fn change_password(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::ChangePassword { current, password } = call.json().await?;
    call.node.identity.change_password(&call.who, &current, password, call.caller).await?;
    Ok(NoContent)
}

pub(super) async fn language(call: Call) -> Result<Json<wire::ChosenLanguage>, ApiError> {
    Ok(Json(wire::ChosenLanguage { language: call.node.identity.language(&call.who) }))
}

pub(super) async fn set_language(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::ChosenLanguage { language } = call.json().await?;
    call.node.identity.set_language(&call.who, language).await?;
    Ok(NoContent)
}

pub(super) async fn app_passwords(call: Call) -> Result<Json<Vec<wire::AppPassword>>, ApiError> {
    let listed = call.node.identity.app_passwords(&call.who).into_iter();
    Ok(Json(listed.map(|it| wire::AppPassword { id: it.id, name: it.name, created: it.created }).collect()))
}

pub(super) async fn add_app_password(mut call: Call) -> Result<Json<wire::NewAppPassword>, ApiError> {
    let wire::Name { name } = call.json().await?;
    let (made, password) = call.node.identity.add_app_password(&call.who, &name).await?;
    Ok(Json(wire::NewAppPassword { id: made.id, password }))
}

pub(super) async fn revoke_app_password(call: Call) -> Result<NoContent, ApiError> {
    call.node.identity.revoke_app_password(&call.who, &call.id).await?;
    Ok(NoContent)
}

pub(super) async fn identity(call: Call) -> Result<Json<wire::Identity>, ApiError> {
    Ok(Json(call.node.identity.status().into()))
}

pub(super) async fn sync(call: Call) -> Result<Json<wire::Identity>, ApiError> {
    Ok(Json(call.node.identity.sync().await.into()))
}

pub(super) async fn set_origin(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::SetOrigin { node } = call.json().await?;
    call.node.membership()?.set_identity_origin(node).await?;
    Ok(NoContent)
}

impl From<User> for wire::User {
    fn from(User { who, groups, shadowed, admitted }: User) -> Self {
        let (id, name) = (who.id.to_string(), who.user.to_string());
        Self { id, name, admin: who.admin, groups, local: who.local, shadowed, admitted }
    }
}

impl From<Group> for wire::Group {
    fn from(Group { id, name, members, scripts }: Group) -> Self {
        Self { id, name, members, scripts }
    }
}

impl From<Status> for wire::Identity {
    fn from(Status { origin, is_origin, is_forwarding, sync, .. }: Status) -> Self {
        let (origin, origin_name) = origin.unzip();
        let (last_sync, sync_error) = (sync.succeeded, sync.error);
        Self { origin, origin_name, is_origin, forwarding: is_forwarding, last_sync, sync_error }
    }
}
