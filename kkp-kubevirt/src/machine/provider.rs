//! The machine provider, and the order of the steps in each of its calls.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::api::DEFAULT_TIMEOUT;
use kkp_core::__private::error::{being_deleted, found};
use kkp_core::__private::sync::lock;
use kkp_core::__private::syntax::names;
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::machine::{Instance, InstanceStatus, MachineContext, TerminalReason, UserData};
use kkp_core::{Error, ErrorKind, Machine, MachineProvider, Progress, Result, Wakeup};
use kkp_credentials::config_var::ConfigVarResolver;
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::home::Home;
use super::look_up::LookUp;
use super::spec::check::check;
use super::spec::read::{self, subject};
use super::spec::settings::KubevirtSpec;
use super::spec::vars::{PATH, from_environment, text};
use super::state::{self, is_of_cluster, named_secret, owning_vm};
use super::vm::metadata::topology_labels;
use super::vm::surroundings::Surroundings;
use super::vm::whole::{MACHINE_UID, check_name, cloud_init_secret, manifests};
use crate::infra::client::InfraClient;
use crate::infra::clients::{Infra, InfraClients};
use crate::infra::kinds::Kind;
use crate::infra::users::Users;
use crate::infra::watches::{Interest, Subscription};

pub(super) const KUBECONFIG_VARIABLE: &str = "KUBEVIRT_KUBECONFIG";
/// The cloud controller manager finds a Node's VM by this annotation.
const NAMESPACE_ANNOTATION: &str = "cluster.x-k8s.io/cluster-namespace";
/// How long a VM that has not started is trusted to still have its Secret.
const SECRET_RECHECK: Duration = Duration::from_secs(60);

/// The KubeVirt [`MachineProvider`]. A Machine's VM has its name, in the provider's infra namespace.
///
/// It keeps nothing in the Machine, so machine-controller can take over its VMs and it can take over theirs.
/// A VM of that name with another cluster's label is neither adopted nor deleted.
///
/// ```no_run
/// use kkp_kubevirt::kkp_core::machine::{MachineContext, UserData};
/// use kkp_kubevirt::kkp_core::{Machine, MachineProvider};
/// use kkp_kubevirt::{KubevirtMachineProvider, kube};
///
/// # async fn run(client: kube::Client, machine: Machine) -> kkp_kubevirt::Result<()> {
/// let provider = KubevirtMachineProvider::new(client.clone(), "cluster-demo");
/// let vm = provider.create(&MachineContext::new(client), &machine, &UserData::new("#cloud-config")).await?;
/// println!("{} is {:?}", vm.name, vm.status);
/// # Ok(()) }
/// ```
///
/// A faulty spec, a missing instancetype or storage class, and another cluster's VM have a
/// [`terminal_reason`](Error::terminal_reason). A missing right or an infra cluster that is down has none.
pub struct KubevirtMachineProvider {
    clients: Arc<InfraClients>,
    resolver: ConfigVarResolver,
    home: Home,
    users: Users,
    seen: Mutex<HashMap<Wakeup, SeenVm>>,
}

/// The VM that a Machine had when last asked.
struct SeenVm {
    uid: Option<String>,
    had_secret_at: Option<Instant>,
}

impl KubevirtMachineProvider {
    /// A provider that builds VMs in this infra namespace, and follows a spec's references through a
    /// [`ConfigVarResolver`] or any secret source. It does not trust kubeconfigs.
    ///
    /// To share a cloud provider's clients, or to set trust and deadlines, use
    /// [`KubevirtProvider::machines`](crate::KubevirtProvider::machines).
    pub fn new(resolver: impl Into<ConfigVarResolver>, namespace: impl Into<String>) -> Self {
        let clients = InfraClients::new(KubeconfigLoader::untrusted(), DEFAULT_TIMEOUT);
        Self::on(clients, resolver.into(), Home::given(namespace.into()))
    }

    pub(super) fn on(clients: Arc<InfraClients>, resolver: ConfigVarResolver, home: Home) -> Self {
        Self { clients, resolver, home, users: Users::default(), seen: Mutex::default() }
    }

