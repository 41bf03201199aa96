//! From bytes to a tree, within limits.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesDecl, BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{Binding, Element, MAX_DEPTH, MAX_NAME_BYTES, Name, Node, XmlError, is_character};

const MAX_ELEMENTS: usize = 4096;
const MAX_ATTRIBUTES: usize = 64;
/// A namespace or language is sent once, but may be written out again for every name that has it.
const MAX_INHERITED_BYTES: usize = 512 << 10;

const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
const XMLNS_NAMESPACE: &str = "http://www.w3.org/2000/xmlns/";

/// Parses a document into its top element.
pub(crate) fn parse(bytes: &[u8]) -> Result<Element, XmlError> {
    let text = decode(bytes).ok_or(XmlError::Encoding)?;
    let mut reader = Reader::from_str(&text);
    let mut tree = Tree::default();
    loop {
        match reader.read_event().map_err(malformed)? {
            Event::Start(tag) => tree.open(&tag)?,
            Event::End(_) => tree.close(),
            Event::Empty(tag) => tree.open(&tag).map(|()| tree.close())?,
            Event::Text(text) => tree.add_text(&text.xml10_content())?,
            Event::CData(text) => tree.add_text(&text.xml10_content())?,
            Event::GeneralRef(reference) => tree.add_text(&resolve(&reference)?)?,
            Event::Decl(declaration) if !text.is_ascii() && !is_unicode(&declaration) => {
                return Err(XmlError::Encoding);
            }
            Event::DocType(_) => return Err(XmlError::Dtd),
            Event::Decl(_) | Event::Comment(_) | Event::PI(_) => {}
            Event::Eof => return tree.finished.ok_or_else(|| malformed("it ends too soon")),
        }
    }
}

fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok(),
        _ => None,
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] | rest @ [b'<', 0, ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] | rest @ [0, b'<', ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(Cow::from),
    }
}

fn is_unicode(declaration: &BytesDecl<'_>) -> bool {
    declaration
        .encoding()
        .is_none_or(|name| name.is_ok_and(|name| name.to_ascii_lowercase().starts_with("utf")))
}

