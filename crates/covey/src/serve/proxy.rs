//! What a reverse proxy says about its client. Anyone can send these headers, so only the proxies that the
//! user has named are believed.

use std::net::{IpAddr, SocketAddr};

use covey_identity::Caller;
use http::HeaderMap;
use http::header::HOST;
use ipnet::IpNet;

const FOR: &str = "x-forwarded-for";
const PROTOCOL: &str = "x-forwarded-proto";
const ORIGINAL_HOST: &str = "x-forwarded-host";

pub(super) struct TrustedProxies(pub(super) Vec<IpNet>);

impl TrustedProxies {
    pub(super) fn trusts(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address))
    }

    /// Who is behind a request that came over the connection of `direct`. Puts back the `Host` that the
    /// client asked for, which the check of a browser's origin goes by.
    pub(super) fn caller(&self, direct: Caller, headers: &mut HeaderMap) -> Caller {
        if !self.trusts(direct.address) {
            return direct;
        }
        // Each proxy appends the address that it saw. What comes before the last one of ours is hearsay.
        let mut address = direct.address;
        for hop in latest_first(headers, FOR).map_while(parse_address) {
            address = hop;
            if !self.trusts(hop) {
                break;
            }
        }
        let tls =
            latest_first(headers, PROTOCOL).next().map_or(direct.tls, |it| it.eq_ignore_ascii_case("https"));
        let host = latest_first(headers, ORIGINAL_HOST).next().and_then(|host| host.try_into().ok());
        if let Some(host) = host {
            headers.insert(HOST, host);
        }
        Caller { address, tls }
    }
}

pub(super) fn is_forwarded(headers: &HeaderMap) -> bool {
    headers.contains_key(FOR)
}

fn latest_first<'a>(headers: &'a HeaderMap, name: &'static str) -> impl Iterator<Item = &'a str> {
    let lines = headers.get_all(name).into_iter().rev();
    lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim)
}

/// Some proxies add the port.
fn parse_address(text: &str) -> Option<IpAddr> {
    let address = text.parse().or_else(|_| text.parse::<SocketAddr>().map(|socket| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_trusted_proxy_added_counts() {
        let proxies = TrustedProxies(vec!["192.0.2.0/30".parse().unwrap()]);
        for (from, forwarded, client, is_believed) in [
            ("192.0.2.9", "198.51.100.1", "192.0.2.9", false),
            ("192.0.2.1", "198.51.100.1", "198.51.100.1", true),
            ("192.0.2.1", "203.0.113.7, 198.51.100.1:4711, 192.0.2.2", "198.51.100.1", true),
            ("192.0.2.1", "203.0.113.7, unknown", "192.0.2.1", true),
        ] {
            let sent =
                [(FOR, forwarded), (PROTOCOL, "https"), (ORIGINAL_HOST, "home.example"), ("host", "lan")];
            let mut headers =
                HeaderMap::from_iter(sent.map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap())));
            let caller = proxies.caller(Caller { address: from.parse().unwrap(), tls: false }, &mut headers);
            assert_eq!(caller, Caller { address: client.parse().unwrap(), tls: is_believed });
            assert_eq!(headers[HOST] == "home.example", is_believed);
        }
    }
}
