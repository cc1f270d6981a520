//! Infra clients, shared by the Clusters that have the same kubeconfig and dropped with the last of them.

use std::collections::HashMap;
use std::sync::Mutex;

use kkp_core::__private::sync::lock;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::client::InfraClient;

type Fingerprint = [u8; 32];

#[derive(Default)]
pub(crate) struct ClientCache(Mutex<State>);

#[derive(Default)]
struct State {
    by_cluster: HashMap<String, Fingerprint>,
    clients: HashMap<Fingerprint, InfraClient>,
}

fn fingerprint(kubeconfig: &SecretString) -> Fingerprint {
    Sha256::digest(kubeconfig.expose_secret()).into()
}

impl ClientCache {
    pub(crate) fn get(&self, kubeconfig: &SecretString) -> Option<InfraClient> {
        lock(&self.0).clients.get(&fingerprint(kubeconfig)).cloned()
    }

    pub(crate) fn keep(&self, cluster: &str, kubeconfig: &SecretString, client: InfraClient) -> InfraClient {
        let fingerprint = fingerprint(kubeconfig);
        let mut state = lock(&self.0);
        let client = state.clients.entry(fingerprint).or_insert(client).clone();
        let previous = state.by_cluster.insert(cluster.into(), fingerprint);
        state.release(previous.filter(|previous| *previous != fingerprint));
        client
    }

    pub(crate) fn forget(&self, cluster: &str) {
        let mut state = lock(&self.0);
        let previous = state.by_cluster.remove(cluster);
        state.release(previous);
    }

    pub(crate) fn forget_if_rotated(&self, cluster: &str, kubeconfig: &SecretString) {
        if lock(&self.0).by_cluster.get(cluster).is_some_and(|kept| *kept != fingerprint(kubeconfig)) {
            self.forget(cluster);
        }
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.0).clients.len()
    }
}

impl State {
    fn release(&mut self, fingerprint: Option<Fingerprint>) {
        if let Some(unused) = fingerprint.filter(|old| !self.by_cluster.values().any(|used| used == old)) {
            self.clients.remove(&unused);
        }
    }
}
