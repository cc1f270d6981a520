//! The machine provider's settings, and the order of the steps in each of its calls.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kkp_core::__private::api::within;
use kkp_core::__private::error::being_deleted;
use kkp_core::machine::{Instance, InstanceStatus, MachineContext, TerminalReason, UserCluster, UserData};
use kkp_core::{Error, ErrorKind, Machine, MachineProvider, Progress, Recovery, Result};
use kkp_credentials::config_var::ConfigVarResolver;
use secrecy::ExposeSecret;

use super::decide::terminal_unless_transient;
use super::order::Order;
use super::status::attempt::RESERVATION;
use super::status::store::StatusStore;
use super::status::wire;
use super::steps::pass::Pass;
use crate::engine::{EngineClient, EngineConfig, Transport};
use crate::spec::{self, PATH, subject};

const TOKEN_VARIABLE: &str = "ANEXIA_TOKEN";

/// The Anexia [`MachineProvider`]. As long as the Machine's status survives, it neither builds a VM
/// twice nor leaves one behind.
///
/// The Engine has no idempotency key, and a provision call that fails may still build the VM. So the
/// intent is saved on the Machine first, with its `resourceVersion`, and of two racing processes only
/// one calls. After an unclear outcome the provider searches for a grace period, and adopts only a VM
/// that has the Machine's exact name and shows an address reserved for it. Each such attempt stays on
/// record, so that clean-up also deletes a VM that appeared late.
///
/// Give the Machine a finalizer before you call `create`, as the machine controller does. The
/// [crate's page](crate) has an example.
///
/// An error with a [`terminal_reason`](Error::terminal_reason) needs somebody's attention. `Unavailable` is
/// retried, and after a `Conflict` another process has acted on the Machine, so ask again.
#[derive(Clone)]
pub struct AnexiaMachineProvider {
    resolver: ConfigVarResolver,
    transport: Arc<Transport>,
    grace: Duration,
    poll_interval: Duration,
}

impl AnexiaMachineProvider {
    /// A provider that follows a spec's references through a [`ConfigVarResolver`] or any secret source.
    ///
    /// To fall back to `ANEXIA_TOKEN` as machine-controller does, pass [`ConfigVarResolver::from_env`].
    pub fn new(resolver: impl Into<ConfigVarResolver>, engine: EngineConfig) -> Result<Self> {
        let transport = Arc::new(Transport::new(engine)?);
        Ok(Self {
            resolver: resolver.into(),
            transport,
            grace: RESERVATION,
            poll_interval: Duration::from_secs(10),
        })
    }

    /// This provider for the Machines of a user cluster. Their references resolve in that cluster, and they fall back to
    /// its Cluster's token, never to the process's. Connections, pauses and turns to reserve stay shared.
    #[must_use]
    pub fn for_user_cluster(&self, tenant: &UserCluster) -> Self {
        let token =
            tenant.credential(self.name(), "token").map(|token| (TOKEN_VARIABLE, token.expose_secret()));
        let resolver =
            ConfigVarResolver::new(tenant.client().clone()).with_environment(token.into_iter().collect());
        Self { resolver, ..self.clone() }
    }

