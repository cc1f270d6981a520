//! Machines whose VMs run on KubeVirt: their settings, and the objects that follow from those.
//!
//! ```
//! use kkp_kubevirt::kkp_core::Machine;
//! use kkp_kubevirt::kkp_core::machine::UserData;
//! use kkp_kubevirt::machine::{KubevirtSpec, OperatingSystem, PrimaryDisk, Surroundings, manifests};
//!
//! let disk = PrimaryDisk::new("https://images.example.com/ubuntu.qcow2", "40Gi", "fast");
//! let spec = KubevirtSpec::new(OperatingSystem::Ubuntu, disk).with_size(2, "8Gi");
//! let machine = Machine::new("kube-system", "worker-1", spec.clone().into());
//!
//! let preview = manifests(&machine, &spec, &Surroundings::new("cluster-demo"), &UserData::new("#cloud-config"))?;
//! assert_eq!(preview.vm.to_json()["spec"]["template"]["spec"]["domain"]["cpu"]["cores"], 2);
//! # Ok::<(), kkp_kubevirt::Error>(())
//! ```

mod home;
mod look_up;
pub(crate) mod provider;
mod secrets;
mod spec;
mod state;
mod tenant;
mod vm;

pub use spec::settings::{
    Disk, EvictionStrategy, KubevirtSpec, Matcher, NodeAffinity, OperatingSystem, PrimaryDisk,
    SpreadConstraint,
};
pub use vm::surroundings::Surroundings;
pub use vm::whole::{Manifests, manifests};
