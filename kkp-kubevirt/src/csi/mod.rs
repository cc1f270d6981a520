//! Service-account tokens, their rotation, and the Secret through which the CSI driver gets one.

pub(crate) mod account;
mod claims;
pub(crate) mod issue;
pub(crate) mod kubeconfig;
mod record;
pub(crate) mod retire;
mod rollout;
pub(crate) mod secret;
pub(crate) mod token;
pub(crate) mod token_secret;
pub(crate) mod trial;
