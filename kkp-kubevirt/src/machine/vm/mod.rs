//! The VirtualMachine of a Machine, as machine-controller builds it. Nothing here does I/O.

pub(super) mod disks;
pub(super) mod metadata;
mod scheduling;
pub(super) mod surroundings;
pub(super) mod whole;
