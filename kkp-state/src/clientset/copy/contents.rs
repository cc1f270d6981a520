//! All that a store has of a cluster, besides the Cluster itself.

use kkp_core::__private::api::concurrently;
use kkp_core::Result;
use kube::ResourceExt;
use kube::core::Selector;
use secrecy::SecretSlice;
use serde_json::Value;

use crate::clientset::store::Clientset;
use crate::model::{Cluster, InstanceGroup, Keyset};

pub(super) struct Contents {
    pub(super) groups: Vec<InstanceGroup>,
    pub(super) keysets: Vec<Keyset>,
    pub(super) secrets: Vec<(String, SecretSlice<u8>)>,
    pub(super) ssh_keys: Vec<String>,
    pub(super) addons: Vec<Value>,
}

impl Contents {
    /// Reads the places that this cluster's spec names, all at once.
    pub(super) async fn read(store: &Clientset, cluster: &Cluster) -> Result<Self> {
        let all = Selector::default();
        let groups = async { store.instance_groups(&cluster.name_any())?.list(&all).await?.into_complete() };
        let keysets = async { store.keys(cluster)?.list(&all).await?.into_complete() };
        let ssh_keys = async { store.ssh_credentials(cluster)?.list().await };
        let addons = async {
            match store.config_base(cluster)? {
                Some(_) => store.addons(cluster)?.list().await,
                None => Ok(Vec::new()),
            }
        };
        let (groups, keysets, secrets, ssh_keys, addons) =
            futures::try_join!(groups, keysets, read_secrets(store, cluster), ssh_keys, addons)?;
        let ssh_keys = ssh_keys.into_iter().map(|key| key.spec.public_key).collect();
        Ok(Self { groups, keysets, secrets, ssh_keys, addons })
    }
}

async fn read_secrets(store: &Clientset, cluster: &Cluster) -> Result<Vec<(String, SecretSlice<u8>)>> {
    let secrets = store.secrets(cluster)?;
    let ids = secrets.list().await?;
    let values = concurrently(store.concurrency(), ids.iter().map(|id| secrets.get(id)).collect()).await;
    ids.into_iter().zip(values).map(|(id, value)| Ok((id, value?))).collect()
}
