//! A refusal, and how each service's errors become one.

use std::fmt::Display;

use covey_acn::CallError;
use covey_drive::{DriveError, ErrorKind, ResumeError};
use covey_events::EventError;
use covey_identity::{AccountError, AuthError, IdentityError};
use covey_jobs::JobError;
use covey_membership::MembershipError;
use covey_model::{IdError, PathError, Principal};
use covey_neighbourhood::NeighbourhoodError;
use covey_replication::HandOverError;
use covey_script::ScriptError;
use http::{HeaderName, HeaderValue, StatusCode};

use crate::wire::ErrorCode;

/// What a handler refuses with. Each family of routes writes it in its own way.
#[derive(Debug)]
pub(crate) struct ApiError {
    pub(crate) code: ErrorCode,
    pub(crate) message: String,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    /// Set where the request never reached its route.
    pub(crate) denied: Option<Denied>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Denied {
    NotLoggedIn,
    Credentials,
    NotAdmin,
}

impl ApiError {
    pub(crate) fn new(code: ErrorCode, message: impl Display) -> Self {
        let message = message.to_string();
        if code == ErrorCode::Internal {
            tracing::warn!(error = ?message, "a request failed");
        }
        Self { code, message, headers: Vec::new(), denied: None }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    pub(crate) fn cluster_disabled() -> Self {
        Self::new(ErrorCode::ClusterDisabled, "this node runs with --disable-cluster; restart it without")
    }

    pub(crate) fn not_admin(who: &Principal) -> Self {
        let how = if who.admin { ", and not with an app password" } else { "" };
        let refusal = Self::new(ErrorCode::Forbidden, format!("only an administrator may do this{how}"));
        Self { denied: Some(Denied::NotAdmin), ..refusal }
    }

    pub(crate) fn with_header(mut self, name: HeaderName, value: String) -> Self {
        self.headers.extend(value.try_into().map(|value| (name, value)));
        self
    }

    pub(crate) fn status(&self) -> StatusCode {
        use ErrorCode::*;
        match self.code {
            Invalid => StatusCode::BAD_REQUEST,
            Unauthenticated => StatusCode::UNAUTHORIZED,
            Forbidden => StatusCode::FORBIDDEN,
            NotFound | NoRoute | ClusterDisabled => StatusCode::NOT_FOUND,
            WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            NoParent | Exists | WrongType | NotEmpty | WrongOffset | Conflict => StatusCode::CONFLICT,
            Precondition => StatusCode::PRECONDITION_FAILED,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            BadRange => StatusCode::RANGE_NOT_SATISFIABLE,
            TooMany => StatusCode::TOO_MANY_REQUESTS,
            Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Full => StatusCode::INSUFFICIENT_STORAGE,
            Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl From<AuthError> for ApiError {
    fn from(error: AuthError) -> Self {
        let code = match error {
            AuthError::Missing | AuthError::Wrong | AuthError::Lapsed => ErrorCode::Unauthenticated,
            AuthError::CrossSite | AuthError::NotAdmitted => ErrorCode::Forbidden,
            AuthError::Throttled => ErrorCode::TooMany,
            AuthError::NoAccounts | AuthError::NoVerdict => ErrorCode::Unavailable,
        };
        Self {
            headers: error.headers().iter().map(|(name, value)| (name.clone(), value.clone())).collect(),
            denied: Some(if error == AuthError::Missing { Denied::NotLoggedIn } else { Denied::Credentials }),
            ..Self::new(code, error)
        }
    }
}

impl From<DriveError> for ApiError {
    fn from(error: DriveError) -> Self {
        let code = match error.kind() {
            _ if matches!(error, DriveError::ClusterDisabled) => ErrorCode::ClusterDisabled,
            ErrorKind::NotFound => ErrorCode::NotFound,
            ErrorKind::NoParent => ErrorCode::NoParent,
            ErrorKind::Exists => ErrorCode::Exists,
            ErrorKind::WrongType => ErrorCode::WrongType,
            ErrorKind::NotEmpty => ErrorCode::NotEmpty,
            ErrorKind::Precondition => ErrorCode::Precondition,
            ErrorKind::Forbidden => ErrorCode::Forbidden,
            ErrorKind::Invalid => ErrorCode::Invalid,
            ErrorKind::Full => ErrorCode::Full,
            ErrorKind::Unavailable => ErrorCode::Unavailable,
            ErrorKind::Internal => ErrorCode::Internal,
        };
        Self::new(code, error)
    }
}

impl From<ResumeError> for ApiError {
    fn from(error: ResumeError) -> Self {
        let code = match error {
            ResumeError::Drive(error) => return error.into(),
            ResumeError::Unknown => ErrorCode::NotFound,
            ResumeError::TooMany => ErrorCode::TooMany,
            ResumeError::WrongOffset { .. } | ResumeError::Short { .. } => ErrorCode::WrongOffset,
            ResumeError::TooLong(_) => ErrorCode::Invalid,
        };
        Self::new(code, error)
    }
}

impl From<MembershipError> for ApiError {
    fn from(error: MembershipError) -> Self {
        use MembershipError::*;
        let code = match error {
            Token(_) | JoinRefused(_) | OwnToken | Seal(_) | RemoveSelf => ErrorCode::Invalid,
            UnknownState(_) | Name(_) | Url(_) | Id(_) => ErrorCode::Invalid,
            UnknownToken(_) | UnknownNode(_) => ErrorCode::NotFound,
            NoCluster | AlreadyMember(_) | InAnotherCluster(_) | Cloned | NoUrl => ErrorCode::Conflict,
            TooManyTokens(_) => ErrorCode::TooMany,
            JoinFailed(_) | Hello(_) | Stopped => ErrorCode::Unavailable,
            _ => ErrorCode::Internal,
        };
        Self::new(code, error)
    }
}

impl From<IdentityError> for ApiError {
    fn from(error: IdentityError) -> Self {
        let late = matches!(error, IdentityError::Late);
        Self::new(if late { ErrorCode::Unavailable } else { ErrorCode::Internal }, error)
    }
}

impl From<AccountError> for ApiError {
    fn from(error: AccountError) -> Self {
        use AccountError::*;
        let code = match error {
            Identity(error) => return error.into(),
            Unproven(AuthError::Wrong) => {
                return Self::new(ErrorCode::Forbidden, "the current password is wrong");
            }
            Unproven(error) => return error.into(),
            Unknown { .. } => ErrorCode::NotFound,
            Exists { .. } => ErrorCode::Exists,
            Ambiguous { .. } | TooMany { .. } | Name | Label(_) | Password => ErrorCode::Invalid,
            Founder => ErrorCode::Conflict,
            NotAllowed => ErrorCode::Forbidden,
        };
        Self::new(code, error)
    }
}

impl From<JobError> for ApiError {
    fn from(error: JobError) -> Self {
        use JobError::*;
        let code = match error {
            Script(error) => return error.into(),
            Drive(error) => return error.into(),
            Index(error) => return DriveError::from(error).into(),
            NotFound => ErrorCode::NotFound,
            Limit { .. } | UnknownNode(_) | LocalAccount | PrivateDataset | Path(_) => ErrorCode::Invalid,
            QueueFull(_) => ErrorCode::TooMany,
            TimedOut(_) | NoScript(_) | TooManyPairs(_) | Scratch { .. } | Grouping(_) => ErrorCode::Internal,
        };
        Self::new(code, error)
    }
}

impl From<covey_directory::Refusal> for ApiError {
    fn from(refusal: covey_directory::Refusal) -> Self {
        use covey_directory::Code;
        let code = match refusal.err {
            Code::BadRequest => ErrorCode::Invalid,
            Code::NotFound | Code::Gone => ErrorCode::NotFound,
            Code::TooMany => ErrorCode::TooMany,
            Code::Unavailable => ErrorCode::Unavailable,
            _ => ErrorCode::Conflict,
        };
        Self::new(code, refusal)
    }
}

impl From<EventError> for ApiError {
    fn from(error: EventError) -> Self {
        use EventError::*;
        let code = match error {
            Script(error) => return error.into(),
            Index(error) => return DriveError::from(error).into(),
            Type(_) | TypeCount(_) | TooDeep(_) => ErrorCode::Invalid,
            TooLarge { .. } => ErrorCode::TooLarge,
            NoHook => ErrorCode::NotFound,
            TooManyHooks(_) | TooManyFeeds => ErrorCode::TooMany,
            Lapsed => ErrorCode::Unauthenticated,
            NoCluster => ErrorCode::Unavailable,
            File { .. } | NewerFormat(_) => ErrorCode::Internal,
        };
        Self::new(code, error)
    }
}

impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        let code = match &error {
            CallError::Refused { status: StatusCode::FORBIDDEN, .. } => ErrorCode::Forbidden,
            CallError::Refused { status: StatusCode::NOT_FOUND, .. } => ErrorCode::NotFound,
            _ => ErrorCode::Unavailable,
        };
        Self::new(code, error)
    }
}

impl From<NeighbourhoodError> for ApiError {
    fn from(error: NeighbourhoodError) -> Self {
        let is_input = matches!(error, NeighbourhoodError::Mac(_));
        Self::new(if is_input { ErrorCode::Invalid } else { ErrorCode::Unavailable }, error)
    }
}

impl From<HandOverError> for ApiError {
    fn from(error: HandOverError) -> Self {
        match error {
            HandOverError::Drive(error) => error.into(),
            error => Self::new(ErrorCode::Conflict, error),
        }
    }
}

impl From<ScriptError> for ApiError {
    fn from(error: ScriptError) -> Self {
        use ScriptError::*;
        let code = match error {
            Drive(error) => return (*error).into(),
            NotAllowed(_) | NoAccount(_) => {
                return Self { denied: Some(Denied::NotAdmin), ..Self::new(ErrorCode::Forbidden, error) };
            }
            TooLong(_) | Output => ErrorCode::TooLarge,
            NotText { .. } | Relative(_) | NoDrive(_) | Path(_) | Syntax { .. } => ErrorCode::Invalid,
            Thrown { .. } | Memory(_) | Time(_) | Nested(_) | Job(_) | Image(_) => ErrorCode::Invalid,
            NotSent(_) | NoEndpoint => ErrorCode::NotFound,
            Busy | TooManyEndpoints(_) => ErrorCode::TooMany,
            Cancelled | Stopping => ErrorCode::Unavailable,
            Spawn(_) | Crashed(_) | Store(_) | NewerFormat { .. } => ErrorCode::Internal,
        };
        Self::new(code, error)
    }
}

impl From<PathError> for ApiError {
    fn from(error: PathError) -> Self {
        Self::invalid(error)
    }
}

impl From<IdError> for ApiError {
    fn from(error: IdError) -> Self {
        Self::invalid(error)
    }
}
