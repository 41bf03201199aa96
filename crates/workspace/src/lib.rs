//! A device's side of workspaces: keys, encrypted snapshots and the hand-off.
//!
//! Everything here blocks, and reaches the cluster through a [`Link`]. A [`Newcomer`] becomes a [`Device`]
//! by founding, pairing or recovering, and a device creates, saves and takes workspaces.
//! A [`Candidate`] becomes a [`Worker`], which runs scripts on the workspaces that a device has lent it.

mod checkout;
mod crash;
mod device;
mod directory;
mod error;
mod handoff;
mod home;
mod keys;
mod line;
mod link;
mod mark;
mod name;
mod phrase;
mod run;
mod seal;
pub mod snapshot;
#[cfg(test)]
mod tests;
mod worker;

pub use device::{
    Address, Application, Borrower, Device, Fellow, Flaw, Load, Newcomer, Petition, Plan, Readiness, Rotated,
    Stranded,
};
pub use directory::Directory;
pub use error::Error;
pub use handoff::{
    Happening, Listed, Logged, Progress, Remark, Report, RunState, Saving, Stopper, Unwatched,
};
pub use link::{Cause, Heard, Link, LinkError, Reply, Request, Socket};
pub use name::{Name, NameError};
pub use phrase::{Phrase, PhraseError};
pub use run::{Script, Transcript};
pub use worker::{Activity, Candidate, Executor, Task, Worker};
