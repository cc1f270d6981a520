//! Finds everything that is wrong with a manifest, without writing.

use std::collections::{BTreeMap, BTreeSet};

use kkp_core::{Error, Result};
use kube::ResourceExt;

use super::mode::{Mode, cluster_of};
use crate::backend::namespace::ClusterNamespace;
use crate::backend::storage::Backend;
use crate::clientset::collection::{Collection, already_exists};
use crate::clientset::manifest::Manifest;
use crate::clientset::ssh;
use crate::clientset::store::Clientset;
use crate::model::{Cluster, Document, InstanceGroup, SshCredential};
use crate::validation::UpdateOptions;

/// Returns the clusters that the manifest has or refers to, by name.
pub(super) async fn check_manifest(
    store: &Clientset,
    manifest: &Manifest,
    mode: Mode,
) -> Result<BTreeMap<String, Cluster>> {
    if *manifest == Manifest::default() {
        return Err(Error::invalid("the manifest has no objects"));
    }
    let mut checker = Checker { store, mode, clusters: BTreeMap::new(), seen: BTreeSet::new() };
    let mut errors = Vec::new();
    for cluster in &manifest.clusters {
        let name = cluster.name_any();
        errors.extend(checker.only_once(&format!("Cluster {name}")).err());
        errors.extend(dry_run(&store.clusters(&UpdateOptions::new()), cluster, mode).await.err());
        if let Backend::Rest(client) = &store.backend
            && mode != Mode::Replace
            && errors.is_empty()
        {
            let namespace = ClusterNamespace::of(client, &name)?;
            errors.extend(checker.only_once(&format!("clusters for the namespace {}", namespace.name)).err());
            if let Some(other) = namespace.occupancy().await?.foreign_owner() {
                errors.push(namespace.shared_with(&other));
            }
        }
        checker.clusters.insert(name, cluster.clone());
    }
    for name in labelled_clusters(manifest) {
        errors.extend(checker.load_cluster(name).await.err());
    }
    for group in &manifest.instance_groups {
        errors.extend(checker.check_group(group).await.err());
    }
    for credential in &manifest.ssh_credentials {
        errors.extend(checker.check_ssh_credential(credential).err());
    }
    errors.extend(check_addons(store, manifest).err());
    combined(errors)?;
    Ok(checker.clusters)
}

/// What the checks of one manifest's objects share.
struct Checker<'a> {
    store: &'a Clientset,
    mode: Mode,
    clusters: BTreeMap<String, Cluster>,
    /// Descriptions of the things that a manifest may have only once.
    seen: BTreeSet<String>,
}

impl Checker<'_> {
    /// Notes a thing, and fails if it was noted before.
    fn only_once(&mut self, what: &str) -> Result<()> {
        if self.seen.insert(what.into()) {
            Ok(())
        } else {
            Err(Error::invalid(format!("the manifest has {what} twice")))
        }
    }

    /// Reads a cluster from the store, unless the manifest has it.
    async fn load_cluster(&mut self, name: &str) -> Result<()> {
        if !self.clusters.contains_key(name) {
            let cluster = self.store.get_cluster(name).await?;
            self.clusters.insert(name.into(), cluster);
        }
        Ok(())
    }

    async fn check_group(&mut self, group: &InstanceGroup) -> Result<()> {
        group.check_types()?;
        let cluster = cluster_of(group)?;
        self.only_once(&format!("InstanceGroup {cluster}/{}", group.name_any()))?;
        dry_run(&self.store.instance_groups(cluster)?.groups, group, self.mode).await
    }

    fn check_ssh_credential(&mut self, credential: &SshCredential) -> Result<()> {
        let name = cluster_of(credential)?;
        ssh::parse(credential.spec.public_key.as_bytes())?;
        if matches!(self.store.backend, Backend::Rest(_)) {
            self.only_once(&format!("the one SSH key that the REST back end holds for {name}"))?;
        }
        match self.clusters.get(name) {
            Some(cluster) => self.store.ssh_credentials(cluster)?.durability.check(),
            // Loading the cluster has failed, and that is reported.
            None => Ok(()),
        }
    }
}

/// The clusters that the manifest's groups and SSH keys name.
fn labelled_clusters(manifest: &Manifest) -> BTreeSet<&str> {
    let of_groups = manifest.instance_groups.iter().map(cluster_of);
    let of_keys = manifest.ssh_credentials.iter().map(cluster_of);
    of_groups.chain(of_keys).filter_map(Result::ok).collect()
}

fn check_addons(store: &Clientset, manifest: &Manifest) -> Result<()> {
    if manifest.addons.is_empty() {
        return Ok(());
    }
    let [cluster] = &manifest.clusters[..] else {
        return Err(Error::invalid(
            "objects that are not kOps' are addons, and need exactly one Cluster in the same manifest",
        ));
    };
    store.addons(cluster)?.check(&manifest.addons)
}

/// Fails where writing the object would.
async fn dry_run<T: Document>(collection: &Collection<T>, object: &T, mode: Mode) -> Result<()> {
    let name = object.name_any();
    if mode.creates(collection, object).await? {
        collection.rules.admit(object.clone(), None).await?;
        if collection.find(&name).await?.is_some() {
            return Err(already_exists::<T>(&name));
        }
    } else {
        let old = collection.stored(&name).await?;
        collection.rules.admit(object.clone(), Some(&old)).await?;
    }
    Ok(())
}

/// The first error's kind, with every distinct message.
fn combined(mut errors: Vec<Error>) -> Result<()> {
    let mut seen = BTreeSet::new();
    errors.retain(|error| seen.insert(error.to_string()));
    match &errors[..] {
        [first, _, ..] => {
            let lines: Vec<_> = errors.iter().map(|error| format!("{error:#}")).collect();
            Err(Error::new(first.kind(), format!("nothing was written:\n- {}", lines.join("\n- "))))
        }
        _ => errors.pop().map_or(Ok(()), Err),
    }
}
