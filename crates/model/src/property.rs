//! What clients attach to files.

use serde::{Deserialize, Serialize};

/// A named value that Covey stores for a client and never interprets: WebDAV's dead property.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Property {
    /// Its XML namespace; may be empty.
    pub namespace: String,
    /// Its local name.
    pub name: String,
    /// The whole XML element, with every namespace that it uses declared on it or within it.
    pub xml: String,
}
