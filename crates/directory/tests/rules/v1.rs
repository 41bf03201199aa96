//! A change as a client of v1 would ask for it.

use covey_directory::{Change, Saved};
use serde_json::{Value, json};

use crate::words::Words;

/// The method, path and body, if v1 has the verb.
pub(crate) fn request(change: &Change, words: &mut Words<'_>) -> Option<(&'static str, String, Value)> {
    let with = |Saved { head, rid, frames, size, class }: &Saved, mut rest: Value| {
        let saved = json!({"head": head, "rid": rid, "frames": frames, "size": size, "class": class});
        rest.as_object_mut()?.extend(saved.as_object()?.clone());
        Some(rest)
    };
    let (path, body) = match change {
        Change::Create { cell, parent, shelf, title, keys, saved } => {
            let rest = json!({"parent": parent, "shelf": shelf, "title": title, "keys": keys});
            (format!("dir/cells/{cell}"), with(saved, rest)?)
        }
        Change::Publish { cell, fence, old_head, saved, title } => {
            let rest = json!({"fence": fence, "old_head": old_head, "title": title});
            (format!("dir/cells/{cell}/publish"), with(saved, rest)?)
        }
        Change::Acquire { cell, expected, force } => {
            let seen =
                (!words.flag("unseen")).then(|| json!({"device": expected.device, "fence": expected.fence}));
            let body = json!({"expected": seen, "force": force, "conditional": words.flag("conditional")});
            (format!("dir/cells/{cell}/acquire"), body)
        }
        Change::Heartbeat { cell, fence } => (format!("dir/cells/{cell}/heartbeat"), json!({"fence": fence})),
        Change::Release { cell, fence, quiet } => {
            (format!("dir/cells/{cell}/release"), json!({"fence": fence, "quiet": quiet}))
        }
        Change::Archive { cell, archived } => {
            (format!("dir/cells/{cell}/archive"), json!({"archived": archived}))
        }
        Change::UpsertDevice { device, name, platform, caps } => {
            let body = json!({"name": name, "platform": platform, "caps": caps});
            return Some(("PUT", format!("/v1/dir/devices/{device}"), body));
        }
        Change::Revoke { device } => (format!("dir/devices/{device}/revoke"), json!({})),
        Change::SetVault { old, new } => ("dir/vault".into(), json!({"old": old, "new": new})),
        Change::Approve { code, certificate, grant } => {
            (format!("dir/requests/{code}/approve"), json!({"certificate": certificate, "grant": grant}))
        }
        Change::Deny { code } => (format!("dir/requests/{code}/deny"), json!({})),
        Change::Freeze {} => ("identity/rotation".into(), json!({"step": "freeze"})),
        Change::Thaw { successor } => {
            ("identity/rotation".into(), json!({"step": "thaw", "successor": successor}))
        }
        _ => return None,
    };
    Some(("POST", format!("/v1/{path}"), body))
}
