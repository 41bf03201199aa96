//! The index: its state, its files and its policies.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use covey_drive::{CopyHealth, CopyInfo, Drive, DriveError, Entry};
use covey_model::{DrivePath, Principal, Space, Vpath};
use futures_util::{StreamExt, stream};
use http::header;
use serde_json::{Value, json};

use super::Answer;
use super::params::Params;
use crate::api::Node;
use crate::error::ApiError;
use crate::input::cluster_path;
use crate::route::Call;

/// Files in memory at once while a folder is listed.
const PAGE: usize = 500;

pub(super) async fn status(call: Call) -> Answer {
    summary(&call.node, &call.who).await.map(Json)
}

pub(super) async fn summary(node: &Node, who: &Principal) -> Result<Value, ApiError> {
    let membership = node.membership()?;
    let roster = membership.roster();
    if roster.cluster.is_none() {
        return Ok(json!({
            "inCluster": false, "leader": "", "leaderName": "", "isLeader": false, "term": 0, "leaseExpires": 0,
            "applied": 0, "lastSeq": 0, "files": 0, "dirs": 0, "volumes": 0, "pending": 0, "digest": "",
        }));
    }
    let index = node.drive.index_status(who).await?;
    let leader = index.leader.as_ref();
    Ok(json!({
        "inCluster": true,
        "leader": leader.map_or("", |id| id.as_str()),
        "leaderName": leader.and_then(|id| roster.member(id)).map_or("", |member| &member.name),
        "isLeader": leader == Some(membership.id()),
        "term": index.term,
        "leaseExpires": index.lease_expires.seconds(),
        "applied": index.applied,
        "lastSeq": index.applied,
        "files": index.files,
        "dirs": index.folders,
        "volumes": index.volumes,
        "pending": index.pending,
        "digest": index.digest,
    }))
}

pub(super) async fn stat(mut call: Call) -> Answer {
    let path = cluster_path(Params::of(&mut call).await?.require("path")?)?;
    file_at(&call.node.drive, &call.who, path).await.map(Json)
}

pub(super) async fn file_at(drive: &Drive, who: &Principal, path: DrivePath) -> Result<Value, ApiError> {
    if path.is_root() {
        return Err(ApiError::invalid("the root has no record of its own; list it instead"));
    }
    let entry = drive.stat(who, &Vpath::cluster(path)).await?;
    let copies = drive.copies(who, Space::Cluster, std::slice::from_ref(&entry)).await?;
    Ok(file(drive, &entry, &copies.concat()))
}

/// One JSON array, sent a page at a time. A failure after the first page cuts the answer short.
pub(super) async fn list(mut call: Call) -> Result<impl IntoResponse, ApiError> {
    let folder = Vpath::cluster(cluster_path(Params::of(&mut call).await?.get("path").unwrap_or("/"))?);
    let listing = Listing { drive: call.node.drive.clone(), who: call.who, folder, after: None };
    let (first, rest) = listing.next_page().await?;
    let rest = stream::try_unfold(rest, |listing: Option<Listing>| async {
        match listing {
            Some(listing) => listing.next_page().await.map(Some),
            None => Ok(None),
        }
    });
    let body = Body::from_stream(stream::iter([Ok(first)]).chain(rest));
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}

struct Listing {
    drive: Drive,
    who: Principal,
    folder: Vpath,
    after: Option<String>,
}

impl Listing {
    /// The next stretch of the array's text, and the listing if there may be more.
    async fn next_page(mut self) -> Result<(String, Option<Self>), DriveError> {
        let entries = self.drive.list(&self.who, &self.folder, self.after.as_deref(), PAGE).await?;
        let copies = self.drive.copies(&self.who, Space::Cluster, &entries).await?;
        let mut text = String::from(if self.after.is_none() { "[" } else { "" });
        for (entry, copies) in entries.iter().zip(&copies) {
            if self.after.replace(entry.path.name().to_owned()).is_some() {
                text.push(',');
            }
            text.push_str(&file(&self.drive, entry, copies).to_string());
        }
        Ok(if entries.len() < PAGE { (text + "]", None) } else { (text, Some(self)) })
    }
}

pub(super) fn file(drive: &Drive, entry: &Entry, copies: &[CopyInfo]) -> Value {
    let checksum = entry.sha256().map(|digest| digest.to_string()).unwrap_or_default();
    let primary = copies.iter().find(|copy| copy.health == CopyHealth::Verified).or(copies.first());
    json!({
        "id": entry.id,
        "path": entry.path,
        "isDir": entry.is_folder(),
        "size": entry.size(),
        "modTime": entry.modified.seconds(),
        "checksum": checksum,
        "owner": entry.author,
        "primary": primary.map(|copy| copy.volume.to_string()).unwrap_or_default(),
        "locations": copies.iter().map(|copy| location(copy, &checksum)).collect::<Value>(),
        "replicas": drive.policy_for(&entry.path).copies,
        "removed": false,
        "version": entry.version,
    })
}

fn location(copy: &CopyInfo, checksum: &str) -> Value {
    let state = match copy.health {
        CopyHealth::Verified => "verified",
        CopyHealth::Offline | CopyHealth::Missing | CopyHealth::Damaged => "stale",
    };
    json!({
        "volumeId": copy.volume,
        "nodeId": copy.node,
        "state": state,
        "checksum": checksum,
        "updated": copy.updated.seconds(),
    })
}

pub(super) async fn policies(call: Call) -> Answer {
    let policies = call.node.drive.policies().into_iter().map(|set| {
        json!({
            "folder": set.folder,
            "replicas": set.policy.copies,
            "writeCopies": set.policy.write_copies,
            "sites": set.policy.sites,
            "version": set.version,
        })
    });
    Ok(Json(policies.collect()))
}

pub(super) async fn set_policy(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    let folder = cluster_path(params.require("folder")?)?;
    let top_level: DrivePath = folder.names().next().unwrap_or_default().parse()?;
    let copies = params.require("replicas")?.parse();
    let copies =
        copies.map_err(|_| ApiError::invalid("the parameter `replicas` must be a small whole number"))?;
    call.node.drive.set_policy(&call.who, &top_level, Some(copies), None, None).await?;
    policies(call).await
}
