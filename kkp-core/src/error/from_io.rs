//! Classifies the errors of the file system.

use std::io;

use super::classified::{Error, ErrorKind};

/// An error of the kind that says what to do about this one.
pub fn io_error(cause: &io::Error) -> Error {
    use io::ErrorKind as Io;
    let kind = match cause.kind() {
        Io::NotFound => ErrorKind::NotFound,
        Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::Denied,
        Io::IsADirectory | Io::NotADirectory | Io::InvalidInput | Io::InvalidFilename | Io::AlreadyExists => {
            ErrorKind::Invalid
        }
        _ => ErrorKind::Unavailable,
    };
    Error::new(kind, cause.to_string())
}
