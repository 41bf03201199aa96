//! Why a request is refused, and the reply that says so.

use std::time::Duration;

use covey_drive::{DriveError, ErrorKind};
use covey_model::{DrivePath, PathError};
use http::header::{ALLOW, CONTENT_RANGE};
use http::{Method, StatusCode};

use crate::locks::LockError;
use crate::reply::{self, Reply};
use crate::xml::XmlError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DavError {
    #[error(transparent)]
    Drive(#[from] DriveError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Xml(#[from] XmlError),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error("the path is not UTF-8 once it is percent-decoded; encode names as UTF-8")]
    PathEncoding,
    #[error("a name may not contain a slash (%2F); choose another")]
    EncodedSlash,
    #[error("there is nothing at {0}; the drives are /webdav/cluster/ and /webdav/user/")]
    NoSuchDrive(DrivePath),
    #[error("{0} is not on a drive and cannot be changed; work below /webdav/cluster/ or /webdav/user/")]
    OutsideDrives(DrivePath),
    #[error("the {name} header is missing or malformed; send {expected}")]
    Header { name: &'static str, expected: &'static str },
    #[error("the method {0} is not supported; the Allow header lists those that are")]
    Method(Method),
    #[error("{0} already exists")]
    Exists(DrivePath),
    #[error("{0} names a folder, and PUT writes files; name a file, or make the folder with MKCOL")]
    PutOnFolder(DrivePath),
    #[error("part of a file cannot be written; leave out Content-Range and send the whole file")]
    PartialPut,
    #[error("a body with a Content-Encoding cannot be stored; send the file's own bytes")]
    EncodedBody,
    #[error(
        "X-Expected-Entity-Length announces {expected} bytes but Content-Length is {sent}, so nothing was \
         stored; a proxy may be dropping chunked bodies"
    )]
    LengthsDiffer { expected: u64, sent: u64 },
    #[error("MKCOL takes no body; send it without one")]
    MkcolBody,
    #[error("the request's body broke off ({0}), so nothing was changed; send it again")]
    BodyBroken(String),
    #[error("no part of the request's body came for {0:?}, so nothing was changed; send it again")]
    BodyIdle(Duration),
    #[error("{from} and {to} are the same or one holds the other; choose another destination")]
    Overlap { from: DrivePath, to: DrivePath },
    #[error("{0} already exists; send Overwrite: T to replace it")]
    DestinationExists(DrivePath),
    #[error("the {0} header does not hold: the file or its lock has changed; look again and retry")]
    Precondition(&'static str),
    #[error("the range lies outside the file, which has {size} bytes")]
    Range { size: u64 },
}

impl DavError {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Drive(error) => drive_status(error.kind()),
            Self::Xml(XmlError::TooLong | XmlError::TooMany(..)) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Xml(XmlError::Encoding) | Self::EncodedBody | Self::MkcolBody => {
                StatusCode::UNSUPPORTED_MEDIA_TYPE
            }
            Self::Lock(LockError::Locked(_) | LockError::Changing(_)) => StatusCode::LOCKED,
            Self::Lock(LockError::TooMany(..)) => StatusCode::INSUFFICIENT_STORAGE,
            Self::Lock(LockError::NoSuchLock(_)) => StatusCode::CONFLICT,
            Self::Lock(LockError::Foreign(_)) | Self::OutsideDrives(_) | Self::Overlap { .. } => {
                StatusCode::FORBIDDEN
            }
            Self::NoSuchDrive(_) => StatusCode::NOT_FOUND,
            Self::Method(_) | Self::Exists(_) | Self::PutOnFolder(_) => StatusCode::METHOD_NOT_ALLOWED,
            Self::BodyIdle(_) => StatusCode::REQUEST_TIMEOUT,
            Self::DestinationExists(_) | Self::Precondition(_) => StatusCode::PRECONDITION_FAILED,
            Self::Range { .. } => StatusCode::RANGE_NOT_SATISFIABLE,
            Self::Path(_)
            | Self::Xml(_)
            | Self::PathEncoding
            | Self::EncodedSlash
            | Self::Header { .. }
            | Self::PartialPut
            | Self::LengthsDiffer { .. }
            | Self::BodyBroken(_) => StatusCode::BAD_REQUEST,
        }
    }

    pub(crate) fn into_reply(self) -> Reply {
        let status = self.status();
        // The message may quote a name, and may be shown on a terminal.
        let message = self.to_string().replace(char::is_control, "\u{fffd}");
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::warn!(error = message, "a WebDAV request failed");
        }
        let mut reply = reply::text(status, message + "\n");
        if status == StatusCode::METHOD_NOT_ALLOWED {
            reply.headers_mut().insert(ALLOW, crate::METHODS);
        } else if let Self::Range { size } = self {
            reply::set(&mut reply, CONTENT_RANGE, format!("bytes */{size}"));
        }
        reply
    }
}

fn drive_status(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::NoParent | ErrorKind::Exists | ErrorKind::WrongType | ErrorKind::NotEmpty => {
            StatusCode::CONFLICT
        }
        ErrorKind::Precondition => StatusCode::PRECONDITION_FAILED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Full => StatusCode::INSUFFICIENT_STORAGE,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
