//! Environment variables as a value, so that a caller decides which ones the SDK sees.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// A set of environment variables: the process's, or ones you make up. The default is empty.
///
/// ```
/// let environment = kkp_core::Environment::from_iter([("S3_REGION", "eu-central-1")]);
/// assert_eq!(environment.get("S3_REGION"), Some("eu-central-1"));
/// ```
#[derive(Clone, Default)]
pub struct Environment(Arc<BTreeMap<String, String>>);

impl Environment {
    /// The process's variables as they are now, without those that are not Unicode.
    pub fn process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// A variable's exact value.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(Arc::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
