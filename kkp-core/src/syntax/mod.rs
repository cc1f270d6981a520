//! What people write: YAML, durations, names, certificates and encodings. Nothing here knows a Kubernetes object.

pub(crate) mod certificate;
pub mod digest;
pub mod duration;
pub mod encoding;
pub mod names;
pub(crate) mod pem;
pub mod size;
pub mod yaml;
