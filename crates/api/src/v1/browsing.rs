//! Looking through a drive as a file manager does.

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, NoContent, Response};
use covey_drive::{Condition, DriveError, Entry};
use covey_model::{DrivePath, Principal, Vpath};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode, header};

use super::files::condition;
use super::wire;
use crate::api::Node;
use crate::error::ApiError;
use crate::route::Call;

/// A whole folder in few bytes: a line for each page, which is an array of `[name, size or null, seconds]`.
pub(super) async fn names(call: Call) -> Result<impl IntoResponse, ApiError> {
    let at: Vpath = call.query::<wire::PathQuery>()?.path.parse()?;
    let (drive, who) = (call.node.drive.clone(), call.who);
    let is_writable = drive.require_write(&who, &at, false).await.is_ok();
    let mut pages = stream::try_unfold(Some(None), move |after: Option<Option<String>>| {
        let (drive, who, at) = (drive.clone(), who.clone(), at.clone());
        async move {
            let Some(after) = after else { return Ok(None) };
            if who.standing.has_lapsed() {
                return Err(DriveError::Lapsed);
            }
            let page = drive.list(&who, &at, after.as_deref(), wire::MAX_PAGE).await?;
            let rows = page
                .iter()
                .map(|it| (it.path.name(), it.body.map(|body| body.content.size), it.modified.seconds()));
            let line = serde_json::to_string(&rows.collect::<Vec<_>>()).unwrap_or_default() + "\n";
            let next = page
                .last()
                .filter(|_| page.len() == wire::MAX_PAGE)
                .map(|last| Some(last.path.name().to_owned()));
            Ok(Some((line, next)))
        }
    })
    .boxed();
    let first = pages.next().await.transpose()?;
    let headers = [
        ("content-type", "application/x-ndjson"),
        ("x-covey-writable", if is_writable { "true" } else { "false" }),
    ];
    Ok((headers, Body::from_stream(stream::iter(first.map(Ok)).chain(pages))))
}

pub(super) async fn search(call: Call) -> Result<Json<wire::Page>, ApiError> {
    let wire::SearchQuery { path, name, after } = call.query()?;
    if name.len() > covey_model::MAX_NAME_BYTES {
        return Err(covey_model::PathError::NameTooLong(name.len()).into());
    }
    let after = after.map(DrivePath::try_from).transpose()?;
    let (found, next) = call.node.drive.search(&call.who, &path.parse()?, &name, after).await?;
    Ok(Json(wire::Page {
        entries: found.into_iter().map(Into::into).collect(),
        next: next.map(|it| it.to_string()),
    }))
}

pub(super) async fn thumbnail(call: Call) -> Result<Response, ApiError> {
    let at: Vpath = call.query::<wire::PathQuery>()?.path.parse()?;
    let entry = call.node.drive.stat(&call.who, &at).await?;
    send_thumbnail(&call.node, &call.who, &at, &entry, &call.head.headers).await
}

/// 204 for a file that is no picture, which is nobody's mistake.
pub(crate) async fn send_thumbnail(
    node: &Node,
    who: &Principal,
    at: &Vpath,
    entry: &Entry,
    asked: &HeaderMap,
) -> Result<Response, ApiError> {
    let about = [(header::ETAG, entry.etag()), (header::CACHE_CONTROL, "private, no-cache".to_owned())];
    if !(Condition { if_match: None, ..condition(asked) }).holds(Some(&entry.etag())) {
        return Ok((StatusCode::NOT_MODIFIED, about).into_response());
    }
    let jpeg = node.thumbnails.of(who, at, entry).await?;
    Ok(if jpeg.is_empty() {
        NoContent.into_response()
    } else {
        (about, [(header::CONTENT_TYPE, "image/jpeg")], jpeg).into_response()
    })
}
