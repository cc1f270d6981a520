//! The two address ranges that `kops create -f` fills in without asking a cloud.

use kkp_core::Warning;

use super::cluster::Cluster;
use super::document::Document;

const NETWORK: &str = "172.20.0.0/16";
const NON_MASQUERADE: &str = "100.64.0.0/10";

impl Cluster {
    /// Fills in the ranges that are left out, and says which.
    pub(crate) fn fill_in_ranges(&mut self) -> Vec<Warning> {
        let before = self.spec.clone();
        let spec = &mut self.spec;
        if spec.non_masquerade_cidr.is_empty() {
            spec.non_masquerade_cidr = NON_MASQUERADE.into();
        }
        if spec.cloud_provider == "aws" && spec.network_cidr.is_empty() && spec.network_id.is_empty() {
            spec.network_cidr = NETWORK.into();
            let has_vpc_pods =
                spec.extra.get("networking").is_some_and(|plug_ins| !plug_ins["amazonvpc"].is_null());
            if has_vpc_pods && spec.non_masquerade_cidr != "::/0" {
                spec.non_masquerade_cidr = NETWORK.into();
            }
        }

        let ranges = [
            ("spec.networkCIDR", &before.network_cidr, &self.spec.network_cidr),
            ("spec.nonMasqueradeCIDR", &before.non_masquerade_cidr, &self.spec.non_masquerade_cidr),
        ];
        let filled = ranges.into_iter().filter(|(_, before, after)| before != after);
        filled
            .map(|(path, _, range)| {
                let message =
                    format!("{}: {path}: is set to {range}, as by `kops create -f`", self.subject());
                let mut warning = Warning::new("Defaulted", message);
                warning.path = Some(path.into());
                warning
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_kops_fills_in_is_filled_in() {
        let vpc = json!({"amazonvpc": {}});
        for (spec, expected) in [
            (json!({"cloudProvider": "aws"}), [NETWORK, NON_MASQUERADE]),
            (json!({"cloudProvider": "azure"}), ["", NON_MASQUERADE]),
            (json!({"cloudProvider": "aws", "networkID": "vpc-1"}), ["", NON_MASQUERADE]),
            (json!({"cloudProvider": "aws", "networking": vpc}), [NETWORK, NETWORK]),
            (
                json!({"cloudProvider": "aws", "networking": vpc, "nonMasqueradeCIDR": "::/0"}),
                [NETWORK, "::/0"],
            ),
            (
                json!({"cloudProvider": "aws", "networking": vpc, "networkCIDR": "10.0.0.0/8"}),
                ["10.0.0.0/8", NON_MASQUERADE],
            ),
        ] {
            let mut cluster = Cluster::new("a", serde_json::from_value(spec.clone()).unwrap());
            cluster.fill_in_ranges();
            assert_eq!([cluster.spec.network_cidr, cluster.spec.non_masquerade_cidr], expected, "{spec}");
        }
    }
}
