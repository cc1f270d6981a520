//! Go's types, as far as they decide whether kOps can decode a value.

use kkp_core::__private::syntax::{duration, names};
use serde_json::Value;

/// What a field holds. Null is valid in every field.
#[derive(Clone, Copy, Debug)]
pub(crate) enum FieldType {
    Text,
    Flag,
    Integer {
        min: i64,
        max: i64,
    },
    /// Such as `100Mi`, or a number.
    Quantity,
    /// Such as `1h30m`.
    Duration,
    IntOrText,
    List(&'static Self),
    Map(&'static Self),
    /// Its fields, sorted by name.
    Object(&'static [(&'static str, Self)]),
}

pub(super) const I16: FieldType = FieldType::Integer { min: i16::MIN as i64, max: i16::MAX as i64 };
pub(super) const I32: FieldType = FieldType::Integer { min: i32::MIN as i64, max: i32::MAX as i64 };
pub(super) const I64: FieldType = FieldType::Integer { min: i64::MIN, max: i64::MAX };
pub(super) const U8: FieldType = FieldType::Integer { min: 0, max: u8::MAX as i64 };
pub(super) const U32: FieldType = FieldType::Integer { min: 0, max: u32::MAX as i64 };

impl FieldType {
    /// Whether Go decodes the value as this type, not counting the values inside it.
    pub(crate) fn fits(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Integer { min, max }, Value::Number(number)) => {
                number.as_i64().is_some_and(|number| (min..=max).contains(&number))
            }
            (Self::IntOrText, Value::Number(_)) => I32.fits(value),
            (Self::Quantity, Value::String(text)) => is_quantity(text.trim_matches(' ')),
            (Self::Duration, Value::String(text)) => duration::parse(text).is_some(),
            (_, Value::Null)
            | (Self::Text | Self::IntOrText, Value::String(_))
            | (Self::Flag, Value::Bool(_))
            | (Self::Quantity, Value::Number(_))
            | (Self::List(_), Value::Array(_))
            | (Self::Map(_) | Self::Object(_), Value::Object(_)) => true,
            _ => false,
        }
    }

    /// What a value must be, to follow "must be".
    pub(crate) fn expected(self) -> String {
        match self {
            Self::Text => "a string (in YAML, quote numbers and words such as yes and off)".into(),
            Self::Flag => "true or false, without quotes".into(),
            Self::Integer { min: i64::MIN, .. } => "a whole number, without quotes".into(),
            Self::Integer { min, max } => format!("a whole number from {min} to {max}, without quotes"),
            Self::Quantity => "a quantity, such as 100m, 512Mi or 2G".into(),
            Self::Duration => "a duration, such as 90s or 1h30m; the largest unit is h".into(),
            Self::IntOrText => "a whole number or a string".into(),
            Self::List(_) => "a list".into(),
            Self::Map(_) => "a map".into(),
            Self::Object(_) => "an object".into(),
        }
    }

    /// The type under a key of a map or an object.
    pub(crate) fn member(self, key: &str) -> Option<Self> {
        match self {
            Self::Map(value) => Some(*value),
            Self::Object(fields) => {
                fields.binary_search_by_key(&key, |(name, _)| name).ok().map(|index| fields[index].1)
            }
            _ => None,
        }
    }

    /// Says that kOps has no such field here, and which one was probably meant.
    pub(crate) fn no_such_field(self, key: &str) -> String {
        let fields = if let Self::Object(fields) = self { fields } else { &[] };
        let known = fields.iter().map(|(name, _)| *name);
        let extends = |name: &&str| {
            let (name, key) = (name.to_lowercase(), key.to_lowercase());
            name.len().min(key.len()) >= 5 && (key.starts_with(&name) || name.starts_with(&key))
        };
        let by_prefix = || known.clone().filter(extends).min_by_key(|name| name.len().abs_diff(key.len()));
        match names::nearest(key, known.clone()).or_else(by_prefix) {
            Some(nearest) => format!("is not a kOps field (did you mean {nearest}?)"),
            None => "is not a kOps field".into(),
        }
    }
}

/// As in Go, the digits may be missing.
fn is_quantity(text: &str) -> bool {
    const UNITS: [&str; 16] =
        ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let is_digit = |character: char| character.is_ascii_digit();
    let after_whole = text.strip_prefix(['+', '-']).unwrap_or(text).trim_start_matches(is_digit);
    let suffix =
        after_whole.strip_prefix('.').map_or(after_whole, |fraction| fraction.trim_start_matches(is_digit));
    let is_exponent = suffix.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i32>().is_ok());
    !text.is_empty() && (UNITS.contains(&suffix) || is_exponent)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_fits_where_go_decodes_it() {
        for (field_type, good, bad) in [
            (
                FieldType::Quantity,
                json!(["100m", "1.5Gi", "-1e3", 0.5]),
                json!(["100MB", "", "1g", "1.2.3", true]),
            ),
            (FieldType::Duration, json!(["1h30m", "0", "-1.5s", null]), json!(["1d", "", "60", 60])),
            (FieldType::IntOrText, json!([1, "x"]), json!([1.5, true, 2_147_483_648_i64])),
            (U8, json!([0, 255]), json!([-1, 256, "1"])),
        ] {
            for (values, expected) in [(good, true), (bad, false)] {
                for value in values.as_array().unwrap() {
                    assert_eq!(field_type.fits(value), expected, "{value}");
                }
            }
        }
    }
}
