//! Puts a proxy before a control plane's API server.

use super::server::Proxy;
use crate::error::Result;
use crate::servers::access::Access;
use crate::servers::control_plane::ControlPlane;

impl ControlPlane {
    /// A new proxy before the API server, and an administrator's access through it.
    pub async fn proxy(&self) -> Result<(Proxy, Access)> {
        let direct = self.access();
        let proxy = Proxy::open(&direct.url, Some(self.authority.proxy_tls()?)).await?;
        let access = Access { url: proxy.url().clone(), ..direct };
        Ok((proxy, access))
    }
}
