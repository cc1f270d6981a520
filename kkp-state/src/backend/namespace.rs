//! The namespace of a cluster on the REST back end: its name with dashes for dots.
//!
//! So `a.b.example.com` and `a-b.example.com` map to one namespace, in which nothing says whose a
//! keyset is. Only one cluster may therefore live in each.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kkp_core::__private::api::call;
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::names;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::{Error, ErrorKind, Result};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::model::{Cluster, Document};

/// Names the cluster for which the SDK made the namespace, and with which it may remove it.
const MADE_FOR: &str = "kkp-sdk/made-for-cluster";

/// Which clusters a namespace holds.
pub(crate) struct Occupancy {
    /// Whether it holds the cluster that was asked for.
    pub(crate) has_cluster: bool,
    /// The name of another cluster in it.
    pub(crate) other_cluster: Option<String>,
}

impl Occupancy {
    /// The other cluster, if the one that was asked for is not there.
    pub(crate) fn foreign_owner(self) -> Option<String> {
        if self.has_cluster { None } else { self.other_cluster }
    }

    fn is_empty(&self) -> bool {
        !self.has_cluster && self.other_cluster.is_none()
    }
}

/// The namespace that a cluster's name maps to. Neither need exist.
#[derive(Clone)]
pub(crate) struct ClusterNamespace {
    pub(crate) client: Client,
    pub(crate) cluster: String,
    pub(crate) name: String,
}

impl ClusterNamespace {
    pub(crate) fn of(client: &Client, cluster: &str) -> Result<Self> {
        names::check_name("Cluster", cluster)?;
        let namespace = cluster.replace('.', "-");
        if !names::is_label(&namespace) {
            return Err(Error::invalid(format!(
                "the cluster name {cluster} has over 63 characters, too many for a namespace on the REST back end"
            )));
        }
        Ok(Self { client: client.clone(), cluster: cluster.into(), name: namespace })
    }

    pub(crate) fn api<K: Document>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// Lists the clusters in the namespace.
    pub(crate) async fn occupancy(&self) -> Result<Occupancy> {
        let listed = call(
            format!("list the kOps clusters in {}", self.name),
            self.api::<Cluster>().list_metadata(&ListParams::default()),
        )
        .await?;
        let names: Vec<_> = listed.items.iter().map(ResourceExt::name_any).collect();
        Ok(Occupancy {
            has_cluster: names.contains(&self.cluster),
            other_cluster: names.into_iter().find(|name| *name != self.cluster),
        })
    }

    /// Keeps a name that only maps here from reaching the objects of the cluster that lives here.
    pub(crate) async fn check_not_foreign(&self) -> Result<()> {
        match self.occupancy().await?.foreign_owner() {
            Some(other) => Err(Error::invalid(format!(
                "cluster {} does not exist, and its namespace belongs to {other}",
                self.cluster
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn shared_with(&self, other: &str) -> Error {
        Error::invalid(format!(
            "cluster {} would share the namespace {}, and its groups and keys, with {other}",
            self.cluster, self.name
        ))
    }

    fn desired(&self) -> Desired {
        let metadata = json!({"name": self.name, "annotations": {MADE_FOR: self.cluster}});
        Desired::from_json(ApiResource::erase::<Namespace>(&()), json!({"metadata": metadata})).create_only()
    }

    /// `None` also without the right to read namespaces, which kOps does not need.
    async fn read(&self) -> Result<Option<DynamicObject>> {
        match Ensurer::new(self.client.clone()).read(&self.desired()).await {
            Err(error) if error.http_status() == Some(403) => Ok(None),
            other => other,
        }
    }

    /// Creates the namespace if it is missing and `precondition` holds. It waits for one that is being deleted.
    pub(crate) async fn prepare(&self, precondition: impl Future<Output = Result<()>>) -> Result<()> {
        let ensurer = Ensurer::new(self.client.clone());
        let unless_forbidden = |outcome: Result<()>| {
            outcome.or_else(|error| if error.http_status() == Some(403) { Ok(()) } else { Err(error) })
        };
        for _ in 0..240 {
            match ensurer.read(&self.desired()).await {
                Ok(Some(namespace)) if namespace.metadata.deletion_timestamp.is_some() => {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                Ok(Some(_)) => return Ok(()),
                Ok(None) => {
                    precondition.await?;
                    return unless_forbidden(ensurer.converge(&self.desired(), None).await.map(drop));
                }
                // Without the right to read it, it may be there all the same.
                Err(error) => {
                    unless_forbidden(Err(error))?;
                    return unless_forbidden(ensurer.converge(&self.desired(), None).await.map(drop));
                }
            }
        }
        Err(Error::new(ErrorKind::Unavailable, format!("namespace {} is still being deleted", self.name)))
    }

    /// The namespace, if the SDK made it for this cluster and it is not being deleted yet.
    pub(crate) async fn own_namespace(&self) -> Result<Option<DynamicObject>> {
        let is_own = |namespace: &DynamicObject| namespace.annotations().get(MADE_FOR) == Some(&self.cluster);
        Ok(self
            .read()
            .await?
            .filter(|namespace| is_own(namespace) && namespace.metadata.deletion_timestamp.is_none()))
    }

    pub(crate) async fn remove_own_namespace(&self) -> Result<()> {
        let own = self.own_namespace().await?;
        let occupancy = self.occupancy().await?;
        if let Some(namespace) = own
            && occupancy.is_empty()
        {
            let ensurer = Ensurer::new(self.client.clone());
            found(ensurer.delete_stored(self.desired().resource(), &namespace).await)?;
        }
        Ok(())
    }
}
