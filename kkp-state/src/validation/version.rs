//! The rules for `spec.kubernetesVersion`.

use std::ops::RangeInclusive;

use super::node::Node;

/// Outside these, a version is more likely a slip than a cluster that some kOps can run.
const PLAUSIBLE_MINORS: RangeInclusive<u64> = 16..=42;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    major: u64,
    minor: u64,
    patch: u64,
}

pub(super) fn rules(node: &Node<'_>) {
    let version = parse(node.required());
    node.invalid_if(version.is_none(), "must be a version such as 1.35.0, or a URL with one");
    let is_plausible = |version: Version| version.major == 1 && PLAUSIBLE_MINORS.contains(&version.minor);
    node.warning("ImplausibleVersion")
        .invalid_if(!version.is_none_or(is_plausible), "is not a version that kOps is likely to run");
}

pub(super) fn update_rules(node: &Node<'_>, before: &str) {
    let Some((old, new)) = parse(before).zip(parse(node.text())) else { return };
    let from = format!("{}.{}.{}", old.major, old.minor, old.patch);
    node.warning("Downgrade").invalid_if(new < old, &format!("is a downgrade from {from}"));
    node.warning("SkippedMinorVersion").invalid_if(
        new.major == old.major && new.minor.saturating_sub(old.minor) > 1,
        &format!("skips a minor version from {from}; Kubernetes is upgraded one at a time"),
    );
}

fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

fn parse(text: &str) -> Option<Version> {
    parse_plain(text.trim()).or_else(|| text.split("/v1.").skip(1).find_map(parse_after_major))
}

fn parse_plain(text: &str) -> Option<Version> {
    let version = text.strip_prefix('v').unwrap_or(text);
    let (core, tag) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
    let is_tag = tag.len() > 1 && tag.chars().all(|c| c.is_ascii_alphanumeric() || "-+.".contains(c));
    match core.split('.').map(number).collect::<Option<Vec<_>>>()?[..] {
        [major, minor, patch] if tag.is_empty() || is_tag => Some(Version { major, minor, patch }),
        [major, minor] if tag.is_empty() => Some(Version { major, minor, patch: 0 }),
        [major] if tag.is_empty() => Some(Version { major, minor: 0, patch: 0 }),
        _ => None,
    }
}

/// Reads what follows `/v1.` in a URL.
fn parse_after_major(text: &str) -> Option<Version> {
    let (minor, rest) = text.split_once('.')?;
    let patch = rest.split(|c: char| !c.is_ascii_digit()).next().and_then(number).unwrap_or_default();
    Some(Version { major: 1, minor: number(minor)?, patch })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubernetes_version_is_numbers_or_a_url_with_them() {
        for text in ["1.35.0", "v1.35", "1.35.0-rc.1", "https://example.com/v1.35.0/"] {
            assert_eq!(parse(text), Some(Version { major: 1, minor: 35, patch: 0 }), "{text}");
        }
        for text in ["latest", "1.35.0.1", "1.35-rc.1", "1.35.0-", "1..0"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
