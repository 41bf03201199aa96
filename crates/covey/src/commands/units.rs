//! Times, spans and sizes as people type them.

use std::time::Duration;

use covey_model::Time;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

const DAY_SECONDS: u64 = 86_400;

/// A value that a flag cannot take.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UnitError {
    #[error("write a number of days, or a time such as 12h")]
    Days,
    #[error("write it like \"2h ago\", \"2026-03-01 18:30\" (UTC) or 2026-03-01T18:30+01:00")]
    Time,
    #[error("that is in the future; a time without an offset such as +01:00 is in UTC")]
    Future,
    #[error("write a number of bytes, or a size such as 500k, 2M or 1.5G")]
    Size,
}

/// A bare number counts days.
pub(crate) fn days(text: &str) -> Result<Duration, UnitError> {
    match text.parse::<u32>() {
        Ok(days) => Ok(Duration::from_secs(u64::from(days) * DAY_SECONDS)),
        Err(_) => humantime::parse_duration(text).map_err(|_| UnitError::Days),
    }
}

/// `30 days`, `12h`.
pub(crate) fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds if seconds % DAY_SECONDS == 0 && span.subsec_nanos() == 0 => {
            let days = seconds / DAY_SECONDS;
            format!("{days} day{}", if days == 1 { "" } else { "s" })
        }
        _ => humantime::format_duration(span).to_string(),
    }
}

/// Takes the dates that commands print, too.
pub(super) fn past_time(text: &str, now: Time) -> Result<Time, UnitError> {
    let nanos = if let Some(span) = text.strip_suffix("ago") {
        let span = humantime::parse_duration(span.trim()).map_err(|_| UnitError::Time)?;
        i128::from(now.nanos()) - span.as_nanos().cast_signed()
    } else {
        let in_utc = |_| TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse::<DateTime>()?);
        text.parse::<jiff::Timestamp>().or_else(in_utc).map_err(|_| UnitError::Time)?.as_nanosecond()
    };
    if nanos > now.nanos().into() {
        return Err(UnitError::Future);
    }
    nanos.try_into().map(Time::from_nanos).map_err(|_| UnitError::Time)
}

/// `k`, `kB` and `KiB` are all 1024 bytes, as in rsync and rclone.
pub(crate) fn bytes(text: &str) -> Result<u64, UnitError> {
    let text = text.trim_end_matches("/s");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = match unit.trim_end_matches('B').trim_end_matches('i').to_ascii_lowercase().as_str() {
        "" => 0,
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return Err(UnitError::Size),
    };
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).ok_or(UnitError::Size)?;
    Ok((number * 1024_f64.powi(power)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_instant_has_many_spellings() {
        let now = Time::from_seconds(1_772_380_800);
        let spellings = [
            "16h ago",
            "2026-03-01",
            "2026-03-01 00:00",
            "2026-03-01 00:00:00 UTC",
            "2026-03-01T01:00+01:00",
        ];
        for text in spellings {
            assert_eq!(past_time(text, now).unwrap().to_string(), "2026-03-01T00:00:00Z", "{text}");
        }
        assert_eq!(past_time("2026-03-02", now), Err(UnitError::Future));
        for text in ["", "ago", "yesterday", "0001-01-01", "99999999 years ago"] {
            assert_eq!(past_time(text, now), Err(UnitError::Time), "{text}");
        }
    }

    #[test]
    fn sizes_and_days_are_read_or_refused() {
        assert_eq!(["7", "500k", "2MB/s", "1.5 GiB"].map(bytes), [7, 512_000, 2 << 20, 3 << 29].map(Ok));
        assert!(["", "-1", "2Mb", "fast", "1e9"].map(bytes).iter().all(Result::is_err));
        assert_eq!(["30", "1", "12h"].map(|text| span(days(text).unwrap())), ["30 days", "1 day", "12h"]);
        assert_eq!(days("-1"), Err(UnitError::Days));
    }
}
