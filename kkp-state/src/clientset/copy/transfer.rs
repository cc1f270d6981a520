//! Copies a cluster between stores: compare everything, add what is missing, then compare again.

use kkp_core::{Change, Error, ErrorKind, Outcome, Report, Result};
use kube::ResourceExt;
use kube::core::Selector;
use secrecy::ExposeSecret;

use super::snapshot::ClusterSnapshot;
use crate::backend::rest::pruned_fields;
use crate::clientset::collection::Collection;
use crate::clientset::secrets::SecretStore;
use crate::clientset::ssh;
use crate::clientset::ssh::SshCredentials;
use crate::clientset::store::Clientset;
use crate::model::{CLUSTER_LABEL, Document, SshCredential};
use crate::validation::UpdateOptions;

/// How to copy a cluster.
#[derive(Clone, Debug, Default)]
pub struct CopyOptions {
    config_base: Option<String>,
}

impl CopyOptions {
    /// The copy's config base is its folder in the new store. On the REST back end it gets none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the copy this config base. On the REST back end, addons are carried only with one.
    #[must_use]
    pub fn with_config_base(mut self, url: impl Into<String>) -> Self {
        self.config_base = Some(url.into());
        self
    }
}

/// A copy goes over the snapshot three times.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Round {
    /// Fails if the new store has anything different.
    Compare,
    /// Adds what is missing.
    Write,
    /// Fails if anything is still missing.
    Verify,
}

/// How one item of the snapshot stands in the new store.
#[derive(Clone, Copy, Debug)]
enum Stored {
    Missing,
    Equal,
    Different,
}

impl Stored {
    fn compare<T: PartialEq + ?Sized>(stored: Option<&T>, wanted: &T) -> Self {
        match stored {
            None => Self::Missing,
            Some(stored) if stored == wanted => Self::Equal,
            Some(_) => Self::Different,
        }
    }
}

impl Round {
    /// What this round does with an item. It is written if that is `Created`.
    fn decide(self, kind: &str, name: &str, stored: Stored) -> Result<Option<Outcome>> {
        match stored {
            Stored::Different => {
                let message = format!("the other store has a different {kind} {name}");
                Err(Error::new(ErrorKind::AlreadyExists, message))
            }
            Stored::Missing if self == Self::Verify => {
                Err(Error::new(ErrorKind::Conflict, format!("{kind} {name} is missing from the copy")))
            }
            Stored::Missing if self == Self::Write => Ok(Some(Outcome::Created)),
            Stored::Equal if self == Self::Write => Ok(Some(Outcome::Unchanged)),
            Stored::Missing | Stored::Equal => Ok(None),
        }
    }
}

/// One round over a snapshot.
struct CopyPass<'a> {
    snapshot: &'a ClusterSnapshot,
    to: &'a Clientset,
    round: Round,
    report: &'a mut Report,
}

impl Clientset {
    /// Copies a cluster to another store, with its groups, secrets, keys and addons, and checks the result.
    ///
    /// The copy's `configBase` and backup stores are rewritten, and its secrets and keys go to the default
    /// places. What is not carried is in the report as skipped. Nothing is ever overwritten: if the other
    /// store has anything different under this name, nothing is written. So an interrupted copy can be
    /// repeated. Run `kops update cluster` on the copy only after this has succeeded.
    pub async fn copy_cluster(&self, name: &str, to: &Self, options: &CopyOptions) -> Result<Report> {
        let copy = async {
            let snapshot = ClusterSnapshot::take(self, name, to, options.config_base.as_deref()).await?;
            let mut report = Report::new();
            for round in [Round::Compare, Round::Write, Round::Verify] {
                CopyPass { snapshot: &snapshot, to, round, report: &mut report }.run().await?;
            }
            report.extend(snapshot.left_behind);
            Result::<_>::Ok(report)
        };
        Box::pin(copy).await.map_err(|error| error.with_context(format_args!("cannot copy cluster {name}")))
    }
}

