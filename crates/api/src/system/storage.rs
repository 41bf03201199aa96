//! Volumes.

use axum::Json;
use covey_drive::{ScanReport, VolumeFolder, VolumeInfo};
use covey_model::{DrivePath, Principal, VolumeId};
use serde_json::{Value, json};

use super::params::Params;
use super::{Answer, ok};
use crate::api::Node;
use crate::error::ApiError;
use crate::input::absolute_folder;
use crate::route::Call;

/// The one local drive that has a name.
const USER_DRIVE: &str = "user";

pub(super) async fn status(call: Call) -> Answer {
    summary(&call.node, &call.who).await.map(Json)
}

pub(super) async fn summary(node: &Node, who: &Principal) -> Result<Value, ApiError> {
    let drive = &node.drive;
    let volumes = if drive.has_cluster() { drive.volumes(who).await? } else { Vec::new() };
    Ok(json!({
        "ready": !volumes.is_empty(),
        "autoReadOnly": drive.auto_read_only(who)?,
        "volumes": volumes.iter().map(volume).collect::<Value>(),
        "localRoots": [{ "uuid": USER_DRIVE, "path": drive.user_drive_root().to_string_lossy() }],
        "sessions": node.uploads.count(),
    }))
}

pub(super) async fn add_volume(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let (path, name) = (params.require("path")?, params.get("name").map(str::to_owned));
    let (folder, name) = match (params.get("fsh"), path.strip_prefix("user:")) {
        (Some(USER_DRIVE), below) | (None, below @ Some(_)) => {
            let below: DrivePath = below.unwrap_or(path).parse()?;
            let name = name.unwrap_or_else(|| format!("{USER_DRIVE}:{below}"));
            (VolumeFolder::UnderUserDrive(below), Some(name))
        }
        (None, None) => (VolumeFolder::Absolute(absolute_folder(path)?), name),
        (Some(other), _) => {
            let remedy = "give fsh=user, or no fsh and an absolute path";
            return Err(ApiError::invalid(format!("there is no drive called {other:?}; {remedy}")));
        }
    };
    Ok(Json(volume(&call.node.drive.add_volume(&call.who, folder, name).await?)))
}

pub(super) async fn remove_volume(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let force = params.flag("force")?.unwrap_or(false);
    call.node.drive.remove_volume(&call.who, params.require("id")?.parse()?, force).await?;
    ok()
}

pub(super) async fn set_read_only(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let (id, read_only) = (params.require("id")?.parse()?, params.require_flag("readonly")?);
    call.node.drive.set_volume_read_only(&call.who, id, read_only).await?;
    ok()
}

pub(super) async fn evacuate(mut call: Call) -> Answer {
    let id = Params::of(&mut call).await?.require("id")?.parse()?;
    call.node.drive.set_volume_evacuating(&call.who, id, true).await?;
    Ok(Json(json!(call.node.replication()?.evacuation(id).await?)))
}

pub(super) async fn cancel_evacuation(mut call: Call) -> Answer {
    let id = Params::of(&mut call).await?.require("id")?.parse()?;
    call.node.drive.set_volume_evacuating(&call.who, id, false).await?;
    ok()
}

pub(super) async fn evacuation(mut call: Call) -> Answer {
    let id = Params::of(&mut call).await?.require("id")?.parse()?;
    Ok(Json(json!(call.node.replication()?.evacuation(id).await?)))
}

pub(super) async fn auto_read_only(call: Call) -> Answer {
    Ok(Json(json!({ "enabled": call.node.drive.auto_read_only(&call.who)? })))
}

pub(super) async fn set_auto_read_only(mut call: Call) -> Answer {
    let enabled = Params::of(&mut call).await?.require_flag("enabled")?;
    call.node.drive.set_auto_read_only(&call.who, enabled).await?;
    auto_read_only(call).await
}

pub(super) async fn rescan(call: Call) -> Answer {
    Ok(Json(call.node.drive.rescan(&call.who).await?.into_iter().map(scan).collect()))
}

fn scan((volume, report): (VolumeId, ScanReport)) -> Value {
    let mut scan = json!({
        "volumeId": volume,
        "adopted": report.adopted,
        "attached": report.attached,
        "stale": report.stale,
        "scanned": report.scanned,
        "time": report.time.seconds(),
    });
    if let Some(error) = report.error {
        scan["error"] = error.into();
    }
    scan
}

fn volume(volume: &VolumeInfo) -> Value {
    json!({
        "id": volume.id,
        "nodeId": volume.node,
        "name": volume.name,
        "fshUuid": if volume.user_subpath.is_some() { USER_DRIVE } else { "" },
        "subpath": volume.user_subpath.as_ref().unwrap_or(&volume.folder),
        "capacity": volume.capacity,
        "free": volume.free,
        "readOnly": volume.read_only || volume.low_space || volume.evacuating,
        "evacuating": volume.evacuating,
        "lowSpace": volume.low_space,
        "removed": false,
        "version": volume.version,
        "nodeName": volume.node_name,
        "local": volume.local,
        "files": volume.files,
        "bytes": volume.bytes,
        "online": volume.online,
        "missing": volume.missing,
    })
}

/// Where a file's copies are, as `/api/v1/files/stat` says it.
pub(crate) async fn info(mut call: Call) -> Result<Json<crate::wire::Stat>, ApiError> {
    let at = Params::of(&mut call).await?.require("path")?.parse()?;
    crate::v1::files::stat_of(call, at).await
}
