//! The names of what passes read, and of the objects that a change wakes.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use kube::Resource;

/// Something besides the object itself that its passes read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dependency {
    pub(super) kind: Cow<'static, str>,
    pub(super) key: Key,
}

impl Dependency {
    /// An object of the kind `K`. A cluster-scoped one has no namespace.
    pub fn on<K: Resource<DynamicType = ()>>(namespace: Option<&str>, name: &str) -> Self {
        Self { kind: K::kind(&()), key: Key::new(namespace, name) }
    }

    /// Something that is no object, such as one part of one. A cache's [wake rule](crate::runtime::Cache::with_wake_rule) names it.
    pub fn custom(kind: &'static str, name: &str) -> Self {
        Self { kind: kind.into(), key: Key::new(None, name) }
    }
}

/// An object's namespace and name, in one shared allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key(Arc<str>);

impl Key {
    pub(super) fn new(namespace: Option<&str>, name: &str) -> Self {
        Self(format!("{}/{name}", namespace.unwrap_or_default()).into())
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        self.0.split_once('/').map(|(namespace, _)| namespace).filter(|namespace| !namespace.is_empty())
    }

    pub(super) fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_start_matches('/'))
    }
}

/// Which of a controller's objects need a pass.
#[derive(Clone, PartialEq)]
pub(super) enum Wakeup {
    Object(Key),
    DependentsOf(Dependency),
}
