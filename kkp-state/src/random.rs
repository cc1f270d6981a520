//! The system's random numbers.

use kkp_core::{Error, ErrorKind, Result};

pub(crate) fn random() -> Result<u64> {
    getrandom::u64().map_err(|_| Error::new(ErrorKind::Unavailable, "the system gives no random numbers"))
}
