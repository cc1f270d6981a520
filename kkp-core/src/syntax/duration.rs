//! Durations in Go's syntax, such as `1h30m`.

use std::time::Duration;

const NANOSECONDS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Parses a duration. A negative one is zero; `None` is a syntax error or more than Go can hold.
pub fn parse(text: &str) -> Option<Duration> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" || rest.is_empty() {
        return (!rest.is_empty()).then_some(Duration::ZERO);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_u128;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let (_, scale) = NANOSECONDS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = &fraction[..fraction.len().min(18)];
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        total =
            total.checked_add(digits.checked_mul(*scale)? / 10_u128.pow(fraction.len().try_into().ok()?))?;
        rest = tail;
    }
    let nanoseconds = i64::try_from(total).ok()?.unsigned_abs();
    Some(if text.starts_with('-') { Duration::ZERO } else { Duration::from_nanos(nanoseconds) })
}

/// Parses a setting in which an empty, zero or negative duration stands for the default.
pub fn parse_or(text: &str, default: Duration) -> Option<Duration> {
    let parsed = if text.trim().is_empty() { Duration::ZERO } else { parse(text.trim())? };
    Some(if parsed.is_zero() { default } else { parsed })
}
