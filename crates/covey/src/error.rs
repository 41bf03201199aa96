//! Why a command failed, and the exit code that says so.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use covey_api::wire::ErrorCode;
use covey_model::{PathError, Vpath};
use serde::Serialize;

use crate::client::ClientError;
use crate::data_folder::DataFolderError;
use crate::demo::DemoError;
use crate::output::count;
use crate::serve::ServeError;
use crate::settings::SettingsError;
use crate::transfer::FileError;

/// The exit codes. Scripts rely on them: `docs/command-line.md` lists them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exit {
    Failed = 1,
    Invalid = 2,
    NotFound = 3,
    Conflict = 4,
    Denied = 5,
    Unavailable = 6,
    Incomplete = 7,
    Full = 8,
    NotSafe = 9,
    /// What a shell reports for a program that SIGPIPE ended.
    OutputClosed = 141,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<&io::Error> for Exit {
    fn from(cause: &io::Error) -> Self {
        use io::ErrorKind as Kind;
        match cause.kind() {
            Kind::NotFound => Self::NotFound,
            Kind::PermissionDenied => Self::Denied,
            Kind::AlreadyExists | Kind::AddrInUse | Kind::NotADirectory | Kind::IsADirectory => {
                Self::Conflict
            }
            Kind::StorageFull | Kind::QuotaExceeded => Self::Full,
            _ => Self::Failed,
        }
    }
}

impl From<ErrorCode> for Exit {
    fn from(code: ErrorCode) -> Self {
        use ErrorCode as Code;
        match code {
            Code::Invalid | Code::TooLarge | Code::BadRange => Self::Invalid,
            Code::NotFound | Code::NoParent => Self::NotFound,
            Code::Exists | Code::WrongType | Code::NotEmpty | Code::WrongOffset => Self::Conflict,
            Code::Conflict | Code::Precondition => Self::Conflict,
            Code::Unauthenticated | Code::Forbidden => Self::Denied,
            Code::Unavailable | Code::TooMany | Code::ClusterDisabled => Self::Unavailable,
            Code::Full => Self::Full,
            Code::NoRoute | Code::WrongMethod | Code::Internal => Self::Failed,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}", .0.to_string().trim_start_matches("error: ").trim_end())]
    Arguments(clap::Error),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    DataFolder(#[from] DataFolderError),
    #[error(transparent)]
    Serve(#[from] ServeError),
    #[error(transparent)]
    Demo(#[from] DemoError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Workspace(#[from] covey_workspace::Error),
    #[error(transparent)]
    Name(#[from] covey_workspace::NameError),
    #[error("that was not confirmed, so nothing was changed; answer y, or give --yes")]
    Declined,
    #[error("stopped before the last changes were saved; run `covey workspace save`")]
    StoppedUnsaved,
    #[error(
        "stopped at once; a run that was under way is reported as incomplete when this worker next serves"
    )]
    StoppedMidway,
    #[error("{0}; it is not run again by itself")]
    RunIncomplete(String),
    #[error("{0}")]
    RunUnheard(String),
    #[error("{name}: {problem}")]
    File { name: String, problem: FileError },
    #[error("{text:?} is not a path on the drive: {cause}")]
    Path { text: String, cause: PathError },
    #[error("no file matches {0}")]
    NoMatch(Vpath),
    #[error("{0} is not an existing folder; make it first with `covey mkdir`")]
    NoFolder(Vpath),
    #[error("{path} has no version {version:?}; `covey versions` lists those that are kept")]
    NoVersion { path: Vpath, version: String },
    #[error("no {thing} is called {name:?}; `covey {thing}` lists them")]
    NoSuch { thing: &'static str, name: String },
    #[error("more than one {thing} is called {name:?}; give its id, which `covey {thing}` lists")]
    Ambiguous { thing: &'static str, name: String },
    #[error("{0:?} does not single out an identity; `covey directory status` lists their ids")]
    NoIdentity(String),
    #[error("{0}")]
    DirectoryPaused(String),
    #[error("that was not confirmed, and nothing has been changed; type the word, or give --yes")]
    NotConfirmed,
    #[error("the two passwords differ; try again")]
    PasswordsDiffer,
    #[error("this needs a login; give --server URL, or on the node run `covey user reset-password NAME`")]
    NotLoggedIn,
    #[error("{0} has announced no MAC address; give the address itself")]
    NoMac(String),
    #[error("{0} must be an absolute folder on the node, named in UTF-8")]
    VolumeFolder(PathBuf),
    #[error("{name} does not answer: {cause}")]
    Silent { name: String, cause: String },
    #[error("{} could not be done; the rest were", count(*.0, "item"))]
    Incomplete(u64),
    #[error(transparent)]
    Script(#[from] covey_script::ScriptError),
    #[error("{0}")]
    ScriptFailed(String),
    #[error("not everything is safe")]
    NotSafe,
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error("standard output was closed")]
    OutputClosed,
}

impl Error {
    pub(crate) fn local(path: &Path, problem: impl Into<FileError>) -> Self {
        Self::File { name: path.display().to_string(), problem: problem.into() }
    }

    pub(crate) fn remote(path: &Vpath, problem: impl Into<FileError>) -> Self {
        Self::File { name: path.to_string(), problem: problem.into() }
    }

    pub(crate) fn printing(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::System { action: "write to standard output", cause },
        }
    }

    /// Whether the next item of a command would only fail in the same way.
    pub(crate) fn is_fatal(&self) -> bool {
        match self {
            Self::Client(error) | Self::File { problem: FileError::Client(error), .. } => error.is_fatal(),
            Self::File { problem: FileError::Unwritable(_), .. } => true,
            Self::OutputClosed | Self::System { .. } => true,
            other => other.exit() == Exit::Full,
        }
    }

    pub(crate) fn exit(&self) -> Exit {
        match self {
            Self::Arguments(_) | Self::Settings(_) | Self::Path { .. } => Exit::Invalid,
            Self::Ambiguous { .. } | Self::VolumeFolder(_) => Exit::Invalid,
            Self::DataFolder(error) => error.exit(),
            Self::Serve(error) => error.exit(),
            Self::Client(error) => error.exit(),
            Self::Workspace(error) => crate::device::exit(error),
            Self::Name(_) | Self::Declined => Exit::Invalid,
            Self::StoppedUnsaved | Self::StoppedMidway => Exit::Failed,
            Self::File { problem, .. } => problem.exit(),
            Self::NoMatch(_) | Self::NoFolder(_) | Self::NoSuch { .. } => Exit::NotFound,
            Self::NoVersion { .. } | Self::NoMac(_) => Exit::NotFound,
            Self::PasswordsDiffer | Self::NotLoggedIn => Exit::Invalid,
            Self::Silent { .. } | Self::RunUnheard(_) => Exit::Unavailable,
            Self::NoIdentity(_) => Exit::NotFound,
            Self::DirectoryPaused(_) => Exit::Unavailable,
            Self::NotConfirmed => Exit::Invalid,
            Self::Incomplete(_) | Self::RunIncomplete(_) => Exit::Incomplete,
            Self::System { cause, .. } => cause.into(),
            Self::NotSafe => Exit::NotSafe,
            Self::Script(_) => Exit::Invalid,
            Self::Demo(_) | Self::ScriptFailed(_) => Exit::Failed,
            Self::OutputClosed => Exit::OutputClosed,
        }
    }
}
