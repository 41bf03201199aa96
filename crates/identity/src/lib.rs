//! Accounts, password checks and sessions.
//!
//! Every door calls [`Identity::authenticate`] and passes the principal on. Each member holds the
//! cluster's accounts, so a login needs no other node.

mod accounts;
mod checker;
mod credentials;
mod error;
mod identity;
mod origin;
mod password;
mod session;
mod spread;
#[cfg(test)]
mod tests;
mod throttle;

pub use error::{AuthError, IdentityError};
pub use identity::{AdminAccount, Caller, Identity};
pub use origin::Intent;
pub use session::Stay;
