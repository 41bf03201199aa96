//! Accounts, password checks and sessions.