fn resolve(reference: &BytesRef<'_>) -> Result<Cow<'static, str>, XmlError> {
    match reference.resolve_char_ref().map_err(malformed)? {
        Some(character) => Ok(character.to_string().into()),
        None => resolve_xml_entity(reference).map(Cow::from).ok_or(XmlError::Dtd),
    }
}

fn malformed(cause: impl Display) -> XmlError {
    // The cause may quote the document at any length.
    XmlError::Malformed(cause.to_string().chars().take(200).collect())
}

#[derive(Default)]
struct Tree {
    /// The elements begun and not yet ended, outermost first.
    open: Vec<Element>,
    finished: Option<Element>,
    elements: usize,
    inherited_bytes: usize,
}

impl Tree {
    fn open(&mut self, tag: &BytesStart<'_>) -> Result<(), XmlError> {
        self.elements += 1;
        if self.finished.is_some() {
            return Err(malformed("it has more than one top element"));
        } else if self.open.len() == MAX_DEPTH {
            return Err(XmlError::TooDeep);
        } else if self.elements > MAX_ELEMENTS {
            return Err(XmlError::TooMany(MAX_ELEMENTS, "elements"));
        }
        let element = self.element(tag)?;
        let names = element.attributes.iter().map(|(name, _)| name).chain([&element.name]);
        self.inherited_bytes += names.map(|name| name.namespace.len()).sum::<usize>();
        self.inherited_bytes += element.language.as_deref().map_or(0, str::len);
        if self.inherited_bytes > MAX_INHERITED_BYTES {
            return Err(XmlError::TooMany(MAX_INHERITED_BYTES, "bytes of namespaces, counting each use"));
        }
        self.open.push(element);
        Ok(())
    }

    fn close(&mut self) {
        match (self.open.pop(), self.open.last_mut()) {
            (Some(element), Some(parent)) => parent.content.push(Node::Element(element)),
            (element, _) => self.finished = element,
        }
    }

    fn add_text(&mut self, text: &str) -> Result<(), XmlError> {
        check_characters(text)?;
        match self.open.last_mut().map(|parent| &mut parent.content) {
            Some(content) => match content.last_mut() {
                Some(Node::Text(before)) => before.push_str(text),
                _ => content.push(Node::Text(text.to_owned())),
            },
            None if text.trim().is_empty() => {}
            None => return Err(malformed("it has text outside its top element")),
        }
        Ok(())
    }

    fn element(&self, tag: &BytesStart<'_>) -> Result<Element, XmlError> {
        let (mut bindings, mut plain) = (Vec::new(), Vec::new());
        for (count, attribute) in tag.attributes().enumerate() {
            if count == MAX_ATTRIBUTES {
                return Err(XmlError::TooMany(MAX_ATTRIBUTES, "attributes on one element"));
            }
            let attribute = attribute.map_err(malformed)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?;
            check_characters(&value)?;
            match split(attribute.key.0)? {
                ("xmlns", "xml") if value == XML_NAMESPACE => {}
                ("", "xmlns") => bindings.push(binding("", &value)?),
                ("xmlns", prefix) => bindings.push(binding(prefix, &value)?),
                name => plain.push((name, value.into_owned())),
            }
        }
        let mut language = self.open.last().and_then(|parent| parent.language.clone());
        let mut attributes: Vec<(Name, String)> = Vec::new();
        for ((prefix, local), value) in plain {
            let namespace = match prefix {
                "" => Arc::default(),
                "xml" => XML_NAMESPACE.into(),
                _ => self.namespace(&bindings, prefix)?,
            };
            if attributes.iter().any(|(other, _)| other.is(&namespace, local)) {
                return Err(malformed("an element has one attribute twice"));
            } else if (prefix, local) != ("xml", "lang") {
                attributes.push((Name { namespace, local: local.into(), prefix: prefix.into() }, value));
            } else if value.len() <= MAX_NAME_BYTES {
                language = Some(value.into());
            } else {
                return Err(XmlError::Name);
            }
        }
        let (prefix, local) = split(tag.name().0)?;
        let name = Name {
            namespace: self.namespace(&bindings, prefix)?,
            local: local.into(),
            prefix: prefix.into(),
        };
        Ok(Element { name, bindings, attributes, language, content: Vec::new() })
    }

    /// What `prefix` stands for on a new element that declares `own`.
    fn namespace(&self, own: &[Binding], prefix: &str) -> Result<Arc<str>, XmlError> {
        let mut bindings = own.iter().chain(self.open.iter().rev().flat_map(|element| &element.bindings));
        match bindings.find(|(bound, _)| bound == prefix) {
            Some((_, namespace)) => Ok(namespace.clone()),
            None if prefix.is_empty() => Ok(Arc::default()),
            None => Err(XmlError::Prefix(prefix.to_owned())),
        }
    }
}

fn binding(prefix: &str, namespace: &str) -> Result<Binding, XmlError> {
    let reserved = matches!(prefix, "xml" | "xmlns") || matches!(namespace, XML_NAMESPACE | XMLNS_NAMESPACE);
    // No URI has these, and parsers built on Expat give up on a whole document that does.
    let unusable = namespace.contains(|character: char| character.is_whitespace() || character == '}');
    if namespace.is_empty() && !prefix.is_empty() {
        Err(XmlError::Prefix(prefix.to_owned()))
    } else if reserved || unusable || namespace.len() > MAX_NAME_BYTES {
        Err(XmlError::Name)
    } else {
        Ok((prefix.to_owned(), namespace.into()))
    }
}

/// The prefix, empty for none, and the local name.
fn split(name: &str) -> Result<(&str, &str), XmlError> {
    match name.split_once(':') {
        Some((prefix, local)) if is_name(prefix) && is_name(local) => Ok((prefix, local)),
        None if is_name(name) => Ok(("", name)),
        _ => Err(XmlError::Name),
    }
}

/// Narrower than today's XML, whose later additions many clients' parsers refuse.
fn is_name(name: &str) -> bool {
    let starts = |character: char| {
        matches!(character, '_' | 'A'..='Z' | 'a'..='z')
            || (character.is_alphabetic()
                && matches!(character, '\u{c0}'..='\u{2ff}' | '\u{370}'..='\u{1fff}' | '\u{3041}'..='\u{d7a3}'))
    };
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(starts)
        && name.chars().all(|character| starts(character) || matches!(character, '0'..='9' | '-' | '.'))
}

fn check_characters(text: &str) -> Result<(), XmlError> {
    if text.chars().all(is_character) { Ok(()) } else { Err(malformed("it has a control character")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> XmlError {
        parse(text.as_bytes()).unwrap_err()
    }

    #[test]
    fn names_go_by_namespace_whatever_the_prefix() {
        let top = parse(br#"<a xmlns="DAV:" xmlns:x="u:&amp;"><x:b>1 &lt; <![CDATA[<2>]]>&#65536;</x:b><c xmlns=""/></a>"#);
        let top = top.unwrap();
        let children: Vec<_> = top.children().collect();
        assert!(top.is_dav("a") && children[0].name.is("u:&", "b") && children[1].name.is("", "c"));
        assert_eq!(children[0].text(), "1 < <2>\u{10000}");
    }

    #[test]
    fn utf16_is_read_in_both_byte_orders_and_other_encodings_are_named() {
        let document = "<?xml version='1.0' encoding='UTF-16'?><a>é😀</a>";
        for mark in ["", "\u{feff}"] {
            let text = format!("{mark}{document}");
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
                assert_eq!(parse(&bytes).unwrap().text(), "é😀");
                assert_eq!(parse(&bytes[..bytes.len() - 1]), Err(XmlError::Encoding));
            }
            assert_eq!(parse(text.as_bytes()).unwrap().text(), "é😀");
        }
        assert_eq!(parse(b"<a>\xe9</a>"), Err(XmlError::Encoding));
        assert_eq!(error("<?xml version='1.0' encoding='ISO-8859-1'?><a>é</a>"), XmlError::Encoding);
    }

    #[test]
    fn limits_and_entities_are_refused_by_name() {
        let nested = |depth| "<a>".repeat(depth) + &"</a>".repeat(depth);
        assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_eq!(error(&nested(30_000)), XmlError::TooDeep);
        assert!(matches!(error(&format!("<a>{}</a>", "<b/>".repeat(MAX_ELEMENTS))), XmlError::TooMany(..)));
        let attributes: String = (0..=MAX_ATTRIBUTES).map(|number| format!(" a{number}=''")).collect();
        assert!(matches!(error(&format!("<a{attributes}/>")), XmlError::TooMany(..)));
        assert_eq!(error("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>"), XmlError::Dtd);
        assert_eq!(error("<a>&b;</a>"), XmlError::Dtd);
    }

    #[test]
    fn nothing_is_accepted_that_another_parser_would_refuse() {
        for text in [
            "<a>",
            "<a></b>",
            "</a>",
            "<a/><a/>",
            "<a/>b",
            "<a>&#1;</a>",
            "<a>\u{1}</a>",
            "<a>\u{ffff}</a>",
            "<a>&</a>",
            "<a b='&#1;'/>",
            "<a b='&c;'/>",
            "<a b='1' b='2'/>",
            "<a xmlns:x='u' xmlns:y='u' x:b='1' y:b='2'/>",
            "<a&b/>",
            "<1a/>",
            "<a:b:c xmlns:a='u'/>",
            "<x:a/>",
            "<xml:a/>",
            "<x:a xmlns:x=''/>",
            "<a xmlns='u v'/>",
            "<a xmlns:xmlns='u'/>",
            "<a xmlns='http://www.w3.org/XML/1998/namespace'/>",
        ] {
            assert!(parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
