//! A device's side of workspaces: keys, encrypted snapshots and the hand-off.
//!
//! Everything here blocks, and reaches the cluster through a [`Link`]. A [`Newcomer`] becomes a [`Device`]
//! by founding, pairing or recovering, and a device creates, saves and takes workspaces.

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
mod seal;
pub mod snapshot;
#[cfg(test)]
mod tests;

pub use device::{Application, Device, Fellow, Flaw, Newcomer, Petition, Plan, Rotated, Stranded};
pub use directory::Directory;
pub use error::Error;
pub use handoff::{Happening, Listed, Logged, Remark, Report, Saving, Stopper, Unwatched};
pub use link::{Cause, Heard, Link, LinkError, Reply, Request, Socket};
pub use name::{Name, NameError};
pub use phrase::{Phrase, PhraseError};
