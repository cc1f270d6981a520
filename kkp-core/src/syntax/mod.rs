//! What people write: YAML, durations, names and encodings. Nothing here knows a Kubernetes object.

pub mod duration;
pub mod encoding;
pub mod names;
pub mod size;
pub mod yaml;
