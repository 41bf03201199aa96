//! Why a call to a node failed.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use covey_acn::{ConnectError, UrlError};
use covey_api::wire::{self, ErrorCode};
use http::StatusCode;

use crate::error::Exit;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientError {
    #[error("{}", .0.message)]
    Refused(wire::Error),
    #[error(transparent)]
    Url(#[from] UrlError),
    #[error("--server takes no user name or password; set COVEY_USER and COVEY_PASSWORD")]
    PasswordInUrl,
    #[error("cannot reach {server}: {cause}; check that the node runs and that the URL is right")]
    Unreachable { server: String, cause: ConnectError },
    #[error("{0} does not speak TLS; check the port, or write http:// to send the password in the clear")]
    NoTls(String),
    #[error("the connection to {server} broke: {}", root(cause))]
    Broken { server: String, cause: io::Error },
    #[error(
        "{server} does not show the certificate that it did before, so no password was sent. If you reinstalled it, \
         delete {file} and try again"
    )]
    KeyChanged { server: String, file: PathBuf },
    #[error("{server} answered {status}, and not as Covey does; check the URL and any proxy in between")]
    Foreign { server: String, status: StatusCode },
    #[error("the node's answer makes no sense: {0}")]
    Nonsense(&'static str),
    #[error("the node's answer cannot be read: {0}; check that it runs a compatible release")]
    Unreadable(#[from] serde_json::Error),
    #[error("cannot form a request: {0}")]
    Request(#[from] http::Error),
    #[error("a password is needed and there is no terminal to ask on; set COVEY_PASSWORD")]
    NoPassword,
}

impl ClientError {
    pub(crate) fn is(&self, code: ErrorCode) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == code)
    }

    /// Whether the line failed, rather than the node saying no.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Broken { .. } => true,
            Self::Foreign { status, .. } => (502..=504).contains(&status.as_u16()),
            _ => false,
        }
    }

    /// Whether a call about any other file would fail too.
    pub(crate) fn is_fatal(&self) -> bool {
        use ErrorCode::{ClusterDisabled, Full, Unauthenticated};
        !matches!(self, Self::Refused(_))
            || [Unauthenticated, ClusterDisabled, Full].iter().any(|&code| self.is(code))
    }

    pub(crate) fn exit(&self) -> Exit {
        match self {
            Self::Refused(refusal) => refusal.code.into(),
            Self::Url(_) | Self::PasswordInUrl => Exit::Invalid,
            Self::KeyChanged { .. } | Self::NoPassword => Exit::Denied,
            _ if self.is_transient() => Exit::Unavailable,
            _ => Exit::Failed,
        }
    }
}

/// The innermost cause, since the outer ones only say "connection error".
fn root(error: &io::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
