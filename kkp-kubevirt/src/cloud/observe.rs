//! Takes the snapshot of a pass: from the watches where they work, and else in one wave of reads.

use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::OptionFuture;
use futures::join;
use kkp_core::__private::api::concurrently;
use kkp_core::__private::error::found;
use kkp_core::Result;
use kkp_core::ensure::{Desired, Ensurer};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};

use super::snapshot::{InfraSnapshot, Listed, SeenNamespace, Snapshot, Stored, VmiPresets};
use crate::csi::account::Account;
use crate::csi::secret;
use crate::csi::token::SeenAccount;
use crate::desired::objects::{CSI_NAME, InfraObjects, vmi_presets};
use crate::infra::client::{InfraClient, PARALLEL_REQUESTS};
use crate::infra::feed::Cached;
use crate::infra::kinds::Kind;
use crate::infra::watches::{Interest, Subscription};

/// Where the templates of VMI presets are.
const TEMPLATES: &str = "default";

/// What a Cluster's passes read in the infra cluster.
pub(super) fn interests(desired: &InfraObjects, wants_vmi_presets: bool) -> Vec<Interest> {
    let kinds = [Kind::Namespace, Kind::Role, Kind::Binding, Kind::Account, Kind::Token, Kind::Policy];
    let optional = [
        (Kind::Instancetype, !desired.instancetypes.is_empty()),
        (Kind::Preference, !desired.preferences.is_empty()),
        (Kind::Volume, !desired.volumes.is_empty()),
        (Kind::VmiPreset, wants_vmi_presets),
    ];
    let wanted = optional.into_iter().filter_map(|(kind, is_wanted)| is_wanted.then_some(kind));
    let interest = |kind| Interest {
        kind,
        namespace: desired.namespace.name().into(),
        name: None,
        is_shared: desired.is_shared(),
    };
    let mut all: Vec<_> = kinds.into_iter().chain(wanted).map(interest).collect();
    if wants_vmi_presets {
        all.push(Interest {
            kind: Kind::VmiPreset,
            namespace: TEMPLATES.into(),
            name: None,
            is_shared: true,
        });
    }
    all
}

pub(super) struct Observer<'a> {
    pub(super) infra: &'a InfraClient,
    /// `None` if everything is to be read from the server.
    pub(super) watches: Option<&'a Subscription>,
    /// `None` if the CSI Secret is left to another program.
    pub(super) seed: Option<&'a Ensurer>,
    pub(super) seed_namespace: &'a str,
    pub(super) desired: &'a InfraObjects,
    pub(super) wants_vmi_presets: bool,
    pub(super) has_used_cache: AtomicBool,
}

