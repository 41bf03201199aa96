//! Logging in and out.

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use covey_identity::{Caller, Intent, Stay};
use http::header;
use http::request::Parts;

use super::params::Params;
use crate::api::Node;
use crate::error::ApiError;

pub(crate) async fn login(
    node: &Node,
    head: Parts,
    body: Body,
    caller: Caller,
) -> Result<Response, ApiError> {
    Intent::change_by(&head.method).check_origin(&head.headers)?;
    let params = Params::read(&head, body, node.timing.request_timeout).await?;
    let (user, password) = (params.require("username")?, params.require("password")?);
    let stay = if matches!(params.flag("rmbme"), Ok(Some(true))) { Stay::Remembered } else { Stay::Brief };
    // A failed login is an ordinary error here: a 401 would make a browser ask for Basic credentials.
    let cookie = node.identity.login(user, password, stay, caller).await.map_err(ApiError::invalid)?;
    Ok(([(header::SET_COOKIE, cookie)], Json("OK")).into_response())
}

pub(crate) fn logout(node: &Node, head: &Parts, caller: Caller) -> Result<Response, ApiError> {
    Intent::change_by(&head.method).check_origin(&head.headers)?;
    Ok(([(header::SET_COOKIE, node.identity.logout(&head.headers, caller))], "OK").into_response())
}

pub(crate) async fn check_login(node: &Node, head: &Parts, caller: Caller) -> Response {
    Json(node.identity.authenticate(&head.headers, Intent::Read, caller).await.is_ok()).into_response()
}
