//! Something that happened in the cluster.

use serde::{Deserialize, Serialize};

use crate::{DrivePath, NodeId, Principal, Time};

/// An event as it is logged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Its type, such as `file.created`.
    pub kind: String,
    /// Where it happened or, for `node.*`, to whom.
    pub node: NodeId,
    /// When, by that node's clock.
    pub time: Time,
    /// The file that it concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<DrivePath>,
    /// Where a renamed file was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<DrivePath>,
    /// The id of the file or job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The name of the user who caused it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The id of that user's account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// What else its type tells, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    /// The hooks whose runs led to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<String>,
}

impl Event {
    /// A file was written, restored, or found on a volume.
    pub const CREATED: &str = "file.created";
    /// A file or folder went to the trash.
    pub const REMOVED: &str = "file.removed";
    /// A file or folder has a new path.
    pub const RENAMED: &str = "file.renamed";

    /// An event that nobody caused and that concerns no file.
    pub fn new(kind: impl Into<String>, node: NodeId, time: Time) -> Self {
        let (path, from, subject, user, account, data, hooks) = Default::default();
        Self { kind: kind.into(), node, time, path, from, subject, user, account, data, hooks }
    }

    /// The same, caused by `who`.
    pub fn by(self, who: &Principal) -> Self {
        let (user, account) = (Some(who.user.to_string()), Some(who.id.to_string()));
        Self { user, account, hooks: who.hooks.to_vec(), ..self }
    }
}
