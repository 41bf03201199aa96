//! A device's side of workspaces: keys, encrypted snapshots and the hand-off.
