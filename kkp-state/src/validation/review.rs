//! What the rules found in an object, and which of it stops a write.

use std::collections::HashMap;

use kkp_core::{Error, Result, Violation, ViolationKind, Warning};
use serde_json::Value;

/// Whether warnings stop a write.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Strictness {
    #[default]
    Lenient,
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Severity {
    Error,
    /// With its reason.
    Warning(&'static str),
}

#[derive(Debug)]
pub(super) struct Finding {
    /// The object's kind and name.
    subject: String,
    violation: Violation,
    severity: Severity,
    /// The value at fault, unless it is a list or an object.
    value: String,
    /// Whether the stored object has the same fault.
    is_inherited: bool,
}

impl Finding {
    pub(super) fn new(subject: &str, violation: Violation, severity: Severity, value: &Value) -> Self {
        let value = if value.is_array() || value.is_object() { String::new() } else { value.to_string() };
        Self { subject: subject.into(), violation, severity, value, is_inherited: false }
    }

    /// Equal for one fault, even if its item has moved in a list.
    fn identity(&self) -> [String; 4] {
        let without_index = |part: &str| part.split_once(']').map_or(part, |(_, rest)| rest).to_owned();
        let place = self.violation.path.split('[').map(without_index).collect();
        [self.subject.clone(), place, self.violation.message.clone(), self.value.clone()]
    }

    fn stops(&self, strictness: Strictness) -> bool {
        !self.is_inherited && (self.severity == Severity::Error || strictness == Strictness::Strict)
    }

    fn into_warning(self) -> Warning {
        let text = format!("{}: {}", self.subject, self.violation);
        let mut warning = match self.severity {
            Severity::Warning(reason) => Warning::new(reason, text),
            Severity::Error => {
                Warning::new("StoredFault", format!("{text} (it is stored like this already)"))
            }
        };
        warning.path = Some(self.violation.path);
        warning
    }
}

/// The findings in one or more objects.
#[derive(Debug, Default)]
#[must_use]
pub(crate) struct Review(pub(super) Vec<Finding>);

impl Review {
    /// Excuses the faults that the stored objects have too. `stored` is only asked if there are any.
    pub(crate) fn since(mut self, stored: impl FnOnce() -> Self) -> Self {
        if self.0.is_empty() {
            return self;
        }
        let mut counts = HashMap::<_, usize>::new();
        for finding in stored().0 {
            *counts.entry(finding.identity()).or_default() += 1;
        }
        for finding in &mut self.0 {
            if let Some(left @ 1..) = counts.get_mut(&finding.identity()) {
                *left -= 1;
                finding.is_inherited = true;
            }
        }
        self
    }

    /// Excuses every fault, as a copy changes nothing.
    pub(crate) fn excused(mut self) -> Self {
        for finding in &mut self.0 {
            finding.is_inherited = true;
        }
        self
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.0.iter().any(|finding| finding.stops(Strictness::Lenient))
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// The warnings, or an error with all that stops the write.
    pub(crate) fn conclude(self, strictness: Strictness) -> Result<Vec<Warning>> {
        let (stopping, others): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|finding| finding.stops(strictness));
        let subject = stopping.first().map(|first| first.subject.clone()).unwrap_or_default();
        let violation = |mut finding: Finding| {
            if finding.subject != subject {
                finding.violation.message = format!("{} (in {})", finding.violation.message, finding.subject);
            }
            finding.violation
        };
        Error::check(&subject, stopping.into_iter().map(violation).collect())?;
        Ok(others.into_iter().map(Finding::into_warning).collect())
    }

    /// The warnings alone.
    pub(super) fn warnings(mut self) -> Vec<Warning> {
        self.0.retain(|finding| finding.severity != Severity::Error);
        self.0.into_iter().map(Finding::into_warning).collect()
    }
}

impl Strictness {
    /// Passes on warnings that come from outside the rules, or refuses them.
    pub(crate) fn admit(self, warnings: Vec<Warning>) -> Result<Vec<Warning>> {
        if self == Self::Strict {
            let violation = |warning: &Warning| {
                Violation::new(
                    ViolationKind::Invalid,
                    warning.path.clone().unwrap_or_default(),
                    &warning.message,
                )
            };
            Error::check("the manifest", warnings.iter().map(violation).collect())?;
        }
        Ok(warnings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(faults: &[(&str, &str)]) -> Review {
        let finding = |(path, value): &(&str, &str)| {
            Finding::new(
                "Cluster a",
                Violation::new(ViolationKind::Invalid, *path, "is wrong"),
                Severity::Error,
                &(*value).into(),
            )
        };
        Review(faults.iter().map(finding).collect())
    }

    #[test]
    fn only_a_fault_that_is_new_stops_a_write() {
        for (new, passes) in [
            (&[("a[0].b", "x")][..], true),
            (&[("a[1].b", "x")], true),
            (&[("a[0].b", "y")], false),
            (&[("a[0].c", "x")], false),
            (&[("a[0].b", "x"), ("a[1].b", "x")], false),
        ] {
            let outcome = review(new).since(|| review(&[("a[0].b", "x")])).conclude(Strictness::Strict);
            assert_eq!(outcome.is_ok(), passes, "{new:?}");
        }
    }
}
