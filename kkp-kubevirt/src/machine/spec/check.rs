//! The rules for the settings' values. A reference is checked once it has been followed.

use kkp_core::__private::error::Violations;
use kkp_core::__private::syntax::encoding::unbase64;
use kkp_core::__private::syntax::names;
use kkp_credentials::config_var::ConfigVarString;

use super::settings::{Disk, KubevirtSpec, PrimaryDisk};
use super::vars::{PATH, PRIMARY_DISK, TEMPLATE, is_reference, text};
use crate::spec::quantity;

/// No message quotes a value, which may have come from a Secret.
struct Rules<'a>(&'a mut Violations);

impl Rules<'_> {
    fn fault(&mut self, path: &str, message: impl Into<String>) {
        self.0.invalid(format!("{PATH}.{path}"), message);
    }

    /// A value of the wrong shape has its fault already, and is not missing as well.
    fn required(&mut self, path: &str, var: &ConfigVarString) {
        let path = format!("{PATH}.{path}");
        if text(var).is_empty() && !is_reference(var) && self.0.0.iter().all(|fault| fault.path != path) {
            self.0.required(path, "is required");
        }
    }

    fn if_set(
        &mut self,
        path: &str,
        var: &ConfigVarString,
        holds: impl FnOnce(&str) -> bool,
        expected: &str,
    ) {
        if !is_reference(var) && !text(var).is_empty() && !holds(text(var)) {
            self.fault(path, format!("must be {expected}"));
        }
    }

    fn one_of(&mut self, path: &str, var: &ConfigVarString, allowed: &[&str]) {
        self.if_set(path, var, |value| allowed.contains(&value), &format!("one of {}", allowed.join(", ")));
    }

    fn quantity(&mut self, path: &str, var: &ConfigVarString) {
        self.required(path, var);
        self.if_set(
            path,
            var,
            |value| quantity::bytes(value).is_some_and(|amount| amount > 0.0),
            "a quantity above zero",
        );
    }

    fn name(&mut self, path: &str, var: &ConfigVarString) {
        self.if_set(path, var, names::is_subdomain, "the name of an object");
    }

    fn disk(&mut self, path: &str, disk: &Disk) {
        self.quantity(&format!("{path}.size"), &disk.size);
        self.name(&format!("{path}.storageClassName"), &disk.storage_class);
        let modes = ["ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany", "ReadWriteOncePod"];
        self.one_of(&format!("{path}.storageAccessType"), &disk.access_mode, &modes);
    }

    fn primary_disk(&mut self, primary: &PrimaryDisk) {
        let path = |key: &str| format!("{PRIMARY_DISK}.{key}");
        self.disk(PRIMARY_DISK, &primary.disk);
        self.required(&path("storageClassName"), &primary.disk.storage_class);
        self.required(&path("osImage"), &primary.image);
        self.one_of(&path("source"), &primary.source, &["http", "registry", "pvc"]);
        self.one_of(&path("pullMethod"), &primary.pull_method, &["node", "pod"]);
        self.name(&path("extraHeadersSecretRef"), &primary.extra_headers_secret);
        let has_header_secret =
            is_reference(&primary.extra_headers_secret) || !text(&primary.extra_headers_secret).is_empty();
        if has_header_secret && !primary.extra_headers.is_empty() {
            self.fault(&path("extraHeaders"), "may not be set together with extraHeadersSecretRef");
        }
        for (index, _) in primary.extra_headers.iter().enumerate().filter(|(_, header)| !header.contains(':'))
        {
            self.fault(&path(&format!("extraHeaders[{index}]")), "must be written `Name: value`");
        }
    }

    fn size(&mut self, spec: &KubevirtSpec) {
        if let Some(instancetype) = &spec.instancetype {
            if !names::is_subdomain(&instancetype.name) {
                self.fault("virtualMachine.instancetype.name", "must be the name of an object");
            }
            return;
        }
        self.quantity(&format!("{TEMPLATE}.memory"), &spec.memory);
        if spec.cores == 0 {
            self.quantity(&format!("{TEMPLATE}.cpus"), &spec.cpus);
        }
    }

    fn dns(&mut self, spec: &KubevirtSpec) {
        self.one_of(
            "virtualMachine.dnsPolicy",
            &spec.dns_policy,
            &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"],
        );
        let has_nameserver = spec
            .dns_config
            .as_ref()
            .is_some_and(|config| config.nameservers.iter().flatten().next().is_some());
        if text(&spec.dns_policy) == "None" && !has_nameserver {
            self.0.required(
                format!("{PATH}.virtualMachine.dnsConfig.nameservers"),
                "is required with the dnsPolicy None",
            );
        }
    }

    fn scheduling(&mut self, spec: &KubevirtSpec) {
        let affinity = &spec.node_affinity;
        let is_known = |kind: &str| ["hard", "soft"].contains(&kind.to_lowercase().as_str());
        self.if_set("affinity.nodeAffinityPreset.type", &affinity.kind, is_known, "hard or soft");
        if !text(&affinity.kind).is_empty() {
            self.required("affinity.nodeAffinityPreset.key", &affinity.key);
        }
        for (index, constraint) in spec.spread_constraints.iter().enumerate() {
            let path = format!("topologySpreadConstraints[{index}].maxSkew");
            self.required(&path, &constraint.max_skew);
            self.if_set(&path, &constraint.max_skew, |skew| skew.parse::<i32>().is_ok(), "a whole number");
        }
    }
}

pub(crate) fn check(spec: &KubevirtSpec, found: &mut Violations) {
    let mut rules = Rules(found);
    if unbase64(text(&spec.kubeconfig)).is_none() {
        rules.fault("auth.kubeconfig", "must be in base64 when it is inline");
    }
    for (path, var) in [("clusterName", &spec.cluster_name), ("projectID", &spec.project_id)] {
        rules.if_set(path, var, names::is_label_value, "fit for a label");
    }
    rules.size(spec);
    rules.primary_disk(&spec.primary_disk);
    for (index, disk) in spec.secondary_disks.iter().enumerate() {
        rules.disk(&format!("{TEMPLATE}.secondaryDisks[{index}]"), disk);
    }
    rules.dns(spec);
    rules.scheduling(spec);
}
