//! The XML of requests, as a small tree, and the pieces that replies are written from.
//!
//! What a client stores is later written into other clients' listings, where one malformed byte would
//! spoil the whole. So the parser is strict, and stored XML is written afresh from the tree.

mod parse;
mod write;

use std::sync::Arc;

pub(crate) use parse::parse;
pub(crate) use write::{PROLOG, push_empty, push_text};

/// WebDAV's own namespace. Replies bind it to the prefix `D`, since Windows needs a prefix.
pub(crate) const DAV: &str = "DAV:";

/// Room for all the properties that an entry may have, even in UTF-16.
pub(crate) const MAX_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 32;
const MAX_NAME_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum XmlError {
    #[error("the XML body is longer than {MAX_BYTES} bytes; send less at a time")]
    TooLong,
    #[error("the XML body has more than {0} {1}; send less at a time")]
    TooMany(usize, &'static str),
    #[error("the XML body is nested more than {MAX_DEPTH} deep; flatten it")]
    TooDeep,
    #[error("the XML body is neither UTF-8 nor UTF-16; send one of those")]
    Encoding,
    #[error("the XML body has a DTD or an entity of its own; neither is accepted")]
    Dtd,
    #[error("the XML body has a name, namespace or language that is invalid or over {MAX_NAME_BYTES} bytes")]
    Name,
    #[error("the XML body uses the prefix {0:?} without a namespace; declare it")]
    Prefix(String),
    #[error("the XML body is not well formed: {0}")]
    Malformed(String),
    #[error("the XML body is not what the method takes; send {0}")]
    Expected(&'static str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Name {
    /// Empty for none.
    pub(crate) namespace: Arc<str>,
    pub(crate) local: String,
    prefix: String,
}

/// A prefix, empty for the default one, and its namespace.
type Binding = (String, Arc<str>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Element {
    pub(crate) name: Name,
    /// Those declared on this element.
    bindings: Vec<Binding>,
    attributes: Vec<(Name, String)>,
    /// The `xml:lang` in force, which may be an ancestor's.
    language: Option<Arc<str>>,
    content: Vec<Node>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Node {
    Element(Element),
    Text(String),
}

impl Name {
    pub(crate) fn is(&self, namespace: &str, local: &str) -> bool {
        self.local == local && *self.namespace == *namespace
    }
}

impl Element {
    pub(crate) fn is_dav(&self, local: &str) -> bool {
        self.name.is(DAV, local)
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Self> {
        self.content.iter().filter_map(|node| match node {
            Node::Element(child) => Some(child),
            Node::Text(_) => None,
        })
    }

    /// The first child with this name in WebDAV's namespace.
    pub(crate) fn dav_child(&self, local: &str) -> Option<&Self> {
        self.children().find(|child| child.is_dav(local))
    }

    /// All the text within, with a space between that of different elements.
    pub(crate) fn text(&self) -> String {
        let pieces = self.content.iter().map(|node| match node {
            Node::Element(child) => child.text(),
            Node::Text(text) => text.clone(),
        });
        pieces.collect::<Vec<_>>().join(" ").trim().to_owned()
    }
}

/// Whether XML 1.0 can hold this character in any form.
fn is_character(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}
