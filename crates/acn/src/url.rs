//! Where a node listens.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use http::Uri;
use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};

const MAX_URL_BYTES: usize = 512;

/// Text that is not a node's URL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a node's URL: {cause}; write it like http://192.168.1.20:8080")]
pub struct UrlError {
    text: String,
    cause: &'static str,
}

/// `http://` or `https://`, a host, and perhaps a port and the path under which a proxy serves the node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct NodeUrl {
    https: bool,
    authority: String,
    pub(crate) host: ServerName<'static>,
    pub(crate) port: u16,
    path: String,
}

impl NodeUrl {
    /// Whether the scheme is `https`.
    pub fn is_https(&self) -> bool {
        self.https
    }

    /// Whether the host is this machine, by its text alone.
    pub fn is_loopback(&self) -> bool {
        let host = self.host.to_str();
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|host| host.is_loopback())
    }

    /// The value for a `Host` header.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// What goes before every request's path. Empty, or with a leading slash and no trailing one.
    pub fn path(&self) -> &str {
        &self.path
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.len() > MAX_URL_BYTES {
            return Err("it is too long");
        }
        let uri: Uri = text.parse().map_err(|_| "it is malformed")?;
        let (https, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some("http"), Some(authority)) => (false, authority),
            (Some("https"), Some(authority)) => (true, authority),
            _ => return Err("it must start with http:// or https://"),
        };
        if authority.as_str().contains('@') || text.contains(['?', '#']) || !text.is_ascii() {
            return Err("it must be plain ASCII with no user, query or fragment");
        }
        let port = match authority.port_u16() {
            None if authority.as_str() == authority.host() => [80, 443][usize::from(https)],
            None | Some(0) => return Err("the port must be from 1 to 65535"),
            Some(port) => port,
        };
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        Ok(Self {
            https,
            authority: authority.to_string(),
            host: host.try_into().map_err(|_| "the host is neither a name nor an address")?,
            port,
            path: uri.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl FromStr for NodeUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        Self::parse(text.trim()).map_err(|cause| UrlError { text: text.chars().take(80).collect(), cause })
    }
}

impl fmt::Display for NodeUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", if self.https { "https" } else { "http" }, self.authority, self.path)
    }
}

impl TryFrom<String> for NodeUrl {
    type Error = UrlError;

    fn try_from(text: String) -> Result<Self, UrlError> {
        text.parse()
    }
}

impl From<NodeUrl> for String {
    fn from(url: NodeUrl) -> String {
        url.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_told_from_the_url_alone() {
        let is_loopback = |url: &str| url.parse::<NodeUrl>().unwrap().is_loopback();
        assert!(
            ["https://127.0.0.2:81", "http://localhost", "https://[::1]:81/a"].into_iter().all(is_loopback)
        );
        assert!(!["https://192.168.1.20:81", "http://localhost.example"].into_iter().any(is_loopback));
    }

    #[test]
    fn urls_are_tidied_or_refused() {
        for (text, tidy, port) in [
            (" http://nas:8080/ ", "http://nas:8080", 8080),
            ("https://home.example/covey/", "https://home.example/covey", 443),
            ("http://[::1]", "http://[::1]", 80),
        ] {
            let url: NodeUrl = text.parse().unwrap();
            assert_eq!((url.to_string().as_str(), url.port), (tidy, port));
        }
        for text in
            ["", "nas:8080", "ftp://nas", "http://", "http://nas:99999", "http://a@nas", "http://nas/?x"]
        {
            assert!(text.parse::<NodeUrl>().is_err(), "{text}");
        }
    }
}
