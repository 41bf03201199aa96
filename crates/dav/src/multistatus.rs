//! The frame of a 207 reply. It has no padding, because Windows caps the size of a listing.

use covey_drive::Entry;
use covey_model::Space;
use http::StatusCode;

use crate::client::Client;
use crate::{place, xml};

pub(crate) const END: &str = "</D:multistatus>\n";

pub(crate) fn start() -> String {
    [xml::PROLOG, "<D:multistatus xmlns:D=\"DAV:\">"].concat()
}

/// Appends the part about one entry, whose groups of properties `groups` appends.
pub(crate) fn push_response(
    out: &mut String,
    space: Option<Space>,
    entry: &Entry,
    client: Client,
    groups: impl FnOnce(&mut String),
) {
    out.push_str("<D:response><D:href>");
    place::push_href(out, space, &entry.path, entry.is_folder(), client);
    out.push_str("</D:href>");
    groups(out);
    out.push_str("</D:response>");
}

/// Appends the properties that share a status, and the reason for it if there is one to give.
pub(crate) fn push_group(
    out: &mut String,
    status: StatusCode,
    reason: &str,
    properties: impl FnOnce(&mut String),
) {
    out.push_str("<D:propstat><D:prop>");
    properties(out);
    let phrase = status.canonical_reason().unwrap_or_default();
    out.extend(["</D:prop><D:status>HTTP/1.1 ", status.as_str(), " ", phrase, "</D:status>"]);
    if !reason.is_empty() {
        out.push_str("<D:responsedescription>");
        xml::push_text(out, reason);
        out.push_str("</D:responsedescription>");
    }
    out.push_str("</D:propstat>");
}
