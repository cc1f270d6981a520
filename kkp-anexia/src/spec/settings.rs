//! The settings as types, and their builders.

use std::net::IpAddr;

use kkp_credentials::config_var::ConfigVarString;

/// What an Anexia Machine asks for. The deprecated `diskSize` and `vlanID` read as one disk and one network.
///
/// ```
/// use kkp_anexia::spec::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
///
/// let template = TemplateSpec::latest("Flatcar Linux Stable");
/// let network = NetworkSpec::new("vlan-id");
/// let spec = AnexiaSpec::new("location-id", template, 2, 4096, DiskSpec::new(20), network);
/// let machine = kkp_anexia::Machine::new("kube-system", "worker-1", spec.into());
/// assert_eq!(AnexiaSpec::from_machine(&machine)?.cpus, 2);
/// # kkp_anexia::Result::<()>::Ok(())
/// ```
///
/// Reading fails with `Invalid`, and [`Error::violations`](crate::Error::violations) lists each fault.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnexiaSpec {
    /// The Engine token. If it is empty, `ANEXIA_TOKEN` is used, if the provider's resolver sees it.
    pub token: ConfigVarString,
    /// The location's identifier.
    pub location: ConfigVarString,
    /// The image.
    pub template: TemplateSpec,
    /// The number of processors.
    pub cpus: u32,
    /// The processor class. Empty means `performance`.
    pub cpu_performance_type: String,
    /// The memory.
    pub memory_mib: u32,
    /// The disks, boot disk first.
    pub disks: Vec<DiskSpec>,
    /// One entry for each network interface.
    pub networks: Vec<NetworkSpec>,
    /// The DNS servers, of which four are used. `None` leaves a slot out.
    pub dns_servers: Vec<Option<IpAddr>>,
    /// Public keys in OpenSSH's format. Without any, a throw-away key is sent.
    pub ssh_public_keys: Vec<String>,
}

/// The image of a VM. An identifier that is not empty wins over the name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TemplateSpec {
    /// The template's identifier.
    pub id: ConfigVarString,
    /// The template's name.
    pub name: ConfigVarString,
    /// The build that goes with the name. Empty or `latest` means the highest.
    pub build: ConfigVarString,
}

impl TemplateSpec {
    /// The template with this identifier.
    pub fn id(id: impl Into<ConfigVarString>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// The highest build of the template with this name.
    pub fn latest(name: impl Into<ConfigVarString>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// One build, such as `b10`, of the template with this name.
    pub fn build(name: impl Into<ConfigVarString>, build: impl Into<ConfigVarString>) -> Self {
        Self { build: build.into(), ..Self::latest(name) }
    }
}

/// A disk.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiskSpec {
    /// Its size.
    pub size_gb: u32,
    /// Such as `ENT6`. Empty means the location's default.
    pub performance_type: ConfigVarString,
}

impl DiskSpec {
    /// A disk of the location's default type.
    pub fn new(size_gb: u32) -> Self {
        Self { size_gb, performance_type: ConfigVarString::default() }
    }

    /// Sets the type.
    #[must_use]
    pub fn with_performance_type(mut self, performance_type: impl Into<ConfigVarString>) -> Self {
        self.performance_type = performance_type.into();
        self
    }
}

/// A network interface.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NetworkSpec {
    /// The VLAN's identifier.
    pub vlan: ConfigVarString,
    /// It gets one address from each of these prefixes. An empty identifier means any prefix.
    pub prefixes: Vec<ConfigVarString>,
}

impl NetworkSpec {
    /// An interface with one address from any prefix of the VLAN.
    pub fn new(vlan: impl Into<ConfigVarString>) -> Self {
        Self { vlan: vlan.into(), prefixes: vec![ConfigVarString::default()] }
    }

    /// Sets the prefixes.
    #[must_use]
    pub fn with_prefixes(mut self, prefixes: impl IntoIterator<Item = impl Into<ConfigVarString>>) -> Self {
        self.prefixes = prefixes.into_iter().map(Into::into).collect();
        self
    }
}

impl AnexiaSpec {
    /// The settings that every Machine needs.
    pub fn new(
        location: impl Into<ConfigVarString>,
        template: TemplateSpec,
        cpus: u32,
        memory_mib: u32,
        boot_disk: DiskSpec,
        network: NetworkSpec,
    ) -> Self {
        Self {
            token: ConfigVarString::default(),
            location: location.into(),
            template,
            cpus,
            cpu_performance_type: String::new(),
            memory_mib,
            disks: vec![boot_disk],
            networks: vec![network],
            dns_servers: Vec::new(),
            ssh_public_keys: Vec::new(),
        }
    }

    /// Sets the token.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<ConfigVarString>) -> Self {
        self.token = token.into();
        self
    }

    /// Adds a further disk.
    #[must_use]
    pub fn with_disk(mut self, disk: DiskSpec) -> Self {
        self.disks.push(disk);
        self
    }

    /// Adds a further network interface.
    #[must_use]
    pub fn with_network(mut self, network: NetworkSpec) -> Self {
        self.networks.push(network);
        self
    }

    /// Adds a public key.
    #[must_use]
    pub fn with_ssh_public_key(mut self, key: impl Into<String>) -> Self {
        self.ssh_public_keys.push(key.into());
        self
    }
}
