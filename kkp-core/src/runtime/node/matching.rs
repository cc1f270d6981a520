//! Decides which Node runs on a VM. Nothing here does I/O.

use super::seen::SeenNode;
use crate::provider::instance::Instance;

/// How well a Node fits a VM, the best last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// Addresses get reused, so of two Nodes with one address the Ready one is the likelier.
    Address {
        is_ready: bool,
    },
    ProviderId,
}

pub(super) fn fit(node: &SeenNode, vm: &Instance) -> Option<Fit> {
    let id = node.provider_id();
    if !id.is_empty() && !vm.provider_id.is_empty() {
        if id.eq_ignore_ascii_case(&vm.provider_id) {
            return Some(Fit::ProviderId);
        }
        if scheme(id).eq_ignore_ascii_case(scheme(&vm.provider_id)) {
            return None;
        }
    }
    let has_address = node.addresses().any(|address| vm.addresses.iter().any(|own| own.address == address));
    has_address.then(|| Fit::Address { is_ready: node.is_ready() })
}

fn scheme(provider_id: &str) -> &str {
    provider_id.split_once("://").map_or("", |(scheme, _)| scheme)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::instance::InstanceStatus;

    #[test]
    fn an_address_counts_unless_the_provider_id_says_otherwise() {
        let ip: std::net::IpAddr = "10.0.0.1".parse().unwrap();
        let vm = Instance::new(InstanceStatus::Running).with_provider_id("cloud://a").with_addresses([ip]);
        let by_address = Some(Fit::Address { is_ready: false });
        for (id, address, expected) in [
            ("CLOUD://A", "10.0.0.2", Some(Fit::ProviderId)),
            ("", "10.0.0.1", by_address),
            ("kubermatic://cloud/uid", "10.0.0.1", by_address),
            ("cloud://b", "10.0.0.1", None),
            ("", "10.0.0.2", None),
        ] {
            let node = json!({"spec": {"providerID": id}, "status": {"addresses": [{"address": address}]}});
            assert_eq!(fit(&SeenNode::from_json(&node), &vm), expected, "{id} {address}");
        }
    }
}
