//! The public API of one build of a crate, and the changes to it that break users.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

/// APIs by the name of their build, such as `kkp-core[runtime]`.
pub(crate) type Apis = BTreeMap<String, Api>;

#[derive(Default)]
pub(crate) struct Api {
    /// One line for each thing that users can rely on. None may go or change.
    pub(crate) offers: BTreeSet<String>,
    /// By type, what users must spell out in full: a trait's required items, and the fields or variants of
    /// an exhaustive type. None may be added.
    demands: BTreeMap<String, BTreeSet<String>>,
}

impl Api {
    pub(crate) fn read(rustdoc_json: &Path) -> Result<Self> {
        let items = public_api::Builder::from_rustdoc_json(rustdoc_json).omit_blanket_impls(true).build()?;
        let document: Value = serde_json::from_slice(&std::fs::read(rustdoc_json)?)?;
        let own_type = Regex::new(r"\b(kkp_\w+)(?:::[a-z_0-9]+)*::([A-Z]\w*)")?;
        let self_type = Regex::new(r"\bSelf\b")?;
        let mut api = Self::default();
        for item in items.items() {
            let line = item.to_string();
            if !is_promise(&line) {
                continue;
            }
            let line = with_self_named(&line, &own_type, &self_type);
            let line = without_private_modules(&line, &own_type);
            if let Some(members) = demanded_members(&document["index"], item.id().0) {
                api.demands.insert(line.clone(), members);
            }
            api.offers.insert(line);
        }
        Ok(api)
    }
}

/// Lacking an auto trait promises nothing, and neither does having an unstable one.
fn is_promise(line: &str) -> bool {
    let marks =
        [" !core::", "core::marker::Freeze for", "core::marker::UnsafeUnpin for", "StructuralPartialEq"];
    !marks.iter().any(|mark| line.contains(mark))
}

/// A derived method names its type where a written one says `Self`.
fn with_self_named(line: &str, own_type: &Regex, self_type: &Regex) -> String {
    match own_type.find(line).filter(|owner| line[owner.end()..].starts_with("::")) {
        Some(owner) => self_type.replace_all(line, owner.as_str()).into_owned(),
        None => line.to_owned(),
    }
}

/// A type is named by the module that defines it, which is free to move, or by any one of its public
/// paths. So only the line that declares it keeps its path whole.
fn without_private_modules(line: &str, own_type: &Regex) -> String {
    let declares = ["pub struct ", "pub enum ", "pub trait ", "pub use ", "pub const ", "pub type "];
    let declared = own_type.find(line).filter(|path| {
        let is_member = line[path.end()..].starts_with("::");
        declares.iter().any(|keyword| line[..path.start()].ends_with(keyword)) && !is_member
    });
    let (declaration, signature) = line.split_at(declared.map_or(0, |path| path.end()));
    format!("{declaration}{}", own_type.replace_all(signature, "$1::$2"))
}

fn demanded_members(index: &Value, id: u32) -> Option<BTreeSet<String>> {
    let item = &index[id.to_string()];
    let inner = &item["inner"];
    let members = |ids: &Value| {
        let ids = ids.as_array().cloned().unwrap_or_default();
        ids.into_iter().map(|id| &index[id.to_string()])
    };
    let name = |member: &Value| member["name"].as_str().unwrap_or_default().to_owned();
    if let Some(definition) = inner.get("trait") {
        return Some(members(&definition["items"]).filter(|member| is_required(member)).map(name).collect());
    }
    if item["attrs"].as_array()?.contains(&"non_exhaustive".into()) {
        return None;
    }
    if let Some(definition) = inner.get("enum") {
        return Some(members(&definition["variants"]).map(name).collect());
    }
    let fields = inner.pointer("/struct/kind/plain").or_else(|| inner.pointer("/variant/kind/struct"))?;
    let has_private_fields = fields["has_stripped_fields"] == true;
    (!has_private_fields).then(|| members(&fields["fields"]).map(name).collect())
}

fn is_required(trait_item: &Value) -> bool {
    let inner = &trait_item["inner"];
    let has_default = inner["function"]["has_body"] == true
        || !inner["assoc_const"]["value"].is_null()
        || !inner["assoc_type"]["type"].is_null();
    !has_default
}

/// Each breaking change, with the builds that it is in.
pub(crate) fn breaks(released: &Apis, current: &Apis) -> BTreeMap<String, Vec<String>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (build, old) in released {
        let changes = match current.get(build) {
            Some(new) => breaks_in_build(old, new),
            None => vec!["removed: the crate or feature".to_owned()],
        };
        for change in changes {
            found.entry(change).or_default().push(build.clone());
        }
    }
    found
}

fn breaks_in_build(old: &Api, new: &Api) -> Vec<String> {
    let mut changes = Vec::new();
    for line in old.offers.difference(&new.offers) {
        changes.push(format!("removed or changed: {line}"));
    }
    for (owner, old_members) in &old.demands {
        match new.demands.get(owner) {
            Some(members) => {
                let added = members.difference(old_members);
                changes.extend(added.map(|member| format!("users must now name `{member}`: {owner}")));
            }
            None => changes.push(format!("no longer exhaustive: {owner}")),
        }
    }
    changes
}
