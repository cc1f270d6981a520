//! What an unquoted scalar means.

use serde_json::{Number, Value};

/// The non-string value of a plain scalar, if it has one.
pub(super) fn resolve(text: &str) -> Option<Result<Value, &'static str>> {
    let value = match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return Some(Err("JSON has no such number; quote it")),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Some(Err("JSON has no such number; quote it"));
        }
        _ if text.starts_with('.') => float(&without_separators(text)?)?,
        _ if text.starts_with(|first: char| first.is_ascii_digit() || first == '+' || first == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits))?
        }
        _ => return None,
    };
    Some(Ok(value))
}

/// After a leading dot, Go takes an underscore only between two digits.
fn without_separators(text: &str) -> Option<String> {
    let parts: Vec<_> = text.split('_').collect();
    let is_digit = |character: char| character.is_ascii_digit();
    let is_between_digits = |pair: &[&str]| pair[0].ends_with(is_digit) && pair[1].starts_with(is_digit);
    parts.windows(2).all(is_between_digits).then(|| parts.concat())
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Value> {
    let body = unsigned(text);
    let (radix, digits) = match body.get(..2) {
        Some("0x" | "0X") => (16, &body[2..]),
        Some("0o" | "0O") => (8, &body[2..]),
        Some("0b" | "0B") => (2, &body[2..]),
        _ if body.starts_with('0') => (8, body),
        _ => (10, body),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        i64::try_from(-i128::from(magnitude)).ok().map(Value::from)
    } else {
        Some(magnitude.into())
    }
}

fn float(text: &str) -> Option<Value> {
    let numeric = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
    let number: f64 = text.parse().ok().filter(|_| text.bytes().all(numeric))?;
    // Go's JSON writes a whole float without a fraction, so `10.0` fits an integer field.
    let whole = (number.fract() == 0.0).then(|| format!("{number:.0}").parse::<i64>().ok()).flatten();
    whole.map(Value::from).or_else(|| Number::from_f64(number).map(Value::Number))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::resolve;

    #[test]
    fn a_plain_scalar_means_what_it_does_in_go() {
        for (text, value) in [
            ("Off", json!(false)),
            ("~", json!(null)),
            ("010", json!(8)),
            ("089", json!(89)),
            ("-0x1f", json!(-31)),
            ("1_0.0", json!(10)),
            (".5", json!(0.5)),
        ] {
            assert_eq!(resolve(text), Some(Ok(value)), "{text}");
        }
        for text in ["yEs", "1.2.3", "._5", "0x", "2001-02-03"] {
            assert_eq!(resolve(text), None, "{text}");
        }
    }
}
