//! The directory's verdicts.

use http::StatusCode;
use serde::{Deserialize, Serialize};

/// What became of a command or a read. Each displays as its cause and remedy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the messages say what the codes are")]
pub enum Code {
    #[error("done")]
    Ok,
    #[error("the request is malformed, or names an upload that has no receipt")]
    BadRequest,
    #[error("a device cannot revoke itself; do it from another one")]
    SelfRevoke,
    #[error("the grace must be between 1 hour and 30 days")]
    BadGrace,
    #[error("this key may not do that here; pair the device, or check that this is the right cluster")]
    Unauthorized,
    #[error("this device has been revoked; pair it again from one that has not")]
    Revoked,
    #[error("the clocks of this device and the cluster are over 5 minutes apart; set the one that is wrong")]
    Skew,
    #[error("the directory has no such thing")]
    NotFound,
    #[error("it has expired, or never existed")]
    Gone,
    #[error("this identity is being replaced, or has been, and is read-only")]
    Rotated,
    #[error("the request is too large")]
    Size,
    #[error(
        "this identity has no room left; an administrator can give it more with `covey directory ceiling`"
    )]
    Capacity,
    #[error("the request is out of step with an earlier one; read the state again")]
    Conflict,
    #[error("it exists already")]
    Exists,
    #[error("another device holds the lease, or has held it since it was read")]
    LeaseHeld,
    #[error("this device no longer holds the lease")]
    FenceStale,
    #[error("a newer snapshot has been saved")]
    HeadMoved,
    #[error("the value has changed since it was read")]
    Cas,
    #[error("the identity must be frozen first")]
    RotationStep,
    #[error("no such request to pair is waiting; run `covey device pair` again")]
    RequestGone,
    #[error("this request to pair has already been answered")]
    AlreadyDecided,
    #[error("too many requests; try again in a minute")]
    TooMany,
    /// No verdict: a change may or may not have been made, and sending it again tells which.
    #[error("the directory cannot answer now; `covey directory status` on a node says why")]
    Unavailable,
}

impl Code {
    /// The HTTP status that goes with it.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Ok => StatusCode::OK,
            Self::BadRequest | Self::SelfRevoke | Self::BadGrace => StatusCode::BAD_REQUEST,
            Self::Unauthorized | Self::Revoked | Self::Skew => StatusCode::UNAUTHORIZED,
            Self::NotFound | Self::Gone => StatusCode::NOT_FOUND,
            Self::Rotated => StatusCode::GONE,
            Self::Size => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Self::Capacity | Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Conflict | Self::Exists | Self::LeaseHeld | Self::FenceStale | Self::HeadMoved => {
                StatusCode::CONFLICT
            }
            Self::Cas | Self::RotationStep | Self::RequestGone | Self::AlreadyDecided => StatusCode::CONFLICT,
        }
    }
}

/// A "no", as the body of an HTTP answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// For programs.
    pub err: Code,
    /// For people.
    pub message: String,
    /// With `skew`, the committed time, before which nothing can be signed. Zero if this relay's clock decided.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::canonical::optional_decimal")]
    pub now: Option<u64>,
}

impl Refusal {
    pub(crate) fn no_route() -> Self {
        Self::new(Code::NotFound, "the directory has no such route; check the method and path")
    }

    /// A refusal that says more than its code does.
    pub fn new(err: Code, message: impl ToString) -> Self {
        Self { err, message: message.to_string(), now: None }
    }
}

impl From<Code> for Refusal {
    fn from(code: Code) -> Self {
        Self::new(code, code)
    }
}
