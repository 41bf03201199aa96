//! The node's port, and the addresses under which others find it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use tokio::net::{TcpListener, TcpSocket};

use super::ServeError;

const BACKLOG: u32 = 1024;

/// Listens on `wanted`. For port 0 the `last` start's port comes first, since peers still call that one.
pub(super) fn listen(wanted: SocketAddr, last: Option<u16>) -> Result<(TcpListener, SocketAddr), ServeError> {
    let again = last.filter(|_| wanted.port() == 0).and_then(|port| bind((wanted.ip(), port).into()).ok());
    again.map_or_else(|| bind(wanted), Ok).map_err(|cause| match cause.kind() {
        io::ErrorKind::AddrInUse => ServeError::PortInUse(wanted),
        io::ErrorKind::AddrNotAvailable => ServeError::ForeignHost(wanted.ip()),
        _ => ServeError::Listen { address: wanted, cause },
    })
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

/// Where a process on this machine reaches a node that listens on `bound`.
pub(super) fn from_here(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}

/// The host by which other machines reach a node that listens on `host`.
pub(super) fn from_elsewhere(
    host: IpAddr,
    outward: impl FnOnce() -> Option<IpAddr>,
    machine: &str,
) -> String {
    let address = if host.is_unspecified() { outward() } else { Some(host) };
    address.map_or_else(|| machine.to_owned(), |address| address.to_string())
}

/// `host:port`, as a URL has it.
pub(super) fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// This machine's address on its main network. Connecting a UDP socket only looks up a route and
/// sends nothing. The target is reserved for documentation, so the route is the default one.
pub(super) fn outward() -> Option<IpAddr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect((Ipv4Addr::new(203, 0, 113, 1), 9)).ok()?;
    Some(socket.local_addr().ok()?.ip()).filter(|address| !address.is_unspecified())
}

pub(crate) fn machine_name() -> String {
    sysinfo::System::host_name()
        .ok()
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "localhost".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_is_only_consulted_when_listening_everywhere() {
        let (everywhere, lan) = (Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::new(192, 168, 1, 20).into());
        assert_eq!(from_elsewhere(everywhere, || Some(lan), "attic"), "192.168.1.20");
        assert_eq!(from_elsewhere(everywhere, || None, "attic"), "attic");
        let host = from_elsewhere(Ipv6Addr::LOCALHOST.into(), || unreachable!(), "attic");
        assert_eq!(authority(&host, 81), "[::1]:81");
    }

    #[test]
    fn commands_use_loopback_where_they_can() {
        for (bound, local) in
            [("0.0.0.0:1", "127.0.0.1:1"), ("[::]:1", "[::1]:1"), ("10.0.0.2:1", "10.0.0.2:1")]
        {
            assert_eq!(from_here(bound.parse().unwrap()).to_string(), local);
        }
    }
}
