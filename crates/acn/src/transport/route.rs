//! The ways to a node, and the order in which they are tried. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use covey_model::NodeId;

use crate::{Peer, Trust};

/// A way that calls to a node can take.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Route {
    /// Down the tunnel that the node has opened to this one.
    Tunnel,
    /// To the node's own URL.
    Direct,
    /// To the member that hosts the node's tunnel, which passes the call on.
    Relay(NodeId),
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tunnel => f.write_str("tunnel"),
            Self::Direct => f.write_str("direct"),
            Self::Relay(host) => write!(f, "relay via {host}"),
        }
    }
}

/// Whose tunnels each other member last said that it hosts.
pub(super) type Hosts = BTreeMap<NodeId, BTreeSet<NodeId>>;

/// Every route to `peer`, the best first. One whose last call `failed` comes after all the others.
pub(super) fn routes(
    peer: &Peer,
    is_guest: bool,
    hosts: &Hosts,
    trust: &Trust,
    failed: &HashSet<Route>,
) -> Vec<Route> {
    let can_be_called = |host: &NodeId| trust.members.get(host).is_some_and(|host| host.url.is_some());
    let relays = hosts.iter().filter(|(host, guests)| guests.contains(&peer.id) && can_be_called(host));
    let mut routes: Vec<_> = (is_guest.then_some(Route::Tunnel).into_iter())
        .chain(peer.url.as_ref().map(|_| Route::Direct))
        .chain(relays.map(|(host, _)| Route::Relay(host.clone())))
        .collect();
    routes.sort_by_key(|route| (failed.contains(route), *route == Route::Direct && failed.contains(route)));
    routes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NodeKey;

    #[test]
    fn the_tunnel_comes_first_and_what_has_failed_last() {
        let key = NodeKey::generate();
        let peer = |id: &str, url: Option<&str>| Peer {
            id: id.parse().unwrap(),
            key: key.public(),
            url: url.map(|url| url.parse().unwrap()),
        };
        let (guest, host) = (peer("guest", Some("https://lan")), peer("host", Some("https://home")));
        let mut trust = Trust::alone("here".parse().unwrap(), key.clone());
        trust.members = [host.clone(), peer("hidden", None)].map(|peer| (peer.id.clone(), peer)).into();
        let hosts =
            ["host", "hidden", "gone"].map(|id| (id.parse().unwrap(), [guest.id.clone()].into())).into();
        let relay = Route::Relay(host.id);

        let all = routes(&guest, true, &hosts, &trust, &HashSet::new());
        assert_eq!(all, [Route::Tunnel, Route::Direct, relay.clone()]);
        for failed in [vec![Route::Direct], vec![Route::Direct, relay.clone()]] {
            let order = routes(&guest, false, &hosts, &trust, &failed.into_iter().collect());
            assert_eq!(order, [relay.clone(), Route::Direct]);
        }
        assert_eq!(routes(&peer("other", None), false, &hosts, &trust, &HashSet::new()), []);
    }
}
