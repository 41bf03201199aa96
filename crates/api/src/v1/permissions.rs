//! Folder permissions. People know users and groups by name, and the drive knows them by id.

use axum::Json;
use axum::response::NoContent;
use covey_drive::{Level, Subject};
use covey_identity::{AccountError, Identity};

use super::wire;
use crate::error::ApiError;
use crate::input::cluster_path;
use crate::route::Call;

pub(super) async fn list(call: Call) -> Result<Json<Vec<wire::Permission>>, ApiError> {
    let (set, identity) = (call.node.drive.permissions(&call.who)?, &call.node.identity);
    let rules = set.0.iter().flat_map(|(folder, rules)| rules.iter().map(move |rule| (folder, rule)));
    let describe = |(folder, (subject, level)): (&covey_model::DrivePath, (_, &Level))| {
        let level = match level {
            Level::None => wire::Level::None,
            Level::Read => wire::Level::Read,
            Level::Write => wire::Level::Write,
        };
        wire::Permission { folder: folder.clone(), subject: spell(identity, subject), level }
    };
    Ok(Json(rules.map(describe).collect()))
}

pub(super) async fn set(mut call: Call) -> Result<NoContent, ApiError> {
    let wire::SetPermission { path, subject, level } = call.json().await?;
    let level = match level {
        wire::Level::None => Level::None,
        wire::Level::Read => Level::Read,
        wire::Level::Write => Level::Write,
    };
    let subject = resolve(&call.node.identity, parse(&subject)?)?;
    call.node.drive.set_permission(&call.who, &cluster_path(&path)?, subject, Some(level)).await?;
    Ok(NoContent)
}

pub(super) async fn unset(call: Call) -> Result<NoContent, ApiError> {
    let wire::PermissionQuery { path, subject } = call.query()?;
    let given = parse(&subject)?;
    let subject = match resolve(&call.node.identity, given.clone()) {
        // The id of one that was removed.
        Err(AccountError::Unknown { .. }) => given,
        resolved => resolved?,
    };
    call.node.drive.set_permission(&call.who, &cluster_path(&path)?, subject, None).await?;
    Ok(NoContent)
}

fn parse(text: &str) -> Result<Subject, ApiError> {
    match text.trim().split_once(':') {
        Some(("user", name)) => Ok(Subject::User(name.to_owned())),
        Some(("group", name)) => Ok(Subject::Group(name.to_owned())),
        None if text.trim() == "everyone" => Ok(Subject::Everyone),
        _ => Err(ApiError::invalid(format!("{text:?} is none of everyone, user:NAME and group:NAME"))),
    }
}

/// Puts an id in the place of a name.
fn resolve(identity: &Identity, given: Subject) -> Result<Subject, AccountError> {
    Ok(match given {
        Subject::Everyone => Subject::Everyone,
        Subject::User(name) => Subject::User(identity.user(&name)?.who.id.to_string()),
        Subject::Group(name) => Subject::Group(identity.group_id(&name)?),
    })
}

/// With the name if that leads back to the same id, and otherwise with the id.
fn spell(identity: &Identity, subject: &Subject) -> String {
    let (kind, id, named): (_, _, fn(String) -> Subject) = match subject {
        Subject::Everyone => return "everyone".to_owned(),
        Subject::User(id) => ("user", id, Subject::User),
        Subject::Group(id) => ("group", id, Subject::Group),
    };
    let name = id.rsplit_once('-').map_or(id.as_str(), |(name, _)| name);
    let leads_back = resolve(identity, named(name.to_owned())).is_ok_and(|found| found == *subject);
    format!("{kind}:{}", if leads_back { name } else { id })
}
