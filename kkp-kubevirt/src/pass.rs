//! One pass over a Cluster's infra namespace: a wave of reads, then the writes that are due.
//!
//! A failure on one object keeps no other from being written, so nothing can hold up the isolation
//! policies. Only DataVolumes wait for those, since they start importer pods.

use std::slice;

use futures::join;
use kkp_core::__private::api::concurrently;
use kkp_core::__private::error::found;
use kkp_core::ensure::{Desired, Ensurer};
use kkp_core::{Change, ErrorKind, Outcome, Report, Result};
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use secrecy::SecretString;
use serde_json::json;

use crate::layout::{CSI, Layout, placed};
use crate::resources::VirtualMachineInstancePreset as Preset;
use crate::token::token_secret;
use crate::{InfraClient, policies};

const PARALLEL: usize = 8;

type Stored = Result<Option<DynamicObject>>;
/// Objects of one kind; `None` if the kind is not installed.
type Listed = Result<Option<Vec<DynamicObject>>>;
type Changes = Vec<Result<Change>>;

pub(crate) struct Pass<'a> {
    pub(crate) infra: &'a InfraClient,
    pub(crate) layout: &'a Layout,
    pub(crate) planning: bool,
    pub(crate) presets: bool,
    pub(crate) wants_token: bool,
}

/// What the reads found.
pub(crate) struct Survey {
    /// Set if the namespace needs no more attention.
    settled: Option<Change>,
    pub(crate) namespace: Option<DynamicObject>,
    role: Stored,
    binding: Stored,
    account: Stored,
    token: Stored,
    policies: Listed,
    instancetypes: Listed,
    preferences: Listed,
    volumes: Vec<Listed>,
}

impl Survey {
    pub(crate) fn lacks_namespace(&self) -> bool {
        self.settled.is_none() && self.namespace.is_none()
    }
}

