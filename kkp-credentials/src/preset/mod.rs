//! KKP's Presets: who may use one, and what applying it does to a Cluster. Nothing here does I/O.

mod access;
mod apply;
mod model;
mod table;

pub use access::PresetUser;
pub use model::{Preset, PresetSpec};
