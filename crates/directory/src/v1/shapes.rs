//! The requests that v1 takes, and what it answers. Anything else, even one more field, is refused.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::limits::{FRAME_HINTS, V1_FENCE};
use crate::{
    Answer, Certificate, Change, Code, DeviceId, Hash, Holder, IdentityId, Refusal, Rid, Saved, Sealed,
    Standing,
};

/// A fence that a JSON number holds exactly.
#[derive(Deserialize)]
#[serde(try_from = "u64")]
struct Fence(u64);

impl TryFrom<u64> for Fence {
    type Error = &'static str;

    fn try_from(fence: u64) -> Result<Self, Self::Error> {
        if fence <= V1_FENCE { Ok(Self(fence)) } else { Err("a fence over 2^53 - 1 needs v2") }
    }
}

/// Declares each body. A field with `= default` may be left out.
macro_rules! bodies {
    ($($name:ident { $($field:ident: $type:ty $(= $default:ident)?),* })*) => {$(
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $name { $($(#[serde($default)])? $field: $type),* }
    )*};
}

bodies! {
    Nothing {}
    Upsert { name: Sealed = default, platform: String = default, caps: Vec<String> = default }
    Vault { old: Option<Rid>, new: Option<Rid> }
    Approve { certificate: Certificate, grant: Sealed }
    Create {
        head: Hash, rid: Option<Rid>, frames: Vec<Rid> = default, size: u64 = default, class: String = default,
        title: Sealed = default, keys: Sealed = default, parent: Option<String>, shelf: Option<String>
    }
    Publish {
        head: Hash, rid: Option<Rid>, frames: Vec<Rid> = default, size: u64 = default, class: String = default,
        title: Sealed = default, fence: Fence, old_head: Hash
    }
    Expected { device: DeviceId, fence: Fence }
    Acquire { expected: Option<Expected>, force: bool = default, conditional: bool = default }
    Heartbeat { fence: Fence }
    Release { fence: Fence, quiet: bool = default }
    Archive { archived: Option<bool> }
    Rotate { step: RotationStep, grace: u64 = default, successor: Option<IdentityId> }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RotationStep {
    Freeze,
    Thaw,
    Retire,
}

/// Whether a request is one that only v1 could take.
pub(crate) fn is_change(method: &str, path: &str) -> bool {
    matches!(method, "POST" | "PUT") && (path.starts_with("/v1/dir/") || path == "/v1/identity/rotation")
}

pub(crate) fn to_change(method: &str, uri: &str, body: &[u8]) -> Result<Change, Refusal> {
    let names: Vec<_> = uri.strip_prefix("/v1/").unwrap_or_default().splitn(5, '/').collect();
    let device = |id: &str| id.parse().map_err(|cause| bad(format_args!("that is no device: {cause}")));
    Ok(match (method, names.as_slice()) {
        _ if uri.contains('?') => return Err(bad("a change takes no query")),
        ("PUT", ["dir", "devices", id]) => {
            let Upsert { name, platform, caps } = read(body)?;
            Change::UpsertDevice { device: device(id)?, name, platform, caps }
        }
        ("POST", ["dir", "devices", id, "revoke"]) => {
            let Nothing {} = read(body)?;
            Change::Revoke { device: device(id)? }
        }
        ("POST", ["dir", "vault"]) => read(body).map(|Vault { old, new }| Change::SetVault { old, new })?,
        ("POST", ["dir", "requests", code, "approve"]) => {
            let Approve { certificate, grant } = read(body)?;
            Change::Approve { code: (*code).to_owned(), certificate, grant }
        }
        ("POST", ["dir", "requests", code, "deny"]) => {
            read(body).map(|Nothing {}| Change::Deny { code: (*code).to_owned() })?
        }
        ("POST", ["dir", "cells", cell]) => create((*cell).to_owned(), read(body)?),
        ("POST", ["dir", "cells", cell, verb]) => cell_verb((*cell).to_owned(), verb, body)?,
        ("POST", ["identity", "rotation"]) => {
            let Rotate { step, grace, successor } = read(body)?;
            match step {
                RotationStep::Freeze => Change::Freeze {},
                RotationStep::Thaw => Change::Thaw { successor },
                RotationStep::Retire => Change::Retire { successor, grace, grants: [].into() },
            }
        }
        _ => return Err(Refusal::no_route()),
    })
}

fn create(cell: String, body: Create) -> Change {
    let Create { head, rid, frames, size, class, title, keys, parent, shelf } = body;
    let shelf = shelf.unwrap_or_else(|| cell.clone());
    Change::Create { cell, parent, shelf, title, keys, saved: saved(head, rid, frames, size, class) }
}

fn cell_verb(cell: String, verb: &str, body: &[u8]) -> Result<Change, Refusal> {
    Ok(match verb {
        "acquire" => match read(body)? {
            Acquire { expected: Some(Expected { device, fence }), force, .. } => {
                Change::Acquire { cell, expected: Holder { device, fence: fence.0 }, force }
            }
            Acquire { conditional: true, .. } => {
                return Err(bad("a conditional take needs `expected`: the device and fence that were read"));
            }
            // Nobody may displace a holder whom they have not seen.
            Acquire { .. } => Change::AcquireFree { cell },
        },
        "heartbeat" => read(body).map(|Heartbeat { fence }| Change::Heartbeat { cell, fence: fence.0 })?,
        "publish" => {
            let Publish { head, rid, frames, size, class, title, fence, old_head } = read(body)?;
            Change::Publish {
                cell,
                fence: fence.0,
                old_head,
                saved: saved(head, rid, frames, size, class),
                title,
            }
        }
        "release" => {
            read(body).map(|Release { fence, quiet }| Change::Release { cell, fence: fence.0, quiet })?
        }
        "archive" => read(body)
            .map(|Archive { archived }| Change::Archive { cell, archived: archived.unwrap_or(true) })?,
        _ => return Err(Refusal::no_route()),
    })
}

/// A hint may be partial, so a long one is cut. A RID that is not given is all zeros, and never made up.
fn saved(head: Hash, rid: Option<Rid>, mut frames: Vec<Rid>, size: u64, class: String) -> Saved {
    frames.truncate(FRAME_HINTS);
    Saved { head, rid: rid.unwrap_or(Rid([0; 32])), frames, size, class }
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let json = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(json)
        .map_err(|cause| bad(format_args!("the body is not the JSON expected: {cause}")))
}

fn bad(message: impl ToString) -> Refusal {
    Refusal::new(Code::BadRequest, message)
}

/// The answer to a change that was made. Its numbers are JSON numbers.
#[derive(Serialize)]
pub(crate) struct Changed {
    now: u64,
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cell: Option<Held>,
}

#[derive(Serialize)]
struct Held {
    head: Hash,
    device: DeviceId,
    fence: u64,
    expires: u64,
}

impl From<Answer> for Changed {
    fn from(Answer { now, version, cell, .. }: Answer) -> Self {
        let held = |Standing { head, device, fence, expires, .. }| Held { head, device, fence, expires };
        Self { now, version, cell: cell.map(held) }
    }
}
