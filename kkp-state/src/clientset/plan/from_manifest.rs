//! Plans a manifest against the store, and finds everything that is wrong with it.

use std::collections::{BTreeMap, BTreeSet};

use kkp_core::__private::api::concurrently;
use kkp_core::{Outcome, Result};
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::Value;

use super::options::{Mode, PlanOptions};
use super::prune;
use super::steps::{Action, Plan, Step, Write};
use crate::backend::namespace::ClusterNamespace;
use crate::backend::storage::{Backend, Found};
use crate::clientset::addons::StoredAddons;
use crate::clientset::collection::{Collection, Prior, already_exists, not_found};
use crate::clientset::manifest::Manifest;
use crate::clientset::manifest_rules::{Errors, Section, twice};
use crate::clientset::ssh;
use crate::clientset::store::Clientset;
use crate::model::{Cluster, Document, InstanceGroup};
use crate::validation::{UpdateOptions, review_groups_in};
use crate::vfs::Condition;

/// A cluster's stored groups, by name.
type StoredGroups = BTreeMap<String, Found<InstanceGroup>>;

impl Clientset {
    /// Works out what writing a manifest would change. This only reads.
    ///
    /// If anything in it is invalid, or missing from the store, the error names all of it.
    pub async fn plan_manifest(&self, manifest: &Manifest, options: &PlanOptions) -> Result<Plan> {
        let mut errors = Errors::default();
        let sections = manifest.sections(&mut errors);
        errors.note(self.check_namespaces_differ(manifest));
        let warnings = errors.note(self.warnings.strictness.admit(manifest.syntax_warnings.clone()));

        let plan_section = async |name: &String, section: &Section<'_>| {
            let mut planner = Planner {
                store: self,
                options,
                cluster: name.clone(),
                plan: Plan::default(),
                errors: Errors::default(),
            };
            let outcome = planner.section(section, &manifest.addons).await;
            planner.errors.note(outcome);
            planner
        };
        let planning = sections.iter().map(|(name, section)| plan_section(name, section)).collect();
        let mut plan = Plan { steps: Vec::new(), warnings: warnings.unwrap_or_default() };
        for planner in concurrently(self.clusters_at_once(), planning).await {
            plan.append(planner.plan);
            errors.0.extend(planner.errors.0);
        }
        errors.finish("nothing was written").map(|()| plan)
    }

    fn check_namespaces_differ(&self, manifest: &Manifest) -> Result<()> {
        let Backend::Rest(client) = &self.backend else { return Ok(()) };
        let names: BTreeSet<_> = manifest.clusters.iter().map(ResourceExt::name_any).collect();
        let mut seen = BTreeSet::new();
        let mut namespaces = names.iter().filter_map(|name| ClusterNamespace::of(client, name).ok());
        namespaces
            .find(|namespace| !seen.insert(namespace.name.clone()))
            .map_or(Ok(()), |shared| Err(twice(format_args!("clusters for the namespace {}", shared.name))))
    }
}

/// Plans the objects of one cluster. It goes on past an invalid one, so that all faults are found.
struct Planner<'a> {
    store: &'a Clientset,
    options: &'a PlanOptions,
    cluster: String,
    plan: Plan,
    errors: Errors,
}

