//! A spec with its references and template resolved, ready to become a provision request.

use std::net::IpAddr;

use getrandom::SysRng;
use getrandom::rand_core::UnwrapErr;
use kkp_core::__private::error::{Violations, redacted};
use kkp_core::machine::UserData;
use kkp_core::{Error, ErrorKind, Machine, Result};
use kkp_credentials::config_var::{ConfigVarResolver, ConfigVarString};
use kube::ResourceExt;
use secrecy::{ExposeSecret, SecretString};
use ssh_key::private::RsaKeypair;
use ssh_key::public::RsaPublicKey;

use crate::EngineClient;
use crate::engine::{Disk, LocationId, Nic, PrefixId, ProvisionRequest, VlanId};
use crate::spec::{AnexiaSpec, PATH, subject};

pub(super) struct Order {
    pub(super) location: LocationId,
    pub(super) networks: Vec<(VlanId, Vec<PrefixId>)>,
    request: ProvisionRequest,
    has_key: bool,
    /// What came from Secrets. A reference with the wrong key can put the token in any field.
    hidden: Vec<SecretString>,
}

/// Collects the faults of all references, but gives up at one that a retry may cure.
struct Resolving<'a> {
    resolver: &'a ConfigVarResolver,
    found: Violations,
    hidden: Vec<SecretString>,
}

impl Resolving<'_> {
    /// Identifiers and names have no white space around them, so a file's last line break is dropped.
    async fn text(&mut self, key: &str, var: &ConfigVarString, is_required: bool) -> Result<String> {
        match self.resolver.string(var).await {
            Ok(text) if is_required && text.expose_secret().trim().is_empty() => {
                self.found.required(format!("{PATH}.{key}"), "resolves to nothing");
            }
            Ok(text) => {
                let text = text.expose_secret().trim();
                self.hidden.extend(var.secret_key_ref.as_ref().map(|_| text.into()));
                return Ok(text.into());
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => self.found.invalid(format!("{PATH}.{key}"), error.to_string()),
        }
        Ok(String::new())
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
        let location = LocationId::from(vars.text("locationID", &spec.location, true).await?);
        let template = vars.text("templateID", &spec.template.id, false).await?;
        let mut by_name = None;
        if template.is_empty() {
            by_name = Some((
                vars.text("template", &spec.template.name, true).await?,
                vars.text("templateBuild", &spec.template.build, false).await?,
            ));
        }
        let (mut disks, mut networks) = (Vec::new(), Vec::new());
        for (index, disk) in spec.disks.iter().enumerate() {
            disks.push(Disk::new(disk.size_gb).with_type(
                vars.text(&format!("disks[{index}].performanceType"), &disk.performance_type, false).await?,
            ));
        }
        for (index, network) in spec.networks.iter().enumerate() {
            let mut prefixes = Vec::new();
            for (slot, prefix) in network.prefixes.iter().enumerate() {
                prefixes.push(
                    vars.text(&format!("networks[{index}].prefixes[{slot}]"), prefix, false).await?.into(),
                );
            }
            networks.push((
                vars.text(&format!("networks[{index}].vlan"), &network.vlan, true).await?.into(),
                prefixes,
            ));
        }
        vars.found.finish(subject(machine))?;

        let template = match by_name {
            Some((name, build)) => {
                let found = engine.find_template(&location, &name, Some(&build)).await;
                found.map_err(|error| redacted(error, &vars.hidden))?.id
            }
            None => template.into(),
        };
        let (mut disks, class) = (disks.into_iter(), spec.cpu_performance_type.as_str());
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
        let request = spec
            .ssh_public_keys
            .iter()
            .fold(disks.fold(request, ProvisionRequest::with_disk), ProvisionRequest::with_ssh_key);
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
            .map(|((vlan, _), addresses)| Nic::new(vlan.clone(), addresses.iter().copied()));
        let request =
            nics.fold(self.request.clone(), ProvisionRequest::with_nic).with_user_data(user_data.clone());
        Ok(if self.has_key { request } else { request.with_ssh_key(throw_away_key().await?) })
    }
}

/// The Engine wants a key or a password. RSA 2048 is the kind known to work; the private half is dropped.
async fn throw_away_key() -> Result<String> {
    let generate = || {
        ssh_key::PublicKey::from(RsaPublicKey::from(RsaKeypair::random(&mut UnwrapErr(SysRng), 2048)?))
            .to_openssh()
    };
    let key = tokio::task::spawn_blocking(generate).await.ok().and_then(Result::ok);
    key.ok_or_else(|| Error::new(ErrorKind::Unavailable, "cannot generate a throw-away SSH key"))
}
