//! YAML with the values that Go's Kubernetes libraries see: YAML 1.1 scalars, string keys, merge keys,
//! and the last of duplicate keys.
//!
//! Serde's YAML crates follow YAML 1.2, or come close to 1.1 with gaps (`yEs`, `089`, `on` as a key), and
//! quote their input in errors. So only the syntax comes from a crate.

mod build;
mod cost;
mod read;
mod scalar;
mod separators;
mod write;

pub use build::{Document, RepeatedKey};
pub use cost::{Limits, memory_of};
pub use read::read;
pub use write::write;
