//! Which clusters of a store a call is for.

use kkp_core::__private::syntax::names;
use kkp_core::Result;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use super::collection::not_found;
use super::store::Clientset;
use crate::backend::listing::Listing;
use crate::model::Cluster;

/// One cluster, or a fleet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ClusterScope {
    /// The cluster with this name. Whatever is wrong with it fails the call.
    Named(String),
    /// The clusters whose labels match. One that fails is reported, and the others go on.
    Matching(Selector),
}

impl ClusterScope {
    /// The cluster with this name.
    pub fn named(name: impl Into<String>) -> Self {
        Self::Named(name.into())
    }

    /// Every cluster of the store.
    pub fn all() -> Self {
        Self::Matching(Selector::default())
    }

    pub(super) fn is_fleet(&self) -> bool {
        matches!(self, Self::Matching(_))
    }
}

impl Clientset {
    /// The clusters as they are stored, each with the name that it is kept under, and sorted by that.
    pub(super) async fn stored_clusters(&self, scope: &ClusterScope) -> Result<Listing<(String, Cluster)>> {
        let storage = self.cluster_storage();
        match scope {
            ClusterScope::Named(name) => {
                names::check_name("Cluster", name)?;
                let cluster =
                    storage.find(name).await?.ok_or_else(|| not_found::<Cluster>(name))?.into_object()?;
                Ok(Listing { items: vec![(name.clone(), cluster)], broken: Vec::new() })
            }
            ClusterScope::Matching(selector) => {
                let mut listing = storage.list(selector).await?;
                listing.items.retain(|(_, cluster)| selector.matches(cluster.labels()));
                listing.items.sort_by(|(a, _), (b, _)| a.cmp(b));
                Ok(listing)
            }
        }
    }
}