    /// Sets how long to search for the VM of an unclear provision call before making another, and
    /// before letting a deletion finish (30 minutes, the life of a reservation).
    #[must_use]
    pub fn with_adoption_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Sets how often the calls that wait look again (10 s).
    #[must_use]
    pub fn with_poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval;
        self
    }

    /// Creates the VM and waits until it runs. Retryable errors are retried until `timeout`.
    pub async fn create_and_wait(
        &self,
        context: &MachineContext,
        machine: &Machine,
        user_data: &UserData,
        timeout: Duration,
    ) -> Result<Instance> {
        self.wait(timeout, || async {
            let instance = self.create(context, machine, user_data).await?;
            Ok(match instance.status {
                InstanceStatus::Running => Progress::Done(instance),
                _ => Progress::waiting("the VM to run", self.poll_interval),
            })
        })
        .await
    }

    /// Deletes the VM and waits until it is gone. Retryable errors are retried until `timeout`.
    pub async fn clean_up_and_wait(
        &self,
        context: &MachineContext,
        machine: &Machine,
        timeout: Duration,
    ) -> Result<()> {
        self.wait(timeout, || self.clean_up(context, machine)).await
    }

    async fn wait<T, F: Future<Output = Result<Progress<T>>>>(
        &self,
        timeout: Duration,
        step: impl Fn() -> F + Sync,
    ) -> Result<T> {
        let mut last = String::from("the first pass did not end");
        let poll = async {
            loop {
                last = match step().await {
                    Ok(Progress::Done(result)) => return Ok(result),
                    Ok(Progress::Waiting { on, .. }) => format!("still waiting for {on}"),
                    Err(error) if error.recovery() == Recovery::FixInput => return Err(error),
                    Err(error) => format!("{error:#}"),
                };
                tokio::time::sleep(self.poll_interval).await;
            }
        };
        let outcome = within(timeout, poll).await;
        outcome
            .map_err(|_| Error::new(ErrorKind::Unavailable, format!("gave up after {timeout:?}: {last}")))?
    }

    async fn engine(&self, machine: &Machine) -> Result<EngineClient> {
        let token = self.resolver.string_or_env(&spec::token(machine)?, TOKEN_VARIABLE).await;
        token
            .and_then(|token| EngineClient::on(self.transport.clone(), &token))
            .map_err(|error| error.with_context(format_args!("{PATH}.token")))
    }

    async fn order(&self, machine: &Machine) -> Result<Order> {
        let checked = async {
            let (spec, mut found) = spec::parse(machine);
            // Parsing has reported those of the provider's own settings.
            if let Err(wrong_types) = machine.check_types() {
                let others = wrong_types
                    .violations()
                    .iter()
                    .filter(|fault| !fault.path.starts_with("spec.providerSpec.value."));
                found.0.extend(others.cloned());
            }
            if !spec::is_set(&spec.token) {
                let fallback = self.resolver.string_or_env(&spec.token, TOKEN_VARIABLE).await?;
                if fallback.expose_secret().is_empty() {
                    found.required(
                        format!("{PATH}.token"),
                        format!("is required, unless the resolver sees the variable {TOKEN_VARIABLE}"),
                    );
                }
            }
            found.finish(subject(machine))?;
            Order::resolve(&spec, machine, &self.resolver, &self.engine(machine).await?).await
        };
        checked.await.map_err(|error| terminal_unless_transient(error, TerminalReason::InvalidConfiguration))
    }

    async fn pass<'a>(
        &'a self,
        context: &'a MachineContext,
        status: StatusStore<'a>,
        reason: TerminalReason,
    ) -> Result<Pass<'a>> {
        let engine = self
            .engine(&status.machine)
            .await
            .map_err(|error| terminal_unless_transient(error, TerminalReason::InvalidConfiguration))?;
        Ok(Pass {
            context,
            status,
            engine,
            system: &*self.transport.system,
            resolver: &self.resolver,
            grace: self.grace,
            reason,
        })
    }
}

#[async_trait]
impl MachineProvider for AnexiaMachineProvider {
    fn name(&self) -> &'static str {
        "anexia"
    }

    async fn validate(&self, _context: &MachineContext, machine: &Machine) -> Result<()> {
        self.order(machine).await.map(drop)
    }

    async fn get(&self, context: &MachineContext, machine: &Machine) -> Result<Option<Instance>> {
        let status = StatusStore::open(context, machine, &*self.transport.system).await?;
        if status.record.is_blank() {
            return Ok(None);
        }
        self.pass(context, status, TerminalReason::CreateError).await?.observe().await
    }

    async fn create(
        &self,
        context: &MachineContext,
        machine: &Machine,
        user_data: &UserData,
    ) -> Result<Instance> {
        let status = StatusStore::open(context, machine, &*self.transport.system).await?;
        if status.machine.metadata.deletion_timestamp.is_some() {
            return Err(being_deleted(subject(machine)));
        }
        // For a new Machine, every fault of the spec is reported together with a missing token.
        let order = if status.record.is_blank() { Some(self.order(&status.machine).await?) } else { None };
        let mut pass = self.pass(context, status, TerminalReason::CreateError).await?;
        loop {
            match pass.observe().await? {
                Some(instance) => return Ok(instance),
                None if pass.status.record.vm.is_empty() => break,
                None => pass.retire_vm().await?,
            }
        }
        let order = match order {
            Some(order) => order,
            None => self.order(&pass.status.machine).await?,
        };
        pass.provision(&order, user_data).await?;
        Ok(Instance::new(InstanceStatus::Creating))
    }

    async fn clean_up(&self, context: &MachineContext, machine: &Machine) -> Result<Progress> {
        let status = StatusStore::open(context, machine, &*self.transport.system).await?;
        if status.record.is_blank() {
            return Ok(Progress::Done(()));
        }
        self.pass(context, status, TerminalReason::DeleteError).await?.clean_up().await
    }

    /// Only Machines that have yet to be ordered queue for their VLAN.
    async fn failure_domain(&self, _context: &MachineContext, machine: &Machine) -> String {
        if machine.metadata.deletion_timestamp.is_some() {
            return "deletions".into();
        }
        let record = wire::read(&machine.status.provider_status, self.transport.system.now());
        if record.is_ok_and(|record| !record.vm.is_empty() || !record.task.is_empty()) {
            return String::new();
        }
        let (spec, _) = spec::parse(machine);
        let vlans = spec.networks.iter().map(|network| {
            let reference = network.vlan.secret_key_ref.as_ref().or(network.vlan.config_map_key_ref.as_ref());
            reference.map_or_else(
                || network.vlan.value.expose_secret().into(),
                |to| format!("{}/{}", to.name, to.key),
            )
        });
        format!("VLAN {}", vlans.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for AnexiaMachineProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnexiaMachineProvider").field("adoption_grace", &self.grace).finish_non_exhaustive()
    }
}
