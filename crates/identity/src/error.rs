//! What can go wrong.

use std::io;
use std::path::PathBuf;

use http::{HeaderMap, HeaderValue, StatusCode, header};

use crate::credentials::MAX_PASSWORD_BYTES;

/// Why a request was not let in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    /// No credentials, or a session that has ended.
    #[error("not logged in; give a user name and password")]
    Missing,
    /// Credentials that match no account.
    #[error("the user name or password is wrong")]
    Wrong,
    /// A browser's request that another site may have caused.
    #[error(
        "the request may have come from another site; make it from this node's own pages, or without a browser"
    )]
    CrossSite,
    /// Too many attempts are waiting for their turn.
    #[error("too many logins are being tried; wait a few seconds and try again")]
    Throttled,
    /// The node has joined, but does not have the accounts yet.
    #[error(
        "this node does not have the cluster's accounts yet; bring another member online, then try again"
    )]
    NoAccounts,
}

impl AuthError {
    /// The status to answer with.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Missing | Self::Wrong => StatusCode::UNAUTHORIZED,
            Self::CrossSite => StatusCode::FORBIDDEN,
            Self::Throttled => StatusCode::TOO_MANY_REQUESTS,
            Self::NoAccounts => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The headers that go with that status.
    pub fn headers(&self) -> HeaderMap {
        let (name, value) = match self {
            Self::Missing | Self::Wrong => {
                (header::WWW_AUTHENTICATE, r#"Basic realm="Covey", charset="UTF-8""#)
            }
            Self::Throttled | Self::NoAccounts => (header::RETRY_AFTER, "5"),
            Self::CrossSite => return HeaderMap::new(),
        };
        HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
    }
}

/// Why the accounts could not be read, made or fetched.
#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    /// The file could not be read or written.
    #[error("cannot use {}: {cause}; check the data folder's permissions and free space", path.display())]
    Disk {
        /// The accounts file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file does not parse.
    #[error(
        "{} is damaged ({cause}); move it away, and the node will fetch the cluster's accounts or make a new admin",
        path.display()
    )]
    Damaged {
        /// The accounts file.
        path: PathBuf,
        /// Where the parser stopped.
        cause: serde_json::Error,
    },
    /// The accounts are in a later format.
    #[error("the accounts are in format {0}, which this release cannot read; upgrade Covey on this node")]
    Format(u32),
    /// The password given for `admin` cannot be used.
    #[error("the admin password must be 1 to {MAX_PASSWORD_BYTES} bytes long; choose another")]
    Password,
    /// No member handed the accounts over in time.
    #[error(
        "the node has joined, but no member has sent it the accounts yet; it keeps asking, so check that it can reach one"
    )]
    Late,
}
