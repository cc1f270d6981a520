//! kOps' objects as custom resources.

use async_trait::async_trait;
use kkp_core::__private::api::{call, for_each_listed};
use kkp_core::__private::error::found;
use kkp_core::__private::syntax::names;
use kkp_core::{ErrorKind, Recovery, Result};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};

use super::listing::Listing;
use super::namespace::ClusterNamespace;
use super::storage::{Found, Storage, well_typed};
use super::{crd_form, rest_marks};
use crate::model::{Cluster, Document};

/// The objects in one cluster's namespace.
pub(crate) struct RestStorage {
    pub(crate) namespace: ClusterNamespace,
}

async fn list<T: Document>(api: &Api<T>, selector: &Selector) -> Result<Listing<(String, T)>> {
    let mut listing = Listing::default();
    let mut params = ListParams::default();
    if !selector.selects_all() {
        params = params.labels_from(selector);
    }
    let each = |object: T| {
        listing.push(object.name_any(), well_typed(object).map(|object| Some((object.name_any(), object))))
    };
    for_each_listed(&format!("list kOps' {}", T::plural(&())), api, params, each).await?;
    Ok(listing)
}

impl RestStorage {
    pub(crate) fn new(client: &Client, cluster: &str) -> Result<Self> {
        Ok(Self { namespace: ClusterNamespace::of(client, cluster)? })
    }

    fn action<T: Document>(&self, verb: &str, name: &str) -> Result<String> {
        names::check_name(&T::kind(&()), name)?;
        Ok(format!("{verb} {} {}/{name}", T::kind(&()), self.namespace.name))
    }

    /// The object for the server, which owns the rest of the metadata.
    fn request_body<T: Document>(&self, name: &str, object: &T, old: Option<&T>) -> T {
        let old = old.map(|old| old.meta().clone()).unwrap_or_default();
        let mut json = object.encode();
        crd_form::adapt(&mut json, T::FIELDS);
        let mut sent = T::from_json(json);
        let metadata = sent.meta_mut();
        metadata.name = Some(name.into());
        metadata.namespace = Some(self.namespace.name.clone());
        metadata.resource_version = old.resource_version;
        metadata.uid = old.uid;
        metadata.managed_fields = old.managed_fields;
        metadata.generation = old.generation;
        metadata.creation_timestamp = old.creation_timestamp;
        // A manifest has none of these, and must not drop those of other controllers.
        metadata.finalizers = metadata.finalizers.take().or(old.finalizers);
        metadata.owner_references = metadata.owner_references.take().or(old.owner_references);
        sent
    }

    async fn read<T: Document>(&self, name: &str) -> Result<Option<T>> {
        found(call(self.action::<T>("read", name)?, self.namespace.api().get(name)).await)
    }

    pub(super) async fn delete<T: Document>(&self, name: &str) -> Result<()> {
        let action = self.action::<T>("delete", name)?;
        let api = self.namespace.api::<T>();
        found(call(action, api.delete(name, &DeleteParams::default())).await)?;
        Ok(())
    }

    pub(super) async fn put<T: Document>(&self, name: &str, old: Option<&T>, new: &T) -> Result<T> {
        let mut sent = self.request_body(name, new, old);
        if old == Some(&sent) {
            return Ok(sent);
        }
        let writes = rest_marks::read(sent.meta()).with_new_write()?;
        rest_marks::write(sent.meta_mut(), &writes);

        let api = self.namespace.api::<T>();
        let params = PostParams::default();
        let outcome = match old {
            Some(_) => call(self.action::<T>("update", name)?, api.replace(name, &params, &sent)).await,
            None => call(self.action::<T>("create", name)?, api.create(&params, &sent)).await,
        };
        let stored = match outcome {
            // The caller's client may have repeated the request, and met its own first attempt.
            Err(conflict) if conflict.recovery() == Recovery::Reread => {
                let is_own = |present: &T| rest_marks::read(present.meta()).writes_since(&writes).is_some();
                return self.read(name).await?.filter(is_own).ok_or(conflict);
            }
            outcome => outcome?,
        };
        let dropped = pruned_fields(&sent.to_json()["spec"], &stored.to_json()["spec"], "spec");
        if !dropped.is_empty() {
            tracing::warn!(
                "the CRD does not know, and has dropped from {} {name}: {}",
                T::kind(&()),
                dropped.join(", ")
            );
        }
        Ok(stored)
    }
}

/// The paths in `sent` that `stored` lacks.
pub(crate) fn pruned_fields(sent: &serde_json::Value, stored: &serde_json::Value, path: &str) -> Vec<String> {
    use serde_json::Value::{Array, Null, Object};
    match (sent, stored) {
        (Null, _) => Vec::new(),
        (_, Null) => vec![path.into()],
        (Object(fields), _) => fields
            .iter()
            .flat_map(|(key, value)| pruned_fields(value, &stored[key], &format!("{path}.{key}")))
            .collect(),
        (Array(items), _) => items
            .iter()
            .enumerate()
            .flat_map(|(index, value)| pruned_fields(value, &stored[index], &format!("{path}[{index}]")))
            .collect(),
        _ => Vec::new(),
    }
}

