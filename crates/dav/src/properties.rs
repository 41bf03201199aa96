//! The properties that Covey computes, as against those that it stores for clients.

use std::fmt::Write;
use std::time::Instant;

use covey_drive::{Entry, Quota};
use covey_model::Space;

use crate::client::Client;
use crate::locks::Lock;
use crate::xml::{self, DAV, Name};
use crate::{date, place};

pub(crate) const MICROSOFT: &str = "urn:schemas-microsoft-com:";
const OWNCLOUD: &str = "http://owncloud.org/ns";

const SUPPORTED_LOCKS: &str = "\
    <D:lockentry><D:lockscope><D:exclusive/></D:lockscope><D:locktype><D:write/></D:locktype></D:lockentry>\
    <D:lockentry><D:lockscope><D:shared/></D:lockscope><D:locktype><D:write/></D:locktype></D:lockentry>";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Live {
    ResourceType,
    ContentLength,
    ContentType,
    Etag,
    LastModified,
    CreationDate,
    /// Gives way to a stored property of the same name.
    DisplayName,
    SupportedLock,
    LockDiscovery,
    QuotaAvailable,
    QuotaUsed,
    Checksums,
    /// The date in Unix seconds, as ownCloud's clients set it.
    UnixModified,
    /// The date as Windows sets it. A stored value would go stale with the next write from elsewhere.
    Win32Modified,
}

/// A file or folder, and what else its properties are computed from.
pub(crate) struct Subject<'a> {
    /// None in the lobby.
    pub(crate) space: Option<Space>,
    pub(crate) entry: &'a Entry,
    pub(crate) locks: &'a [Lock],
    pub(crate) quota: Option<Quota>,
    pub(crate) client: Client,
    pub(crate) now: Instant,
}

impl Live {
    pub(crate) const ALL: [Self; 14] = [
        Self::ResourceType,
        Self::ContentLength,
        Self::ContentType,
        Self::Etag,
        Self::LastModified,
        Self::CreationDate,
        Self::DisplayName,
        Self::SupportedLock,
        Self::LockDiscovery,
        Self::QuotaAvailable,
        Self::QuotaUsed,
        Self::Checksums,
        Self::UnixModified,
        Self::Win32Modified,
    ];

    pub(crate) fn named(name: &Name) -> Option<Self> {
        Self::ALL.into_iter().find(|live| {
            let (namespace, local) = live.name();
            name.is(namespace, local)
        })
    }

    /// The namespace and the local name.
    pub(crate) fn name(self) -> (&'static str, &'static str) {
        match self {
            Self::ResourceType => (DAV, "resourcetype"),
            Self::ContentLength => (DAV, "getcontentlength"),
            Self::ContentType => (DAV, "getcontenttype"),
            Self::Etag => (DAV, "getetag"),
            Self::LastModified => (DAV, "getlastmodified"),
            Self::CreationDate => (DAV, "creationdate"),
            Self::DisplayName => (DAV, "displayname"),
            Self::SupportedLock => (DAV, "supportedlock"),
            Self::LockDiscovery => (DAV, "lockdiscovery"),
            Self::QuotaAvailable => (DAV, "quota-available-bytes"),
            Self::QuotaUsed => (DAV, "quota-used-bytes"),
            Self::Checksums => (OWNCLOUD, "checksums"),
            Self::UnixModified => (DAV, "lastmodified"),
            Self::Win32Modified => (MICROSOFT, "Win32LastModifiedTime"),
        }
    }

    pub(crate) fn is_quota(self) -> bool {
        matches!(self, Self::QuotaAvailable | Self::QuotaUsed)
    }

    pub(crate) fn exists_on(self, subject: &Subject<'_>) -> bool {
        match self {
            Self::ContentLength | Self::ContentType | Self::Checksums => !subject.entry.is_folder(),
            Self::QuotaAvailable | Self::QuotaUsed => subject.entry.is_folder() && subject.quota.is_some(),
            Self::DisplayName => !subject
                .entry
                .properties
                .iter()
                .any(|stored| (stored.namespace.as_str(), stored.name.as_str()) == self.name()),
            _ => true,
        }
    }

