//! The small request headers.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use covey_drive::{Algorithm, Checksum, ChecksumError};
use covey_model::Time;
use http::header::{AsHeaderName, CONTENT_LENGTH};
use http::{HeaderMap, HeaderName};

use crate::date;
use crate::error::DavError;

pub(crate) const LOCK_TOKEN: HeaderName = HeaderName::from_static("lock-token");
pub(crate) const OC_CHECKSUM: HeaderName = HeaderName::from_static("oc-checksum");
pub(crate) const OC_MTIME: HeaderName = HeaderName::from_static("x-oc-mtime");

/// How far below a folder a request reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    Zero,
    One,
    Infinity,
}

/// A header that may be ignored when it is not text.
pub(crate) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim)
}

/// A header that must be well formed if it is there.
pub(crate) fn parsed<'a, T>(
    headers: &'a HeaderMap,
    name: &'static str,
    expected: &'static str,
    parse: impl FnOnce(&'a str) -> Option<T>,
) -> Result<Option<T>, DavError> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    let value = str::from_utf8(value.as_bytes()).ok().map(str::trim).and_then(parse);
    value.map(Some).ok_or(DavError::Header { name, expected })
}

pub(crate) fn depth(headers: &HeaderMap) -> Result<Depth, DavError> {
    let depth = parsed(headers, "Depth", "0, 1 or infinity", |text| match text {
        "0" => Some(Depth::Zero),
        "1" => Some(Depth::One),
        _ => text.eq_ignore_ascii_case("infinity").then_some(Depth::Infinity),
    })?;
    Ok(depth.unwrap_or(Depth::Infinity))
}

/// Whether a request that takes a folder alone or with all that is in it does the latter.
pub(crate) fn is_deep(headers: &HeaderMap) -> Result<bool, DavError> {
    match depth(headers) {
        Ok(Depth::Zero) => Ok(false),
        Ok(Depth::Infinity) => Ok(true),
        _ => Err(DavError::Header { name: "Depth", expected: "0 or infinity" }),
    }
}

pub(crate) fn overwrite(headers: &HeaderMap) -> Result<bool, DavError> {
    let overwrite = parsed(headers, "Overwrite", "T or F", |text| match text {
        "T" | "t" => Some(true),
        "F" | "f" => Some(false),
        _ => None,
    })?;
    Ok(overwrite.unwrap_or(true))
}

pub(crate) fn modified(headers: &HeaderMap) -> Result<Option<Time>, DavError> {
    parsed(headers, "X-OC-Mtime", "Unix seconds, such as 1234567890 or 1234567890.5", date::parse_unix)
}

/// The length of an upload. Finder sends its files chunked, and announces the length apart.
pub(crate) fn upload_size(headers: &HeaderMap) -> Result<Option<u64>, DavError> {
    // The server has checked this one, since it frames the body.
    let sent = text(headers, CONTENT_LENGTH).and_then(|text| text.parse().ok());
    let expected =
        parsed(headers, "X-Expected-Entity-Length", "a number of bytes", |text| text.parse().ok())?;
    match (expected, sent) {
        (Some(expected), Some(sent)) if expected != sent => Err(DavError::LengthsDiffer { expected, sent }),
        _ => Ok(expected.or(sent)),
    }
}

/// The checksums that an upload must have.
pub(crate) fn checksums(headers: &HeaderMap) -> Result<Vec<Checksum>, DavError> {
    let expected = "SHA1:, MD5: or SHA256: and the digest in hexadecimal";
    let listed = parsed(headers, "OC-Checksum", expected, |text| {
        parse_checksums(text).filter(|checksums| text.is_empty() || !checksums.is_empty())
    })?;
    let md5 = parsed(headers, "Content-MD5", "the 16 bytes of the digest in Base64", |text| {
        let value = STANDARD.decode(text).ok().filter(|value| value.len() == 16)?;
        Some(Checksum { algorithm: Algorithm::Md5, value })
    })?;
    let mut checksums = listed.unwrap_or_default();
    checksums.extend(md5.filter(|md5| !checksums.contains(md5)));
    Ok(checksums)
}

/// Parses `SHA1:<hex> MD5:<hex>`, leaving out algorithms that the drive does not know.
pub(crate) fn parse_checksums(text: &str) -> Option<Vec<Checksum>> {
    let checksums = text.split_ascii_whitespace().map(str::parse);
    checksums.filter(|parsed| *parsed != Err(ChecksumError::Algorithm)).collect::<Result<_, _>>().ok()
}

/// The first finite lifetime that a LOCK asks for, unless it would rather have an infinite one.
pub(crate) fn lock_timeout(headers: &HeaderMap) -> Option<Duration> {
    let (unit, seconds) = text(headers, "timeout")?.split(',').next()?.trim().split_once('-')?;
    seconds.parse().ok().filter(|_| unit.eq_ignore_ascii_case("second")).map(Duration::from_secs)
}

/// The token to unlock. Windows leaves out the angle brackets.
pub(crate) fn lock_token(headers: &HeaderMap) -> Result<&str, DavError> {
    let token = text(headers, LOCK_TOKEN).map(|text| text.trim_matches(['<', '>']));
    token.ok_or(DavError::Header {
        name: "Lock-Token",
        expected: "the lock's token, as in <opaquelocktoken:…>",
    })
}

/// Whether the client would rather not be told of properties that do not exist.
pub(crate) fn prefers_minimal(headers: &HeaderMap) -> bool {
    text(headers, "prefer").is_some_and(|text| text.contains("return=minimal"))
        || text(headers, "brief") == Some("t")
}

#[cfg(test)]
mod tests {
    use super::*;

    const MD5: &str = "MD5:900150983cd24fb0d6963f7d28e17f72";

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn the_two_lengths_of_an_upload_must_agree() {
        let (sent, expected) = ("content-length", "x-expected-entity-length");
        assert_eq!(upload_size(&headers(&[])).unwrap(), None);
        assert_eq!(upload_size(&headers(&[(sent, "3")])).unwrap(), Some(3));
        assert_eq!(upload_size(&headers(&[(expected, "3")])).unwrap(), Some(3));
        assert!(upload_size(&headers(&[(expected, "3"), (sent, "0")])).is_err());
        assert!(upload_size(&headers(&[(expected, "-3")])).is_err());
    }

    #[test]
    fn a_checksum_header_is_never_accepted_unchecked() {
        let parse = |pairs: &[(&str, &str)]| checksums(&headers(pairs)).ok();
        let md5 = Some(vec![MD5.parse().unwrap()]);
        assert_eq!(parse(&[("oc-checksum", &format!("ADLER32:024d0127 {MD5}"))]), md5);
        assert_eq!(parse(&[("content-md5", "kAFQmDzST7DWlj99KOF/cg==")]), md5);
        assert_eq!(parse(&[("content-md5", "kAFQmDzST7DWlj99KOF/cg=="), ("oc-checksum", MD5)]), md5);
        assert_eq!(parse(&[("oc-checksum", "ADLER32:024d0127")]), None);
        assert_eq!(parse(&[("oc-checksum", "SHA1:00")]), None);
        assert_eq!(parse(&[("content-md5", "AAAA")]), None);
    }

    #[test]
    fn the_first_timeout_is_the_one_wanted() {
        let parse = |text| lock_timeout(&headers(&[("timeout", text)]));
        assert_eq!(parse("Second-600, Infinite"), Some(Duration::from_secs(600)));
        assert_eq!(parse("Infinite, Second-4100000000"), None);
        assert_eq!(parse("Minute-1"), None);
    }
}
