//! What lies between the nodes, and the machines around them.

use std::net::Ipv4Addr;

use covey_model::Time;
use serde::{Deserialize, Serialize};

/// The outcome of one check. `POST /doctor` answers with a list of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// What it is about: `reach`, `tunnel`, `proxy`, `clock`, `identity`, `volume` or `member`.
    pub topic: String,
    /// What was found.
    pub message: String,
    /// How to mend it; none if nothing is wrong.
    pub remedy: Option<String>,
}

/// A machine on the local network, as it has announced itself. `GET /neighbours` lists them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Neighbour {
    /// Its node's id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its addresses.
    pub addresses: Vec<Ipv4Addr>,
    /// Its port.
    pub port: u16,
    /// The addresses of its network cards.
    pub macs: Vec<String>,
    /// Whether it is announcing itself now.
    pub online: bool,
    /// When it last was.
    pub last_seen: Time,
}

/// `POST /neighbours/wake` sends a Wake-on-LAN packet on the node's networks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wake {
    /// The address of the sleeping machine's network card.
    pub mac: String,
}
