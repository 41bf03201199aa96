//! An event as users get it, in the shape that ArozOS scripts expect.

use covey_model::{DrivePath, Event, NodeId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// An event. `time` is in Unix seconds, and a job's id is in `fileId`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of the HTTP interface, and `Event` explains them")]
pub struct EventView {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub node: NodeId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<DrivePath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub time: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl EventView {
    pub(crate) fn new(id: String, event: Event) -> Self {
        let Event { kind, node, time, path, from, subject, user, data, .. } = event;
        let data = from.map(|from| json!({ "from": from })).or_else(|| serde_json::from_str(&data?).ok());
        Self { id, kind, node, path, file_id: subject, user, time: time.seconds(), data }
    }
}