    async fn kubeconfig(&self, machine: &Machine) -> Result<SecretString> {
        let var = read::kubeconfig(machine)?;
        if !text(&var).is_empty() {
            return Ok(var.value);
        }
        let kubeconfig = self.resolver.string_or_env(&var, KUBECONFIG_VARIABLE).await?;
        if kubeconfig.expose_secret().is_empty() {
            return Err(Error::invalid(format!(
                "it is required, unless the resolver sees the variable {KUBECONFIG_VARIABLE}"
            )));
        }
        Ok(kubeconfig)
    }

    async fn connect(&self, machine: &Machine) -> Result<Arc<Infra>> {
        names::check_namespace(&self.home.namespace)?;
        names::check_name("Machine", &machine.name_any())?;
        let connected = async { self.clients.connect(&self.kubeconfig(machine).await?).await };
        connected
            .await
            .map_err(|error| terminal_if_faulty(error.with_context(format_args!("{PATH}.auth.kubeconfig"))))
    }

    /// Keeps the client open, and watches the VM if a controller is listening.
    fn follow(
        &self,
        context: &MachineContext,
        machine: &Machine,
        infra: &Arc<Infra>,
    ) -> Option<Arc<Subscription>> {
        let Some(handle) = context.wake_handle() else {
            self.users.keep(Wakeup::of(machine), infra);
            return None;
        };
        let Home { namespace, is_shared, .. } = &self.home;
        let interest = |kind| Interest {
            kind,
            namespace: namespace.clone(),
            name: Some(machine.name_any()),
            is_shared: *is_shared,
        };
        Some(self.users.watch(
            Wakeup::of(machine),
            infra,
            handle,
            vec![interest(Kind::Vm), interest(Kind::Vmi)],
        ))
    }

    /// The spec with its references followed.
    async fn settings(&self, machine: &Machine) -> Result<KubevirtSpec> {
        let (mut spec, mut found) = read::parse(machine);
        spec.resolve(&self.resolver, &mut found).await?;
        check_name(machine, &spec, &mut found);
        check(&spec, &mut found);
        let path = format!("{PATH}.auth.kubeconfig");
        match self.kubeconfig(machine).await.and_then(|kubeconfig| self.clients.load(&kubeconfig)) {
            Err(error) if !is_fault_of_spec(&error) => return Err(error),
            Err(error) if found.0.iter().all(|fault| fault.path != path) => {
                found.invalid(path, error.to_string());
            }
            _ => {}
        }
        found.finish(subject(machine)).map(|()| spec).map_err(terminal_if_faulty)
    }

    async fn is_own(&self, infra: &InfraClient, machine: &Machine, vm: &DynamicObject) -> Result<bool> {
        let name = async {
            match from_environment(&self.resolver, "CLUSTER_ID").await? {
                Some(name) => Ok(name.value),
                None => self.resolver.string(&read::cluster_name(machine)?).await,
            }
        };
        let unknown = match name.await {
            Ok(name) => return Ok(is_of_cluster(vm, name.expose_secret().trim())),
            Err(unknown) => unknown,
        };
        // The reference to the name may have gone before the Machine.
        let Some(secret) = named_secret(vm) else { return Err(unknown) };
        let stored = infra.read_secret(&self.home.namespace, secret).await?;
        match stored.as_ref().and_then(|secret| secret.annotations().get(MACHINE_UID)) {
            Some(uid) if Some(uid) == machine.metadata.uid.as_ref() => Ok(true),
            _ => Err(unknown.with_context("cannot tell whether the VM is this cluster's")),
        }
    }

    async fn check_own(&self, infra: &InfraClient, machine: &Machine, vm: &DynamicObject) -> Result<()> {
        if self.is_own(infra, machine, vm).await? {
            return Ok(());
        }
        let message = format!(
            "VM {}/{} belongs to another cluster: give the Machine another name",
            self.home.namespace,
            vm.name_any()
        );
        Err(Error::new(ErrorKind::Failed, message).with_terminal_reason(TerminalReason::CreateError))
    }

