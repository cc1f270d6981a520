//! Text and base64 as editors and shells save them.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::{Error, Result};

/// Decodes UTF-8 or, after a byte order mark, UTF-16. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text);
    }
    let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
    Err(Error::invalid(format!("line {line} is not {}: save the file as UTF-8", encoding.name())))
}

/// Decodes padded standard base64, ignoring white space.
pub fn unbase64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok()
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn a_mark_is_dropped_and_a_bad_byte_is_located() {
        for (bytes, expected) in [
            (&b"\xEF\xBB\xBFa"[..], Ok("a")),
            (b"\xFF\xFEa\0", Ok("a")),
            (b"\xFE\xFF\0a", Ok("a")),
            (b"a\nb\xE9\n", Err("line 2 is not UTF-8: save the file as UTF-8")),
            (b"\xFF\xFEa\0b", Err("line 1 is not UTF-16LE: save the file as UTF-8")),
        ] {
            let decoded = decode(bytes).map_err(|error| error.to_string());
            assert_eq!(decoded.as_deref().map_err(String::as_str), expected);
        }
    }
}
