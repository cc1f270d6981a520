//! Limits on the size of input.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result, io_error};

/// Refuses a size past the limit.
pub fn check_size(size: usize, limit: usize) -> Result<()> {
    if size > limit { Err(too_large(limit)) } else { Ok(()) }
}

/// The refusal that names a limit.
pub fn too_large(limit: usize) -> Error {
    const MIB: usize = 1 << 20;
    let limit =
        if limit.is_multiple_of(MIB) { format!("{} MiB", limit / MIB) } else { format!("{limit} bytes") };
    Error::invalid(format!("it is larger than the limit of {limit}"))
}

/// As much of a text as the API server takes in an event.
pub fn clipped_note(note: &str) -> &str {
    &note[..note.floor_char_boundary(1024)]
}

/// Reads a file, but no more of it than it takes to see that it is past the limit.
pub fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let read = || {
        let file = std::fs::File::open(path).map_err(|cause| io_error(&cause))?;
        let mut bytes = Vec::new();
        file.take((limit as u64).saturating_add(1))
            .read_to_end(&mut bytes)
            .map_err(|cause| io_error(&cause))?;
        check_size(bytes.len(), limit)?;
        Ok(bytes)
    };
    read().map_err(|error: Error| error.with_context(format_args!("cannot read {}", path.display())))
}