impl Observer<'_> {
    pub(super) async fn snapshot(&self) -> Result<Snapshot> {
        Box::pin(self.snapshot_with(self.read_infra())).await
    }

    /// Reads the rest while `infra` finds out what the infra namespace holds.
    pub(super) async fn snapshot_with(
        &self,
        infra: impl Future<Output = Result<InfraSnapshot>>,
    ) -> Result<Snapshot> {
        let locator = secret::locator(self.seed_namespace);
        let (infra, vmi_presets, csi_secret) = join!(
            infra,
            OptionFuture::from(self.wants_vmi_presets.then(|| self.read_vmi_presets())),
            OptionFuture::from(self.seed.map(|seed| seed.read(&locator))),
        );
        Ok(Snapshot {
            infra: infra?,
            vmi_presets,
            csi_secret,
            is_cached: self.has_used_cache.load(Ordering::Relaxed),
        })
    }

    pub(super) async fn read_infra(&self) -> Result<InfraSnapshot> {
        let desired = self.desired;
        let volumes =
            desired.volumes.iter().map(|volume| self.list(Kind::Volume, slice::from_ref(volume))).collect();
        let (namespace, role, binding, account, policies, instancetypes, preferences, volumes) = join!(
            self.read_namespace(),
            self.read_one(Kind::Role, &desired.role),
            self.read_one(Kind::Binding, &desired.binding),
            self.read_account(),
            self.read_policies(),
            self.list(Kind::Instancetype, &desired.instancetypes),
            self.list(Kind::Preference, &desired.preferences),
            concurrently(PARALLEL_REQUESTS, volumes),
        );
        Ok(InfraSnapshot {
            namespace: namespace?,
            role,
            binding,
            account,
            policies,
            instancetypes,
            preferences,
            volumes,
        })
    }

    fn namespace(&self) -> &str {
        self.desired.namespace.name()
    }

    async fn cached_in(&self, kind: Kind, namespace: &str) -> Cached {
        let Some(watches) = self.watches else { return Cached::Unknown };
        let cached = watches.read(kind, namespace).await;
        self.has_used_cache.fetch_or(!matches!(cached, Cached::Unknown), Ordering::Relaxed);
        cached
    }

    /// For a kind that every cluster has.
    async fn cached(&self, kind: Kind) -> Option<Vec<DynamicObject>> {
        match self.cached_in(kind, self.namespace()).await {
            Cached::Objects(objects) => Some(objects),
            Cached::KindMissing | Cached::Unknown => None,
        }
    }

    async fn read_one(&self, kind: Kind, desired: &Desired) -> Stored {
        match self.cached(kind).await {
            Some(objects) => Ok(objects.into_iter().find(|object| object.name_any() == desired.name())),
            None => self.infra.ensurer().read(desired).await,
        }
    }

    async fn read_namespace(&self) -> Result<SeenNamespace> {
        let is_shared = self.desired.is_shared();
        // Where only its content can be watched, that shows that the namespace stands.
        if is_shared
            && self.cached(Kind::Namespace).await.is_none()
            && self.cached(Kind::Account).await.is_some_and(|accounts| !accounts.is_empty())
        {
            return Ok(SeenNamespace::Forbidden);
        }
        match self.read_one(Kind::Namespace, &self.desired.namespace).await {
            Ok(Some(namespace)) => Ok(SeenNamespace::Stored(Box::new(namespace))),
            Ok(None) => Ok(SeenNamespace::Missing),
            Err(error) if is_shared && error.http_status() == Some(403) => Ok(SeenNamespace::Forbidden),
            Err(error) => Err(error),
        }
    }

    async fn read_account(&self) -> Result<SeenAccount> {
        let (Some(mut accounts), Some(secrets)) = join!(self.cached(Kind::Account), self.cached(Kind::Token))
        else {
            return self.infra.read_account(self.namespace(), CSI_NAME).await;
        };
        Ok(match accounts.pop() {
            Some(object) => SeenAccount::Found(Box::new(Account { object, secrets })),
            None => SeenAccount::Missing { named_secret: None },
        })
    }

    async fn read_policies(&self) -> Result<Vec<DynamicObject>> {
        match self.cached(Kind::Policy).await {
            Some(policies) => Ok(policies),
            None => self.infra.ensurer().list(&Kind::Policy.resource(), Some(self.namespace())).await,
        }
    }

    async fn list(&self, kind: Kind, wanted: &[Desired]) -> Listed {
        let params = match wanted {
            [] => return Ok(Some(Vec::new())),
            [only] => ListParams::default().fields(&format!("metadata.name={}", only.name())),
            _ => ListParams::default(),
        };
        self.list_in(kind, self.namespace(), &params).await
    }

    /// A list, unlike a get, tells a missing CRD from a missing object.
    async fn list_in(&self, kind: Kind, namespace: &str, params: &ListParams) -> Listed {
        match self.cached_in(kind, namespace).await {
            Cached::Objects(objects) => Ok(Some(objects)),
            Cached::KindMissing => Ok(None),
            Cached::Unknown => {
                let resource = kind.resource();
                let api = self.infra.dynamic_api(namespace, &resource);
                let action = format!("list {} in {namespace}", resource.plural);
                Ok(found(self.infra.call(action, api.list(params)).await)?.map(|list| list.items))
            }
        }
    }

    async fn read_vmi_presets(&self) -> Result<VmiPresets> {
        let templates = self.list_in(Kind::VmiPreset, TEMPLATES, &ListParams::default()).await?;
        let templates = templates.into_iter().flatten().filter_map(|template| template.try_parse().ok());
        let desired = vmi_presets(self.namespace(), templates.collect());
        Ok(VmiPresets { stored: self.list(Kind::VmiPreset, &desired).await, desired })
    }
}
