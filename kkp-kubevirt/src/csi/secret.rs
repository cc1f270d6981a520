//! The Secret in the seed cluster through which the CSI driver reaches the infra cluster.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::syntax::yaml::{self, Limits};
use kkp_core::ensure::Desired;
use kube::api::DynamicObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::claims::Claims;
use crate::desired::build::object;

/// The name of the Secret, in the Cluster's seed namespace, whose key `kubeconfig` the CSI driver reads.
pub const CSI_SECRET_NAME: &str = "csi-infra-kubeconfig";

/// The Secret without its content, to read or delete it.
pub(crate) fn locator(namespace: &str) -> Desired {
    object::<Secret>(Some(namespace), CSI_SECRET_NAME, json!({}))
}

/// Any change of the bytes restarts the driver, so stored ones that mean the same are kept.
pub(crate) fn desired(namespace: &str, kubeconfig: &SecretString, stored: Option<&DynamicObject>) -> Desired {
    let wanted = kubeconfig.expose_secret().as_bytes();
    let bytes = match stored.and_then(kubeconfig_in) {
        Some(stored) if stored.0 == wanted || meaning(&stored.0) == meaning(wanted) => stored,
        _ => ByteString(wanted.into()),
    };
    let data = json!({"kubeconfig": bytes});
    let content = json!({"metadata": {"labels": {"app": CSI_SECRET_NAME}}, "data": data});
    object::<Secret>(Some(namespace), CSI_SECRET_NAME, content).merging("data")
}

/// The claims of the token that a stored CSI Secret holds.
pub(crate) fn published_claims(stored: &DynamicObject) -> Option<Claims> {
    Claims::of(meaning(&kubeconfig_in(stored)?.0)?["users"][0]["user"]["token"].as_str()?)
}

fn kubeconfig_in(stored: &DynamicObject) -> Option<ByteString> {
    ByteString::deserialize(&stored.data["data"]["kubeconfig"]).ok()
}

fn meaning(kubeconfig: &[u8]) -> Option<Value> {
    let mut document = yaml::read(kubeconfig, Limits::of_size(1 << 20)).ok()?.into_iter().next()?.value;
    // client-go before 1.34 writes this.
    document.as_object_mut()?.remove("preferences");
    Some(document)
}
