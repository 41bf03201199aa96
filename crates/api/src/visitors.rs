//! What a share link gives without a login: `token`, and a `path` below what was shared.

use axum::response::Response;
use covey_drive::Visit;
use covey_model::DrivePath;
use http::Method;
use http::request::Parts;
use serde::Deserialize;

use crate::api::Node;
use crate::error::ApiError;
use crate::input;
use crate::v1::{archive, browsing, content};
use crate::wire::ErrorCode;

/// A file's bytes, or a folder as a zip.
pub(crate) const DOWNLOAD: &str = "/api/shared/download";
pub(crate) const THUMBNAIL: &str = "/api/shared/thumbnail";

#[derive(Deserialize)]
struct Query {
    token: String,
    path: Option<DrivePath>,
}

pub(crate) async fn answer(node: &Node, head: Parts) -> Result<Response, ApiError> {
    if ![Method::GET, Method::HEAD].contains(&head.method) {
        return Err(ApiError::new(ErrorCode::WrongMethod, "this route takes only GET"));
    }
    let Query { token, path } = input::form(input::query_bytes(&head))?;
    let below = path.unwrap_or_else(DrivePath::root);
    let Visit { who, at, entry, .. } =
        node.drive.visit(&token, &below, |id| node.identity.link_owner(id)).await?;
    let answer = match head.uri.path() {
        THUMBNAIL => browsing::send_thumbnail(node, &who, &at, &entry, &head.headers).await,
        _ if entry.is_folder() => archive::send_zip(node, &node.visitor_archives, who, at, None).await,
        _ => content::send_file(node, &who, &at, entry, &head).await,
    };
    // The drive's messages name folders above the shared one, and nodes.
    answer.map_err(|error| match error.code {
        ErrorCode::TooLarge | ErrorCode::TooMany => error,
        _ => ApiError {
            message: "the file cannot be sent as it was asked for; try again later".to_owned(),
            ..error
        },
    })
}
