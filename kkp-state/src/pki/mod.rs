//! Makes keys and certificates as kOps does.

mod issue;
mod signer;

pub(crate) use issue::issue_admin;
