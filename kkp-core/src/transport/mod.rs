//! From a kubeconfig's connection to a client: TLS, proxies, credentials and a pool of connections.

pub(crate) mod client;
mod config;
mod credentials;
pub(crate) mod crypto;
mod dial;
mod http1;
mod http2;
mod link;
mod message;
mod pool;
mod reply;
pub(crate) mod sign_in;
mod tls;
mod verify;
