//! The nodes on the local network: found by mDNS, remembered for a month, and woken by Wake-on-LAN.
//!
//! Anyone on the network can announce anything, so nothing here grants trust, and all of it is bounded.

mod host;
mod neighbourhood;
mod record;
mod wake;

use std::io;

pub use host::{DOMAIN, Host};
pub use neighbourhood::{Neighbourhood, Settings};
pub use record::Sighting;
pub use wake::MacAddress;

/// What can go wrong on the local network.
#[derive(Debug, thiserror::Error)]
pub enum NeighbourhoodError {
    /// mDNS cannot be started.
    #[error("cannot use mDNS: {0}; start the node with --allow-mdns=false to do without")]
    Mdns(#[from] mdns_sd::Error),
    /// The text is no MAC address.
    #[error("{0:?} is not a MAC address; write it like 00:00:5e:00:53:01")]
    Mac(String),
    /// The packet could not be sent.
    #[error("cannot send the wake-up packet: {0}; check that this machine is on a local network")]
    Wake(#[from] io::Error),
}
