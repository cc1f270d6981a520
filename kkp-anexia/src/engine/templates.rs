//! Chooses a template by its name and build.

use std::collections::BTreeSet;

use kkp_core::{Error, ErrorKind, Result};

use super::ids::LocationId;
use super::replies::Template;

/// The one of a location's templates with this name and build. No build, or `latest`, means the highest.
pub(super) fn choose<'a>(
    all: &'a [Template],
    location: &LocationId,
    name: &str,
    build: Option<&str>,
) -> Result<&'a Template> {
    let build = build.filter(|build| !["", "latest"].contains(build));
    let mut named = all.iter().filter(|template| template.name == name);
    let chosen = match build {
        Some(build) => named.rfind(|template| template.build == build),
        None => named
            .filter(|template| build_number(template).is_some())
            .max_by_key(|template| build_number(template)),
    };
    chosen.ok_or_else(|| {
        let names: BTreeSet<_> = all.iter().map(|template| template.name.as_str()).collect();
        let build = build.map(|build| format!(" of build {build:?}")).unwrap_or_default();
        let message = format!("location {location} has no template {name:?}{build}; its names are {names:?}");
        Error::new(ErrorKind::NotFound, message)
    })
}

/// The 10 of `b10`. A build such as `beta` has no number.
fn build_number(template: &Template) -> Option<u64> {
    let digits = template.build.strip_prefix('b')?;
    // `parse` would accept a sign.
    if digits.starts_with('+') { None } else { digits.parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_are_compared_as_numbers() {
        let all = [
            ("flatcar", "b10"),
            ("flatcar", "b9"),
            ("flatcar", "b+11"),
            ("flatcar", "beta"),
            ("debian", "beta"),
        ]
        .map(|(name, build)| Template {
            name: name.into(),
            build: build.into(),
            ..Template::default()
        });
        for (name, build, expected) in [
            ("flatcar", None, Some("b10")),
            ("flatcar", Some(""), Some("b10")),
            ("flatcar", Some("latest"), Some("b10")),
            ("flatcar", Some("b9"), Some("b9")),
            ("flatcar", Some("beta"), Some("beta")),
            ("flatcar", Some("b8"), None),
            ("debian", None, None),
            ("Flatcar", None, None),
        ] {
            let chosen = choose(&all, &"vienna".into(), name, build).ok();
            assert_eq!(chosen.map(|template| template.build.as_str()), expected, "{name} {build:?}");
        }
    }
}
