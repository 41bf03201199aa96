//! Who is in the cluster, and how they are doing.
//!
//! Every member holds a *register*: each node's own signed record, the admin states and the removals.
//! Registers merge in any order, and heartbeats between every pair of members keep them equal, so there
//! is no master. What heartbeats say about liveness and load is kept in memory only. The two together
//! make the [`Roster`] that the rest of Covey reads. [`Membership`] does the I/O; the rules are pure.

mod error;
mod host;
mod live;
mod machine;
mod membership;
mod presence;
mod record;
mod register;
mod roster;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod token;
mod view;

pub use error::MembershipError;
pub use machine::{Capabilities, Health};
pub use membership::{
    ConfigChange, Gossip, Membership, NEEDED_BODY_BYTES, Obstacle, Settings, Start, TunnelTrouble, UrlSetting,
};
pub use record::VolumeRecord;
pub use register::ClusterInfo;
pub use roster::{AdminState, Liveness, Member, NodeState, Roster, VolumeHealth};
pub use state::Config;
pub use token::{JoinToken, TokenError};
pub use view::{LocalView, NOTABLE_SKEW, NewToken, NodeView, ProbeView, StatusView, TokenView, UrlTestView};

/// The number in everything that this crate stores or sends. A later format may only add fields to what is sent.
const FORMAT: u32 = 1;
