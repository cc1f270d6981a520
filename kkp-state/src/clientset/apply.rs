//! Applies a whole manifest, once all of it has been checked.

use std::collections::{BTreeMap, BTreeSet};

use kkp_core::{Change, Error, Outcome, Report, Result};
use kube::ResourceExt;

use super::collection::{Collection, already_exists};
use super::manifest::Manifest;
use super::ssh;
use super::store::Clientset;
use crate::backend::namespace::ClusterNamespace;
use crate::backend::storage::Backend;
use crate::model::{CLUSTER_LABEL, Cluster, Document};
use crate::validation::UpdateOptions;

fn owner<T: Document>(object: &T) -> Result<&str> {
    let missing = || {
        Error::invalid(format!(
            "{} {} needs the label {CLUSTER_LABEL}, to name its cluster",
            T::kind(&()),
            object.name_any()
        ))
    };
    object.labels().get(CLUSTER_LABEL).map(String::as_str).ok_or_else(missing)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Create,
    Replace,
    Either,
}

impl Mode {
    async fn creates<T: Document>(self, collection: &Collection<T>, object: &T) -> Result<bool> {
        Ok(self == Self::Create
            || (self == Self::Either && collection.find(&object.name_any()).await?.is_none()))
    }
}

async fn dry_run<T: Document>(collection: &Collection<T>, object: &T, mode: Mode) -> Result<()> {
    if !mode.creates(collection, object).await? {
        return collection
            .rules
            .admit(object.clone(), Some(&collection.stored(&object.name_any()).await?))
            .await
            .map(drop);
    }
    collection.rules.admit(object.clone(), None).await?;
    collection
        .find(&object.name_any())
        .await?
        .map_or(Ok(()), |_| Err(already_exists::<T>(&object.name_any())))
}

async fn write<T: Document>(
    collection: &Collection<T>,
    object: &T,
    cluster: Option<&str>,
    mode: Mode,
) -> Result<Change> {
    let outcome = if mode.creates(collection, object).await? {
        collection.create(object).await.map(|_| Outcome::Created)?
    } else {
        let before = collection.stored(&object.name_any()).await?.resource_version();
        if collection.replace(object).await?.resource_version() == before {
            Outcome::Unchanged
        } else {
            Outcome::Updated
        }
    };
    Ok(Change::new(T::kind(&()), cluster, object.name_any(), outcome))
}

impl Clientset {
    /// Creates every object of a manifest, as `kops create -f` does. If any is invalid or exists
    /// already, nothing is written, and the error names all of them.
    ///
    /// In the report, the cluster's name stands in the place of a namespace.
    pub async fn create_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.apply(manifest, Mode::Create).await
    }

    /// Overwrites the stored objects with a manifest's, as `kops replace -f` does. If any is invalid or
    /// missing, nothing is written. Objects that the manifest does not have are left alone.
    pub async fn replace_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.apply(manifest, Mode::Replace).await
    }

    /// Creates the objects that are missing and overwrites the others, as `kops replace --force -f` does.
    /// This also finishes a [`create_manifest`](Self::create_manifest) that was interrupted.
    pub async fn apply_manifest(&self, manifest: &Manifest) -> Result<Report> {
        self.apply(manifest, Mode::Either).await
    }

    async fn apply(&self, manifest: &Manifest, mode: Mode) -> Result<Report> {
        let owners = self.check_manifest(manifest, mode).await?;
        let mut report = Report::new();
        let written = async {
            for cluster in &manifest.clusters {
                report.push(write(&self.clusters(&UpdateOptions::new()), cluster, None, mode).await?);
            }
            for group in &manifest.instance_groups {
                report.push(
                    write(&self.instance_groups(owner(group)?)?.groups, group, Some(owner(group)?), mode)
                        .await?,
                );
            }
            let outcome = if mode == Mode::Create { Outcome::Created } else { Outcome::Updated };
            for (credential, cluster) in manifest
                .ssh_credentials
                .iter()
                .filter_map(|credential| Some((credential, owners.get(owner(credential).ok()?)?)))
            {
                self.ssh_credentials(cluster)?.add(&credential.spec.public_key).await?;
                report.push(Change::new(
                    "SSHCredential",
                    Some(&cluster.name_any()),
                    "admin",
                    outcome.clone(),
                ));
            }
            if let ([cluster], false) = (&manifest.clusters[..], manifest.addons.is_empty()) {
                self.addons(cluster)?.replace(&manifest.addons).await?;
                report.push(Change::new("Addons", Some(&cluster.name_any()), "default", outcome));
            }
            Result::<()>::Ok(())
        };
        match written.await {
            Err(error) if !report.is_empty() => Err(error.with_context(format_args!(
                "stopped after the first {} of the manifest's objects",
                report.len()
            ))),
            outcome => outcome.map(|()| report),
        }
    }

    /// Returns the clusters that the manifest has or refers to.
    async fn check_manifest(&self, manifest: &Manifest, mode: Mode) -> Result<BTreeMap<String, Cluster>> {
        if *manifest == Manifest::default() {
            return Err(Error::invalid("the manifest has no objects"));
        }
        let (mut checks, mut owners, mut seen) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
        let mut once = |what: String| {
            if seen.insert(what.clone()) {
                Ok(())
            } else {
                Err(Error::invalid(format!("the manifest has {what} twice")))
            }
        };
        for cluster in &manifest.clusters {
            let name = cluster.name_any();
            checks.extend([
                once(format!("Cluster {name}")),
                dry_run(&self.clusters(&UpdateOptions::new()), cluster, mode).await,
            ]);
            if let (Backend::Rest(client), true) =
                (&self.backend, mode != Mode::Replace && checks.iter().all(Result::is_ok))
            {
                let namespace = ClusterNamespace::of(client, &name)?;
                checks.push(once(format!("clusters for the namespace {}", namespace.name)));
                checks.push(match namespace.occupancy().await? {
                    (false, Some(other)) => Err(namespace.shared_with(&other)),
                    _ => Ok(()),
                });
            }
            owners.insert(name, cluster.clone());
        }
        let labelled =
            manifest.instance_groups.iter().map(owner).chain(manifest.ssh_credentials.iter().map(owner));
        for name in labelled.flatten().collect::<BTreeSet<_>>() {
            if !owners.contains_key(name) {
                checks.push(
                    self.get_cluster(name).await.map(|cluster| drop(owners.insert(name.into(), cluster))),
                );
            }
        }
        for group in &manifest.instance_groups {
            let check = async {
                group.check_types()?;
                once(format!("InstanceGroup {}/{}", owner(group)?, group.name_any()))?;
                dry_run(&self.instance_groups(owner(group)?)?.groups, group, mode).await
            };
            checks.push(check.await);
        }
        for credential in &manifest.ssh_credentials {
            checks.push(owner(credential).and_then(|name| {
                ssh::parse(credential.spec.public_key.as_bytes())?;
                if matches!(self.backend, Backend::Rest(_)) {
                    once(format!("the one SSH key that the REST back end holds for {name}"))?;
                }
                owners.get(name).map_or(Ok(()), |cluster| self.ssh_credentials(cluster)?.durability.check())
            }));
        }
        checks.push(match &manifest.clusters[..] {
            _ if manifest.addons.is_empty() => Ok(()),
            [cluster] => self.addons(cluster).and_then(|addons| addons.check(&manifest.addons)),
            _ => Err(Error::invalid(
                "objects that are not kOps' are addons, and need exactly one Cluster in the same manifest",
            )),
        });
        combined(checks.into_iter().filter_map(Result::err).collect()).map(|()| owners)
    }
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
