//! What can be said of a manifest without a store.

use std::collections::{BTreeMap, BTreeSet};

use kkp_core::{Error, Result, Warning};
use kube::ResourceExt;

use super::addons::check_objects;
use super::manifest::Manifest;
use super::ssh;
use crate::model::{CLUSTER_LABEL, Cluster, Document, InstanceGroup, SshCredential};
use crate::validation::{Strictness, review_cluster, review_group, review_groups_in};

/// The objects of a manifest that belong to one cluster.
#[derive(Default)]
pub(super) struct Section<'a> {
    pub(super) cluster: Option<&'a Cluster>,
    pub(super) groups: Vec<&'a InstanceGroup>,
    pub(super) ssh_credentials: Vec<&'a SshCredential>,
}

/// Errors that are to be reported together.
#[derive(Default)]
pub(super) struct Errors(pub(super) Vec<Error>);

impl Errors {
    /// Keeps the error, if there is one.
    pub(super) fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.0.push(error)).ok()
    }

    /// The first error's kind, with every distinct message.
    pub(super) fn finish(mut self, heading: &str) -> Result<()> {
        let mut seen = BTreeSet::new();
        self.0.retain(|error| seen.insert(error.to_string()));
        if let [first, _, ..] = &self.0[..] {
            let lines: Vec<_> = self.0.iter().map(|error| format!("{error:#}")).collect();
            return Err(Error::new(first.kind(), format!("{heading}:\n- {}", lines.join("\n- "))));
        }
        self.0.pop().map_or(Ok(()), Err)
    }
}

/// The cluster that an object's label names.
fn cluster_of<T: Document>(object: &T) -> Result<String> {
    let missing = || {
        Error::invalid(format!("{} needs the label {CLUSTER_LABEL}, to name its cluster", object.subject()))
    };
    object.labels().get(CLUSTER_LABEL).cloned().ok_or_else(missing)
}

pub(super) fn twice(what: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the manifest has {what} twice"))
}

impl Manifest {
    /// Checks the objects as creating them would, but without a store. It returns the warnings, and its error
    /// names every fault. A group is compared with its cluster if the manifest has both.
    pub fn validate(&self) -> Result<Vec<Warning>> {
        let mut errors = Errors::default();
        let mut warnings = self.syntax_warnings.clone();
        for (name, section) in self.sections(&mut errors) {
            let mut reviews = Vec::new();
            if let Some(mut cluster) = section.cluster.cloned() {
                warnings.extend(cluster.fill_in_ranges());
                reviews.push(review_cluster(&cluster).and(review_groups_in(&cluster, &section.groups)));
            }
            reviews.extend(section.groups.iter().map(|group| review_group(group, Some(&name))));
            for review in reviews {
                warnings.extend(errors.note(review.conclude(Strictness::Lenient)).unwrap_or_default());
            }
        }
        errors.finish("the manifest is invalid").map(|()| warnings)
    }

    /// Sorts the objects by the name of their cluster, and notes what is wrong with the manifest's make-up.
    pub(super) fn sections(&self, errors: &mut Errors) -> BTreeMap<String, Section<'_>> {
        let mut sections = BTreeMap::<_, Section<'_>>::new();
        if *self == Self::default() {
            errors.0.push(Error::invalid("the manifest has no objects"));
        }
        for cluster in &self.clusters {
            if sections.entry(cluster.name_any()).or_default().cluster.replace(cluster).is_some() {
                errors.0.push(twice(cluster.subject()));
            }
        }

        let mut seen = BTreeSet::new();
        for group in &self.instance_groups {
            // Metadata of the wrong type reads as having no label.
            let cluster = cluster_of(group).map_err(|missing| group.check_types().err().unwrap_or(missing));
            let Some(cluster) = errors.note(cluster) else { continue };
            let name = format!("InstanceGroup {cluster}/{}", group.name_any());
            if !seen.insert(name.clone()) {
                errors.0.push(twice(name));
            }
            sections.entry(cluster).or_default().groups.push(group);
        }

        for credential in &self.ssh_credentials {
            let cluster = errors.note(cluster_of(credential));
            let key = errors.note(ssh::parse(credential.spec.public_key.as_bytes()));
            if let Some(cluster) = key.and(cluster) {
                sections.entry(cluster).or_default().ssh_credentials.push(credential);
            }
        }

        if !self.addons.is_empty() && self.clusters.len() != 1 {
            errors.0.push(Error::invalid(
                "objects that are not kOps' are addons, and need exactly one Cluster in the same manifest",
            ));
        }
        errors.note(check_objects(&self.addons));
        sections
    }
}
