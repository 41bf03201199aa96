//! Listing and arranging files.

use axum::Json;
use axum::response::NoContent;
use covey_drive::{Condition, CopyHealth, CopyInfo, Entry, Etags, MoveOptions};
use covey_model::{DrivePath, Space, Vpath};
use http::{HeaderMap, HeaderName, header};

use super::wire;
use crate::error::ApiError;
use crate::route::Call;

pub(super) async fn stat(call: Call) -> Result<Json<wire::Stat>, ApiError> {
    let at = call.query::<wire::PathQuery>()?.path.parse()?;
    stat_of(call, at).await
}

pub(crate) async fn stat_of(call: Call, at: Vpath) -> Result<Json<wire::Stat>, ApiError> {
    let drive = &call.node.drive;
    let entry = drive.stat(&call.who, &at).await?;
    let copies = drive.copies(&call.who, at.space, std::slice::from_ref(&entry)).await?;
    Ok(Json(wire::Stat {
        entry: entry.into(),
        policy: (at.space == Space::Cluster).then(|| drive.policy_for(&at.path).into()),
        copies: copies.into_iter().flatten().map(Into::into).collect(),
    }))
}

pub(super) async fn list(call: Call) -> Result<Json<wire::Page>, ApiError> {
    let Listing { at, after, limit } = Listing::of(&call)?;
    let entries = call.node.drive.list(&call.who, &at, after.as_deref(), limit).await?;
    Ok(page(entries, limit, DrivePath::name))
}

pub(super) async fn walk(call: Call) -> Result<Json<wire::Page>, ApiError> {
    let Listing { at, after, limit } = Listing::of(&call)?;
    let after = after.map(DrivePath::try_from).transpose()?;
    let entries = call.node.drive.walk(&call.who, &at, after.as_ref(), limit).await?;
    Ok(page(entries, limit, DrivePath::as_str))
}

pub(super) async fn glob(call: Call) -> Result<Json<wire::Page>, ApiError> {
    let Listing { at, after, limit } = Listing::of(&call)?;
    let after = after.map(DrivePath::try_from).transpose()?;
    let entries = call.node.drive.glob(&call.who, &at, after.as_ref(), limit).await?;
    Ok(page(entries, limit, DrivePath::as_str))
}

pub(super) struct Listing {
    pub(super) at: Vpath,
    pub(super) after: Option<String>,
    pub(super) limit: usize,
}

impl Listing {
    pub(super) fn of(call: &Call) -> Result<Self, ApiError> {
        let wire::ListQuery { path, after, limit } = call.query()?;
        Ok(Self { at: path.parse()?, after, limit: page_size(limit) })
    }
}

pub(super) fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(wire::MAX_PAGE).clamp(1, wire::MAX_PAGE)
}

pub(super) fn page(entries: Vec<Entry>, limit: usize, cursor: fn(&DrivePath) -> &str) -> Json<wire::Page> {
    let next = entries.last().filter(|_| entries.len() >= limit).map(|last| cursor(&last.path).to_owned());
    Json(wire::Page { entries: entries.into_iter().map(Into::into).collect(), next })
}

pub(super) async fn make_folder(mut call: Call) -> Result<Json<wire::Entry>, ApiError> {
    let wire::MakeFolder { path, parents } = call.json().await?;
    Ok(Json(call.node.drive.make_folder(&call.who, &path.parse()?, parents).await?.into()))
}

pub(super) async fn rename(mut call: Call) -> Result<Json<wire::Entry>, ApiError> {
    let (from, to, options) = transfer(&mut call).await?;
    Ok(Json(call.node.drive.rename(&call.who, &from, &to, options).await?.entry.into()))
}

pub(super) async fn copy(mut call: Call) -> Result<Json<wire::Entry>, ApiError> {
    let (from, to, options) = transfer(&mut call).await?;
    Ok(Json(call.node.drive.copy(&call.who, &from, &to, options).await?.entry.into()))
}

async fn transfer(call: &mut Call) -> Result<(Vpath, Vpath, MoveOptions), ApiError> {
    let wire::Transfer { from, to, overwrite } = call.json().await?;
    let options =
        MoveOptions { overwrite, condition: condition(&call.head.headers), ..MoveOptions::default() };
    Ok((from.parse()?, to.parse()?, options))
}

pub(super) async fn remove(call: Call) -> Result<NoContent, ApiError> {
    let wire::RemoveQuery { path, recursive } = call.query()?;
    call.node.drive.remove(&call.who, &path.parse()?, recursive, condition(&call.head.headers)).await?;
    Ok(NoContent)
}

/// A tag that cannot be read equals none, so a garbled `If-Match` fails and is never skipped.
pub(super) fn condition(headers: &HeaderMap) -> Condition {
    let etags = |name: HeaderName, compare_as: fn(&str) -> &str| {
        let lines = headers.get_all(name).into_iter().map(|line| line.to_str().unwrap_or_default());
        let tags = lines.flat_map(|line| line.split(',')).map(|tag| compare_as(tag.trim()).to_owned());
        match tags.collect::<Vec<_>>() {
            tags if tags.is_empty() => None,
            tags if tags.iter().any(|tag| tag == "*") => Some(Etags::Any),
            tags => Some(Etags::OneOf(tags)),
        }
    };
    Condition {
        if_match: etags(header::IF_MATCH, |tag| tag),
        if_none_match: etags(header::IF_NONE_MATCH, |tag| tag.trim_start_matches("W/")),
    }
}

impl From<Entry> for wire::Entry {
    fn from(entry: Entry) -> Self {
        Self {
            id: entry.id,
            folder: entry.is_folder(),
            size: entry.size(),
            sha256: entry.sha256(),
            etag: entry.etag(),
            modified: entry.modified,
            created: entry.created,
            path: entry.path,
            author: entry.author,
        }
    }
}

impl From<CopyInfo> for wire::FileCopy {
    fn from(copy: CopyInfo) -> Self {
        let health = match copy.health {
            CopyHealth::Verified => "verified",
            CopyHealth::Offline => "offline",
            CopyHealth::Missing => "missing",
            CopyHealth::Damaged => "damaged",
        };
        Self {
            node: copy.node,
            node_name: copy.node_name,
            volume: copy.volume,
            volume_name: copy.volume_name,
            folder: copy.folder,
            health: health.to_owned(),
            updated: copy.updated,
        }
    }
}
