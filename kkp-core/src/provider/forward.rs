//! A provider behind a pointer is a provider, so one can be shared, or chosen at run time.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::cloud::{CloudContext, CloudProvider, Reconciled};
use super::instance::Instance;
use super::machine::{CloudConfig, MachineContext, MachineProvider, UserData};
use super::progress::Progress;
use crate::error::Result;
use crate::model::cluster::{Cluster, CredentialsReference};
use crate::model::machine::Machine;

/// Implements a trait for `Arc` and `Box`. It takes the plain methods, and then the async ones.
macro_rules! forward {
    ($trait:ident $methods:tt $asynchronous:tt) => {
        forward!(Arc: $trait $methods $asynchronous);
        forward!(Box: $trait $methods $asynchronous);
    };
    (
        $pointer:ident: $trait:ident
        { $($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)* }
        { $($async_name:ident($($async_argument:ident: $async_type:ty),*) -> $async_output:ty;)* }
    ) => {
        // A method that is left out would fall back to its default unnoticed.
        #[deny(clippy::missing_trait_methods)]
        #[async_trait]
        impl<P: $trait + ?Sized> $trait for $pointer<P> {
            $(fn $name(&self, $($argument: $type),*) -> $output {
                P::$name(self, $($argument),*)
            })*
            $(async fn $async_name(&self, $($async_argument: $async_type),*) -> $async_output {
                P::$async_name(self, $($async_argument),*).await
            })*
        }
    };
}

forward!(CloudProvider {
    name() -> &str;
    reconciles_periodically() -> bool;
    secrets(cluster: &Cluster) -> Vec<CredentialsReference>;
    published_secrets() -> Vec<String>;
    forget(cluster: &str) -> ();
} {
    default_spec(context: &CloudContext, cluster: &mut Cluster) -> Result<()>;
    validate(context: &CloudContext, cluster: &Cluster) -> Result<()>;
    validate_update(context: &CloudContext, old: &Cluster, new: &Cluster) -> Result<()>;
    initialize(context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>>;
    reconcile(context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>>;
    clean_up(context: &CloudContext, cluster: &Cluster) -> Result<Progress<Reconciled>>;
    failure_domain(context: &CloudContext, cluster: &Cluster) -> String;
});

forward!(MachineProvider {
    name() -> &str;
    metrics_labels(machine: &Machine) -> Result<BTreeMap<String, String>>;
    replaces_shut_down_vms() -> bool;
    forget(namespace: &str, machine: &str) -> ();
} {
    default_spec(context: &MachineContext, machine: &mut Machine) -> Result<()>;
    validate(context: &MachineContext, machine: &Machine) -> Result<()>;
    get(context: &MachineContext, machine: &Machine) -> Result<Option<Instance>>;
    create(context: &MachineContext, machine: &Machine, user_data: &UserData) -> Result<Instance>;
    clean_up(context: &MachineContext, machine: &Machine) -> Result<Progress>;
    cloud_config(context: &MachineContext, machine: &Machine) -> Result<Option<CloudConfig>>;
    migrate_uid(context: &MachineContext, machine: &Machine, new_uid: &str) -> Result<()>;
    record_metrics(context: &MachineContext, machines: &[Machine]) -> Result<()>;
    failure_domain(context: &MachineContext, machine: &Machine) -> String;
});
