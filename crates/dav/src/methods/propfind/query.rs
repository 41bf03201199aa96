//! What a PROPFIND asks about each entry, and the answer for one.

use covey_model::Property;
use http::StatusCode;

use crate::multistatus;
use crate::properties::{Live, Subject};
use crate::xml::{self, Element, Name, XmlError};

/// Each name is repeated for each entry of a listing.
const MAX_NAMES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The usual properties, and the named ones too.
    All,
    /// The names of all properties, without values.
    Names,
    /// The named properties.
    Named,
}

#[derive(Debug)]
pub(super) struct Query {
    kind: Kind,
    named: Vec<(Name, Option<Live>)>,
    /// Whether named properties that do not exist go unmentioned.
    minimal: bool,
}

enum Value<'a> {
    Live(Live),
    Stored(&'a Property),
}

impl Query {
    pub(super) fn parse(request: Option<&Element>, minimal: bool) -> Result<Self, XmlError> {
        let Some(request) = request else { return Ok(Self { kind: Kind::All, named: Vec::new(), minimal }) };
        let (kind, names) = match ["allprop", "propname", "prop"].map(|name| request.dav_child(name)) {
            [Some(_), None, None] if request.is_dav("propfind") => (Kind::All, request.dav_child("include")),
            [None, Some(_), None] if request.is_dav("propfind") => (Kind::Names, None),
            [None, None, names @ Some(_)] if request.is_dav("propfind") => (Kind::Named, names),
            _ => return Err(XmlError::Expected("a DAV:propfind with one of allprop, propname and prop")),
        };
        let mut named: Vec<(Name, _)> = Vec::new();
        for Element { name, .. } in names.into_iter().flat_map(Element::children) {
            if named.len() == MAX_NAMES {
                return Err(XmlError::TooMany(MAX_NAMES, "properties to find"));
            } else if !named.iter().any(|(other, _)| other.is(&name.namespace, &name.local)) {
                named.push((name.clone(), Live::named(name)));
            }
        }
        Ok(Self { kind, named, minimal })
    }

    pub(super) fn asks_for_quota(&self) -> bool {
        self.named.iter().any(|(_, live)| live.is_some_and(Live::is_quota))
    }

    pub(super) fn asks_for_locks(&self) -> bool {
        self.kind == Kind::All || self.names(Live::LockDiscovery)
    }

    fn names(&self, live: Live) -> bool {
        self.named.iter().any(|(_, named)| *named == Some(live))
    }

    /// Appends the answer for one entry, which is the request's target or else lies below it.
    pub(super) fn answer(&self, out: &mut String, subject: &Subject<'_>, is_target: bool) {
        let is_missing = |named: &&(Name, Option<Live>)| value(named, subject).is_none();
        let missing = self.named.iter().filter(is_missing).count();
        let tells_missing = missing > 0 && !self.minimal;
        multistatus::push_response(out, subject.space, subject.entry, subject.client, |out| {
            // This group comes first, since rclone reads only the first status.
            if self.kind != Kind::Named || missing < self.named.len() || !tells_missing {
                multistatus::push_group(out, StatusCode::OK, "", |out| match self.kind {
                    Kind::All => self.push_usual(out, subject, is_target),
                    Kind::Names => push_names(out, subject),
                    Kind::Named => self.push_named(out, subject),
                });
            }
            if tells_missing {
                multistatus::push_group(out, StatusCode::NOT_FOUND, "", |out| {
                    for (name, _) in self.named.iter().filter(is_missing) {
                        xml::push_empty(out, &name.namespace, &name.local);
                    }
                });
            }
        });
    }

    fn push_named(&self, out: &mut String, subject: &Subject<'_>) {
        for value in self.named.iter().filter_map(|named| value(named, subject)) {
            match value {
                Value::Live(live) => live.write(out, subject),
                Value::Stored(property) => out.push_str(&property.xml),
            }
        }
    }

    fn push_usual(&self, out: &mut String, subject: &Subject<'_>, is_target: bool) {
        for live in Live::ALL {
            // Windows lists with `allprop` and caps the reply, so entries below the target go without
            // what is the same for all or follows from the URL. That nearly halves a listing.
            let usual = match live {
                Live::DisplayName | Live::SupportedLock => is_target,
                Live::LockDiscovery => is_target || !subject.locks.is_empty(),
                Live::QuotaAvailable | Live::QuotaUsed => false,
                Live::Checksums | Live::UnixModified | Live::Win32Modified => false,
                _ => true,
            };
            if (usual || self.names(live)) && live.exists_on(subject) {
                live.write(out, subject);
            }
        }
        out.extend(subject.entry.properties.iter().map(|property| property.xml.as_str()));
    }
}

fn push_names(out: &mut String, subject: &Subject<'_>) {
    let live = Live::ALL.into_iter().filter(|live| live.exists_on(subject)).map(Live::name);
    live.for_each(|(namespace, local)| xml::push_empty(out, namespace, local));
    for property in &subject.entry.properties {
        xml::push_empty(out, &property.namespace, &property.name);
    }
}

fn value<'a>((name, live): &(Name, Option<Live>), subject: &Subject<'a>) -> Option<Value<'a>> {
    let stored = || subject.entry.properties.iter().find(|stored| name.is(&stored.namespace, &stored.name));
    live.filter(|live| live.exists_on(subject)).map(Value::Live).or_else(|| stored().map(Value::Stored))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(inner: &str) -> Result<Query, XmlError> {
        let request = xml::parse(format!("<propfind xmlns='DAV:'>{inner}</propfind>").as_bytes())?;
        Query::parse(Some(&request), false)
    }

    #[test]
    fn a_request_asks_in_exactly_one_way() {
        assert_eq!(parse("<unknown/><allprop/>").unwrap().kind, Kind::All);
        assert_eq!(parse("<prop><a/><a/><getetag/></prop>").unwrap().named.len(), 2);
        assert!(!parse("<allprop/>").unwrap().asks_for_quota());
        assert!(parse("<allprop/><include><quota-used-bytes/></include>").unwrap().asks_for_quota());
        for inner in ["", "<allprop/><propname/>", "<allprop xmlns='other:'/>"] {
            assert!(matches!(parse(inner), Err(XmlError::Expected(_))), "{inner}");
        }
        let many: String = (0..=MAX_NAMES).map(|number| format!("<p{number}/>")).collect();
        assert!(matches!(parse(&format!("<prop>{many}</prop>")), Err(XmlError::TooMany(..))));
    }
}
