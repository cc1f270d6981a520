//! Stand-ins for the programs that cannot run here. Each plays its part on a real API server.

mod background;
pub(crate) mod kubelet;
pub(crate) mod kubevirt;
