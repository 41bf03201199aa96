//! Entity tags in requests.

use covey_drive::{Condition, Etags};

/// The tag that we gave out, of which a client has sent back this form.
///
/// A proxy that compresses a file weakens its tag or adds a suffix. Ours derive from the stored bytes,
/// so the altered tag still names them exactly, and refusing it would only stop the client from saving.
pub(crate) fn original(sent: &str) -> String {
    let tag = sent.strip_prefix("W/").unwrap_or(sent).trim_matches('"');
    let bare = ["-gzip", "-br", "-zstd", "-deflate"].iter().find_map(|suffix| tag.strip_suffix(suffix));
    format!("\"{}\"", bare.unwrap_or(tag))
}

/// Parses the lines of an `If-Match` or `If-None-Match` header; none if there are none.
pub(crate) fn parse<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Option<Etags> {
    let parse_line = |line| match String::from_utf8_lossy(line).trim() {
        "*" => Etags::Any,
        // No tag of ours has a comma, so one that is split here could not have matched.
        list => Etags::OneOf(list.split(',').map(|tag| original(tag.trim())).collect()),
    };
    lines.map(parse_line).reduce(union)
}

/// The condition that holds where both do.
pub(crate) fn both(first: Condition, second: Condition) -> Condition {
    Condition {
        if_match: first.if_match.into_iter().chain(second.if_match).reduce(intersection),
        if_none_match: first.if_none_match.into_iter().chain(second.if_none_match).reduce(union),
    }
}

fn union(first: Etags, second: Etags) -> Etags {
    match (first, second) {
        (Etags::OneOf(mut first), Etags::OneOf(second)) => {
            first.extend(second);
            Etags::OneOf(first)
        }
        _ => Etags::Any,
    }
}

fn intersection(first: Etags, second: Etags) -> Etags {
    match (first, second) {
        (Etags::Any, other) | (other, Etags::Any) => other,
        (Etags::OneOf(mut first), Etags::OneOf(second)) => {
            first.retain(|tag| second.contains(tag));
            Etags::OneOf(first)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(lines: &[&str]) -> Option<Etags> {
        parse(lines.iter().map(|line| line.as_bytes()))
    }

    #[test]
    fn tags_altered_on_the_way_are_restored() {
        let expected = Etags::OneOf(["\"a\"", "\"b\"", "\"c\"", "\"d\""].map(String::from).into());
        assert_eq!(lines(&[r#""a", W/"b""#, r#""c-gzip",d"#]), Some(expected));
        assert_eq!(lines(&["\"a\"", " * "]), Some(Etags::Any));
        assert_eq!(lines(&[]), None);
    }

    #[test]
    fn two_conditions_hold_together_exactly_where_each_does() {
        let sets = [lines(&[]), lines(&["*"]), lines(&["a"]), lines(&["a,b"])];
        let conditions = || {
            sets.iter().flat_map(|wanted| {
                sets.iter()
                    .map(|unwanted| Condition { if_match: wanted.clone(), if_none_match: unwanted.clone() })
            })
        };
        for (first, second) in
            conditions().flat_map(|first| conditions().map(move |second| (first.clone(), second)))
        {
            for etag in [None, Some("\"a\""), Some("\"b\""), Some("\"c\"")] {
                let expected = first.holds(etag) && second.holds(etag);
                assert_eq!(both(first.clone(), second.clone()).holds(etag), expected);
            }
        }
    }
}
