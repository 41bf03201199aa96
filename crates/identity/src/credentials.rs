//! The `Authorization` header.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;

/// The longest password that an account can have, in bytes.
pub(crate) const MAX_PASSWORD_BYTES: usize = 1024;

/// Room for that password and a name with a domain, in base64.
const MAX_HEADER_BYTES: usize = 2048;

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Credentials<'a> {
    Basic { user: String, password: String },
    Bearer(&'a str),
}

impl<'a> Credentials<'a> {
    pub(crate) fn parse(header: &'a HeaderValue) -> Option<Self> {
        let text = header.to_str().ok().filter(|text| text.len() <= MAX_HEADER_BYTES)?;
        let (scheme, value) = text.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return Some(Self::Bearer(value.trim()));
        } else if !scheme.eq_ignore_ascii_case("basic") {
            return None;
        }
        // Windows sends Latin-1.
        let pair = String::from_utf8(STANDARD.decode(value.trim()).ok()?)
            .unwrap_or_else(|error| error.into_bytes().into_iter().map(char::from).collect());
        let (user, password) = pair.split_once(':')?;
        Some(Self::Basic { user: user.to_owned(), password: password.to_owned() })
    }
}

/// Windows sends `DOMAIN\user`, whatever was typed.
pub(crate) fn account_name(user: &str) -> String {
    crate::name::normal(user.rsplit_once('\\').map_or(user, |(_, name)| name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn basic_credentials_are_utf8_or_latin1() {
        for pair in ["admin:caf\u{e9}:1".as_bytes(), b"admin:caf\xe9:1"] {
            let header = format!("basic {}", STANDARD.encode(pair)).parse().unwrap();
            let expected = Credentials::Basic { user: "admin".into(), password: "caf\u{e9}:1".into() };
            assert_eq!(Credentials::parse(&header), Some(expected));
        }
    }

    #[test]
    fn anything_else_is_no_credentials() {
        let long = format!("Basic {}", STANDARD.encode("a:".repeat(2000)));
        for text in ["", "Basic", "Basic !", "Basic YWRtaW4=", "Negotiate YTpi", &long] {
            assert_eq!(Credentials::parse(&text.parse().unwrap()), None, "{text}");
        }
    }
}