impl CopyPass<'_> {
    async fn run(&mut self) -> Result<()> {
        let snapshot = self.snapshot;
        let groups = self.to.instance_groups(&snapshot.cluster.name_any())?;
        let keys = self.to.keys(&snapshot.cluster)?;
        let secrets = self.to.secrets(&snapshot.cluster)?;
        let ssh = self.to.ssh_credentials(&snapshot.cluster)?;

        self.copy_object(&self.to.clusters(&UpdateOptions::new()), &snapshot.cluster).await?;
        for keyset in &snapshot.keysets {
            self.copy_object(&keys.keysets, keyset).await?;
        }
        self.copy_secrets(&secrets).await?;
        let stored_ssh_keys = ssh.list().await?;
        self.copy_ssh_keys(&ssh, &stored_ssh_keys).await?;
        for group in &snapshot.groups {
            self.copy_object(&groups.collection_for_copies(), group).await?;
        }
        self.copy_addons().await?;

        let all = Selector::default();
        let extra_group = first_extra(&groups.list(&all).await?.into_complete()?, &snapshot.groups);
        let extra_keyset = first_extra(&keys.list(&all).await?.into_complete()?, &snapshot.keysets);
        let extra_secret = self.extra_secret(secrets.list().await?);
        let extra_ssh_key = self.has_extra_ssh_key(&stored_ssh_keys).then(|| "an SSH key".into());
        match extra_group.or(extra_keyset).or(extra_secret).or(extra_ssh_key) {
            Some(extra) => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the other store has a different cluster of this name, with {extra} besides"),
            )),
            None => Ok(()),
        }
    }

    /// Reports what this round does with an item, and returns whether it is to be written now.
    fn record(&mut self, kind: &str, name: &str, stored: Stored) -> Result<bool> {
        let Some(outcome) = self.round.decide(kind, name, stored)? else { return Ok(false) };
        let must_write = outcome == Outcome::Created;
        let cluster = (kind != "Cluster").then(|| self.snapshot.cluster.name_any());
        self.report.push(Change::new(kind, cluster.as_deref(), name, outcome));
        Ok(must_write)
    }

    async fn copy_object<T: Document>(&mut self, collection: &Collection<T>, object: &T) -> Result<()> {
        let name = object.name_any();
        let object = collection.rules.admit(object.clone(), None).await?;
        let mut state = Stored::Missing;
        if let Some(stored) = collection.find(&name).await? {
            let kept = collection.storage.preview(&name, &stored, object.clone()).await?;
            state = if has_same_content(&kept, &stored) { Stored::Equal } else { Stored::Different };
            if self.round == Round::Verify {
                self.report_pruned_fields(&object, &stored);
            }
        }
        if self.record(&T::kind(&()), &name, state)? {
            collection.create(&object).await?;
        }
        Ok(())
    }

    fn report_pruned_fields<T: Document>(&mut self, sent: &T, stored: &T) {
        for path in pruned_fields(&sent.to_json()["spec"], &stored.to_json()["spec"], "spec") {
            let field = format!("{path} of {} {}", T::kind(&()), sent.name_any());
            let outcome = Outcome::Skipped("the CRD does not know it".into());
            self.report.push(Change::new("Field", None, field, outcome));
        }
    }

    async fn copy_secrets(&mut self, secrets: &SecretStore) -> Result<()> {
        for (id, value) in &self.snapshot.secrets {
            let value = value.expose_secret();
            let stored = secrets.find(id).await?;
            let state = Stored::compare(stored.as_ref().map(ExposeSecret::expose_secret), value);
            if self.record("Secret", id, state)? {
                secrets.get_or_create(id, value).await?;
            }
        }
        Ok(())
    }

    async fn copy_ssh_keys(&mut self, target: &SshCredentials, stored: &[SshCredential]) -> Result<()> {
        let stored: Vec<_> =
            stored.iter().filter_map(|key| ssh::fingerprint(&key.spec.public_key).ok()).collect();
        for key in &self.snapshot.ssh_keys {
            let fingerprint = ssh::fingerprint(key)?;
            let state = if stored.contains(&fingerprint) { Stored::Equal } else { Stored::Missing };
            if self.record("SSHCredential", &fingerprint, state)? {
                target.store(key).await?;
            }
        }
        Ok(())
    }

    async fn copy_addons(&mut self) -> Result<()> {
        let wanted = &self.snapshot.addons;
        if wanted.is_empty() {
            return Ok(());
        }
        let addons = self.to.addons(&self.snapshot.cluster)?;
        addons.check(wanted)?;
        let stored = addons.list().await?;
        let state = Stored::compare((!stored.is_empty()).then_some(&stored), wanted);
        if self.record("Addons", "default", state)? {
            addons.replace(wanted).await?;
        }
        Ok(())
    }

    fn extra_secret(&self, stored_ids: Vec<String>) -> Option<String> {
        stored_ids.into_iter().find(|stored| self.snapshot.secrets.iter().all(|(id, _)| id != stored))
    }

    fn has_extra_ssh_key(&self, stored: &[SshCredential]) -> bool {
        let wanted: Vec<_> = self.snapshot.ssh_keys.iter().map(|key| ssh::fingerprint(key).ok()).collect();
        stored.iter().any(|key| !wanted.contains(&ssh::fingerprint(&key.spec.public_key).ok()))
    }
}

/// The name of the first stored object that the snapshot does not have.
fn first_extra<T: Document>(stored: &[T], wanted: &[T]) -> Option<String> {
    let mut names = stored.iter().map(ResourceExt::name_any);
    names.find(|name| wanted.iter().all(|object| object.name_any() != *name))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_write_round_writes_and_none_overwrites() {
        for (round, stored, expected) in [
            (Round::Compare, Stored::Missing, Ok(None)),
            (Round::Compare, Stored::Equal, Ok(None)),
            (Round::Compare, Stored::Different, Err(ErrorKind::AlreadyExists)),
            (Round::Write, Stored::Missing, Ok(Some(Outcome::Created))),
            (Round::Write, Stored::Equal, Ok(Some(Outcome::Unchanged))),
            (Round::Write, Stored::Different, Err(ErrorKind::AlreadyExists)),
            (Round::Verify, Stored::Missing, Err(ErrorKind::Conflict)),
            (Round::Verify, Stored::Equal, Ok(None)),
            (Round::Verify, Stored::Different, Err(ErrorKind::AlreadyExists)),
        ] {
            let decided = round.decide("Secret", "admin", stored).map_err(|error| error.kind());
            assert_eq!(decided, expected, "{round:?}, {stored:?}");
        }
    }
}
