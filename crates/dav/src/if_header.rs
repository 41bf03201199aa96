//! The `If` header: alternatives, each a list of tests on one resource's locks and entity tag.

use covey_drive::{Condition, Etags};

use crate::etags;

/// Each test may cost a lookup.
const MAX_TESTS: usize = 256;

pub(crate) const SYNTAX: &str =
    "at most 256 tests in lists such as (<token> [\"etag\"]) or <url> (Not <token>)";

/// An alternative, which holds if all of its tests do.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct List<'a> {
    /// The URL of what is tested; by default the request's.
    pub(crate) resource: Option<&'a str>,
    /// Lock tokens that the resource must or must not have.
    pub(crate) tokens: Vec<Test<&'a str>>,
    /// Entity tags likewise.
    pub(crate) etags: Vec<Test<String>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Test<T> {
    pub(crate) wanted: bool,
    pub(crate) value: T,
}

impl List<'_> {
    /// Whether the tests on entity tags hold of a resource with this one, or with none.
    pub(crate) fn admits(&self, etag: Option<&str>) -> bool {
        self.etags.iter().all(|test| (Some(test.value.as_str()) == etag) == test.wanted)
    }
}

/// Parses a header into its lists, of which there is at least one.
pub(crate) fn parse(header: &str) -> Option<Vec<List<'_>>> {
    let mut input = Input { rest: header, tests: 0 };
    let mut lists = Vec::new();
    let mut resource = None;
    loop {
        if input.take("<") {
            resource = Some(input.until('>')?);
        }
        lists.push(input.list(resource)?);
        // Not in the grammar, but it is how a proxy joins repeated headers.
        input.take(",");
        if input.rest.trim().is_empty() {
            return Some(lists);
        }
    }
}

/// The condition that holds of exactly the entity tags that one of `lists` admits. The drive checks it
/// as part of the change, where a check made here could be out of date by then.
pub(crate) fn condition(lists: &[&List<'_>]) -> Condition {
    let admitted = |etag: Option<&str>| lists.iter().any(|list| list.admits(etag));
    // All tags that no test mentions fare alike, and as a missing file does.
    let by_default = admitted(None);
    let mentioned = lists.iter().flat_map(|list| &list.etags).map(|test| &test.value);
    let exceptions =
        Etags::OneOf(mentioned.filter(|etag| admitted(Some(etag)) != by_default).cloned().collect());
    if by_default {
        Condition { if_match: None, if_none_match: Some(exceptions) }
    } else {
        Condition { if_match: Some(exceptions), if_none_match: None }
    }
}

struct Input<'a> {
    rest: &'a str,
    tests: usize,
}

impl<'a> Input<'a> {
    fn list(&mut self, resource: Option<&'a str>) -> Option<List<'a>> {
        let mut list = List { resource, tokens: Vec::new(), etags: Vec::new() };
        self.take("(").then_some(())?;
        while self.tests < MAX_TESTS {
            self.tests += 1;
            let wanted = !self.take("not");
            if self.take("<") {
                list.tokens.push(Test { wanted, value: self.until('>')? });
            } else if self.take("[") {
                list.etags.push(Test { wanted, value: self.etag()? });
            } else {
                return None;
            }
            if self.take(")") {
                return Some(list);
            }
        }
        None
    }

    fn etag(&mut self) -> Option<String> {
        self.take("W/");
        if self.take("\"") {
            let tag = self.until('"')?;
            self.take("]").then(|| etags::original(tag))
        } else {
            self.until(']').map(etags::original)
        }
    }

    /// Consumes `word` if it comes next.
    fn take(&mut self, word: &str) -> bool {
        let parts = self.rest.trim_start().split_at_checked(word.len());
        let found = parts.filter(|(start, _)| start.eq_ignore_ascii_case(word));
        found.map(|(_, rest)| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text.trim())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_url_applies_to_the_lists_that_follow_it() {
        let lists = parse(r#"(<a:1> [W/"x]"]) </b(1)>(nOt<a:2>) (Not ["y"]), <http://h/c> ([z])"#).unwrap();
        let resources: Vec<_> = lists.iter().map(|list| list.resource).collect();
        assert_eq!(resources, [None, Some("/b(1)"), Some("/b(1)"), Some("http://h/c")]);
        assert_eq!(lists[0].tokens, [Test { wanted: true, value: "a:1" }]);
        assert_eq!(lists[0].etags, [Test { wanted: true, value: "\"x]\"".to_owned() }]);
        assert_eq!(lists[1].tokens, [Test { wanted: false, value: "a:2" }]);
        assert_eq!(lists[2].etags, [Test { wanted: false, value: "\"y\"".to_owned() }]);
    }

    #[test]
    fn malformed_and_oversized_headers_are_refused() {
        for header in ["", "()", "(<a>", "<a>", "(<a>) <b>", "(Not)", "(a)", "([\"a\")", "(<a>) x", "é"] {
            assert_eq!(parse(header), None, "{header}");
        }
        assert!(parse(&"(<a>)".repeat(MAX_TESTS)).is_some());
        assert_eq!(parse(&"(<a>)".repeat(MAX_TESTS + 1)), None);
    }

    proptest! {
        #[test]
        fn the_condition_agrees_with_the_lists(header in r#"(\(((Not )?\["[abc]"\]){1,3}\)){1,3}"#) {
            let lists = parse(&header).unwrap();
            let condition = condition(&lists.iter().collect::<Vec<_>>());
            for etag in [None, Some("\"a\""), Some("\"b\""), Some("\"c\""), Some("\"d\"")] {
                prop_assert_eq!(condition.holds(etag), lists.iter().any(|list| list.admits(etag)));
            }
        }

        #[test]
        fn whatever_parses_has_no_empty_list(header in r#"([()<>\[\]" ,é]|Not|W/|\(<a>\)){0,12}"#) {
            for list in parse(&header).unwrap_or_default() {
                prop_assert!(list.tokens.len() + list.etags.len() > 0);
            }
        }
    }
}
