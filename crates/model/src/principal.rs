//! Who is acting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// An authenticated user. Every call on a service names one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Principal {
    /// Tells the account from every other, also from a former or a local-only one of the same name.
    /// Private folders, permissions, locks and uploads go by this.
    pub id: Arc<str>,
    /// The account's name, for people.
    pub user: Arc<str>,
    /// Whether the account is an administrator's, which no folder permission binds.
    pub admin: bool,
    /// The ids of its groups.
    pub groups: Arc<[String]>,
    /// Whether the account exists on this node only.
    pub local: bool,
    /// Whether it came with an app password, which cannot change accounts or the cluster.
    pub delegated: bool,
    /// The hooks whose runs led to this act, so that none of them is set off by it again.
    pub hooks: Arc<[String]>,
    /// Whether all of the above still holds.
    pub standing: Standing,
}

/// Lapses when an account is removed or loses a right or a password. A request can take as long as its
/// sender likes, so whatever acts on it looks here again at the last moment.
#[derive(Debug, Clone, Default)]
pub struct Standing(Arc<AtomicBool>);

impl Standing {
    /// Whether the user must be authenticated anew.
    pub fn has_lapsed(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    /// Ends it for every principal that shares it.
    pub fn lapse(&self) {
        self.0.store(true, Ordering::Release);
    }
}

impl PartialEq for Standing {
    fn eq(&self, other: &Self) -> bool {
        self.has_lapsed() == other.has_lapsed()
    }
}

impl Eq for Standing {}

impl Principal {
    /// The name and the id of the account that a cluster is founded with.
    pub const ADMIN: &str = "admin";

    /// The account that a cluster is founded with.
    pub fn admin() -> Self {
        Self { admin: true, ..Self::named(Self::ADMIN) }
    }

    /// An ordinary account in no group, whose id is its name.
    pub fn named(name: &str) -> Self {
        let (id, user) = (name.into(), name.into());
        Self {
            id,
            user,
            admin: false,
            groups: [].into(),
            local: false,
            delegated: false,
            hooks: [].into(),
            standing: Standing::default(),
        }
    }

    /// Whether it may change accounts or the cluster.
    pub fn may_administer(&self) -> bool {
        self.admin && !self.delegated
    }

    /// The name that its files bear as their author.
    pub fn author(&self) -> String {
        if self.local { format!("{} (local)", self.user) } else { self.user.to_string() }
    }
}
