//! Copies a cluster between stores: compare everything, add what is missing, then compare again.

use kkp_core::{Change, Error, ErrorKind, Outcome, Report, Result};
use kube::ResourceExt;
use kube::core::Selector;
use secrecy::ExposeSecret;

use super::snapshot::ClusterSnapshot;
use crate::backend::rest::pruned_fields;
use crate::clientset::collection::Collection;
use crate::clientset::ssh;
use crate::clientset::store::Clientset;
use crate::model::{CLUSTER_LABEL, Document};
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

#[derive(Clone, Copy, PartialEq)]
enum Round {
    Compare,
    Write,
    Verify,
}

struct CopyPass<'a> {
    to: &'a Clientset,
    cluster: String,
    round: Round,
    report: Report,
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
            let (snapshot, mut report) =
                (ClusterSnapshot::pack(self, name, to, options.config_base.as_deref()).await?, Report::new());
            for round in [Round::Compare, Round::Write, Round::Verify] {
                let mut delivery = CopyPass { to, cluster: name.into(), round, report: Report::new() };
                delivery.run(&snapshot).await?;
                report.extend(delivery.report);
            }
            report.extend(snapshot.left_behind);
            Result::<_>::Ok(report)
        };
        Box::pin(copy).await.map_err(|error| error.with_context(format_args!("cannot copy cluster {name}")))
    }
}

impl CopyPass<'_> {
    /// Whether the thing is to be written now. `is_equal` is `None` if the new store lacks it.
    fn is_due(&mut self, kind: &str, name: &str, is_equal: Option<bool>) -> Result<bool> {
        match (is_equal, self.round) {
            (Some(false), _) => {
                return Err(Error::new(
                    ErrorKind::AlreadyExists,
                    format!("the other store has a different {kind} {name}"),
                ));
            }
            (None, Round::Verify) => {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    format!("{kind} {name} is missing from the copy"),
                ));
            }
            (_, Round::Write) => {
                let cluster = (kind != "Cluster").then_some(self.cluster.as_str());
                self.report.push(Change::new(
                    kind,
                    cluster,
                    name,
                    if is_equal.is_some() { Outcome::Unchanged } else { Outcome::Created },
                ));
            }
            _ => {}
        }
        Ok(is_equal.is_none() && self.round == Round::Write)
    }

    async fn object<T: Document>(&mut self, collection: &Collection<T>, object: &T) -> Result<()> {
        let (kind, name, object) =
            (T::kind(&()), object.name_any(), collection.rules.admit(object.clone(), None).await?);
        let mut is_equal = None;
        if let Some(stored) = collection.find(&name).await? {
            let kept = collection.storage.preview(&name, &stored, object.clone()).await?;
            let labels = |object: &T| {
                object
                    .labels()
                    .clone()
                    .into_iter()
                    .filter(|(key, _)| key != CLUSTER_LABEL)
                    .collect::<Vec<_>>()
            };
            is_equal =
                Some(kept.to_json()["spec"] == stored.to_json()["spec"] && labels(&kept) == labels(&stored));
            for path in pruned_fields(&object.to_json()["spec"], &stored.to_json()["spec"], "spec")
                .into_iter()
                .filter(|_| self.round == Round::Verify)
            {
                self.report.push(Change::new(
                    "Field",
                    None,
                    format!("{path} of {kind} {name}"),
                    Outcome::Skipped("the CRD does not know it".into()),
                ));
            }
        }
        if self.is_due(&kind, &name, is_equal)? {
            collection.create(&object).await?;
        }
        Ok(())
    }

    async fn run(&mut self, snapshot: &ClusterSnapshot) -> Result<()> {
        let (to, cluster, all) = (self.to, &snapshot.cluster, Selector::default());
        let (groups, keys, secrets, ssh) = (
            to.instance_groups(&self.cluster)?,
            to.keys(cluster)?,
            to.secrets(cluster)?,
            to.ssh_credentials(cluster)?,
        );
        self.object(&to.clusters(&UpdateOptions::new()), cluster).await?;
        for keyset in &snapshot.keysets {
            self.object(&keys.keysets, keyset).await?;
        }
        for (id, value) in &snapshot.secrets {
            let stored = secrets.find(id).await?;
            if self.is_due(
                "Secret",
                id,
                stored.map(|stored| stored.expose_secret() == value.expose_secret()),
            )? {
                secrets.get_or_create(id, value.expose_secret()).await?;
            }
        }
        let stored_keys: Vec<_> = ssh.list().await?.into_iter().map(|key| key.spec.public_key).collect();
        for key in &snapshot.ssh_keys {
            let fingerprint = ssh::fingerprint(key)?;
            let is_stored = stored_keys
                .iter()
                .any(|stored| ssh::fingerprint(stored).is_ok_and(|stored| stored == fingerprint));
            if self.is_due("SSHCredential", &fingerprint, is_stored.then_some(true))? {
                ssh.store(key).await?;
            }
        }
        for group in &snapshot.groups {
            self.object(&groups.collection_for_copies(), group).await?;
        }
        if !snapshot.addons.is_empty() {
            let addons = to.addons(cluster)?;
            addons.check(&snapshot.addons)?;
            let stored = Some(addons.list().await?).filter(|stored| !stored.is_empty());
            if self.is_due("Addons", "default", stored.map(|stored| stored == snapshot.addons))? {
                addons.replace(&snapshot.addons).await?;
            }
        }

        let stray_group = groups
            .list(&all)
            .await?
            .into_complete()?
            .into_iter()
            .find(|stored| snapshot.groups.iter().all(|own| own.name_any() != stored.name_any()));
        let stray_keyset = keys
            .list(&all)
            .await?
            .into_complete()?
            .into_iter()
            .find(|stored| snapshot.keysets.iter().all(|own| own.name_any() != stored.name_any()));
        let stray_secret = secrets
            .list()
            .await?
            .into_iter()
            .find(|stored| snapshot.secrets.iter().all(|(own, _)| own != stored));
        let fingerprint = |key: &String| ssh::fingerprint(key).ok();
        let stray_key = stored_keys
            .iter()
            .any(|stored| snapshot.ssh_keys.iter().all(|own| fingerprint(own) != fingerprint(stored)))
            .then(|| "an SSH key".into());
        match stray_group
            .map(|group| group.name_any())
            .or(stray_keyset.map(|keyset| keyset.name_any()))
            .or(stray_secret)
            .or(stray_key)
        {
            Some(stray) => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the other store has a different cluster of this name, with {stray} besides"),
            )),
            None => Ok(()),
        }
    }
}
