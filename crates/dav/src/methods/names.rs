//! MKCOL, DELETE, COPY and MOVE.

use covey_drive::{DriveError, ErrorKind, MoveOptions, Written};
use covey_model::Vpath;
use http::StatusCode;

use crate::call::{Call, require};
use crate::error::DavError;
use crate::headers;
use crate::incoming::{Incoming, RequestBody};
use crate::locks::Reach;
use crate::place::Place;
use crate::reply::{self, Reply};

pub(crate) async fn make_folder(
    call: &Call<'_>,
    body: &mut Incoming<impl RequestBody>,
) -> Result<Reply, DavError> {
    // Clients make each folder on the way to a path, and take only this refusal for "it is there".
    let at = match &call.target {
        Place::Lobby(path) if call.look_up().await.is_ok() => return Err(DavError::Exists(path.clone())),
        target => target.on_drive()?,
    };
    if !body.is_empty().await? {
        return Err(DavError::MkcolBody);
    }
    require(&call.condition().await?, None)?;
    let _change = call.begin_write(at).await?;
    match call.drive.make_folder(call.who, at, false).await {
        Ok(_) => Ok(reply::empty(StatusCode::CREATED)),
        Err(error) if error.kind() == ErrorKind::Exists => Err(DavError::Exists(at.path.clone())),
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn delete(call: &Call<'_>) -> Result<Reply, DavError> {
    let at = call.target.on_drive()?;
    let recursive = headers::is_deep(call.headers)?;
    let condition = call.condition().await?;
    let _change = call.begin(at, Reach::Tree).await?;
    call.drive.remove(call.who, at, recursive, condition).await?;
    call.locks.forget(call.who, at.space, |path| path.is_within(&at.path));
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

pub(crate) async fn copy(call: &Call<'_>) -> Result<Reply, DavError> {
    let (from, to) = ends(call)?;
    let options = MoveOptions { shallow: !headers::is_deep(call.headers)?, ..options(call, &to).await? };
    let _change = call.begin(&to, Reach::Tree).await?;
    let copied = call.drive.copy(call.who, from, &to, options).await;
    arrived(call, &to, copied)
}

pub(crate) async fn rename(call: &Call<'_>) -> Result<Reply, DavError> {
    let (from, to) = ends(call)?;
    let options = options(call, &to).await?;
    let _changes = (call.begin(from, Reach::Tree).await?, call.begin(&to, Reach::Tree).await?);
    let moved = call.drive.rename(call.who, from, &to, options).await;
    let reply = arrived(call, &to, moved)?;
    call.locks.forget(call.who, from.space, |path| path.is_within(&from.path));
    Ok(reply)
}

/// The source and the destination. Replacing a folder with something from inside it would destroy both.
fn ends<'a>(call: &'a Call<'_>) -> Result<(&'a Vpath, Vpath), DavError> {
    let from = call.target.on_drive()?;
    let to = call.destination()?.on_drive()?.clone();
    if from.space == to.space && (from.path.is_within(&to.path) || to.path.is_within(&from.path)) {
        return Err(DavError::Overlap { from: from.path.clone(), to: to.path });
    }
    Ok((from, to))
}

async fn options(call: &Call<'_>, to: &Vpath) -> Result<MoveOptions, DavError> {
    let (condition, destination) = call.conditions(Some(to)).await?;
    Ok(MoveOptions {
        overwrite: headers::overwrite(call.headers)?,
        modified: headers::modified(call.headers)?,
        condition,
        destination,
        shallow: false,
    })
}

fn arrived(call: &Call<'_>, to: &Vpath, outcome: Result<Written, DriveError>) -> Result<Reply, DavError> {
    let written = outcome.map_err(|error| match error.kind() {
        ErrorKind::Exists => DavError::DestinationExists(to.path.clone()),
        _ => error.into(),
    })?;
    // A lock on the destination itself stays: editors save by moving a new file onto the one they hold.
    call.locks.forget(call.who, to.space, |path| *path != to.path && path.is_within(&to.path));
    Ok(reply::written(&written, call.headers.contains_key(headers::OC_MTIME)))
}
