//! From text and trees to XML.

use super::{DAV, Element, Name, Node, is_character};

pub(crate) const PROLOG: &str = "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n";

/// Appends text. Characters that XML cannot hold, which a file's name may, become U+FFFD.
pub(crate) fn push_text(out: &mut String, text: &str) {
    text.chars().for_each(|character| push_character(out, character));
}

/// Appends an element with no content.
pub(crate) fn push_empty(out: &mut String, namespace: &str, local: &str) {
    if namespace == DAV {
        out.extend(["<D:", local]);
    } else {
        out.extend(["<", local, " xmlns"]);
        push_value(out, namespace);
    }
    out.push_str("/>");
}

fn push_character(out: &mut String, character: char) {
    match character {
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        '\r' => out.push_str("&#13;"),
        _ if is_character(character) => out.push(character),
        _ => out.push(char::REPLACEMENT_CHARACTER),
    }
}

/// Appends `="value"`.
fn push_value(out: &mut String, value: &str) {
    out.push_str("=\"");
    for character in value.chars() {
        match character {
            '"' => out.push_str("&quot;"),
            '\t' => out.push_str("&#9;"),
            '\n' => out.push_str("&#10;"),
            _ => push_character(out, character),
        }
    }
    out.push('"');
}

fn push_name(out: &mut String, name: &Name) {
    if !name.prefix.is_empty() {
        out.extend([&name.prefix, ":"]);
    }
    out.push_str(&name.local);
}

impl Element {
    /// This element as XML that means the same in any reply: it declares the namespaces and the
    /// language that it had from its ancestors.
    pub(crate) fn to_xml(&self) -> String {
        let mut out = String::new();
        // Replies have no default namespace.
        self.write(&mut out, &mut vec![("", "")], None);
        out
    }

    fn write<'a>(&'a self, out: &mut String, scope: &mut Vec<(&'a str, &'a str)>, language: Option<&str>) {
        let outer_scope = scope.len();
        out.push('<');
        push_name(out, &self.name);
        self.write_bindings(out, scope);
        if let Some(own) = self.language.as_deref().filter(|own| Some(*own) != language) {
            out.push_str(" xml:lang");
            push_value(out, own);
        }
        for (name, value) in &self.attributes {
            out.push(' ');
            push_name(out, name);
            push_value(out, value);
        }
        if self.content.is_empty() {
            out.push('/');
        } else {
            out.push('>');
            for node in &self.content {
                match node {
                    Node::Element(child) => child.write(out, scope, self.language.as_deref()),
                    Node::Text(text) => push_text(out, text),
                }
            }
            out.push_str("</");
            push_name(out, &self.name);
        }
        out.push('>');
        scope.truncate(outer_scope);
    }

    /// Declares what this element declared or uses, unless `scope` has it already.
    fn write_bindings<'a>(&'a self, out: &mut String, scope: &mut Vec<(&'a str, &'a str)>) {
        let attributes = self.attributes.iter().map(|(name, _)| name);
        let used = attributes.filter(|name| !matches!(&*name.prefix, "" | "xml")).chain([&self.name]);
        let declared = self.bindings.iter().map(|(prefix, namespace)| (&**prefix, &**namespace));
        for (prefix, namespace) in declared.chain(used.map(|name| (&*name.prefix, &*name.namespace))) {
            if scope.iter().rfind(|(bound, _)| *bound == prefix) != Some(&(prefix, namespace)) {
                scope.push((prefix, namespace));
                out.extend([" xmlns", if prefix.is_empty() { "" } else { ":" }, prefix]);
                push_value(out, namespace);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::xml::parse;

    #[test]
    fn an_element_takes_along_what_it_inherited() {
        let document = r#"<top xmlns="u:1" xmlns:D="u:2" xmlns:y="u:3" xmlns:unused="u:4" xml:lang="fr">
            <D:a y:k="&quot;&#10;" xml:space="preserve"> <b><c xmlns="" xml:lang="de"/></b>&amp;&#13;<D:d/></D:a></top>"#;
        let top = parse(document.as_bytes()).unwrap();
        assert_eq!(
            top.children().next().unwrap().to_xml(),
            concat!(
                r#"<D:a xmlns:y="u:3" xmlns:D="u:2" xml:lang="fr" y:k="&quot;&#10;" xml:space="preserve"> "#,
                r#"<b xmlns="u:1"><c xmlns="" xml:lang="de"/></b>&amp;&#13;<D:d/></D:a>"#,
            )
        );
    }

    proptest! {
        #[test]
        fn any_text_is_written_as_text(text in "x[a<>&\"'\\]\t\r\n\u{1}\u{ffff}😀]{0,12}x") {
            let mut document = String::from("<a b");
            push_value(&mut document, &text);
            document.push('>');
            push_text(&mut document, &text);
            let element = parse(format!("{document}</a>").as_bytes()).unwrap();
            let expected = text.replace(['\u{1}', '\u{ffff}'], "\u{fffd}");
            prop_assert_eq!((&element.text(), &element.attributes[0].1), (&expected, &expected));
        }
    }
}
