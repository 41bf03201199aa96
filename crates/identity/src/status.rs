//! How this node stands with the identity origin.

use covey_model::NodeId;

use crate::{Attempt, Identity, User};

/// The origin, and what has become of the cluster's accounts on this node.
#[derive(Debug, Clone, Default)]
pub struct Status {
    /// The member that has the say on passwords, and its name. None if that is off, or it was removed.
    pub origin: Option<(NodeId, String)>,
    /// Whether that is this node.
    pub is_origin: bool,
    /// Whether logins are being forwarded to it now.
    pub is_forwarding: bool,
    /// Every account.
    pub users: Vec<User>,
    /// When the mirror was last known to equal the origin's.
    pub sync: Attempt,
    /// When the origin last judged a password.
    pub forward: Attempt,
}

impl Identity {
    /// How this node stands with the origin.
    pub fn status(&self) -> Status {
        let users = self.users();
        let Some(mirror) = self.mirror() else { return Status { users, ..Status::default() } };
        let roster = mirror.membership.roster();
        let origin = roster.cluster.as_ref().and_then(|it| roster.member(it.identity_origin.as_ref()?));
        let (sync, forward) = (mirror.last_sync.lock().clone(), mirror.last_forward.lock().clone());
        Status {
            origin: origin.map(|origin| (origin.id.clone(), origin.name.clone())),
            is_origin: origin.is_some_and(|origin| origin.local),
            is_forwarding: mirror.origin().is_some_and(|origin| mirror.is_in_touch(&origin)),
            users,
            sync,
            forward,
        }
    }

    /// Swaps accounts with the origin now. The status says how that went.
    pub async fn sync(&self) -> Status {
        if let Some((mirror, origin)) = self.mirror().and_then(|mirror| Some((mirror, mirror.origin()?))) {
            _ = mirror.swap(&origin).await;
        }
        self.status()
    }
}
