//! Whether this node needs a tunnel, and to whom. No I/O.

use std::collections::HashSet;

use covey_model::NodeId;

use crate::{Liveness, Member, Roster};

/// A node needs a tunnel if it has no URL, or if a peer cannot get through to the one that it has.
pub(crate) fn is_needed(roster: &Roster) -> bool {
    let is_shut_out = |peer: &Member| peer.cannot_call_us && peer.liveness == Liveness::Online;
    roster.local().url.is_none() || roster.peers().any(is_shut_out)
}

/// The member to have a tunnel to, given the `current` host and those that `refused` one lately.
///
/// A host that works is left only for the preferred one, so a tunnel does not follow every change of load.
pub(crate) fn choose<'a>(
    roster: &'a Roster,
    current: Option<&NodeId>,
    refused: &HashSet<NodeId>,
) -> Option<&'a Member> {
    let preferred = roster.local().tunnel_via.as_ref();
    let candidates = roster.peers().filter(|peer| peer.url.is_some() && is_needed(roster));
    candidates.min_by_key(|peer| {
        let is_silent = peer.liveness != Liveness::Online || peer.is_out_of_reach;
        let trouble = (is_silent, refused.contains(&peer.id));
        // One that needs a tunnel itself cannot relay for everyone.
        let standing = (Some(&peer.id) != preferred, peer.tunnel_host.is_some(), Some(&peer.id) != current);
        (trouble, standing, peer.health.is_degraded(), peer.latency)
    })
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use covey_model::Time;

    use super::*;
    use crate::record::tests::key;

    /// This node without a URL, then peers with these latencies.
    fn roster(latencies: &[u64]) -> Roster {
        let member = |(number, millis): (usize, &u64)| Member {
            id: format!("n{number}").parse().unwrap(),
            name: String::new(),
            local: number == 0,
            key: key(1).public(),
            joined: Time::default(),
            updated: 0,
            url: (number > 0).then(|| "https://peer".to_owned()),
            tunnel_via: None,
            tunnel_host: None,
            cannot_call_us: false,
            is_out_of_reach: false,
            version: String::new(),
            capabilities: Default::default(),
            liveness: Liveness::Online,
            last_heard: Instant::now(),
            last_seen: None,
            admin_state: Default::default(),
            latency: Some(Duration::from_millis(*millis)),
            health: Default::default(),
            volumes: Vec::new(),
            volume_health: Vec::new(),
            cloned: false,
            error: None,
        };
        Roster { cluster: None, members: [0].iter().chain(latencies).enumerate().map(member).collect() }
    }

    fn chosen(roster: &Roster, current: &str, refused: &str) -> Option<String> {
        let refused = refused.parse().into_iter().collect();
        choose(roster, current.parse().ok().as_ref(), &refused).map(|host| host.id.to_string())
    }

    #[test]
    fn a_working_host_is_left_only_for_the_preferred_one() {
        let mut roster = roster(&[30, 10, 20]);
        assert_eq!(chosen(&roster, "", "").unwrap(), "n2");
        assert_eq!(chosen(&roster, "", "n2").unwrap(), "n3");
        assert_eq!(chosen(&roster, "n3", "").unwrap(), "n3");
        roster.members[0].tunnel_via = "n1".parse().ok();
        assert_eq!(chosen(&roster, "n3", "").unwrap(), "n1");
        roster.members[1].liveness = Liveness::Unknown;
        assert_eq!(chosen(&roster, "n1", "").unwrap(), "n2");
    }

    #[test]
    fn a_node_with_a_url_has_a_tunnel_only_while_a_peer_cannot_call_it() {
        let mut roster = roster(&[10]);
        roster.members[0].url = Some("https://lan".to_owned());
        assert_eq!(chosen(&roster, "n1", ""), None);
        roster.members[1].cannot_call_us = true;
        assert_eq!(chosen(&roster, "", "").unwrap(), "n1");
    }
}
