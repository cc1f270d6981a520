//! The machine provider: its `status` on the Machine, what it `decide`s, and the `steps` that act.

mod decide;
mod order;
mod provider;
mod status;
mod steps;

pub use provider::AnexiaMachineProvider;
