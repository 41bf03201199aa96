//! The trash, versions and conflict copies.

use covey_model::Time;
use serde::{Deserialize, Serialize};

use super::Entry;

/// A file or folder that was deleted or replaced, and can be restored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldEntry {
    /// What and where it was.
    pub entry: Entry,
    /// Names it among a file's versions.
    pub version: String,
    /// Whether it is in the trash, and was not merely replaced.
    pub deleted: bool,
    /// When it left its path.
    pub ended: Time,
}

/// The answer to a [`ListQuery`](super::ListQuery) at two routes.
///
/// - `GET /trash`: what was deleted below a folder, by path. A deleted folder is one item.
/// - `GET /versions`: a file's earlier versions, the newest first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldPage {
    /// The items.
    pub entries: Vec<OldEntry>,
    /// Pass it as `after` for more; none on the last page.
    pub next: Option<String>,
}

/// `POST /restore` answers with a [`Restored`]. Without `version` or `at` it restores from the trash.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    /// The file or folder.
    pub path: String,
    /// One of the file's versions.
    pub version: Option<String>,
    /// Make it what it was at this time.
    pub at: Option<Time>,
    /// Where the result goes; by default where it was.
    pub to: Option<String>,
    /// Only count what would be done.
    #[serde(default)]
    pub dry_run: bool,
    /// Leave a file that is in the way of one from the trash, and count it as unchanged.
    #[serde(default)]
    pub keep: bool,
}

/// What a restore did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restored {
    /// Files written.
    pub restored: u64,
    /// Files left as they are.
    pub unchanged: u64,
    /// Files moved to the trash, for being newer than the time asked for.
    pub removed: u64,
    /// Files that have expired, are out of reach or have something in their way.
    pub failed: u64,
    /// Why the first few failed.
    pub problems: Vec<String>,
}

/// `DELETE /trash` answers with an [`Emptied`]. On `cluster:/` it is for administrators.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmptyQuery {
    /// What was deleted at or below this path goes for good.
    pub path: String,
    /// So do the earlier versions of the files that are still there.
    #[serde(default)]
    pub versions: bool,
}

/// What emptying the trash let go of.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Emptied {
    /// Deleted files and earlier versions.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// `GET /trash/retention`, and for administrators `PUT`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// How long deleted and replaced files are kept.
    pub seconds: u64,
}

/// `GET /conflicts` answers with a [`Page`](super::Page) of the conflict copies on `cluster:/`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConflictsQuery {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// From 1 to 1000, which is the default.
    pub limit: Option<usize>,
}
