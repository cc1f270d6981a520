//! What a clientset does with the warnings of a write.

use std::sync::Arc;

use kkp_core::Warning;

use crate::validation::Strictness;

#[derive(Clone)]
pub(super) struct WarningPolicy {
    pub(super) strictness: Strictness,
    pub(super) handler: Arc<dyn Fn(&Warning) + Send + Sync>,
}

impl Default for WarningPolicy {
    fn default() -> Self {
        Self { strictness: Strictness::Lenient, handler: Arc::new(|warning| tracing::warn!("{warning}")) }
    }
}

impl WarningPolicy {
    pub(super) fn announce(&self, warnings: &[Warning]) {
        warnings.iter().for_each(&*self.handler);
    }
}
