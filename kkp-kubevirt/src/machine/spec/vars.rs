//! The settings that may be references, and following those.

use kkp_core::__private::error::Violations;
use kkp_core::{ErrorKind, Result};
use kkp_credentials::config_var::{ConfigVarBool, ConfigVarResolver, ConfigVarString};
use secrecy::ExposeSecret;

use super::settings::{Disk, KubevirtSpec};

pub(crate) const PATH: &str = "spec.providerSpec.value.cloudProviderSpec";
pub(crate) const TEMPLATE: &str = "virtualMachine.template";
pub(crate) const PRIMARY_DISK: &str = "virtualMachine.template.primaryDisk";

/// The inline value, without the line break that a file ends in.
pub(crate) fn text(var: &ConfigVarString) -> &str {
    var.value.expose_secret().trim()
}

pub(crate) fn is_reference(var: &ConfigVarString) -> bool {
    var.secret_key_ref.is_some() || var.config_map_key_ref.is_some()
}

type Var<'a> = (String, &'a mut ConfigVarString);

fn disk_vars<'a>(path: &str, disk: &'a mut Disk) -> [Var<'a>; 3] {
    [
        (format!("{path}.size"), &mut disk.size),
        (format!("{path}.storageClassName"), &mut disk.storage_class),
        (format!("{path}.storageAccessType"), &mut disk.access_mode),
    ]
}

impl KubevirtSpec {
    /// Those that shape the VM, each with its path below [`PATH`].
    pub(crate) fn vars(&mut self) -> Vec<Var<'_>> {
        let primary = &mut self.primary_disk;
        let affinity = &mut self.node_affinity;
        let mut all = vec![
            ("clusterName".into(), &mut self.cluster_name),
            ("projectID".into(), &mut self.project_id),
            ("virtualMachine.dnsPolicy".into(), &mut self.dns_policy),
            (format!("{PRIMARY_DISK}.osImage"), &mut primary.image),
            (format!("{PRIMARY_DISK}.source"), &mut primary.source),
            (format!("{PRIMARY_DISK}.storageTarget"), &mut primary.storage_target),
            (format!("{PRIMARY_DISK}.pullMethod"), &mut primary.pull_method),
            (format!("{PRIMARY_DISK}.dataVolumeSecretRef"), &mut primary.credentials_secret),
            (format!("{PRIMARY_DISK}.extraHeadersSecretRef"), &mut primary.extra_headers_secret),
            ("affinity.nodeAffinityPreset.type".into(), &mut affinity.kind),
            ("affinity.nodeAffinityPreset.key".into(), &mut affinity.key),
        ];
        if self.instancetype.is_none() {
            all.extend([
                (format!("{TEMPLATE}.cpus"), &mut self.cpus),
                (format!("{TEMPLATE}.memory"), &mut self.memory),
            ]);
        }
        all.extend(disk_vars(PRIMARY_DISK, &mut primary.disk));
        for (index, disk) in self.secondary_disks.iter_mut().enumerate() {
            all.extend(disk_vars(&format!("{TEMPLATE}.secondaryDisks[{index}]"), disk));
        }
        for (index, value) in affinity.values.iter_mut().enumerate() {
            all.push((format!("affinity.nodeAffinityPreset.values[{index}]"), value));
        }
        for (index, constraint) in self.spread_constraints.iter_mut().enumerate() {
            let path = |key| format!("topologySpreadConstraints[{index}].{key}");
            all.push((path("maxSkew"), &mut constraint.max_skew));
            all.push((path("topologyKey"), &mut constraint.topology_key));
            all.push((path("whenUnsatisfiable"), &mut constraint.when_unsatisfiable));
        }
        all
    }

    /// Puts values in place of references. It notes those that are broken, and gives up at any other failure.
    pub(crate) async fn resolve(
        &mut self,
        resolver: &ConfigVarResolver,
        found: &mut Violations,
    ) -> Result<()> {
        let mut note = |path: &str, error: kkp_core::Error| match error.kind() {
            ErrorKind::Unavailable | ErrorKind::Denied => Err(error),
            _ => {
                found.invalid(format!("{PATH}.{path}"), error.to_string());
                Ok(())
            }
        };
        for (variable, var) in [("CLUSTER_ID", &mut self.cluster_name), ("PROJECT_ID", &mut self.project_id)]
        {
            if let Some(value) = from_environment(resolver, variable).await? {
                *var = value;
            }
        }
        for (path, var) in self.vars().into_iter().filter(|(_, var)| is_reference(var)) {
            match resolver.string(var).await {
                Ok(value) => *var = ConfigVarString::from_value(value),
                Err(error) => note(&path, error)?,
            }
        }
        match resolver.boolean(&self.network_multi_queue).await {
            Ok(value) => self.network_multi_queue = ConfigVarBool::from_value(value),
            Err(error) => note("virtualMachine.enableNetworkMultiQueue", error)?,
        }
        Ok(())
    }
}

pub(crate) async fn from_environment(
    resolver: &ConfigVarResolver,
    variable: &str,
) -> Result<Option<ConfigVarString>> {
    let value =
        ConfigVarString::from_value(resolver.string_or_env(&ConfigVarString::default(), variable).await?);
    Ok(Some(value).filter(|value| !text(value).is_empty()))
}
