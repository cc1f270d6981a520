//! The certificates in the keysets of one cluster or a fleet, and when they expire.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::concurrently;
use kkp_core::Result;
use kube::ResourceExt;
use kube::core::Selector;
use serde::Serialize;

use super::scope::ClusterScope;
use super::store::Clientset;
use crate::backend::listing::{Broken, Listing};
use crate::model::{Cluster, Keyset, KeysetItem};

/// The certificate of one item of a keyset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StoredCertificate {
    /// The cluster's name.
    pub cluster: String,
    /// The keyset's name.
    pub keyset: String,
    /// The item's ID.
    pub id: String,
    /// Such as `CN=kubernetes-ca`.
    pub subject: String,
    /// The end of its validity.
    pub expiry: Timestamp,
    /// Whether it is the item that signs.
    pub is_primary: bool,
    /// Whether it has not been distrusted.
    pub is_trusted: bool,
}

impl Clientset {
    /// The certificates in the clusters' keysets, the first to expire first. A cluster or keyset that cannot be
    /// read is among the broken entries.
    pub async fn list_certificates(&self, scope: &ClusterScope) -> Result<Listing<StoredCertificate>> {
        let Listing { items: clusters, broken } = self.stored_clusters(scope).await?;
        let reads = clusters.iter().map(|(_, cluster)| self.keysets_of(cluster)).collect();
        let mut listing = Listing { items: Vec::new(), broken };
        for ((cluster, _), keysets) in clusters.iter().zip(concurrently(self.clusters_at_once(), reads).await)
        {
            match keysets {
                Ok(keysets) => {
                    listing
                        .items
                        .extend(keysets.items.iter().flat_map(|keyset| certificates(cluster, keyset)));
                    let qualified =
                        |broken: Broken| Broken { name: format!("{cluster}/{}", broken.name), ..broken };
                    listing.broken.extend(keysets.broken.into_iter().map(qualified));
                }
                Err(error) if scope.is_fleet() => {
                    listing.broken.push(Broken { name: cluster.clone(), error });
                }
                Err(error) => return Err(error),
            }
        }
        listing.items.sort_by_key(|certificate| certificate.expiry);
        Ok(listing)
    }

    /// Like [`list_certificates`](Self::list_certificates), but only the trusted ones that have expired, or will
    /// within this time.
    pub async fn list_expiring_certificates(
        &self,
        scope: &ClusterScope,
        within: Duration,
    ) -> Result<Listing<StoredCertificate>> {
        let deadline = Timestamp::now().checked_add(within).unwrap_or(Timestamp::MAX);
        let mut listing = self.list_certificates(scope).await?;
        listing.items.retain(|certificate| certificate.is_trusted && certificate.expiry <= deadline);
        Ok(listing)
    }

    async fn keysets_of(&self, cluster: &Cluster) -> Result<Listing<Keyset>> {
        self.keys(cluster)?.list(&Selector::default()).await
    }
}

fn certificates(cluster: &str, keyset: &Keyset) -> Vec<StoredCertificate> {
    let primary = keyset.primary().map(|primary| &primary.id);
    let describe = |item: &KeysetItem| {
        Some(StoredCertificate {
            cluster: cluster.into(),
            keyset: keyset.name_any(),
            id: item.id.clone(),
            subject: item.subject()?,
            expiry: item.expiry()?,
            is_primary: primary == Some(&item.id),
            is_trusted: item.is_trusted(),
        })
    };
    keyset.spec.keys.iter().filter_map(describe).collect()
}
