//! How each item of a snapshot stands in the new store.

use std::collections::BTreeMap;

use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::contents::Contents;
use super::snapshot::ClusterSnapshot;
use crate::clientset::collection::Collection;
use crate::clientset::ssh;
use crate::clientset::store::Clientset;
use crate::model::{CLUSTER_LABEL, Cluster, Document, InstanceGroup, Keyset};
use crate::validation::UpdateOptions;

/// One thing to copy.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Cluster(&'a Cluster),
    Keyset(&'a Keyset),
    Secret { id: &'a str, value: &'a [u8] },
    SshKey(&'a str),
    Group(&'a InstanceGroup),
    Addons(&'a [Value]),
}

impl Item<'_> {
    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Cluster(_) => "Cluster",
            Self::Keyset(_) => "Keyset",
            Self::Secret { .. } => "Secret",
            Self::SshKey(_) => "SSHCredential",
            Self::Group(_) => "InstanceGroup",
            Self::Addons(_) => "Addons",
        }
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Cluster(cluster) => cluster.name_any(),
            Self::Keyset(keyset) => keyset.name_any(),
            Self::Secret { id, .. } => id.into(),
            Self::SshKey(key) => ssh::fingerprint(key).unwrap_or_default(),
            Self::Group(group) => group.name_any(),
            Self::Addons(_) => "default".into(),
        }
    }
}

/// The items in the order of writing. Keys come before groups: kOps makes new keys for a cluster that has
/// none, but does nothing with one that has no groups.
pub(super) fn items<'a>(cluster: Option<&'a Cluster>, contents: &'a Contents) -> Vec<Item<'a>> {
    let mut items: Vec<_> = cluster.map(Item::Cluster).into_iter().collect();
    items.extend(contents.keysets.iter().map(Item::Keyset));
    items
        .extend(contents.secrets.iter().map(|(id, value)| Item::Secret { id, value: value.expose_secret() }));
    items.extend(contents.ssh_keys.iter().map(|key| Item::SshKey(key)));
    items.extend(contents.groups.iter().map(Item::Group));
    items.extend((!contents.addons.is_empty()).then_some(Item::Addons(&contents.addons)));
    items
}

/// What the new store has under the cluster's name.
pub(super) struct Destination {
    pub(super) cluster: Option<Cluster>,
    pub(super) contents: Contents,
}

impl Destination {
    pub(super) async fn read(to: &Clientset, snapshot: &ClusterSnapshot) -> Result<Self> {
        let clusters = to.clusters(&UpdateOptions::new());
        let name = snapshot.cluster.name_any();
        let (cluster, contents) =
            futures::try_join!(clusters.find(&name), Contents::read(to, &snapshot.cluster))?;
        Ok(Self { cluster, contents })
    }

    /// The items that it lacks. It fails if it has anything that is different, or that the snapshot lacks.
    pub(super) async fn missing<'a>(
        &self,
        to: &Clientset,
        snapshot: &'a ClusterSnapshot,
    ) -> Result<Vec<Item<'a>>> {
        let key = |item: &Item<'_>| (item.kind(), item.name());
        let stored = items(self.cluster.as_ref(), &self.contents);
        let mut stored: BTreeMap<_, _> = stored.into_iter().map(|item| (key(&item), item)).collect();
        let mut missing = Vec::new();
        for wanted in items(Some(&snapshot.cluster), &snapshot.contents) {
            match stored.remove(&key(&wanted)) {
                None => missing.push(wanted),
                Some(present) if is_equal(to, &snapshot.cluster, wanted, present).await? => {}
                Some(_) => return Err(different(&format!("{} {}", wanted.kind(), wanted.name()))),
            }
        }
        match stored.into_keys().find(|(kind, _)| *kind != "Addons") {
            Some((kind, name)) => {
                Err(different(&format!("cluster of this name, with {kind} {name} besides")))
            }
            None => Ok(missing),
        }
    }
}

fn different(what: &str) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("the other store has a different {what}"))
}

async fn is_equal(to: &Clientset, cluster: &Cluster, wanted: Item<'_>, present: Item<'_>) -> Result<bool> {
    match (wanted, present) {
        (Item::Cluster(wanted), Item::Cluster(present)) => {
            would_stay(&to.clusters(&UpdateOptions::new()), wanted, present).await
        }
        (Item::Keyset(wanted), Item::Keyset(present)) => {
            would_stay(&to.keys(cluster)?.keysets, wanted, present).await
        }
        (Item::Group(wanted), Item::Group(present)) => {
            would_stay(&to.instance_groups(&cluster.name_any())?.groups, wanted, present).await
        }
        (Item::Secret { value: wanted, .. }, Item::Secret { value: present, .. }) => Ok(wanted == present),
        (Item::Addons(wanted), Item::Addons(present)) => Ok(wanted == present),
        // An SSH key is named by its content.
        _ => Ok(true),
    }
}

/// Whether writing `wanted` would leave `present` as it is. An API server may drop fields.
async fn would_stay<T: Document>(collection: &Collection<T>, wanted: &T, present: &T) -> Result<bool> {
    if has_same_content(wanted, present) {
        return Ok(true);
    }
    let kept = collection.storage.preview(&wanted.name_any(), present, wanted.clone()).await?;
    Ok(has_same_content(&kept, present))
}

/// Compares specs and labels, but not the cluster label, which a reader is given anyway.
fn has_same_content<T: Document>(a: &T, b: &T) -> bool {
    let own_labels = |object: &T| {
        let mut labels = object.labels().clone();
        labels.remove(CLUSTER_LABEL);
        labels
    };
    a.to_json()["spec"] == b.to_json()["spec"] && own_labels(a) == own_labels(b)
}
