//! What a kubeconfig is allowed to make this host do.

use super::entry::{Entry, FILE_FIELDS};
use crate::error::{Error, Result};

/// The default allows nothing.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent permission")]
pub(super) struct Trust {
    pub(super) commands: bool,
    pub(super) files: bool,
    pub(super) proxy: bool,
    pub(super) plain_http: bool,
}

impl Trust {
    /// Refuses, by name, every field that is not allowed.
    pub(super) fn check(self, cluster: &Entry<'_>, user: &Entry<'_>, server: &str) -> Result<()> {
        let mut refused = Vec::new();
        let mut refuse = |fields: &[&str], effect: &str| {
            let present = fields.iter().filter(|field| cluster.has(field) || user.has(field));
            refused.extend(present.map(|field| format!("`{field}` {effect}")));
        };
        if !self.commands {
            refuse(&["exec", "auth-provider"], "runs a program");
        }
        if !self.files {
            refuse(FILE_FIELDS, "reads a local file");
        }
        if !self.proxy {
            refuse(&["proxy-url"], "sends requests through a proxy");
        }
        if !self.plain_http && !server.starts_with("https://") {
            refuse(&["server"], "uses http:// without TLS");
        }
        if refused.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{}, which an untrusted kubeconfig may not do; use inline credentials and https, or allow it on the KubeconfigLoader",
            refused.join(", ")
        )))
    }
}
