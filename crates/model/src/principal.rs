//! Who is acting.

use std::sync::Arc;

/// An authenticated user. Every call on a service names one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Principal {
    /// The account's name.
    pub user: Arc<str>,
    /// Whether the account may change the cluster itself.
    pub admin: bool,
}

impl Principal {
    /// The account that a cluster is founded with.
    pub fn admin() -> Self {
        Self { user: "admin".into(), admin: true }
    }
}
