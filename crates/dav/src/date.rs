//! Dates as clients write them.

use covey_model::Time;
use jiff::Timestamp;
use jiff::fmt::{rfc2822, temporal};

fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_second(time.seconds()).unwrap_or_default()
}

/// Appends `Sun, 06 Nov 1994 08:49:37 GMT`.
pub(crate) fn push_http(out: &mut String, time: Time) {
    // Fails only for years before 0, which a `Time` cannot hold.
    let _ = rfc2822::DateTimePrinter::new().print_timestamp_rfc9110(&timestamp(time), out);
}

/// Appends `1994-11-06T08:49:37Z`.
pub(crate) fn push_rfc3339(out: &mut String, time: Time) {
    // Writing to a string cannot fail.
    let _ = temporal::DateTimePrinter::new().print_timestamp(&timestamp(time), out);
}

/// Parses any of HTTP's three formats; the current one also for years before 1970.
pub(crate) fn parse_http(text: &str) -> Option<Time> {
    match rfc2822::DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text) {
        Ok(stamp) => Some(Time::from_seconds(stamp.as_second())),
        Err(_) => httpdate::parse_http_date(text).ok().map(Time::from),
    }
}

/// Parses Unix seconds, with or without a fraction, losing no digit down to the nanosecond.
pub(crate) fn parse_unix(text: &str) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
    let nanos = digits.fold(0, |nanos, digit| nanos * 10 + i64::from(digit - b'0'));
    let nanos = if whole.starts_with('-') { -nanos } else { nanos };
    Some(Time::from_nanos(Time::from_seconds(whole.parse().ok()?).nanos().saturating_add(nanos)))
}

/// Parses the value of a date property, on whose format clients disagree.
pub(crate) fn parse_any(text: &str) -> Option<Time> {
    let rfc3339 = || text.parse::<Timestamp>().ok().map(|stamp| Time::from_seconds(stamp.as_second()));
    parse_unix(text).or_else(|| parse_http(text)).or_else(rfc3339)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_gives_the_same_instant() {
        for text in [
            "784111777",
            "Sun, 06 Nov 1994 08:49:37 GMT",
            "Sunday, 06-Nov-94 08:49:37 GMT",
            "Sun Nov  6 08:49:37 1994",
            "1994-11-06T09:49:37+01:00",
        ] {
            assert_eq!(parse_any(text), Some(Time::from_seconds(784_111_777)), "{text}");
        }
        for text in ["", "soon", "1e9", "1.2.3", ".5", "1.-5", "99999999999999999999"] {
            assert_eq!(parse_any(text), None, "{text}");
        }
    }

    #[test]
    fn fractions_are_exact() {
        assert_eq!(parse_unix("1234567890.1234567891"), Some(Time::from_nanos(1_234_567_890_123_456_789)));
        assert_eq!(parse_unix("-0.5"), Some(Time::from_nanos(-500_000_000)));
        assert_eq!(parse_unix("9223372036854775807.9"), Some(Time::from_nanos(i64::MAX)));
    }

    #[test]
    fn dates_before_1970_are_written_and_read() {
        let moon = Time::from_seconds(-14_182_940);
        let mut text = String::new();
        push_http(&mut text, moon);
        assert_eq!((text.as_str(), parse_http(&text)), ("Sun, 20 Jul 1969 20:17:40 GMT", Some(moon)));
        text.clear();
        push_rfc3339(&mut text, moon);
        assert_eq!(text, "1969-07-20T20:17:40Z");
    }
}
