//! Durations in Go's syntax, such as `1h30m`.

use std::time::Duration;

/// The most that Go can hold.
const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

/// Parses a duration. A negative one is zero; `None` is a syntax error or more than Go can hold.
pub fn parse(text: &str) -> Option<Duration> {
    // Unlike Go, kube takes several signs, and a last number without a unit.
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let has_last_unit = unsigned == "0" || unsigned.ends_with(char::is_alphabetic);
    if unsigned.starts_with(['-', '+']) || !has_last_unit {
        return None;
    }
    let parsed: kube::core::Duration = text.parse().ok()?;
    let length = Some(Duration::from(parsed)).filter(|length| *length <= LONGEST)?;
    Some(if parsed.is_negative() { Duration::ZERO } else { length })
}

/// Parses a setting in which an empty, zero or negative duration stands for the default.
pub fn parse_or(text: &str, default: Duration) -> Option<Duration> {
    let parsed = if text.trim().is_empty() { Duration::ZERO } else { parse(text.trim())? };
    Some(if parsed.is_zero() { default } else { parsed })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_a_duration_the_default_or_malformed() {
        for (text, seconds) in [
            ("1m30s", Some(90)),
            (" 2s\n", Some(2)),
            ("", Some(7)),
            ("0", Some(7)),
            ("-1h", Some(7)),
            ("1h0", None),
            ("--1h", None),
            ("+", None),
            ("1d", None),
        ] {
            assert_eq!(parse_or(text, Duration::from_secs(7)), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
