//! What the provider's setters set.

use std::sync::Arc;
use std::time::Duration;

use kkp_core::Cluster;
use kkp_core::kubeconfig::Connection;

pub(super) type CsiServerChoice = Arc<dyn Fn(&Cluster) -> Option<Connection> + Send + Sync>;

/// How much the provider does for the CSI driver, beyond its account and rights.
#[derive(Clone, Copy)]
pub(super) struct CsiDuties {
    pub(super) token: bool,
    pub(super) secret: bool,
}

pub(super) struct Settings {
    pub(super) vmi_presets: bool,
    pub(super) isolate_ingress: bool,
    pub(super) csi: CsiDuties,
    pub(super) csi_server: CsiServerChoice,
    pub(super) token_max_age: Option<Duration>,
    pub(super) token_overlap: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            vmi_presets: false,
            isolate_ingress: false,
            csi: CsiDuties { token: true, secret: true },
            csi_server: Arc::new(|_| None),
            token_max_age: None,
            token_overlap: Duration::from_secs(300),
        }
    }
}

impl CsiDuties {
    pub(super) fn publishes(self) -> bool {
        self.token && self.secret
    }
}