impl Pass<'_> {
    fn ensurer(&self) -> Ensurer {
        self.infra.ensurer(self.planning)
    }

    fn namespace(&self) -> &str {
        self.layout.namespace.name()
    }

    /// With `expect_new`, the namespace is created unread. If that works it is empty, and nothing is read.
    pub(crate) async fn survey(&self, expect_new: bool) -> Result<Survey> {
        let (layout, ensurer) = (self.layout, self.ensurer());
        let mut settled = None;
        if expect_new && !layout.is_shared {
            match ensurer.converge(&layout.namespace, None).await {
                Ok(ensured) => {
                    settled = Some(ensured.change).filter(|change| change.outcome == Outcome::Created);
                }
                Err(error) if error.kind() == ErrorKind::Denied => {}
                Err(error) => return Err(error),
            }
        }
        let is_empty = settled.is_some();
        let read = async |desired: &Desired| if is_empty { Ok(None) } else { ensurer.read(desired).await };
        let token = token_secret(self.namespace(), CSI);
        let volumes =
            layout.volumes.iter().map(|volume| self.list(slice::from_ref(volume), is_empty)).collect();
        let all_policies = async {
            if is_empty {
                Ok(Vec::new())
            } else {
                ensurer.list(&policies::resource(), Some(self.namespace())).await
            }
            .map(Some)
        };
        let (namespace, role, binding, account, token, policies, instancetypes, preferences, volumes) = join!(
            read(&layout.namespace),
            read(&layout.role),
            read(&layout.binding),
            read(&layout.account),
            read(&token),
            all_policies,
            self.list(&layout.instancetypes, is_empty),
            self.list(&layout.preferences, is_empty),
            concurrently(PARALLEL, volumes),
        );
        let namespace = match namespace {
            // A kubeconfig for namespaced mode need have no cluster-wide rights.
            Err(error) if layout.is_shared && error.http_status() == Some(403) => {
                settled = Some(layout.namespace.change(Outcome::Skipped("not allowed to read it".into())));
                None
            }
            other => other?,
        };
        Ok(Survey {
            settled,
            namespace,
            role,
            binding,
            account,
            token,
            policies,
            instancetypes,
            preferences,
            volumes,
        })
    }

    /// A list, unlike a get, tells a missing CRD from a missing object.
    async fn list(&self, wanted: &[Desired], is_empty: bool) -> Listed {
        let Some(first) = wanted.first().filter(|_| !is_empty) else { return Ok(Some(Vec::new())) };
        let mut params = ListParams::default();
        if wanted.len() == 1 {
            params = params.fields(&format!("metadata.name={}", first.name()));
        }
        let api = Api::<DynamicObject>::namespaced_with(
            self.infra.client().clone(),
            self.namespace(),
            first.resource(),
        );
        let action = format!("list {} in {}", first.resource().plural, self.namespace());
        Ok(found(self.infra.call(action, api.list(&params)).await)?.map(|list| list.items))
    }

    /// Returns the CSI token even if another object failed. In a plan, there is one only if it exists already.
    pub(crate) async fn apply(&self, seen: Survey) -> Result<(Result<Report>, Option<SecretString>)> {
        let layout = self.layout;
        let namespace = match seen.settled {
            Some(change) => change,
            None => self.ensurer().converge(&layout.namespace, seen.namespace).await?.change,
        };
        let isolated_volumes = async {
            let policies = self.policies(seen.policies).await;
            if policies.iter().any(Result::is_err) {
                return (policies, Vec::new());
            }
            let volumes = layout
                .volumes
                .iter()
                .zip(seen.volumes)
                .map(|(volume, seen)| self.optional(slice::from_ref(volume), seen));
            (policies, concurrently(PARALLEL, volumes.collect()).await.into_iter().flatten().collect())
        };
        // Unless the caller may `bind`, the server looks up the Role to see that it grants nothing new.
        let rbac = async {
            vec![
                self.converge(&layout.role, seen.role).await,
                self.converge(&layout.binding, seen.binding).await,
            ]
        };
        let ((policies, volumes), rbac, access, instancetypes, preferences, presets) = join!(
            isolated_volumes,
            rbac,
            self.access(seen.account, seen.token),
            self.optional(&layout.instancetypes, seen.instancetypes),
            self.optional(&layout.preferences, seen.preferences),
            self.presets(),
        );
        let token = access.as_ref().ok().and_then(|(_, token)| token.clone());
        let access = access.map_or_else(|error| vec![Err(error)], |(changes, _)| changes.map(Ok).into());
        let changes =
            [vec![Ok(namespace)], policies, rbac, access, instancetypes, preferences, presets, volumes];
        Ok((changes.into_iter().flatten().collect(), token))
    }

    async fn converge(&self, desired: &Desired, stored: Stored) -> Result<Change> {
        Ok(self.ensurer().converge(desired, stored?).await?.change)
    }

    async fn converge_all(&self, wanted: &[Desired], stored: &[DynamicObject]) -> Changes {
        let namesake =
            |desired: &Desired| stored.iter().find(|object| object.name_any() == desired.name()).cloned();
        concurrently(
            PARALLEL,
            wanted.iter().map(|desired| self.converge(desired, Ok(namesake(desired)))).collect(),
        )
        .await
    }

    async fn optional(&self, wanted: &[Desired], listed: Listed) -> Changes {
        let skipped = |desired: &Desired| {
            desired.change(Outcome::Skipped(format!("{} is not installed", desired.resource().api_version)))
        };
        match listed {
            Err(error) => vec![Err(error)],
            Ok(None) => wanted.iter().map(|desired| Ok(skipped(desired))).collect(),
            Ok(Some(stored)) => {
                let changes = self.converge_all(wanted, &stored).await.into_iter().zip(wanted);
                changes
                    .map(|(change, desired)| Ok(found(change)?.unwrap_or_else(|| skipped(desired))))
                    .collect()
            }
        }
    }

    async fn policies(&self, listed: Listed) -> Changes {
        let stored = match listed {
            Ok(stored) => stored.unwrap_or_default(),
            Err(error) => return vec![Err(error)],
        };
        let mut changes = self.converge_all(&self.layout.policies, &stored).await;
        // A policy goes only once whatever replaces it stands.
        if changes.iter().all(Result::is_ok) {
            let is_wanted = |policy: &DynamicObject| {
                self.layout.policies.iter().any(|wanted| wanted.name() == policy.name_any())
            };
            let is_ours =
                |policy: &DynamicObject| policies::owners(policy).contains(&&self.layout.policy_owner);
            let stale = stored
                .iter()
                .filter(|policy| is_ours(policy) && !is_wanted(policy))
                .map(|policy| self.release(policy));
            changes.extend(concurrently(PARALLEL, stale.collect()).await);
        }
        changes
    }

    /// Deletes a policy, or only our mark on it while another datacenter wants it.
    async fn release(&self, policy: &DynamicObject) -> Result<Change> {
        let (resource, name) = (policies::resource(), policy.name_any());
        if policies::owners(policy).len() == 1 {
            return self.ensurer().delete_stored(&resource, policy).await;
        }
        if !self.planning {
            let metadata = json!({"resourceVersion": policy.resource_version(), "annotations": {&self.layout.policy_owner: null}});
            let api = Api::<DynamicObject>::namespaced_with(
                self.infra.client().clone(),
                self.namespace(),
                &resource,
            );
            let action = format!("update NetworkPolicy {}/{name}", self.namespace());
            self.infra
                .call(
                    action,
                    api.patch(&name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))),
                )
                .await?;
        }
        Ok(Change::new(resource.kind, Some(self.namespace()), name, Outcome::Updated))
    }

    async fn presets(&self) -> Changes {
        if !self.presets {
            return Vec::new();
        }
        let (api, params) =
            (Api::<Preset>::namespaced(self.infra.client().clone(), "default"), ListParams::default());
        let mut wanted = match found(self.infra.call("list the presets in default", api.list(&params)).await)
        {
            Ok(templates) => templates
                .into_iter()
                .flatten()
                .map(|preset| placed(self.namespace(), preset.copy()))
                .collect::<Vec<_>>(),
            Err(error) => return vec![Err(error)],
        };
        let standard = placed(self.namespace(), Preset::standard());
        wanted.retain(|copy| copy.name() != standard.name());
        wanted.push(standard);
        self.optional(&wanted, self.list(&wanted, false).await).await
    }

    async fn access(&self, account: Stored, token: Stored) -> Result<([Change; 2], Option<SecretString>)> {
        let account = self.ensurer().converge(&self.layout.account, account?).await?;
        let Some(stored) = &account.object else {
            return Ok((
                [account.change, token_secret(self.namespace(), CSI).change(Outcome::Created)],
                None,
            ));
        };
        let is_new = account.change.outcome == Outcome::Created;
        let secret = self.infra.ensure_token_secret(stored, is_new, token?, self.planning).await?;
        let token = if self.wants_token && !self.planning {
            Some(self.infra.await_token(&secret).await?)
        } else {
            secret.token()
        };
        Ok(([account.change, secret.change], token))
    }
}
