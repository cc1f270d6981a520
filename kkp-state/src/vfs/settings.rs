//! The settings that a context hands to its paths and back ends.

use std::time::Duration;

use kkp_core::__private::syntax::yaml::Limits;
use kkp_core::Environment;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) environment: Environment,
    pub(crate) instance_metadata: bool,
    pub(crate) unconditional_writes: bool,
    pub(crate) limits: Limits,
    pub(crate) timeout: Duration,
    pub(crate) concurrency: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            environment: Environment::default(),
            instance_metadata: false,
            unconditional_writes: false,
            limits: Limits::of_size(32 << 20),
            timeout: Duration::from_secs(60),
            concurrency: 64,
        }
    }
}
