//! From URLs to paths on the drives, and back.

use covey_model::{DrivePath, Space, Vpath};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

use crate::client::Client;
use crate::error::DavError;

/// The folder that holds the drives.
pub(crate) const BASE: &str = "/webdav";

/// Everything but what no client or XML parser gives a meaning to.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a URL names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Drive(Vpath),
    /// A path outside the drives, from the top of the server. Clients mount and probe the folders that
    /// lead to a drive, so those exist, but nothing here can be changed.
    Lobby(DrivePath),
}

impl Place {
    /// Parses the path of a URL. This is the one place where anything is percent-decoded.
    pub(crate) fn from_path(encoded: &[u8], client: Client) -> Result<Self, DavError> {
        if encoded.windows(3).any(|escape| escape.eq_ignore_ascii_case(b"%2F")) {
            return Err(DavError::EncodedSlash);
        }
        let decoded = percent_decode(encoded).decode_utf8().map_err(|_| DavError::PathEncoding)?;
        let path = client.meant(&decoded);
        for space in [Space::Cluster, Space::User] {
            if let Some(rest) = below(&path, BASE).and_then(|rest| below(rest, space.as_str())) {
                return Ok(Self::Drive(Vpath { space, path: rest.parse()? }));
            }
        }
        Ok(Self::Lobby(path.parse()?))
    }

    /// Parses a URL from a header. Its scheme and host are those of the outermost proxy, and so say nothing.
    pub(crate) fn from_url(url: &str, client: Client) -> Result<Self, DavError> {
        let path = match url.split_once("://") {
            Some((_, rest)) if !url.starts_with('/') => rest.find('/').map_or("/", |slash| &rest[slash..]),
            _ => url,
        };
        // Cutting the URL at a stray `?` or `#` would name some other file.
        if !path.starts_with('/') || path.contains(['?', '#']) {
            let expected = "a URL or absolute path, with any `?` or `#` percent-encoded";
            return Err(DavError::Header { name: "Destination", expected });
        }
        Self::from_path(path.as_bytes(), client)
    }

    /// The drive that this is on.
    pub(crate) fn space(&self) -> Option<Space> {
        match self {
            Self::Drive(at) => Some(at.space),
            Self::Lobby(_) => None,
        }
    }

    /// The path, for a request that changes it.
    pub(crate) fn on_drive(&self) -> Result<&Vpath, DavError> {
        match self {
            Self::Drive(at) => Ok(at),
            Self::Lobby(path) => Err(DavError::OutsideDrives(path.clone())),
        }
    }
}

/// What follows `name` in `path`, if that is its first name.
fn below<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let rest = path.trim_start_matches('/').strip_prefix(name.trim_start_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// Appends the URL path of `path`, which is on a drive or else in the lobby. It needs no XML escaping.
pub(crate) fn push_href(
    out: &mut String,
    space: Option<Space>,
    path: &DrivePath,
    folder: bool,
    client: Client,
) {
    if let Some(space) = space {
        out.extend([BASE, "/", space.as_str()]);
    }
    out.extend(utf8_percent_encode(&client.shown(path.as_str()), ENCODED));
    if folder && !path.is_root() {
        out.push('/');
    }
}

#[cfg(test)]
mod tests {
    use covey_model::PathError;
    use proptest::prelude::*;

    use super::*;

    fn parse(url: &str) -> Result<Place, DavError> {
        Place::from_url(url, Client::Other)
    }

    fn drive(path: &str) -> Place {
        Place::Drive(path.parse().unwrap())
    }

    #[test]
    fn paths_are_decoded_once_and_matched_in_nfc() {
        assert_eq!(parse("/webdav/user/50%2525%20a+b%252F").unwrap(), drive("user:/50%25 a+b%2F"));
        assert_eq!(parse("/webdav/cluster/e%CC%81/").unwrap(), drive("cluster:/\u{e9}"));
        assert_eq!(parse("/webdav//cluster").unwrap(), drive("cluster:/"));
        assert_eq!(parse("/webdav/cluster/100%").unwrap(), drive("cluster:/100%"));
        assert_eq!(parse("/webdav/users").unwrap(), Place::Lobby("/webdav/users".parse().unwrap()));
    }

    #[test]
    fn a_url_is_taken_by_its_path_alone() {
        assert_eq!(parse("https://outer.example:8443/webdav/user/a").unwrap(), drive("user:/a"));
        assert_eq!(parse("/webdav/user/a://b").unwrap(), drive("user:/a:/b"));
        assert_eq!(parse("http://outer.example").unwrap(), Place::Lobby(DrivePath::root()));
        for url in ["", "a.txt", "/webdav/user/a#1", "/webdav/user/a?b"] {
            assert!(matches!(parse(url), Err(DavError::Header { .. })), "{url}");
        }
    }

    #[test]
    fn each_bad_path_names_its_cause() {
        let error = |rest: &str| parse(&format!("/webdav/user/{rest}")).unwrap_err();
        assert!(matches!(error("a%2fb"), DavError::EncodedSlash));
        assert!(matches!(error("%E9"), DavError::PathEncoding));
        assert!(matches!(error("%2e%2E/cluster"), DavError::Path(PathError::Relative)));
        assert!(matches!(error("%2Ecovey"), DavError::Path(PathError::Reserved)));
        assert!(matches!(error("a%00"), DavError::Path(PathError::Character)));
        assert!(matches!(error(&"x".repeat(256)), DavError::Path(PathError::NameTooLong(256))));
    }

    proptest! {
        #[test]
        fn an_href_leads_back_to_its_path(name in "x[ -.0-~\u{1}\né語]{0,20}", folder: bool, windows: bool) {
            let client = if windows { Client::Microsoft } else { Client::Other };
            let path = DrivePath::root().join(&name).unwrap();
            let mut href = String::new();
            push_href(&mut href, Some(Space::Cluster), &path, folder, client);
            prop_assert!(href.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>&".contains(&byte)));
            prop_assert_eq!(Place::from_url(&href, client).unwrap(), Place::Drive(Vpath::cluster(path)));
        }
    }
}
