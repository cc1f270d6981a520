//! Kubernetes' name syntax. A name is checked before it becomes part of a URL or a path.

use crate::error::{Error, Result};

/// What [`is_label`] asks for, to follow a name in a message.
pub const LABEL_RULE: &str = "must be at most 63 lower-case letters, digits and inner dashes";
/// Likewise for [`is_subdomain`].
pub const SUBDOMAIN_RULE: &str =
    "must be at most 253 lower-case letters, digits, inner dashes and inner dots";

fn is_word(word: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !word.is_empty() && word.bytes().all(allowed) && !word.starts_with('-') && !word.ends_with('-')
}

/// Whether it is a DNS label, as the name of a namespace must be.
pub fn is_label(name: &str) -> bool {
    name.len() <= 63 && is_word(name)
}

/// Whether it is a DNS subdomain, as the names of most objects must be.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_word)
}

/// Refuses what cannot be a namespace's name.
pub fn check_namespace(name: &str) -> Result<()> {
    if is_label(name) { Ok(()) } else { Err(Error::invalid(format!("namespace {name:?} {LABEL_RULE}"))) }
}

/// Refuses what cannot be an object's name.
pub fn check_name(kind: &str, name: &str) -> Result<()> {
    if is_subdomain(name) {
        Ok(())
    } else {
        Err(Error::invalid(format!("{kind} name {name:?} {SUBDOMAIN_RULE}")))
    }
}

/// Like [`check_name`], for an object of any kind: those of RBAC may have colons.
pub fn check_object_name(kind: &str, name: &str) -> Result<()> {
    if is_subdomain(&name.replace(':', "x")) { Ok(()) } else { check_name(kind, name) }
}

/// Whether it can be the value of a label.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_label(&text.to_ascii_lowercase().replace(['.', '_'], "-"))
}

/// The known name that a mistyped one is at most two edits away from, ignoring case.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let is_near_in_length = |known: &&str| known.len().abs_diff(name.len()) <= 2;
    let with_distance = |known: &'a str| (strsim::osa_distance(&known.to_lowercase(), &name), known);
    let (edits, nearest) = known.into_iter().filter(is_near_in_length).map(with_distance).min()?;
    (edits <= 2).then_some(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_syntax_takes_its_own_names() {
        let long = "a".repeat(64);
        for (name, label, subdomain, label_value) in [
            ("a-1", true, true, true),
            ("a.b", false, true, true),
            ("A_b", false, false, true),
            ("", false, false, true),
            ("-a", false, false, false),
            ("../a", false, false, false),
            (&long, false, true, false),
        ] {
            assert_eq!(
                [is_label(name), is_subdomain(name), is_label_value(name)],
                [label, subdomain, label_value],
                "{name}"
            );
        }
    }
}