    /// Appends the property of a subject that it [exists on](Self::exists_on).
    pub(crate) fn write(self, out: &mut String, subject: &Subject<'_>) {
        let (namespace, local) = self.name();
        let prefix = if namespace == DAV { "D:" } else { "x:" };
        out.extend(["<", prefix, local]);
        if namespace != DAV {
            out.extend([" xmlns:x=\"", namespace, "\""]);
        }
        out.push('>');
        let value_start = out.len();
        self.write_value(out, subject);
        if out.len() == value_start {
            out.pop();
            out.push_str("/>");
        } else {
            out.extend(["</", prefix, local, ">"]);
        }
    }

    fn write_value(self, out: &mut String, subject: &Subject<'_>) {
        let entry = subject.entry;
        match self {
            Self::ResourceType if entry.is_folder() => out.push_str("<D:collection/>"),
            Self::ResourceType => {}
            Self::ContentLength => push_number(out, entry.size()),
            Self::ContentType => xml::push_text(out, content_type(entry.path.name())),
            Self::Etag => out.push_str(&entry.etag()),
            Self::LastModified | Self::Win32Modified => date::push_http(out, entry.modified),
            Self::UnixModified => push_number(out, entry.modified.seconds()),
            Self::CreationDate => date::push_rfc3339(out, entry.created),
            Self::DisplayName => match subject.space {
                Some(space) if entry.path.is_root() => out.push_str(space.as_str()),
                _ => xml::push_text(out, &subject.client.shown(entry.path.name())),
            },
            Self::SupportedLock => out.extend(subject.space.map(|_| SUPPORTED_LOCKS)),
            Self::LockDiscovery => {
                for lock in subject.locks {
                    push_active_lock(out, lock, subject.space, subject.client, subject.now);
                }
            }
            Self::QuotaAvailable => push_number(out, subject.quota.unwrap_or_default().available),
            Self::QuotaUsed => push_number(out, subject.quota.unwrap_or_default().used),
            Self::Checksums => {
                out.push_str("<x:checksum>");
                match entry.sha256() {
                    Some(sha256) if entry.checksums.is_empty() => out.push_str(&format!("SHA256:{sha256}")),
                    _ => xml::push_text(out, &entry.checksums),
                }
                out.push_str("</x:checksum>");
            }
        }
    }
}

/// A file's media type, by its extension.
pub(crate) fn content_type(name: &str) -> &'static str {
    let guess = name.rsplit_once('.').and_then(|(_, extension)| mime_guess::from_ext(extension).first_raw());
    guess.unwrap_or("application/octet-stream")
}

pub(crate) fn push_active_lock(
    out: &mut String,
    lock: &Lock,
    space: Option<Space>,
    client: Client,
    now: Instant,
) {
    out.extend([
        "<D:activelock><D:locktype><D:write/></D:locktype><D:lockscope><D:",
        if lock.exclusive { "exclusive" } else { "shared" },
        "/></D:lockscope><D:depth>",
        if lock.deep { "infinity" } else { "0" },
        "</D:depth>",
        &lock.owner_xml,
        "<D:timeout>Second-",
    ]);
    push_number(out, lock.expires.saturating_duration_since(now).as_millis().div_ceil(1000));
    out.extend(["</D:timeout><D:locktoken><D:href>", &lock.token, "</D:href></D:locktoken>"]);
    // Old versions of Office fail on this element, and no version of Office or Windows needs it.
    if client != Client::Microsoft {
        out.push_str("<D:lockroot><D:href>");
        place::push_href(out, space, &lock.root, lock.on_folder, client);
        out.push_str("</D:href></D:lockroot>");
    }
    out.push_str("</D:activelock>");
}

fn push_number(out: &mut String, number: impl std::fmt::Display) {
    // Writing to a string cannot fail.
    let _ = write!(out, "{number}");
}
