//! What the provider remembers in a Machine's `status.providerStatus`.

pub(super) mod attempt;
pub(super) mod record;
pub(super) mod store;
pub(super) mod wire;
