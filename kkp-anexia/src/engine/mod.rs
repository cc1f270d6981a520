//! A client for the Anexia Engine. It needs no Kubernetes cluster.
//!
//! It has been run against a simulator only, never against the live Engine.

mod call;
mod client;
pub(crate) mod config;
mod echo;
mod ids;
mod replies;
mod requests;
pub(crate) mod system;
mod templates;
mod transport;
mod turns;

pub use client::EngineClient;
pub use config::EngineConfig;
pub use ids::{AddressId, LocationId, PrefixId, TaskId, TemplateId, VlanId, VmId};
pub use replies::{
    Address, AddressStatus, DiskInfo, DiskType, Location, NicInfo, PoolAddress, PowerState, PowerTask, Task,
    TaskState, Template, Vlan, VlanLocation, VmInfo, VmSummary,
};
pub use requests::{Disk, IpVersion, Nic, PowerAction, ProvisionRequest, ReserveRequest};
pub(crate) use system::{System, throw_away_key};
pub(crate) use transport::{Transport, drop_nulls, was_refused};
