//! A path to a field, as users type it and as plans print it.

use kkp_core::{Error, Result};

use super::field_type::FieldType;

/// A path whose syntax is right. What its parts mean depends on the types along it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FieldPath {
    text: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Part {
    name: String,
    is_bracketed: bool,
}

/// One step from a value to one inside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    /// The item of a list whose `name` is this.
    Named(String),
}

/// Where a path leads.
pub(crate) struct Target {
    pub(crate) steps: Vec<Step>,
    /// The type there, or why kOps has no such field.
    pub(crate) field_type: Result<FieldType>,
}

impl FieldPath {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid(format!(
                "{text:?} is no path: write spec.kubelet.maxPods, spec.subnets[0].cidr or spec.cloudLabels[\"example.com/team\"]"
            ))
        };
        let mut parts = Vec::new();
        let mut rest = text.trim();
        loop {
            let (part, after) = first_part(rest).ok_or_else(malformed)?;
            parts.push(part);
            rest = match after.strip_prefix('.') {
                Some(next) => next,
                None if after.is_empty() => return Ok(Self { text: text.trim().into(), parts }),
                None if after.starts_with('[') => after,
                None => return Err(malformed()),
            };
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// Follows the path through the types below `root`.
    pub(crate) fn resolve(&self, root: FieldType) -> Target {
        let mut steps = Vec::new();
        let mut current = root;
        let mut parts = self.parts.iter().peekable();
        while let Some(part) = parts.next() {
            let mut name = part.name.clone();
            if let FieldType::List(item) = current {
                steps.push(name.parse().map_or(Step::Named(name), Step::Index));
                current = *item;
                continue;
            }
            // No map of kOps' holds objects, so further dots are part of the key.
            if matches!(current, FieldType::Map(_)) && !part.is_bracketed {
                while let Some(more) = parts.next_if(|next| !next.is_bracketed) {
                    name = format!("{name}.{}", more.name);
                }
            }
            let member = current.member(&name);
            steps.push(Step::Key(name.clone()));
            let Some(member) = member else {
                steps.extend(parts.map(|part| Step::Key(part.name.clone())));
                let error = Error::invalid(format!("{}: {name} {}", self.text, current.no_such_field(&name)));
                return Target { steps, field_type: Err(error) };
            };
            current = member;
        }
        Target { steps, field_type: Ok(current) }
    }
}

/// Splits off `name`, `[name]` or `["name"]`. In the first form, `\.` is a dot.
fn first_part(text: &str) -> Option<(Part, &str)> {
    if let Some(inside) = text.strip_prefix('[') {
        let (name, after) = if inside.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(inside).into_iter::<String>();
            (strings.next()?.ok()?, inside[strings.byte_offset()..].strip_prefix(']')?)
        } else {
            let (name, after) = inside.split_once(']').filter(|(name, _)| !name.is_empty())?;
            (name.trim_matches('\'').into(), after)
        };
        return Some((Part { name, is_bracketed: true }, after));
    }
    let mut ends = text.match_indices(['.', '[']).map(|(index, _)| index);
    let end = ends.find(|index| !text[..*index].ends_with('\\')).unwrap_or(text.len());
    (end > 0).then(|| (Part { name: text[..end].replace("\\.", "."), is_bracketed: false }, &text[end..]))
}

#[cfg(test)]
mod tests {
    use super::super::roots::CLUSTER;
    use super::*;

    #[test]
    fn the_types_decide_what_a_part_means() {
        let key = |name: &str| Step::Key(name.into());
        for (text, expected) in [
            ("spec.subnets[1].cidr", vec![key("subnets"), Step::Index(1), key("cidr")]),
            ("spec.subnets.1", vec![key("subnets"), Step::Index(1)]),
            ("spec.etcdClusters[main]", vec![key("etcdClusters"), Step::Named("main".into())]),
            ("spec.cloudLabels.example.com/0", vec![key("cloudLabels"), key("example.com/0")]),
            (r#"spec.cloudLabels["a.b]"]"#, vec![key("cloudLabels"), key("a.b]")]),
            (r"spec.cloudLabels.a\.b", vec![key("cloudLabels"), key("a.b")]),
            (
                "spec.kubeDNS.stubDomains.a.b[0]",
                vec![key("kubeDNS"), key("stubDomains"), key("a.b"), Step::Index(0)],
            ),
        ] {
            let target = FieldPath::parse(text).unwrap().resolve(CLUSTER);
            assert!(target.field_type.is_ok(), "{text}");
            assert_eq!(target.steps[1..], expected, "{text}");
        }
        for text in ["", "spec.", "spec..a", "spec[", "spec[]", "spec[0]a", r#"spec["a]"#] {
            assert!(FieldPath::parse(text).is_err(), "{text}");
        }
    }
}
