//! The infra namespace of a provider's VMs, and the requests about a VM in it.

use kkp_core::__private::error::found;
use kkp_core::ensure::Desired;
use kkp_core::machine::TerminalReason;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams};

use crate::desired::objects::CSI_NAME;
use crate::desired::placement::{Place, RECORD, SHARED_MARK};
use crate::infra::client::InfraClient;
use crate::infra::feed::Cached;
use crate::infra::kinds::Kind;
use crate::infra::watches::Subscription;

/// Where the VMs are.
pub(super) struct Home {
    pub(super) namespace: String,
    pub(super) is_shared: bool,
    /// Whether only a Cluster's annotation names this shared namespace.
    needs_proof: bool,
}

impl Home {
    pub(super) fn given(namespace: String) -> Self {
        Self { namespace, is_shared: true, needs_proof: false }
    }

    pub(super) fn at(place: Place, is_only_recorded: bool) -> Self {
        Self {
            namespace: place.namespace,
            is_shared: place.shared,
            needs_proof: place.shared && is_only_recorded,
        }
    }

    pub(super) async fn read(
        &self,
        infra: &InfraClient,
        kind: Kind,
        name: &str,
    ) -> Result<Option<DynamicObject>> {
        let resource = kind.resource();
        let api = infra.dynamic_api(&self.namespace, &resource);
        found(infra.call(format!("read {} {}/{name}", resource.kind, self.namespace), api.get(name)).await)
    }

    /// `trusts_absence` tells that the watches are believed when they lack the object.
    pub(super) async fn observe(
        &self,
        infra: &InfraClient,
        watches: Option<&Subscription>,
        kind: Kind,
        name: &str,
        trusts_absence: bool,
    ) -> Result<Option<DynamicObject>> {
        if let Some(watches) = watches
            && let Cached::Objects(mut objects) = watches.read(kind, &self.namespace).await
            && (trusts_absence || !objects.is_empty())
        {
            return Ok(objects.pop());
        }
        self.read(infra, kind, name).await
    }

    pub(super) async fn check(&self, infra: &InfraClient) -> Result<()> {
        if !self.needs_proof {
            return Ok(());
        }
        if self
            .read(infra, Kind::Role, CSI_NAME)
            .await?
            .is_some_and(|role| role.annotations().contains_key(SHARED_MARK))
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the Cluster's annotation {RECORD} names {}, which is no shared namespace",
            self.namespace
        )))
    }

    /// Returns the VM of that name, whoever has made it.
    pub(super) async fn create_vm(&self, infra: &InfraClient, vm: &Desired) -> Result<DynamicObject> {
        let api = infra.dynamic_api(&self.namespace, vm.resource());
        let object =
            serde_json::from_value(vm.to_json()).map_err(|_| Error::invalid(format!("{vm} is malformed")))?;
        match infra.call(format!("create {vm}"), api.create(&PostParams::default(), &object)).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.read(infra, Kind::Vm, vm.name()).await?.ok_or(error)
            }
            Err(error) if error.kind() == ErrorKind::Invalid => {
                Err(error.with_terminal_reason(TerminalReason::CreateError))
            }
            outcome => outcome,
        }
    }
}
