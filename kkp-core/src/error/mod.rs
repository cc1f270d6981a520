//! The error vocabulary of every `kkp` crate, and the translation of others' errors into it.

mod classified;
mod from_io;
mod from_kube;
mod redact;
mod terminal_reason;
mod violation;
mod violations;

pub use classified::{Error, ErrorKind, Recovery, Result, being_deleted, found};
pub use from_io::io_error;
pub use redact::{redact, redacted};
pub use terminal_reason::TerminalReason;
pub use violation::{Violation, ViolationKind};
pub use violations::Violations;
