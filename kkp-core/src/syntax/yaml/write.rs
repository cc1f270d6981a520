//! Writes YAML in the layout of Go's libraries, with every string unambiguous under YAML 1.1 and 1.2.

use std::fmt::Write;

use serde_json::Value;

use super::scalar::resolve;

/// YAML allows an implicit key 1024 characters.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// One document.
pub fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes a node whose first line has been indented already.
fn node(out: &mut String, value: &Value, indent: usize) {
    let align =
        |out: &mut String, index| out.extend(std::iter::repeat_n(' ', if index == 0 { 0 } else { indent }));
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                align(out, index);
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::Object(fields) if !fields.is_empty() => {
            let mut entries: Vec<_> = fields.iter().collect();
            entries.sort_by_cached_key(|(key, _)| sort_key(key));
            for (index, (key, item)) in entries.into_iter().enumerate() {
                align(out, index);
                entry(out, key, item, indent);
            }
        }
        Value::String(text) if suits_block(text) => block(out, text, indent.max(2)),
        Value::String(text) => out.extend([inline(text).as_str(), "\n"]),
        // YAML 1.1 has no float without a dot, or with an unsigned exponent.
        Value::Number(number) if number.is_f64() => {
            out.extend([format!("{}", number.as_f64().unwrap_or_default()).as_str(), "\n"]);
        }
        other => out.extend([other.to_string().as_str(), "\n"]),
    }
}

fn entry(out: &mut String, key: &str, item: &Value, indent: usize) {
    let key = inline(key);
    let _ = if key.len() > LONGEST_SIMPLE_KEY {
        write!(out, "? {key}\n{:indent$}:", "")
    } else {
        write!(out, "{key}:")
    };
    let below = match item {
        Value::Array(items) if !items.is_empty() => Some(indent),
        Value::Object(fields) if !fields.is_empty() => Some(indent + 2),
        _ => None,
    };
    let _ = match below {
        Some(indent) => write!(out, "\n{:indent$}", ""),
        None => write!(out, " "),
    };
    node(out, item, below.unwrap_or(indent + 2));
}

/// Go's order: punctuation, then runs of digits by their number, then letters.
fn sort_key(key: &str) -> Vec<(u8, usize, &[u8])> {
    let runs = key.as_bytes().chunk_by(|left, right| left.is_ascii_digit() && right.is_ascii_digit());
    runs.map(|run| match run.first() {
        Some(b'0'..=b'9') => (1, run.len(), run),
        Some(byte) if byte.is_ascii_alphabetic() => (2, 0, run),
        _ => (0, 0, run),
    })
    .collect()
}

fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(' ') && line.chars().all(is_printable))
}

fn block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        let indent = if line.is_empty() { 0 } else { indent };
        let _ = writeln!(out, "{:indent$}{line}", "");
    }
}

fn suits_plain(text: &str) -> bool {
    let safe = |byte: u8| byte.is_ascii_alphanumeric() || b" ._-/:=+@,()".contains(&byte);
    let first = text.bytes().next().unwrap_or_default();
    (first.is_ascii_alphanumeric() || first == b'/' || text.starts_with("::"))
        && text.bytes().all(safe)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && resolve(text).is_none()
        && !(first.is_ascii_digit() && could_be_number_or_time(text))
        && !["yes", "no", "on", "off", "true", "false", "null"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word))
}

/// Base 60, dates and numbers too large for Go are not strings to every reader.
fn could_be_number_or_time(text: &str) -> bool {
    let radix = ["0x", "0o", "0b"].iter().any(|prefix| text.starts_with(prefix));
    let date =
        text.as_bytes().get(4) == Some(&b'-') && text.bytes().take(4).all(|byte| byte.is_ascii_digit());
    let numeric = text.bytes().all(|byte| byte.is_ascii_digit() || b"._:,eE+-".contains(&byte));
    radix || date || (numeric && text.matches('.').count() < 2)
}

fn inline(text: &str) -> String {
    if suits_plain(text) {
        return text.into();
    }
    let mut out = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\n' => out.push_str("\\n"),
            _ if is_printable(character) => out.push(character),
            _ => drop(write!(out, "\\u{:04X}", u32::from(character))),
        }
    }
    out + "\""
}