#[async_trait]
impl<T: Document> Storage<T> for RestStorage {
    fn outgoing(&self, old: Option<&T>, new: &T) -> T {
        self.request_body(&new.name_any(), new, old)
    }

    async fn find(&self, name: &str) -> Result<Option<Found<T>>> {
        let ((), object) = futures::try_join!(self.namespace.check_not_foreign(), self.read(name))?;
        Ok(object.map(Found::Object))
    }

    async fn list(&self, selector: &Selector) -> Result<Listing<(String, T)>> {
        let api = self.namespace.api();
        let ((), listing) = futures::try_join!(self.namespace.check_not_foreign(), list(&api, selector))?;
        Ok(listing)
    }

    async fn create(&self, name: &str, object: &T) -> Result<T> {
        self.namespace.check_not_foreign().await?;
        self.put(name, None, object).await
    }

    async fn update(&self, name: &str, old: &T, new: &T) -> Result<T> {
        self.put(name, Some(old), new).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.namespace.check_not_foreign().await?;
        self.delete::<T>(name).await
    }

    async fn preview(&self, name: &str, old: &T, new: T) -> Result<T> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        call(
            self.action::<T>("compare", name)?,
            self.namespace.api().replace(name, &params, &self.request_body(name, &new, Some(old))),
        )
        .await
    }
}

/// The clusters, each in its own namespace.
pub(crate) struct RestClusters(pub(crate) Client);

impl RestClusters {
    fn storage(&self, name: &str) -> Result<RestStorage> {
        RestStorage::new(&self.0, name)
    }

    /// Asks whether the server would take a cluster whose namespace does not exist yet, so that a refusal
    /// leaves none behind. A dry run needs some namespace, and whoever has rights in a new one has them in all.
    async fn rehearse(&self, mut cluster: Cluster) -> Result<()> {
        const ANY_NAMESPACE: &str = "kube-system";
        cluster.metadata.namespace = Some(ANY_NAMESPACE.into());
        let api = Api::<Cluster>::namespaced(self.0.clone(), ANY_NAMESPACE);
        let params = PostParams { dry_run: true, ..PostParams::default() };
        match call(format!("create {}", cluster.subject()), api.create(&params, &cluster)).await {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Storage<Cluster> for RestClusters {
    async fn find(&self, name: &str) -> Result<Option<Found<Cluster>>> {
        Ok(self.storage(name)?.read(name).await?.map(Found::Object))
    }

    fn outgoing(&self, old: Option<&Cluster>, new: &Cluster) -> Cluster {
        self.storage(&new.name_any()).map_or_else(|_| new.clone(), |storage| storage.outgoing(old, new))
    }

    async fn list(&self, selector: &Selector) -> Result<Listing<(String, Cluster)>> {
        list(&Api::all(self.0.clone()), selector).await
    }

    async fn create(&self, name: &str, cluster: &Cluster) -> Result<Cluster> {
        let storage = self.storage(name)?;
        if let Some(other) = storage.namespace.occupancy().await?.foreign_owner() {
            return Err(storage.namespace.shared_with(&other));
        }
        storage.namespace.prepare(Box::pin(self.rehearse(storage.outgoing(None, cluster)))).await?;
        let created = storage.put(name, None, cluster).await?;
        // Of two that race, the later one sees the earlier, so they never both stay.
        if let Some(other) = storage.namespace.occupancy().await?.other_cluster {
            storage.delete::<Cluster>(name).await?;
            return Err(storage.namespace.shared_with(&other));
        }
        Ok(created)
    }

    async fn update(&self, name: &str, old: &Cluster, new: &Cluster) -> Result<Cluster> {
        self.storage(name)?.put(name, Some(old), new).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.storage(name)?.delete::<Cluster>(name).await
    }

    async fn preview(&self, name: &str, old: &Cluster, new: Cluster) -> Result<Cluster> {
        self.storage(name)?.preview(name, old, new).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn pruned_fields_are_those_that_the_server_dropped() {
        for (sent, stored, expected) in [
            (json!({"a": 1}), json!({"a": 2, "added": 3}), vec![]),
            (json!({"a": null}), json!({}), vec![]),
            (json!({"a": {"b": 1, "c": 2}}), json!({"a": {"b": 1}}), vec!["spec.a.c"]),
            (json!({"a": {"b": 1}}), json!({}), vec!["spec.a"]),
            (json!({"a": [{"b": 1}, {"c": 2}]}), json!({"a": [{"b": 1}, {}]}), vec!["spec.a[1].c"]),
        ] {
            assert_eq!(pruned_fields(&sent, &stored, "spec"), expected, "{sent}");
        }
    }
}