    fn note(&self, machine: &Machine, vm: &DynamicObject, has_secret: bool) {
        let mut seen = lock(&self.seen);
        let earlier = seen
            .get(&Wakeup::of(machine))
            .filter(|seen| seen.uid == vm.metadata.uid)
            .and_then(|seen| seen.had_secret_at);
        seen.insert(
            Wakeup::of(machine),
            SeenVm { uid: vm.uid(), had_secret_at: has_secret.then(Instant::now).or(earlier) },
        );
    }

    async fn has_secret(&self, infra: &InfraClient, machine: &Machine, vm: &DynamicObject) -> Result<bool> {
        let checked = lock(&self.seen).get(&Wakeup::of(machine)).and_then(|seen| seen.had_secret_at);
        let Some(name) = named_secret(vm).filter(|_| checked.is_none_or(|at| at.elapsed() > SECRET_RECHECK))
        else {
            return Ok(true);
        };
        let stored = infra.read_secret(&self.home.namespace, name).await?;
        let is_its_own = stored.is_some_and(|secret| owning_vm(&secret) == vm.metadata.uid.as_deref());
        self.note(machine, vm, is_its_own);
        Ok(is_its_own)
    }
}

fn is_fault_of_spec(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Unsupported)
}

fn terminal_if_faulty(error: Error) -> Error {
    if is_fault_of_spec(&error) {
        error.with_terminal_reason(TerminalReason::InvalidConfiguration)
    } else {
        error
    }
}

