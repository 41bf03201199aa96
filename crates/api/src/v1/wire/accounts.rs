//! Users, groups, passwords and folder permissions. A user or a group is given by its name or its id.

use covey_model::{DrivePath, NodeId, Time};
use serde::{Deserialize, Serialize};

/// An account. `GET /users` lists them, and `GET /me` gives one's own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// No other account has had it or will.
    pub id: String,
    /// What it logs in with.
    pub name: String,
    /// Whether it is an administrator's.
    pub admin: bool,
    /// The names of its groups.
    pub groups: Vec<String>,
    /// Whether it exists on this node only.
    pub local: bool,
    /// Whether a namesake keeps it from logging in on this node.
    pub shadowed: bool,
    /// Whether this node admits it.
    pub admitted: bool,
}

/// `POST /users` answers with a [`Credentials`].
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AddUser {
    /// Its name. Case does not count.
    pub name: String,
    /// Its password; by default one is made up.
    pub password: Option<String>,
    /// Whether it is an administrator's.
    pub admin: bool,
    /// Its groups.
    pub groups: Vec<String>,
    /// Whether it is to exist on this node only.
    pub local: bool,
}

/// An account whose password has just been set.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    /// The account.
    pub user: User,
    /// The password, if it was made up. It is never shown again.
    pub password: Option<String>,
}

/// `PATCH /users/{id}` answers with the [`User`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeUser {
    /// Whether it is an administrator's; by default as it is.
    pub admin: Option<bool>,
    /// The groups to join.
    pub join: Vec<String>,
    /// The groups to leave.
    pub leave: Vec<String>,
}

/// `POST /users/{id}/password` also revokes the user's app passwords, and answers with a [`Credentials`].
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResetPassword {
    /// The new password; by default one is made up.
    pub password: Option<String>,
}

/// `PUT /me/password`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangePassword {
    /// The password until now.
    pub current: String,
    /// The new one.
    pub password: String,
}

/// `POST /me/app-passwords` answers with a [`NewAppPassword`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    /// The new one's name.
    pub name: String,
}

/// A group. `GET /groups` lists them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// No other group has had it or will.
    pub id: String,
    /// Its name.
    pub name: String,
    /// The names of its members.
    pub members: Vec<String>,
    /// Whether its members may run scripts.
    #[serde(default)]
    pub scripts: bool,
}

/// `POST /groups` makes a group and gives the [`Group`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddGroup {
    /// Its name.
    pub name: String,
    /// Whether its members may run scripts.
    #[serde(default)]
    pub scripts: bool,
}

/// `PATCH /groups/{id}` changes a group and gives the [`Group`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeGroup {
    /// Whether its members may run scripts.
    pub scripts: bool,
}

/// An app password. `GET /me/app-passwords` lists one's own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppPassword {
    /// Its id.
    pub id: String,
    /// What it is for.
    pub name: String,
    /// When it was made.
    pub created: Time,
}

/// An app password that has just been made.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewAppPassword {
    /// Its id.
    pub id: String,
    /// The secret. It is never shown again.
    pub password: String,
}

/// What someone may do in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Not even see it.
    None,
    /// List and read.
    Read,
    /// Also create, change, move and delete.
    Write,
}

/// A permission that is set. `GET /permissions` lists them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    /// The folder.
    pub folder: DrivePath,
    /// Whom it is for: `everyone`, `user:NAME` or `group:NAME`, with the id for one that was removed.
    pub subject: String,
    /// What they may do.
    pub level: Level,
}

/// `PUT /permissions` makes the folder if it is missing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetPermission {
    /// The folder.
    pub path: String,
    /// Whom it is for: `everyone`, `user:NAME` or `group:NAME`.
    pub subject: String,
    /// What they may do.
    pub level: Level,
}

/// `DELETE /permissions` lets the subject inherit again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PermissionQuery {
    /// The folder.
    pub path: String,
    /// As `GET /permissions` gives it.
    pub subject: String,
}

/// The answer to `GET /identity` and `POST /identity/sync`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The member that judges passwords; none if every node does so for itself.
    pub origin: Option<NodeId>,
    /// Its name.
    pub origin_name: Option<String>,
    /// Whether that is the node that answers.
    pub is_origin: bool,
    /// Whether this node is forwarding logins to it now.
    pub forwarding: bool,
    /// When this node's accounts were last known to equal the origin's.
    pub last_sync: Option<Time>,
    /// Why the latest attempt to make them so failed.
    pub sync_error: Option<String>,
}

/// `PUT /identity/origin`, which works while the old origin is down.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetOrigin {
    /// The new origin; with none, every node judges passwords for itself.
    pub node: Option<NodeId>,
}
