//! Users, groups, password checks and sessions.
//!
//! Every door calls [`Identity::authenticate`] and passes the principal on. Each member holds a mirror of
//! the cluster's accounts and takes changes to them. One member, the origin, judges passwords while it
//! can be reached; otherwise the mirror does, so a login never depends on another node.

mod assertion;
mod checker;
mod credentials;
mod directory;
mod error;
mod forward;
mod identity;
mod intent;
mod manage;
mod name;
mod password;
mod records;
mod session;
mod spread;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod throttle;

pub use error::{AccountError, AuthError, IdentityError};
pub use identity::{AdminAccount, Caller, Identity};
pub use intent::Intent;
pub use manage::{AppPassword, Group, Rights, User};
pub use session::Stay;
pub use spread::Attempt;
pub use status::Status;