impl Planner<'_> {
    async fn section(&mut self, section: &Section<'_>, addons: &[Value]) -> Result<()> {
        let clusters = self.store.clusters(&UpdateOptions::new());
        if let Some(invalid) = section.cluster.filter(|_| self.store.folder(&self.cluster).is_err()) {
            return invalid.validate();
        }
        let groups = self.store.instance_groups(&self.cluster)?.groups;
        let (found, mut stored_groups) =
            futures::try_join!(clusters.storage.find(&self.cluster), self.read_groups(&groups, section))?;

        let old = Prior::of(found.as_ref()).stored().cloned();
        let cluster = match section.cluster {
            Some(wanted) => self.plan_cluster(&clusters, found, wanted.clone()).await?,
            None => found.ok_or_else(|| not_found::<Cluster>(&self.cluster))?.into_object()?,
        };
        self.compare(section, old.as_ref(), &cluster, &stored_groups);
        for group in &section.groups {
            let outcome = self
                .plan_object(
                    &groups,
                    stored_groups.remove(&group.name_any()),
                    (*group).clone(),
                    Action::Group,
                )
                .await;
            self.errors.note(outcome);
        }
        if !self.errors.0.is_empty() {
            return Ok(());
        }
        self.plan_ssh_keys(&cluster, section).await?;
        if section.cluster.is_some() && !addons.is_empty() {
            self.plan_addons(&cluster, addons).await?;
        }
        if self.prunes(section) {
            self.plan_pruning(&cluster, section, stored_groups);
        }
        Ok(())
    }

    fn prunes(&self, section: &Section<'_>) -> bool {
        self.options.prunes && (section.cluster.is_some() || !section.groups.is_empty())
    }

    /// All groups if the cluster is compared with them or they are pruned, and otherwise just the manifest's.
    async fn read_groups(
        &self,
        groups: &Collection<InstanceGroup>,
        section: &Section<'_>,
    ) -> Result<StoredGroups> {
        let mut stored = StoredGroups::new();
        let mut unread: Vec<_> =
            section.groups.iter().map(|group| group.name_any()).filter(|name| !name.is_empty()).collect();
        if section.cluster.is_some() || self.prunes(section) {
            let listing = groups.storage.list(&Selector::default()).await?;
            stored.extend(listing.items.into_iter().map(|(name, group)| (name, Found::Object(group))));
            unread.retain(|name| listing.broken.iter().any(|broken| broken.name == *name));
            for broken in listing.broken {
                stored.insert(
                    broken.name,
                    Found::Garbled { stand_in: InstanceGroup::default(), error: broken.error },
                );
            }
        }
        let reads = unread.iter().map(|name| groups.storage.find(name)).collect();
        for (name, found) in unread.iter().zip(concurrently(self.store.concurrency(), reads).await) {
            stored.remove(name);
            stored.extend(found?.map(|found| (name.clone(), found)));
        }
        Ok(stored)
    }

    /// Returns the cluster as it will be.
    async fn plan_cluster(
        &mut self,
        clusters: &Collection<Cluster>,
        found: Option<Found<Cluster>>,
        mut new: Cluster,
    ) -> Result<Cluster> {
        match &found {
            None => {
                let filled_in = self.errors.note(self.store.warnings.strictness.admit(new.fill_in_ranges()));
                self.plan.warnings.extend(filled_in.unwrap_or_default());
                self.check_namespace_is_free().await?;
            }
            Some(found) if self.options.mode == Mode::CreateOrReplace => {
                keep_filled_in_ranges(found.object(), &mut new);
            }
            Some(_) => {}
        }
        let outcome = self.plan_object(clusters, found, new.clone(), Action::Cluster).await;
        self.errors.note(outcome);
        Ok(new)
    }

    async fn check_namespace_is_free(&self) -> Result<()> {
        let Backend::Rest(client) = &self.store.backend else { return Ok(()) };
        let namespace = ClusterNamespace::of(client, &self.cluster)?;
        namespace
            .occupancy()
            .await?
            .foreign_owner()
            .map_or(Ok(()), |other| Err(namespace.shared_with(&other)))
    }

    async fn plan_object<T: Document>(
        &mut self,
        collection: &Collection<T>,
        found: Option<Found<T>>,
        mut new: T,
        action: fn(Box<Write<T>>) -> Action,
    ) -> Result<()> {
        match (self.options.mode, &found) {
            (Mode::Create, Some(_)) => return Err(already_exists::<T>(&new.name_any())),
            (Mode::Replace, None) => return Err(not_found::<T>(&new.name_any())),
            _ => {}
        }
        let review = collection.rules.admit(&mut new, Prior::of(found.as_ref())).await?;
        self.plan.warnings.extend(review.conclude(self.store.warnings.strictness)?);
        let old = found.map(|found| found.object().clone());
        self.plan.steps.push(Step::storing(&self.cluster, collection, old, &new, action));
        Ok(())
    }

    /// Compares the cluster with the groups that it will have.
    fn compare(
        &mut self,
        section: &Section<'_>,
        old: Option<&Cluster>,
        new: &Cluster,
        stored: &StoredGroups,
    ) {
        let before: Vec<_> = stored.values().filter_map(|found| Prior::of(Some(found)).stored()).collect();
        let mut after: BTreeMap<_, _> = before.iter().map(|group| (group.name_any(), *group)).collect();
        if self.prunes(section) {
            after.retain(|_, group| prune::reason_to_keep(group, new, &section.groups).is_some());
        }
        after.extend(section.groups.iter().map(|group| (group.name_any(), *group)));

        let after: Vec<_> = after.into_values().collect();
        let review = review_groups_in(new, &after)
            .since(|| old.map(|old| review_groups_in(old, &before)).unwrap_or_default());
        let warnings = self.errors.note(review.conclude(self.store.warnings.strictness));
        self.plan.warnings.extend(warnings.unwrap_or_default());
    }

    fn push(&mut self, kind: &str, name: &str, outcome: Outcome, action: Action) {
        self.plan.steps.push(Step::new(&self.cluster, kind, name, outcome, action));
    }

    async fn plan_ssh_keys(&mut self, cluster: &Cluster, section: &Section<'_>) -> Result<()> {
        if section.ssh_credentials.is_empty() {
            return Ok(());
        }
        let holds_one = matches!(self.store.backend, Backend::Rest(_));
        if holds_one && section.ssh_credentials.len() > 1 {
            return Err(twice(format_args!(
                "the one SSH key that the REST back end holds for {}",
                self.cluster
            )));
        }
        let target = self.store.ssh_credentials(cluster)?;
        target.durability.check()?;
        let stored = target.list().await?;
        for credential in &section.ssh_credentials {
            let key = ssh::parse(credential.spec.public_key.as_bytes())?;
            if stored.iter().any(|stored| stored.spec.public_key == key.trim()) {
                self.push("SSHCredential", "admin", Outcome::Unchanged, Action::Nothing);
            } else {
                let outcome =
                    if holds_one && !stored.is_empty() { Outcome::Updated } else { Outcome::Created };
                self.push(
                    "SSHCredential",
                    "admin",
                    outcome,
                    Action::SshKey { cluster: Box::new(cluster.clone()), key },
                );
            }
        }
        Ok(())
    }

    async fn plan_addons(&mut self, cluster: &Cluster, new: &[Value]) -> Result<()> {
        let addons = self.store.addons(cluster)?;
        addons.check(new)?;
        let old = match addons.read().await {
            // A list that cannot be read is repaired by overwriting it.
            Err(error) if error.kind() == kkp_core::ErrorKind::Invalid => {
                StoredAddons { objects: Vec::new(), condition: Condition::Always }
            }
            old => old?,
        };
        if old.objects == new {
            self.push("Addons", "default", Outcome::Unchanged, Action::Nothing);
        } else {
            let outcome =
                if old.condition == Condition::Absent { Outcome::Created } else { Outcome::Updated };
            self.push(
                "Addons",
                "default",
                outcome,
                Action::Addons { cluster: Box::new(cluster.clone()), old, new: new.to_vec() },
            );
        }
        Ok(())
    }

    fn plan_pruning(&mut self, cluster: &Cluster, section: &Section<'_>, unwanted: StoredGroups) {
        for (name, found) in unwanted {
            let (outcome, action) = match found.into_object() {
                Ok(group) => match prune::reason_to_keep(&group, cluster, &section.groups) {
                    Some(reason) => (Outcome::Skipped(reason.into()), Action::Nothing),
                    None => (Outcome::Deleted, Action::Prune(Box::new(group))),
                },
                Err(error) => (Outcome::Skipped(format!("not pruned: {error}")), Action::Nothing),
            };
            self.push("InstanceGroup", &name, outcome, action);
        }
        if self.plan.steps.iter().any(|step| step.change.outcome == Outcome::Deleted) {
            self.plan.warnings.push(prune::instances_stay(&self.cluster));
        }
    }
}

/// Lets a manifest that leaves out the ranges finish its own interrupted creation.
fn keep_filled_in_ranges(stored: &Cluster, new: &mut Cluster) {
    let mut filled = new.clone();
    filled.fill_in_ranges();
    if filled.spec.network_cidr == stored.spec.network_cidr
        && filled.spec.non_masquerade_cidr == stored.spec.non_masquerade_cidr
    {
        *new = filled;
    }
}
