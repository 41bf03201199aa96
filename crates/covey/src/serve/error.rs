//! Why a node did not start.

use std::io;
use std::net::{IpAddr, SocketAddr};

use covey_acn::{NodeUrl, TlsError, UrlError};
use covey_drive::{DriveError, ErrorKind};
use covey_identity::IdentityError;
use covey_membership::{MembershipError, TokenError};

use crate::error::Exit;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServeError {
    #[error("port {} is in use on {}; stop the program that has it, or choose another --port", .0.port(), .0.ip())]
    PortInUse(SocketAddr),
    #[error("{0} is not an address of this machine; correct --host, or leave it out to listen on all")]
    ForeignHost(IpAddr),
    #[error("cannot listen on {address}: {cause}; choose another --host or --port")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("this machine's address makes no URL ({0}); give one with --url")]
    NoAddress(UrlError),
    #[error(
        "the token leads to {0}, but --host keeps this node to its own machine; leave --host out, or \
         give --url or --no-url"
    )]
    BeyondLoopback(NodeUrl),
    #[error("COVEY_ADMIN_PASSWORD is not UTF-8")]
    PasswordNotText,
    #[error("stopped at once, as asked; nothing that was acknowledged is lost")]
    Hurried,
    #[error(
        "this node alone has its cluster's workspaces, which would stay behind; start it without --join \
         and have other machines join it, or run `covey directory move` on a device and then `covey leave --force`"
    )]
    HasWorkspaces,
    #[error("the directory cannot start its thread ({0}); raise the limit on processes")]
    Relay(io::Error),
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Membership(#[from] MembershipError),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error(transparent)]
    Drive(#[from] DriveError),
    #[error(transparent)]
    Hooks(#[from] covey_events::EventError),
}

impl ServeError {
    pub(crate) fn exit(&self) -> Exit {
        match self {
            Self::PortInUse(_) | Self::HasWorkspaces => Exit::Conflict,
            Self::ForeignHost(_) | Self::NoAddress(_) | Self::BeyondLoopback(_) => Exit::Invalid,
            Self::PasswordNotText | Self::Token(_) | Self::Identity(IdentityError::Password) => Exit::Invalid,
            Self::Tls(TlsError::Own { .. }) => Exit::Invalid,
            Self::Listen { cause, .. } => cause.into(),
            Self::Membership(error) => match error {
                MembershipError::JoinRefused(_) => Exit::Denied,
                MembershipError::JoinFailed(_) => Exit::Unavailable,
                MembershipError::InAnotherCluster(_) | MembershipError::OwnToken => Exit::Conflict,
                MembershipError::IdMismatch { .. } | MembershipError::Name(_) => Exit::Invalid,
                _ => Exit::Failed,
            },
            Self::Drive(error) => match error.kind() {
                ErrorKind::Invalid => Exit::Invalid,
                ErrorKind::Exists => Exit::Conflict,
                ErrorKind::Full => Exit::Full,
                _ => Exit::Failed,
            },
            Self::Hurried | Self::Tls(_) | Self::Identity(_) | Self::Hooks(_) | Self::Relay(_) => {
                Exit::Failed
            }
        }
    }
}
