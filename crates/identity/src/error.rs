//! What can go wrong.

use std::io;
use std::path::PathBuf;

use http::{HeaderMap, HeaderValue, StatusCode, header};

use crate::credentials::MAX_PASSWORD_BYTES;
use crate::manage::MIN_PASSWORD_CHARS;
use crate::name::MAX_NAME_CHARS;

/// Why a request was not let in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    /// No credentials, or a session that has ended.
    #[error("not logged in; give a user name and password")]
    Missing,
    /// Credentials that match no account.
    #[error("the user name or password is wrong")]
    Wrong,
    /// The account lost a password or a right while the request was under way.
    #[error("the account has changed since this request began; send it again")]
    Lapsed,
    /// A browser's request that another site may have caused.
    #[error(
        "the request may have come from another site; make it from this node's own pages, or without a browser"
    )]
    CrossSite,
    /// The password is right, but the node admits none of the account's groups.
    #[error("this node admits only some groups, and the account is in none of them; use another node")]
    NotAdmitted,
    /// Too many attempts are waiting for their turn.
    #[error("too many logins are being tried; wait a few seconds and try again")]
    Throttled,
    /// The origin answered, but gave no verdict that this node could act on.
    #[error(
        "the identity origin could not judge the password; try again, or ask an admin to run `covey doctor`"
    )]
    NoVerdict,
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
            Self::Missing | Self::Wrong | Self::Lapsed => StatusCode::UNAUTHORIZED,
            Self::CrossSite | Self::NotAdmitted => StatusCode::FORBIDDEN,
            Self::Throttled => StatusCode::TOO_MANY_REQUESTS,
            Self::NoAccounts | Self::NoVerdict => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The headers that go with that status.
    pub fn headers(&self) -> HeaderMap {
        let (name, value) = match self {
            Self::Missing | Self::Wrong | Self::Lapsed => {
                (header::WWW_AUTHENTICATE, r#"Basic realm="Covey", charset="UTF-8""#)
            }
            Self::Throttled | Self::NoAccounts | Self::NoVerdict => (header::RETRY_AFTER, "5"),
            Self::CrossSite | Self::NotAdmitted => return HeaderMap::new(),
        };
        HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
    }
}

/// Why a change to an account or a group was refused.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say what the variants are")]
pub enum AccountError {
    #[error("there is no {thing} {name:?}; list them to see which there are")]
    Unknown { thing: &'static str, name: String },
    #[error("more than one {thing} is called {name:?}; give the id instead: {ids}")]
    Ambiguous { thing: &'static str, name: String, ids: String },
    #[error("there is already a {thing} {name:?}; choose another name")]
    Exists { thing: &'static str, name: String },
    #[error("there are already {limit} {thing}; remove some")]
    TooMany { thing: &'static str, limit: usize },
    #[error(
        "a name has 1 to {MAX_NAME_CHARS} letters, digits and . _ - @, and starts with a letter or a digit"
    )]
    Name,
    #[error("an app password's name has 1 to {0} characters on one line, such as \"laptop\"")]
    Label(usize),
    #[error("a password has at least {MIN_PASSWORD_CHARS} characters and at most {MAX_PASSWORD_BYTES} bytes")]
    Password,
    #[error("the account admin cannot be removed or lose its rights; change its password instead")]
    Founder,
    #[error("this needs the password of the account itself or of an administrator, and no app password")]
    NotAllowed,
    #[error(transparent)]
    Unproven(AuthError),
    #[error(transparent)]
    Identity(#[from] IdentityError),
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
        "{} is damaged at line {line}; move it away, and the node will fetch the cluster's accounts or make a new admin",
        path.display()
    )]
    Damaged {
        /// The accounts file.
        path: PathBuf,
        /// Where the parser stopped.
        line: usize,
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
