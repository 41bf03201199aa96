//! Stored rows as JSON, for scripts to look into. The shapes that the crate keeps to itself are spelled out
//! again here, so a change to the stored format shows.

use covey_directory::{
    Answer, Cell, Device, Hash, Identity, Join, Rid, Role, Run, RunRef, Undelivered, Worker, pack, unpack,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::words::Checked;

#[derive(Serialize, Deserialize)]
pub(crate) struct Authority {
    pub(crate) role: Role,
    pub(crate) revoked: bool,
    pub(crate) live_sessions: u32,
    pub(crate) worker_sessions: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) run: RunRef,
    pub(crate) active: bool,
    pub(crate) hold: Option<u64>,
    pub(crate) receipt: Option<Hash>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Session {
    pub(crate) sequence: u64,
    pub(crate) last: Option<(Hash, Answer)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RelayKey {
    pub(crate) role: Role,
}

#[derive(Serialize, Deserialize)]
struct Hint {
    frames: Vec<Rid>,
}

#[derive(Serialize, Deserialize)]
struct Account {
    identities: u32,
}

pub(crate) fn family(key: &str) -> &str {
    key.split('/').next().unwrap_or_default()
}

pub(crate) fn decode<T: DeserializeOwned>(value: &[u8]) -> Checked<T> {
    unpack(value).map_err(|cause| format!("a row cannot be read: {cause}"))
}

pub(crate) fn to_json(key: &str, value: &[u8]) -> Checked<Value> {
    Ok(match family(key) {
        "identity" => json!(decode::<Identity>(value)?),
        "account" => json!(decode::<Account>(value)?),
        "authority" => json!(decode::<Authority>(value)?),
        "device" => json!(decode::<Device>(value)?),
        "cell" => json!(decode::<Cell>(value)?),
        "hint" => json!(decode::<Hint>(value)?),
        "join" => json!(decode::<Join>(value)?),
        "outbox" => json!(decode::<Undelivered>(value)?),
        "worker" => json!(decode::<Worker>(value)?),
        "run" => json!(decode::<Run>(value)?),
        "slot" => json!(decode::<Slot>(value)?),
        "session" => {
            let Session { sequence, last } = decode(value)?;
            json!({ "sequence": sequence, "closed": last.is_none(), "answer": last.map(|it| it.1) })
        }
        other => return Err(format!("scripts cannot look into a {other}")),
    })
}

pub(crate) fn from_json(key: &str, row: Value) -> Checked<Vec<u8>> {
    let packed = match family(key) {
        "identity" => serde_json::from_value::<Identity>(row).map(|row| pack(&row)),
        "account" => serde_json::from_value::<Account>(row).map(|row| pack(&row)),
        "cell" => serde_json::from_value::<Cell>(row).map(|row| pack(&row)),
        other => return Err(format!("scripts cannot set a {other}")),
    };
    packed.map_err(|cause| cause.to_string())
}

/// The JSON pointer for a path such as `lease.fence`.
pub(crate) fn pointer(path: &str) -> String {
    format!("/{}", path.replace('.', "/"))
}
