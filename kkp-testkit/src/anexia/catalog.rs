//! What the simulated Engine has from the start. `AnexiaSimulator` publishes and describes these.

pub(super) const TOKEN: &str = "simulator-token";
pub(super) const LOCATION: &str = "10ca7100000000000000000000000001";
pub(super) const VLAN: &str = "b1a00000000000000000000000000001";
pub(super) const BARE_VLAN: &str = "b1a00000000000000000000000000002";
pub(super) const PREFIX_V4: &str = "cafe0000000000000000000000000004";
pub(super) const PREFIX_V6: &str = "cafe0000000000000000000000000006";
pub(super) const TEMPLATE_NAME: &str = "Flatcar Linux Stable";
pub(super) const TEMPLATE: &str = "f1a7ca20-0000-4000-8000-000000000009";

/// The identifier and the build of each template.
pub(super) const TEMPLATES: [(&str, &str); 3] = [
    ("f1a7ca20-0000-4000-8000-000000000010", "b10"),
    (TEMPLATE, "b9"),
    ("f1a7ca20-0000-4000-8000-000000000099", "beta"),
];
