//! The committed directory, which says who holds each workspace. Names are sealed, so none appears here.

use covey_model::{NodeId, Time};
use serde::{Deserialize, Serialize};

/// `GET /directory`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    /// How it is doing.
    pub state: DirectoryState,
    /// The same in words, with what to do.
    pub summary: String,
    /// The voter that orders the changes; none without a majority.
    pub leader: Option<NodeId>,
    /// The machines that have a copy, the voters first.
    pub members: Vec<DirectoryMember>,
    /// The cluster's witness, if it has one.
    pub witness: Option<Witness>,
    /// Whether the voters that answer now would still be a majority without any one of them.
    pub survives_loss: bool,
    /// All of them for an administrator, else those of the caller's account. None if they cannot be read.
    pub identities: Option<Vec<DirectoryIdentity>>,
    /// Why they cannot.
    pub missing: Option<String>,
}

/// The directory's state, as one node sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DirectoryState {
    /// Any one machine can be lost.
    Safe,
    /// It works, but needs each of the voters that answer.
    Fragile,
    /// No majority answers.
    Paused,
    /// This node has no copy yet.
    Joining,
    /// This node's copy cannot be used.
    Halted,
}

/// A machine's place in the directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectoryMember {
    /// Its id, or `witness`.
    pub node: NodeId,
    /// Its name or, once it has left the cluster, its id.
    pub name: String,
    /// Whether it counts towards a majority.
    pub role: DirectoryRole,
    /// Whether it answered just now, and can use its copy.
    pub reachable: bool,
    /// Whether it runs, but the copy that this place is for is damaged or gone.
    pub unusable: bool,
    /// Whether it is the witness, and no node.
    #[serde(default)]
    pub witness: bool,
}

/// A hosted member that lends the cluster a vote and a bucket.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    /// Where it is.
    pub url: String,
    /// None until it has been given a copy.
    pub role: Option<DirectoryRole>,
    /// Why it did not answer this node just now.
    pub trouble: Option<String>,
}

/// `PUT /directory/witness`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddWitness {
    /// It begins with `https://`, unless it is on the node's own machine.
    pub url: String,
    /// The one that it was deployed with. It is not kept.
    pub password: String,
}

/// What `DELETE /directory/witness` answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedWitness {
    /// Whether it has forgotten the directory, so that another cluster can have it.
    pub released: bool,
}

/// What a member does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DirectoryRole {
    /// A change is committed once most of these have it.
    Voter,
    /// It only keeps a copy.
    Learner,
}

/// One person's devices and workspaces.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectoryIdentity {
    /// Its id.
    pub id: String,
    /// The name of the account that founded it; none if that has been removed.
    pub account: Option<String>,
    /// Whether it can be changed.
    pub state: IdentityState,
    /// What its records take. The contents of workspaces do not count.
    pub bytes: u64,
    /// The most that they may.
    pub ceiling: u64,
    /// Its devices, revoked ones too.
    pub devices: Vec<PairedDevice>,
    /// Up to 1,024 of its workspaces, the latest saved first.
    pub workspaces: Vec<Workspace>,
    /// Whether it has more.
    pub has_more: bool,
}

/// How far the replacing of an identity has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdentityState {
    /// It has not begun.
    Active,
    /// Read-only, while a device replaces it.
    Frozen,
    /// Replaced, and to be deleted.
    Retired,
    /// Moved to another relay, or on its way here.
    Away,
}

/// A device of an identity.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PairedDevice {
    /// Its id.
    pub id: String,
    /// What it says it runs on.
    pub platform: String,
    /// Whether it has been shut out.
    pub revoked: bool,
    /// Whether it has been seen within the last minute.
    pub online: bool,
    /// When it was paired.
    pub added: Time,
    /// When it last saved, took or watched a workspace.
    pub last_seen: Option<Time>,
}

/// A workspace, as far as the cluster knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    /// Its id.
    pub id: String,
    /// The device whose lease on it is running.
    pub holder: Option<String>,
    /// Rises each time that it is taken.
    pub fence: u64,
    /// What its device chose to tell of its size.
    pub size: u64,
    /// When it was last saved.
    pub saved: Time,
    /// Whether it has been put away.
    pub archived: bool,
}

/// `GET /runs`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runs {
    /// Up to 64, the newest first: everyone's for an administrator, else those of the caller's account.
    pub runs: Vec<WorkerRun>,
    /// Whether there may be older ones.
    pub has_more: bool,
    /// Why none can be listed.
    pub missing: Option<String>,
}

/// A script that a worker runs at most once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerRun {
    /// Its id.
    pub id: String,
    /// The name of its owner's account; none if that has been removed.
    pub account: Option<String>,
    /// The id of its worker.
    pub worker: String,
    /// The id of the workspace that was lent.
    pub workspace: String,
    /// How far it has come.
    pub state: RunState,
    /// When it was given to the worker.
    pub assigned: Time,
    /// When the worker claimed it.
    pub started: Option<Time>,
    /// When it finished or was cancelled.
    pub ended: Option<Time>,
}

/// How far a run has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// Its worker has not claimed it yet.
    Pending,
    /// Nor can it any more.
    Expired,
    /// Its worker has claimed it, and has not reported.
    Running,
    /// The script returned.
    Succeeded,
    /// The script failed.
    Failed,
    /// It was interrupted, and may have done any part of its work.
    Incomplete,
    /// Its owner has called it off.
    Cancelled,
}

/// `PUT /directory/identities/{id}/ceiling`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceiling {
    /// No less than it is, and at most 64 MiB.
    pub bytes: u64,
}

/// `POST /directory/recover` makes the answering node the only voter, with the copy that it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recover {
    /// Must be set, to say that the other voters are gone for good and that what only they had may be lost.
    pub confirm: bool,
}
