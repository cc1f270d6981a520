//! A cursor into an object, through which rules read fields and report violations.

use std::cell::RefCell;

use kkp_core::__private::error::Violations;
use kkp_core::{Result, Violation, ViolationKind};
use kube::ResourceExt;
use serde_json::Value;

use crate::model::Document;

/// A place in the object that is being checked. Reading it as the wrong type is a violation.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) value: &'a Value,
    pub(super) path: String,
    found: &'a RefCell<Violations>,
}

/// Runs `rules` over an object. A place has at most one violation, the first found.
pub(super) fn check<T: Document>(object: &T, rules: impl FnOnce(&Node<'_>)) -> Result<()> {
    let value = object.to_json();
    let found = RefCell::default();
    object.check("", &mut found.borrow_mut());
    rules(&Node { value: &value, path: String::new(), found: &found });
    found.into_inner().finish(format_args!("{} {}", T::kind(&()), object.name_any()))
}

impl<'a> Node<'a> {
    pub(super) fn key(&self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            path: kkp_core::__private::model::join(&self.path, key),
            found: self.found,
        }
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
        self.invalid_if(value.is_none() && !self.value.is_null(), &format!("must be {expected}"));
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
        items
            .map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path), found: self.found })
            .collect()
    }

    pub(super) fn entries(&self) -> Vec<(&'a str, Self)> {
        self.typed(Value::as_object, "a map")
            .into_iter()
            .flatten()
            .map(|(key, _)| (key.as_str(), self.key(key)))
            .collect()
    }

    pub(super) fn report_if(&self, fails: bool, kind: ViolationKind, message: &str) {
        let found = &mut self.found.borrow_mut().0;
        if fails && found.iter().all(|earlier| earlier.path != self.path) {
            found.push(Violation::new(kind, &self.path, message));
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
        self.report_if(
            !text.is_empty() && !allowed.contains(&text),
            ViolationKind::Unsupported,
            &format!("must be one of {}", allowed.join(", ")),
        );
        text
    }
}
