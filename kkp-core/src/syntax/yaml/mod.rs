//! YAML with the values that Go's Kubernetes libraries see: YAML 1.1 scalars, string keys, merge keys,
//! and the last of duplicate keys.
//!
//! Serde's YAML crates follow YAML 1.2, or come close to 1.1 with gaps (`yEs`, `089`, `on` as a key), and
//! quote their input in errors. So only the syntax comes from a crate.

mod read;
mod scalar;
mod write;

pub use read::{Document, Limits, read};
pub use write::write;
