//! A cursor into an object, through which rules read fields and report violations.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

use kkp_core::__private::error::Violations;
use kkp_core::__private::model::join;
use kkp_core::{Violation, ViolationKind};
use serde_json::Value;

use super::review::{Finding, Review, Severity};
use crate::model::Document;

/// A place in the object that is being checked. Reading it as the wrong type is an error.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) value: &'a Value,
    pub(super) path: String,
    /// What a rule that fails here, or below, counts as.
    severity: Severity,
    found: &'a RefCell<Found>,
}

struct Found {
    subject: String,
    review: Review,
    paths_with_errors: HashSet<String>,
}

impl Found {
    fn add(&mut self, violation: Violation, severity: Severity, value: &Value) {
        if self.paths_with_errors.contains(&violation.path) {
            return;
        }
        if severity == Severity::Error {
            self.paths_with_errors.insert(violation.path.clone());
        }
        self.review.0.push(Finding::new(&self.subject, violation, severity, value));
    }
}

/// Runs `rules` over an object. A place has at most one error, the first found.
pub(super) fn review<T: Document>(object: &T, rules: impl FnOnce(&Node<'_>)) -> Review {
    let value = object.to_json();
    let mut found =
        Found { subject: object.subject(), review: Review::default(), paths_with_errors: HashSet::new() };
    let mut mistyped = Violations::default();
    object.check("", &mut mistyped);
    for violation in mistyped.0 {
        let pointer = format!("/{}", violation.path.replace(['.', '['], "/").replace(']', ""));
        found.add(violation, Severity::Error, value.pointer(&pointer).unwrap_or(&Value::Null));
    }
    let found = RefCell::new(found);
    rules(&Node { value: &value, path: String::new(), severity: Severity::Error, found: &found });
    found.into_inner().review
}

/// Reports each of these texts that an earlier one has too.
pub(super) fn unique<'a>(nodes: impl IntoIterator<Item = Node<'a>>, message: &str) {
    let mut seen = BTreeSet::new();
    for node in nodes {
        node.report_if(node.is_set() && !seen.insert(node.text()), ViolationKind::Duplicate, message);
    }
}

impl<'a> Node<'a> {
    pub(super) fn key(&self, key: &str) -> Self {
        Self { value: &self.value[key], path: join(&self.path, key), ..*self }
    }

    /// This place, where a rule that fails is a warning with this reason.
    pub(super) fn warning(&self, reason: &'static str) -> Self {
        Self { severity: Severity::Warning(reason), ..self.clone() }
    }

    /// This place, for rules that not every version of kOps has.
    pub(super) fn by_version(&self) -> Self {
        self.warning("VersionDependent")
    }

    pub(super) fn has_error(&self) -> bool {
        self.found.borrow().paths_with_errors.contains(&self.path)
    }

    /// Follows a dotted path.
    pub(super) fn at(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |node, key| {
            node.typed(Value::as_object, "an object");
            node.key(key)
        })
    }

    pub(super) fn is_set(&self) -> bool {
        !self.value.is_null() && *self.value != ""
    }

    pub(super) fn typed<T>(&self, read: impl Fn(&'a Value) -> Option<T>, expected: &str) -> Option<T> {
        let value = read(self.value);
        if value.is_none() && !self.value.is_null() {
            let violation = Violation::new(ViolationKind::Invalid, &self.path, format!("must be {expected}"));
            self.found.borrow_mut().add(violation, Severity::Error, self.value);
        }
        value
    }

    pub(super) fn text(&self) -> &'a str {
        self.typed(Value::as_str, "a string (in YAML, quote numbers and words such as yes and off)")
            .unwrap_or_default()
    }

    pub(super) fn number(&self) -> Option<i64> {
        self.typed(Value::as_i64, "a whole number")
    }

    pub(super) fn flag(&self) -> bool {
        self.typed(Value::as_bool, "true or false").unwrap_or_default()
    }

    pub(super) fn items(&self) -> Vec<Self> {
        let items = self.typed(Value::as_array, "a list").into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path), ..*self }).collect()
    }

    pub(super) fn entries(&self) -> Vec<(&'a str, Self)> {
        self.typed(Value::as_object, "a map")
            .into_iter()
            .flatten()
            .map(|(key, _)| (key.as_str(), self.key(key)))
            .collect()
    }

    pub(super) fn report_if(&self, fails: bool, kind: ViolationKind, message: &str) {
        if fails {
            self.found.borrow_mut().add(Violation::new(kind, &self.path, message), self.severity, self.value);
        }
    }

    pub(super) fn invalid_if(&self, fails: bool, message: &str) {
        self.report_if(fails, ViolationKind::Invalid, message);
    }

    pub(super) fn forbidden_if(&self, fails: bool, message: &str) {
        self.report_if(fails, ViolationKind::Forbidden, message);
    }

    pub(super) fn required_if(&self, fails: bool, message: &str) {
        self.report_if(fails, ViolationKind::Required, message);
    }

    pub(super) fn required(&self) -> &'a str {
        let text = self.text();
        self.required_if(text.is_empty(), "is required");
        text
    }

    /// Unset is accepted.
    pub(super) fn one_of(&self, allowed: &[&str]) -> &'a str {
        let text = self.text();
        if !text.is_empty() && !allowed.contains(&text) {
            self.report_if(
                true,
                ViolationKind::Unsupported,
                &format!("must be one of {}", allowed.join(", ")),
            );
        }
        text
    }

    /// Checks fields below this place, each against its own values.
    pub(super) fn choices(&self, fields: &[(&str, &[&str])]) {
        for (path, allowed) in fields {
            self.at(path).one_of(allowed);
        }
    }

    /// Reports each of the fields below this place that is set.
    pub(super) fn forbid(&self, paths: &[&str], message: &str) {
        for field in paths.iter().map(|path| self.at(path)) {
            field.forbidden_if(field.is_set(), message);
        }
    }
}
