//! A device's side of workspaces: keys, encrypted snapshots and the hand-off.

mod crash;
mod seal;
pub mod snapshot;
