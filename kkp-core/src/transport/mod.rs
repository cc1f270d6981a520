//! From a kubeconfig's connection to a client: TLS, proxies and connections.

mod client;
pub(crate) mod crypto;
