//! The terms that describe a provider's credentials. A block is the JSON at `spec.cloud.<provider>`.

use serde_json::Value;

/// One way to log in to a provider.
pub(crate) struct Login {
    /// The Secret keys that belong to this login alone.
    pub(crate) keys: &'static [&'static str],
    /// The shared keys that it also needs.
    pub(crate) shared_keys: &'static [&'static str],
}

/// One credential: where it is in the Cluster, and where in the Secret.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// A JSON pointer into the provider's block.
    pub(crate) pointer: &'static str,
    /// The key in the Secret.
    pub(crate) key: &'static str,
    pub(crate) rule: Rule,
}

/// How a field moves between the Cluster and the Secret.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// The key is written even when empty, since pods name it.
    Always,
    /// The key is written only with a value.
    IfSet,
    /// The key is written if the object around the field exists.
    WithParent,
    /// The inline value counts only while the flag at this pointer is true.
    Flagged(&'static str),
    /// The value may be stored under this older key.
    Formerly(&'static str),
}

impl Field {
    /// The pointer as messages show it, such as `.csi.username`.
    pub(crate) fn path(&self) -> String {
        self.pointer.replace('/', ".")
    }

    /// The field's non-empty text in a block, whether it counts or not.
    pub(crate) fn text<'a>(&self, block: &'a Value) -> Option<&'a str> {
        block.pointer(self.pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn is_flagged_on(&self, block: &Value) -> bool {
        matches!(self.rule, Rule::Flagged(flag) if block.pointer(flag) == Some(&Value::Bool(true)))
    }

    /// The inline value that counts.
    pub(crate) fn inline<'a>(&self, block: &'a Value) -> Option<&'a str> {
        let is_switched_off = matches!(self.rule, Rule::Flagged(_)) && !self.is_flagged_on(block);
        if is_switched_off { None } else { self.text(block) }
    }

    pub(crate) fn has_parent(&self, block: &Value) -> bool {
        self.pointer
            .rsplit_once('/')
            .and_then(|(parent, _)| block.pointer(parent))
            .is_some_and(Value::is_object)
    }
}

pub(super) const fn field(pointer: &'static str, key: &'static str) -> Field {
    Field { pointer, key, rule: Rule::Always }
}
