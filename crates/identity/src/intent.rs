//! Keeps other sites from acting through a logged-in browser.
//!
//! A browser attaches cookies and remembered Basic credentials whichever page made the request.

use http::{HeaderMap, Method, header};

use crate::AuthError;

/// What a request may do, which decides how sure its origin must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It changes nothing, so it may come from anywhere.
    Read,
    /// It is refused if it shows that it came from another origin.
    Change,
    /// A change under GET or HEAD, which a mere link or image can ask for. Over plain HTTP such a
    /// request need not show where it came from, so from a browser it must prove its origin.
    ChangeByLink,
}

impl Intent {
    /// For a route that keeps to what HTTP and WebDAV say of its method.
    pub fn of(method: &Method) -> Self {
        if method.is_safe() || method == "PROPFIND" { Self::Read } else { Self::Change }
    }

    /// For a route that changes things under any method.
    pub fn change_by(method: &Method) -> Self {
        if method.is_safe() { Self::ChangeByLink } else { Self::Change }
    }

    /// Refuses a request that another site may have caused.
    pub fn check_origin(self, headers: &HeaderMap) -> Result<(), AuthError> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let allowed = if self == Self::Read {
            true
        } else if let Some(site) = text("sec-fetch-site") {
            matches!(site, "same-origin" | "none")
        } else if let Some(source) = text("origin").or_else(|| text("referer")) {
            authority(source)
                .zip(text("host"))
                .is_some_and(|(source, host)| source.eq_ignore_ascii_case(host))
        } else {
            self == Self::Change || !is_browser(headers)
        };
        if allowed { Ok(()) } else { Err(AuthError::CrossSite) }
    }
}

fn authority(url: &str) -> Option<&str> {
    url.split_once("://")?.1.split(['/', '?', '#']).next()
}

/// Every browser claims to be Gecko or like it, and a link cannot change that. Tools say `Mozilla` at most.
fn is_browser(headers: &HeaderMap) -> bool {
    headers
        .get(header::USER_AGENT)
        .is_some_and(|agent| agent.as_bytes().windows(5).any(|word| word == b"Gecko"))
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    #[test]
    fn changes_must_come_from_the_same_origin() {
        // The header, then whether a change and a change by link are let through.
        let cases = [
            ("user-agent", "curl/8", true, true),
            ("user-agent", "Mozilla/5.0 (Windows NT) WindowsPowerShell/5.1", true, true),
            ("user-agent", "Mozilla/5.0 (X11) Gecko/20100101 Firefox/140.0", true, false),
            ("sec-fetch-site", "same-origin", true, true),
            ("sec-fetch-site", "none", true, true),
            ("sec-fetch-site", "same-site", false, false),
            ("sec-fetch-site", "cross-site", false, false),
            ("origin", "http://NAS.example:8080", true, true),
            ("origin", "http://nas.example:8081", false, false),
            ("origin", "null", false, false),
            ("referer", "http://nas.example:8080/page", true, true),
            ("referer", "http://other.example/nas.example:8080", false, false),
        ];
        for (name, value, change, by_link) in cases {
            let mut headers = HeaderMap::new();
            headers.insert("host", HeaderValue::from_static("nas.example:8080"));
            headers.insert(name, HeaderValue::from_static(value));
            let allowed = |intent: Intent| intent.check_origin(&headers).is_ok();
            let outcome = [Intent::Read, Intent::Change, Intent::ChangeByLink].map(allowed);
            assert_eq!(outcome, [true, change, by_link], "{name}: {value}");
        }
    }
}
