//! Takes known secrets out of messages.

use secrecy::{ExposeSecret, SecretString};

use super::classified::Error;

/// The text with a mark in place of each secret.
pub fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[REDACTED]"))
}

/// Takes these values out of the message, also where it quotes them with escapes.
pub fn redacted(mut error: Error, secrets: &[SecretString]) -> Error {
    let message = error.message_mut();
    for secret in secrets.iter().map(ExposeSecret::expose_secret).filter(|secret| !secret.is_empty()) {
        let quoted = format!("{secret:?}");
        *message = redact(message, [&quoted, secret]);
    }
    error
}
