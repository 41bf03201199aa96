//! The trash, versions and conflict copies.

use std::time::Duration;

use axum::Json;
use covey_drive::{Emptied, OldEntry, RestoreOptions, Restored};
use covey_model::{DrivePath, Time};

use super::files::{Listing, page, page_size};
use super::wire;
use crate::error::ApiError;
use crate::route::Call;

pub(super) async fn trash(call: Call) -> Result<Json<wire::OldPage>, ApiError> {
    let Listing { at, after, limit } = Listing::of(&call)?;
    let after = after.map(DrivePath::try_from).transpose()?;
    let entries = call.node.drive.trash(&call.who, &at, after.as_ref(), limit).await?;
    Ok(old_page(entries, limit, |last| last.entry.path.to_string()))
}

pub(super) async fn versions(call: Call) -> Result<Json<wire::OldPage>, ApiError> {
    let Listing { at, after, limit } = Listing::of(&call)?;
    let place = |text: String| {
        let place = text.split_once('_').and_then(|(ended, id)| Some((ended.parse().ok()?, id)));
        let (ended, id) = place.ok_or_else(|| ApiError::invalid("`after` must be the `next` of a page"))?;
        Ok::<_, ApiError>((Time::from_nanos(ended), id.to_owned()))
    };
    let entries = call.node.drive.versions(&call.who, &at, after.map(place).transpose()?, limit).await?;
    Ok(old_page(entries, limit, |last| format!("{}_{}", last.ended.nanos(), last.id)))
}

fn old_page(entries: Vec<OldEntry>, limit: usize, cursor: fn(&OldEntry) -> String) -> Json<wire::OldPage> {
    let next = entries.last().filter(|_| entries.len() >= limit).map(cursor);
    let entries = entries.into_iter().map(|OldEntry { entry, id, deleted, ended }| wire::OldEntry {
        entry: entry.into(),
        version: id,
        deleted,
        ended,
    });
    Json(wire::OldPage { entries: entries.collect(), next })
}

pub(super) async fn restore(mut call: Call) -> Result<Json<wire::Restored>, ApiError> {
    let wire::Restore { path, version, at, to, dry_run, keep } = call.json().await?;
    let (drive, who, path) = (&call.node.drive, &call.who, path.parse()?);
    let options = RestoreOptions { to: to.map(|to| to.parse()).transpose()?, dry_run, keep };
    let Restored { restored, unchanged, removed, failed, problems } = match (version, at) {
        (None, None) => drive.restore_deleted(who, &path, options).await?,
        (Some(id), None) => drive.restore_version(who, &path, &id, options).await?,
        (None, Some(time)) => drive.restore_as_of(who, &path, time, options).await?,
        (Some(_), Some(_)) => return Err(ApiError::invalid("give `version` or `at`, not both")),
    };
    Ok(Json(wire::Restored { restored, unchanged, removed, failed, problems }))
}

pub(super) async fn empty(call: Call) -> Result<Json<wire::Emptied>, ApiError> {
    let wire::EmptyQuery { path, versions } = call.query()?;
    if path.is_empty() {
        return Err(ApiError::invalid("`path` is empty; give / to empty the whole trash"));
    }
    let Emptied { files, bytes } = call.node.drive.empty_trash(&call.who, &path.parse()?, versions).await?;
    Ok(Json(wire::Emptied { files, bytes }))
}

pub(super) async fn measure(call: Call) -> Result<Json<wire::Emptied>, ApiError> {
    let at = call.query::<wire::PathQuery>()?.path.parse()?;
    let Emptied { files, bytes } = call.node.drive.measure_trash(&call.who, &at).await?;
    Ok(Json(wire::Emptied { files, bytes }))
}

pub(super) async fn retention(call: Call) -> Result<Json<wire::Retention>, ApiError> {
    Ok(Json(wire::Retention { seconds: call.node.drive.retention().as_secs() }))
}

pub(super) async fn set_retention(mut call: Call) -> Result<Json<wire::Retention>, ApiError> {
    let wire::Retention { seconds } = call.json().await?;
    call.node.drive.set_retention(&call.who, Duration::from_secs(seconds)).await?;
    retention(call).await
}

pub(super) async fn conflicts(call: Call) -> Result<Json<wire::Page>, ApiError> {
    let wire::ConflictsQuery { after, limit } = call.query()?;
    let (after, limit) = (after.map(DrivePath::try_from).transpose()?, page_size(limit));
    Ok(page(call.node.drive.conflicts(&call.who, after.as_ref(), limit).await?, limit, DrivePath::as_str))
}
