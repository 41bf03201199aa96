//! The exit code for each way in which a device's command can fail.

use covey_directory::Code;
use covey_workspace::{Error, LinkError, snapshot};

use crate::error::Exit;

pub(crate) fn exit(error: &Error) -> Exit {
    match error {
        _ if error.is_outage() => Exit::Unavailable,
        Error::Link(LinkError::Down(cause) | LinkError::Unusable(cause)) => {
            cause.downcast_ref().map_or(Exit::Failed, crate::error::Error::exit)
        }
        Error::Refused(refusal) => verdict(refusal.err),
        Error::RotationInterrupted(cause) | Error::RotationUnconfirmed(cause) => exit(cause),
        Error::Io { cause, .. } | Error::Snapshot(snapshot::Error::Io { cause, .. }) => cause.into(),
        Error::Phrase(_) | Error::BadCode | Error::HoldsState { .. } | Error::TooManyDevices => Exit::Invalid,
        Error::Snapshot(snapshot::Error::IgnoreFile { .. } | snapshot::Error::TooLarge) => Exit::Invalid,
        Error::NoIdentity(_) | Error::NoPetition(_) | Error::NoWorkspace(_) | Error::NotHere(_) => {
            Exit::NotFound
        }
        Error::NothingHeld | Error::NoSnapshot { .. } => Exit::NotFound,
        Error::Snapshot(snapshot::Error::NoFolder(_)) => Exit::NotFound,
        Error::HasIdentity(_) | Error::Frozen { .. } | Error::RotationAborted | Error::NameTaken(_) => {
            Exit::Conflict
        }
        Error::Held { .. } | Error::Displaced { .. } | Error::HalfInstalled { .. } => Exit::Conflict,
        Error::HalfRestored { .. } | Error::Replaced { .. } => Exit::Conflict,
        Error::Emptied(_) | Error::Occupied(_) | Error::Bound { .. } | Error::Overlap { .. } => {
            Exit::Conflict
        }
        Error::UnknownPhrase | Error::PairingDenied | Error::LeftBehind { .. } | Error::IdentityGone => {
            Exit::Denied
        }
        Error::WrongCheck(_) | Error::Dismissed(_) => Exit::Denied,
        Error::PetitionOfWorker(_) | Error::PetitionOfDevice(_) | Error::BadLoan | Error::ScriptTooLong => {
            Exit::Invalid
        }
        Error::NoWorker(_) | Error::NotLent(_) | Error::NoRun(_) => Exit::NotFound,
        Error::HasWorker(_) | Error::WorkerBusy(_) | Error::Superseded | Error::RunOver(_) => Exit::Conflict,
        Error::RunUnconfirmed { cause, .. } | Error::MoveInterrupted(cause) => exit(cause),
        Error::MovedOut { .. } | Error::MoveUnfinished => Exit::Conflict,
        Error::PairingExpired | Error::WorkerAway(_) => Exit::Unavailable,
        Error::NoDirectory(_) | Error::Unreadable(_) | Error::Schema(_) | Error::Forged(_) => Exit::Failed,
        Error::StateDamaged(_) | Error::StateFormat { .. } | Error::Snapshot(_) => Exit::Failed,
    }
}

fn verdict(code: Code) -> Exit {
    match code {
        Code::BadRequest | Code::SelfRevoke | Code::BadGrace | Code::Size => Exit::Invalid,
        Code::Unauthorized | Code::Revoked | Code::Skew => Exit::Denied,
        Code::NotFound | Code::Gone | Code::RequestGone => Exit::NotFound,
        Code::Conflict | Code::Exists | Code::LeaseHeld | Code::FenceStale | Code::HeadMoved => {
            Exit::Conflict
        }
        Code::Cas | Code::Rotated | Code::RotationStep | Code::AlreadyDecided => Exit::Conflict,
        Code::Capacity => Exit::Full,
        Code::TooMany | Code::Unavailable => Exit::Unavailable,
        Code::Ok => Exit::Failed,
    }
}
