//! Kubernetes' name syntax. A name is checked before it becomes part of a URL or a path.

use crate::{Error, Result};

pub const LABEL_RULE: &str = "must be at most 63 lower-case letters, digits and inner dashes";
pub const SUBDOMAIN_RULE: &str =
    "must be at most 253 lower-case letters, digits, inner dashes and inner dots";

fn is_word(word: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !word.is_empty() && word.bytes().all(allowed) && !word.starts_with('-') && !word.ends_with('-')
}

pub fn is_label(name: &str) -> bool {
    name.len() <= 63 && is_word(name)
}

pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_word)
}

pub fn check_namespace(name: &str) -> Result<()> {
    if is_label(name) { Ok(()) } else { Err(Error::invalid(format!("namespace {name:?} {LABEL_RULE}"))) }
}

pub fn check_name(kind: &str, name: &str) -> Result<()> {
    if is_subdomain(name) {
        Ok(())
    } else {
        Err(Error::invalid(format!("{kind} name {name:?} {SUBDOMAIN_RULE}")))
    }
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_label(&text.to_ascii_lowercase().replace(['.', '_'], "-"))
}
