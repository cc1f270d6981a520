//! The Secrets that a VM owns: its cloud-init Secret, and the headers of its image's download.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::error::found;
use kkp_core::ensure::Desired;
use kkp_core::machine::TerminalReason;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::look_up::missing;
use super::state::owning_vm;
use super::vm::disks::header_secret;
use crate::desired::build::object;
use crate::infra::client::InfraClient;

impl InfraClient {
    pub(super) async fn read_secret(&self, namespace: &str, name: &str) -> Result<Option<DynamicObject>> {
        self.ensurer().read(&object::<Secret>(Some(namespace), name, json!({}))).await
    }

    /// Creates the Secret with the VM as its owner, in place of any that an earlier VM of that name has left.
    pub(super) async fn give_secret(&self, vm: &DynamicObject, secret: &Desired) -> Result<()> {
        let mut content = secret.to_json();
        content["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "kubevirt.io/v1",
            "kind": "VirtualMachine",
            "name": vm.name_any(),
            "uid": vm.uid(),
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
        let owned = Desired::from_json(secret.resource().clone(), content).create_only();
        let Some(stored) = self.ensurer().converge(&owned, None).await?.object else { return Ok(()) };
        if owning_vm(&stored) == vm.metadata.uid.as_deref() {
            return Ok(());
        }
        if !stored
            .owner_references()
            .iter()
            .any(|owner| owner.kind == "VirtualMachine" && owner.name == vm.name_any())
        {
            let message = format!("{secret} exists, and belongs to no VM of this name: delete or rename it");
            return Err(
                Error::new(ErrorKind::Failed, message).with_terminal_reason(TerminalReason::CreateError)
            );
        }
        found(self.ensurer().delete_stored(secret.resource(), &stored).await)?;
        self.ensurer().converge(&owned, None).await.map(drop)
    }

    /// Turns the keys and values of the user's Secret into the whole lines that CDI wants.
    pub(super) async fn header_lines(&self, namespace: &str, source: &str, vm: &str) -> Result<Desired> {
        let stored = self.read_secret(namespace, source).await?;
        let stored = stored.ok_or_else(|| missing(format_args!("Secret {namespace}/{source}")))?;
        // They would be sent to whatever server the Machine names.
        if stored.data["type"] != "Opaque" || owning_vm(&stored).is_some() {
            let refusal = Error::invalid(format!(
                "Secret {namespace}/{source} holds a token or a VM's data, not headers"
            ));
            return Err(refusal.with_terminal_reason(TerminalReason::InvalidConfiguration));
        }
        let line = |(key, value): (&String, &Value)| {
            let ByteString(value) = ByteString::deserialize(value).unwrap_or_default();
            let line = [key.as_bytes(), b": ", value.strip_suffix(b"\n").unwrap_or(&value)].concat();
            (key.clone(), json!(ByteString(line)))
        };
        let lines: Value = stored.data["data"].as_object().into_iter().flatten().map(line).collect();
        Ok(object::<Secret>(Some(namespace), &header_secret(vm), json!({"data": lines})))
    }
}
