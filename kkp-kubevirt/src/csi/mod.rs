//! Service-account tokens, and the Secret through which the CSI driver gets one.

pub(crate) mod kubeconfig;
pub(crate) mod secret;
pub(crate) mod token;
pub(crate) mod token_secret;
