//! The clients of a kubeconfig. Each form of kubeconfig is also given to the real kubectl, as the control.

mod client_certificates;
mod connections;
mod credentials;
mod fixture;
mod proxies;
mod reported;
mod server_certificates;
