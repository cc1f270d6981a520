//! Answers the API server's admission reviews of Clusters, with the defaults and checks of cloud providers.
//!
//! It brings no server. Hand it the body of each request, and send back the review that it returns:
//!
//! ```no_run
//! use kkp_core::admission::ClusterAdmission;
//!
//! # async fn handle(client: kkp_core::kube::Client, provider: impl kkp_core::CloudProvider + 'static, body: &[u8]) -> kkp_core::Result<()> {
//! let admission = ClusterAdmission::new(client, "kubermatic", "seed").with_provider(provider);
//! let answer = admission.validate(admission.parse(body)?).await;
//! # Ok(()) }
//! ```

mod answer;
mod cluster_admission;
mod rules;

pub use cluster_admission::ClusterAdmission;
