//! One client and one set of watches for each kubeconfig, dropped with the last object that uses them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use kkp_core::__private::sync::lock;
use kkp_core::Result;
use kkp_core::kubeconfig::{Connection, KubeconfigLoader};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::client::InfraClient;
use super::watches::Watches;

type Fingerprint = [u8; 32];

pub(super) fn fingerprint(kubeconfig: &SecretString) -> Fingerprint {
    Sha256::digest(kubeconfig.expose_secret()).into()
}

/// An infra cluster, as one kubeconfig may see it.
pub(crate) struct Infra {
    pub(crate) client: InfraClient,
    pub(super) watches: Arc<Watches>,
    pub(super) fingerprint: Fingerprint,
}

pub(crate) struct InfraClients {
    pub(crate) loader: KubeconfigLoader,
    pub(crate) timeout: Duration,
    by_kubeconfig: Mutex<HashMap<Fingerprint, Weak<Infra>>>,
}

impl InfraClients {
    pub(crate) fn new(loader: KubeconfigLoader, timeout: Duration) -> Arc<Self> {
        Arc::new(Self { loader, timeout, by_kubeconfig: Mutex::default() })
    }

    pub(crate) fn load(&self, kubeconfig: &SecretString) -> Result<Connection> {
        self.loader.load(kubeconfig.expose_secret())
    }

    /// This makes no request.
    pub(crate) async fn connect(&self, kubeconfig: &SecretString) -> Result<Arc<Infra>> {
        let fingerprint = fingerprint(kubeconfig);
        if let Some(known) = lock(&self.by_kubeconfig).get(&fingerprint).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let client = InfraClient::new(self.load(kubeconfig)?).await?.with_timeout(self.timeout);
        let mut by_kubeconfig = lock(&self.by_kubeconfig);
        if let Some(made_meanwhile) = by_kubeconfig.get(&fingerprint).and_then(Weak::upgrade) {
            return Ok(made_meanwhile);
        }
        if by_kubeconfig.len() == by_kubeconfig.capacity() {
            by_kubeconfig.retain(|_, infra| infra.strong_count() > 0);
        }
        let infra = Arc::new(Infra { watches: Watches::new(client.client().clone()), client, fingerprint });
        by_kubeconfig.insert(fingerprint, Arc::downgrade(&infra));
        Ok(infra)
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.by_kubeconfig).values().filter(|infra| infra.strong_count() > 0).count()
    }
}
