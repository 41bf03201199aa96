//! Wake-on-LAN.

use std::fmt;
use std::io;
use std::net::Ipv4Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tokio::net::UdpSocket;

use crate::NeighbourhoodError;

/// A network card does not care about the port, but what lies on the way may.
const PORTS: [u16; 2] = [7, 9];

/// The address of a network card.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MacAddress(pub(crate) [u8; 6]);

impl FromStr for MacAddress {
    type Err = NeighbourhoodError;

    /// Takes the spellings of Linux, Windows and Cisco, and bare digits.
    fn from_str(text: &str) -> Result<Self, NeighbourhoodError> {
        let mut bytes = [0; 6];
        hex::decode_to_slice(text.trim().replace([':', '-', '.'], ""), &mut bytes)
            .map_err(|_| NeighbourhoodError::Mac(text.chars().take(40).collect()))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for MacAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

/// Broadcasts the magic packet on the network that the address `from` is on.
pub(crate) async fn broadcast(mac: MacAddress, from: Ipv4Addr) -> io::Result<()> {
    let packet = [[0xff; 6].to_vec(), mac.0.repeat(16)].concat();
    let socket = UdpSocket::bind((from, 0)).await?;
    socket.set_broadcast(true)?;
    for port in PORTS {
        socket.send_to(&packet, (Ipv4Addr::BROADCAST, port)).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_can_be_written_as_each_system_prints_it() {
        for text in ["00:00:5e:00:53:0a", " 00-00-5E-00-53-0A\n", "0000.5e00.530a", "00005e00530a"] {
            assert_eq!(text.parse::<MacAddress>().unwrap().to_string(), "00:00:5e:00:53:0a");
        }
        for text in ["", "00:00:5e:00:53", "00:00:5e:00:53:0a:01", "nas"] {
            assert!(text.parse::<MacAddress>().is_err(), "{text}");
        }
    }
}
