//! Text as editors and shells save it.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Error, ErrorKind, Result};

/// Decodes UTF-8 or, after a byte order mark, UTF-16. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let utf16 = |body: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = body.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok()
            .filter(|_| rest.is_empty())
            .map(Cow::Owned)
            .ok_or_else(|| Error::invalid("it is broken UTF-16"))
    };
    let text = match bytes {
        [0xFF, 0xFE, body @ ..] => utf16(body, u16::from_le_bytes)?,
        [0xFE, 0xFF, body @ ..] => utf16(body, u16::from_be_bytes)?,
        [0xEF, 0xBB, 0xBF, body @ ..] | body => {
            Cow::Borrowed(std::str::from_utf8(body).map_err(|error| {
                let line = body[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                Error::invalid(format!("line {line} is not UTF-8: save the file as UTF-8"))
            })?)
        }
    };
    if text.contains('\0') {
        return Err(Error::invalid(
            "it has NUL bytes, like UTF-16 without a byte order mark: save the file as UTF-8",
        ));
    }
    Ok(text)
}

/// Decodes padded standard base64, ignoring white space.
pub fn unbase64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok()
}

pub fn check_size(size: usize, limit: usize) -> Result<()> {
    if size > limit { Err(too_large(limit)) } else { Ok(()) }
}

pub fn too_large(limit: usize) -> Error {
    const MIB: usize = 1 << 20;
    let limit =
        if limit.is_multiple_of(MIB) { format!("{} MiB", limit / MIB) } else { format!("{limit} bytes") };
    Error::invalid(format!("it is larger than the limit of {limit}"))
}

/// The text with a mark in place of each secret.
pub fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[REDACTED]"))
}

/// Reads a file, but no more of it than it takes to see that it is past the limit.
pub fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes));
    let checked = read.map_err(|cause| io_error(&cause)).and_then(|size| check_size(size, limit));
    checked
        .map(|()| bytes)
        .map_err(|error| error.with_context(format_args!("cannot read {}", path.display())))
}

pub fn io_error(cause: &std::io::Error) -> Error {
    use std::io::ErrorKind as Io;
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