#[async_trait]
impl MachineProvider for KubevirtMachineProvider {
    fn name(&self) -> &'static str {
        "kubevirt"
    }

    async fn default_spec(&self, _context: &MachineContext, machine: &mut Machine) -> Result<()> {
        let mut node =
            machine.spec.extra.get("metadata").filter(|node| node.is_object()).cloned().unwrap_or(json!({}));
        if node["labels"].is_object() {
            let spec = self.settings(machine).await?;
            let infra = self.connect(machine).await?;
            let topology =
                LookUp { infra: &infra.client, namespace: &self.home.namespace }.topology(&spec).await?;
            for (key, value) in topology_labels(&spec, &Surroundings { topology, ..Surroundings::default() })
            {
                node["labels"][key] = value.into();
            }
        }
        if !node["annotations"].is_object() {
            node["annotations"] = json!({});
        }
        node["annotations"][NAMESPACE_ANNOTATION] = self.home.namespace.as_str().into();
        machine.spec.extra.insert("metadata".into(), node);
        Ok(())
    }

    /// It follows the spec's references, and asks nothing of the infra cluster.
    async fn validate(&self, _context: &MachineContext, machine: &Machine) -> Result<()> {
        self.settings(machine).await.map(drop)
    }

    /// A VM that cannot start for lack of its cloud-init Secret counts as none, so that `create` completes it.
    async fn get(&self, context: &MachineContext, machine: &Machine) -> Result<Option<Instance>> {
        let name = machine.name_any();
        let infra = self.connect(machine).await?;
        let watches = self.follow(context, machine, &infra);
        let infra = &infra.client;
        let had_vm = lock(&self.seen).contains_key(&Wakeup::of(machine));
        let Some(vm) = self.home.observe(infra, watches.as_deref(), Kind::Vm, &name, !had_vm).await? else {
            lock(&self.seen).remove(&Wakeup::of(machine));
            return Ok(None);
        };
        self.check_own(infra, machine, &vm).await?;
        self.note(machine, &vm, false);
        let vmi = self.home.observe(infra, watches.as_deref(), Kind::Vmi, &name, true).await?;
        if let Some(warning) = watches.and_then(|watches| watches.warning()) {
            tracing::warn!("{}", warning.message);
        }
        let instance = state::instance(&vm, vmi.as_ref(), Timestamp::now());
        let is_starting = matches!(instance.status, InstanceStatus::Creating | InstanceStatus::Unknown);
        let is_complete = !is_starting || self.has_secret(infra, machine, &vm).await?;
        Ok(is_complete.then_some(instance))
    }

    async fn create(
        &self,
        context: &MachineContext,
        machine: &Machine,
        user_data: &UserData,
    ) -> Result<Instance> {
        if machine.metadata.deletion_timestamp.is_some() {
            return Err(being_deleted(subject(machine)));
        }
        let spec = self.settings(machine).await?;
        let infra = self.connect(machine).await?;
        self.follow(context, machine, &infra);
        let infra = &infra.client;
        let namespace = &self.home.namespace;
        self.home.check(infra).await?;
        let surroundings =
            Box::pin(LookUp { infra, namespace }.surroundings(context, machine, &spec)).await?;
        let desired = manifests(machine, &spec, &surroundings, user_data).map_err(terminal_if_faulty)?;
        let headers = match text(&spec.primary_disk.extra_headers_secret) {
            "" => None,
            source => Some(infra.header_lines(namespace, source, desired.vm.name()).await?),
        };

        let vm = self.home.create_vm(infra, &desired.vm).await?;
        self.check_own(infra, machine, &vm).await?;
        if vm.metadata.deletion_timestamp.is_none() {
            // The cloud-init Secret comes last, so that it stands for the whole.
            if let Some(headers) = &headers {
                infra.give_secret(&vm, headers).await?;
            }
            if let Some(name) = named_secret(&vm) {
                infra.give_secret(&vm, &cloud_init_secret(machine, namespace, name, user_data)).await?;
            }
        }
        self.note(machine, &vm, true);
        Ok(state::instance(&vm, None, Timestamp::now()))
    }

    /// The instance, the volumes and the Secrets go with the VM that owns them.
    async fn clean_up(&self, context: &MachineContext, machine: &Machine) -> Result<Progress> {
        let name = machine.name_any();
        let infra = self.connect(machine).await?;
        self.follow(context, machine, &infra);
        let infra = &infra.client;
        let vm = match self.home.read(infra, Kind::Vm, &name).await? {
            Some(vm) if self.is_own(infra, machine, &vm).await? => vm,
            _ => {
                self.forget(&machine.namespace().unwrap_or_default(), &name);
                return Ok(Progress::Done(()));
            }
        };
        let subject = format!("VM {}/{name}", self.home.namespace);
        if vm.metadata.deletion_timestamp.is_none() {
            let same_vm = DeleteParams::default()
                .preconditions(Preconditions { uid: vm.uid(), resource_version: None });
            let api = infra.dynamic_api(&self.home.namespace, &Kind::Vm.resource());
            found(infra.call(format!("delete {subject}"), api.delete(&name, &same_vm)).await)?;
        }
        Ok(Progress::waiting(format!("{subject} to be deleted"), Duration::from_secs(10)))
    }

    fn metrics_labels(&self, machine: &Machine) -> Result<BTreeMap<String, String>> {
        let (spec, _) = read::parse(machine);
        Ok(spec
            .instancetype
            .map(|instancetype| ("instancetype".into(), instancetype.name))
            .into_iter()
            .collect())
    }

    async fn failure_domain(&self, _context: &MachineContext, machine: &Machine) -> String {
        let connection = self.kubeconfig(machine).await.and_then(|kubeconfig| self.clients.load(&kubeconfig));
        connection.map(|connection| connection.server().into()).unwrap_or_default()
    }

    /// Without a subnet, KubeVirt does not restart it.
    fn replaces_shut_down_vms(&self) -> bool {
        true
    }

    fn forget(&self, namespace: &str, machine: &str) {
        let machine = Wakeup::new(Some(namespace), machine);
        self.users.forget(&machine);
        lock(&self.seen).remove(&machine);
    }
}

impl fmt::Debug for KubevirtMachineProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubevirtMachineProvider")
            .field("namespace", &self.home.namespace)
            .finish_non_exhaustive()
    }
}
