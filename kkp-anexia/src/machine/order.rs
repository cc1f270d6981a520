//! A spec with its references and template resolved, ready to become a provision request.

use std::net::IpAddr;

use kkp_core::__private::error::{Violations, redacted};
use kkp_core::machine::UserData;
use kkp_core::{Error, ErrorKind, Machine, Result};
use kkp_credentials::config_var::{ConfigVarResolver, ConfigVarString};
use kube::ResourceExt;
use secrecy::{ExposeSecret, SecretString};

use crate::engine::{
    Disk, EngineClient, LocationId, Nic, PrefixId, ProvisionRequest, VlanId, throw_away_key,
};
use crate::spec::{AnexiaSpec, PATH, subject};

pub(super) struct Order {
    pub(super) location: LocationId,
    pub(super) networks: Vec<Network>,
    request: ProvisionRequest,
    /// Without one, a key has to be generated, which is slow.
    pub(super) has_key: bool,
    /// What came from Secrets. A reference with the wrong key can put the token in any field.
    hidden: Vec<SecretString>,
}

pub(super) struct Network {
    pub(super) vlan: VlanId,
    pub(super) prefixes: Vec<PrefixId>,
}

/// Collects the faults of all references, but gives up at one that is no fault of the spec.
struct Resolving<'a> {
    resolver: &'a ConfigVarResolver,
    found: Violations,
    hidden: Vec<SecretString>,
}

impl Resolving<'_> {
    async fn required(&mut self, key: &str, var: &ConfigVarString) -> Result<String> {
        let text = self.resolve(key, var).await?;
        if text.as_ref().is_some_and(String::is_empty) {
            self.found.required(format!("{PATH}.{key}"), "resolves to nothing");
        }
        Ok(text.unwrap_or_default())
    }

    async fn optional(&mut self, key: &str, var: &ConfigVarString) -> Result<String> {
        Ok(self.resolve(key, var).await?.unwrap_or_default())
    }

    /// `None` for a reference that cannot be followed.
    ///
    /// Identifiers and names have no white space around them, so a file's last line break is dropped.
    async fn resolve(&mut self, key: &str, var: &ConfigVarString) -> Result<Option<String>> {
        match self.resolver.string(var).await {
            Ok(text) => {
                let text = text.expose_secret().trim();
                if var.secret_key_ref.is_some() {
                    self.hidden.push(text.into());
                }
                Ok(Some(text.into()))
            }
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Denied) => Err(error),
            Err(error) => {
                self.found.invalid(format!("{PATH}.{key}"), error.to_string());
                Ok(None)
            }
        }
    }

    async fn disks(&mut self, spec: &AnexiaSpec) -> Result<Vec<Disk>> {
        let mut disks = Vec::new();
        for (index, disk) in spec.disks.iter().enumerate() {
            let kind =
                self.optional(&format!("disks[{index}].performanceType"), &disk.performance_type).await?;
            disks.push(Disk::new(disk.size_gb).with_type(kind));
        }
        Ok(disks)
    }

    async fn networks(&mut self, spec: &AnexiaSpec) -> Result<Vec<Network>> {
        let mut networks = Vec::new();
        for (index, network) in spec.networks.iter().enumerate() {
            let mut prefixes = Vec::new();
            for (slot, prefix) in network.prefixes.iter().enumerate() {
                prefixes.push(
                    self.optional(&format!("networks[{index}].prefixes[{slot}]"), prefix).await?.into(),
                );
            }
            let vlan = self.required(&format!("networks[{index}].vlan"), &network.vlan).await?.into();
            networks.push(Network { vlan, prefixes });
        }
        Ok(networks)
    }
}

impl Order {
    pub(super) async fn resolve(
        spec: &AnexiaSpec,
        machine: &Machine,
        resolver: &ConfigVarResolver,
        engine: &EngineClient,
    ) -> Result<Self> {
        let mut vars = Resolving { resolver, found: Violations::default(), hidden: Vec::new() };
        let location = LocationId::from(vars.required("locationID", &spec.location).await?);
        let template = vars.optional("templateID", &spec.template.id).await?;
        let mut by_name = None;
        if template.is_empty() {
            let name = vars.required("template", &spec.template.name).await?;
            by_name = Some((name, vars.optional("templateBuild", &spec.template.build).await?));
        }
        let mut disks = vars.disks(spec).await?.into_iter();
        let networks = vars.networks(spec).await?;
        vars.found.finish(subject(machine))?;

        let template = match by_name {
            Some((name, build)) => {
                let found = engine.find_template(&location, &name, Some(&build)).await;
                found.map_err(|error| redacted(error, &vars.hidden))?.id
            }
            None => template.into(),
        };
        let class = spec.cpu_performance_type.as_str();
        let boot = disks.next().ok_or_else(|| Error::invalid("the spec has no disk"))?;
        let request = ProvisionRequest::new(
            location.clone(),
            template,
            machine.name_any(),
            spec.cpus,
            spec.memory_mib,
            boot,
        )
        .with_cpu_performance_type(if class.is_empty() { "performance" } else { class })
        .with_dns_servers(spec.dns_servers.iter().copied());
        let request = disks.fold(request, ProvisionRequest::with_disk);
        let request = spec.ssh_public_keys.iter().fold(request, ProvisionRequest::with_ssh_key);
        Ok(Self {
            location,
            networks,
            request,
            has_key: !spec.ssh_public_keys.is_empty(),
            hidden: vars.hidden,
        })
    }

    /// An error about this order, without the values that came from Secrets.
    pub(super) fn discreet(&self, error: Error) -> Error {
        redacted(error, &self.hidden)
    }

    /// `addresses` has those of each network.
    pub(super) async fn request(
        &self,
        addresses: &[Vec<IpAddr>],
        user_data: &UserData,
    ) -> Result<ProvisionRequest> {
        let nics = self
            .networks
            .iter()
            .zip(addresses)
            .map(|(network, addresses)| Nic::new(network.vlan.clone(), addresses.iter().copied()));
        let request =
            nics.fold(self.request.clone(), ProvisionRequest::with_nic).with_user_data(user_data.clone());
        Ok(if self.has_key { request } else { request.with_ssh_key(throw_away_key().await?) })
    }
}
