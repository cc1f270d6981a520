//! The parts of an X.509 certificate that Go's rules look at.
//!
//! rustls' own parser shows none of them, and refuses version 1.

use der::asn1::AnyRef;
use der::{Decode, Reader, SliceReader};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::Offset;

// DER tags.
const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const UTC_TIME: u8 = 0x17;
const VERSION: u8 = 0xA0;
const EXTENSIONS: u8 = 0xA3;

// Object identifiers, as they are encoded.
const KEY_USAGE: &[u8] = &[0x55, 0x1D, 15];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1D, 19];
const EXTENDED_KEY_USAGE: &[u8] = &[0x55, 0x1D, 37];
const ANY_USAGE: &[u8] = &[0x55, 0x1D, 37, 0];
const SERVER_AUTHENTICATION: &[u8] = &[0x2B, 6, 1, 5, 5, 7, 3, 1];
const RSA: &[u8] = &[0x2A, 0x86, 0x48, 0x86, 0xF7, 0x0D, 1, 1, 1];
const P_521: &[u8] = &[0x2B, 0x81, 4, 0, 35];

/// The bit `keyCertSign`, in the first byte of a key usage.
const SIGNS_CERTIFICATES: u8 = 0x04;

pub(crate) struct Certificate<'a> {
    pub(crate) der: &'a [u8],
    /// The part that the issuer signed.
    pub(crate) signed: &'a [u8],
    pub(crate) signature_algorithm: &'a [u8],
    pub(crate) signature: &'a [u8],
    pub(crate) issuer: &'a [u8],
    pub(crate) subject: &'a [u8],
    pub(crate) not_before: Timestamp,
    pub(crate) not_after: Timestamp,
    pub(crate) key: PublicKey<'a>,
    pub(crate) is_version_3: bool,
    pub(crate) extensions: Extensions,
}

pub(crate) struct PublicKey<'a> {
    /// The whole `SubjectPublicKeyInfo`.
    pub(crate) der: &'a [u8],
    pub(crate) algorithm: &'a [u8],
    pub(crate) bytes: &'a [u8],
}

/// The default is that of a certificate without extensions.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is another extension's")]
pub(crate) struct Extensions {
    pub(crate) is_authority: bool,
    /// The most intermediate authorities that may follow it.
    pub(crate) path_limit: Option<usize>,
    pub(crate) forbids_signing_certificates: bool,
    pub(crate) forbids_serving: bool,
    /// Whether it limits the names or the policies below it.
    pub(crate) has_constraints: bool,
    pub(crate) has_unknown_critical: bool,
}

impl<'a> Certificate<'a> {
    pub(crate) fn parse(der: &'a [u8]) -> Option<Self> {
        let [signed, outer_algorithm, signature] = items(der)?[..] else { return None };
        let mut fields = items(signed)?;
        let version = fields.first().copied().filter(|field| has_tag(field, VERSION));
        if version.is_some() {
            fields.remove(0);
        }
        let [_serial, algorithm, issuer, validity, subject, key, ref optional @ ..] = fields[..] else {
            return None;
        };
        let [not_before, not_after] = items(validity)?[..] else { return None };
        let [key_algorithm, key_bits] = items(key)?[..] else { return None };
        if algorithm != outer_algorithm {
            return None;
        }
        let extensions = match optional.iter().find(|field| has_tag(field, EXTENSIONS)) {
            Some(field) => Extensions::parse(content(field)?)?,
            None => Extensions::default(),
        };
        Some(Self {
            der,
            signed,
            signature_algorithm: content(algorithm)?,
            signature: bits(signature)?,
            issuer,
            subject,
            not_before: time(not_before)?,
            not_after: time(not_after)?,
            key: PublicKey { der: key, algorithm: content(key_algorithm)?, bytes: bits(key_bits)? },
            // Versions count from zero.
            is_version_3: version.and_then(content) == Some(&[INTEGER, 1, 2]),
            extensions,
        })
    }
}

impl PublicKey<'_> {
    fn rsa_bits(&self) -> Option<usize> {
        if content_of_first(self.algorithm)? != RSA {
            return None;
        }
        content(items(self.bytes)?.first()?).map(bit_length)
    }

    pub(crate) fn is_short_rsa(&self) -> bool {
        self.rsa_bits().is_some_and(|bits| bits < 2048)
    }

    /// Why a crypto provider may be unable to use it, and what to do.
    pub(crate) fn advice(&self) -> String {
        match self.rsa_bits() {
            Some(bits @ ..2048) => {
                format!("rustls takes no RSA key of {bits} bits: issue one of 2048 or more")
            }
            Some(bits @ 4097..) => format!("the RSA key has {bits} bits: {USE_AWS_LC}"),
            _ if self.algorithm.ends_with(P_521) => {
                format!("the key is on the curve P-521, which `ring` lacks: {USE_AWS_LC}")
            }
            _ => format!("the crypto provider lacks its algorithm or format: {USE_AWS_LC}"),
        }
    }
}

/// The way out where the crypto provider cannot do something.
pub(crate) const USE_AWS_LC: &str = "enable kube's feature `aws-lc-rs`, or issue a P-256 or RSA 2048 key";

impl Extensions {
    fn parse(list: &[u8]) -> Option<Self> {
        let mut found = Self::default();
        for extension in items(list)? {
            let (id, is_critical, value) = match items(extension)?[..] {
                [id, value] => (id, false, value),
                [id, critical, value] => (id, content(critical)? != [0], value),
                _ => return None,
            };
            let value = content(value)?;
            match content(id)? {
                BASIC_CONSTRAINTS => found.read_basic_constraints(value)?,
                KEY_USAGE => {
                    found.forbids_signing_certificates = bits(value)?.first()? & SIGNS_CERTIFICATES == 0;
                }
                EXTENDED_KEY_USAGE => {
                    let serves =
                        |usage: &&[u8]| matches!(content(usage), Some(SERVER_AUTHENTICATION | ANY_USAGE));
                    found.forbids_serving = !items(value)?.iter().any(serves);
                }
                // Name constraints, policy mappings, policy constraints, and inhibiting any policy.
                [0x55, 0x1D, 30 | 33 | 36 | 54] => found.has_constraints = true,
                // Key identifiers, other names, revocation lists and policies.
                [0x55, 0x1D, 14 | 17 | 31 | 32 | 35] => {}
                _ => found.has_unknown_critical |= is_critical,
            }
        }
        Some(found)
    }

    fn read_basic_constraints(&mut self, value: &[u8]) -> Option<()> {
        for field in items(value)? {
            if has_tag(field, BOOLEAN) {
                self.is_authority = content(field)? != [0];
            } else {
                self.path_limit = u32::from_der(field).ok().map(|limit| limit as usize);
            }
        }
        Some(())
    }
}

fn has_tag(value: &[u8], tag: u8) -> bool {
    value.first() == Some(&tag)
}

/// A DER value without its tag and length.
fn content(value: &[u8]) -> Option<&[u8]> {
    AnyRef::from_der(value).ok().map(AnyRef::value)
}

fn content_of_first(values: &[u8]) -> Option<&[u8]> {
    content(SliceReader::new(values).ok()?.tlv_bytes().ok()?)
}

/// The values in a sequence, each with its tag and length.
fn items(sequence: &[u8]) -> Option<Vec<&[u8]>> {
    let mut reader = SliceReader::new(content(sequence)?).ok()?;
    let mut items = Vec::new();
    while !reader.is_finished() {
        items.push(reader.tlv_bytes().ok()?);
    }
    Some(items)
}

/// A bit string, without the count of its unused bits.
fn bits(value: &[u8]) -> Option<&[u8]> {
    content(value)?.get(1..)
}

fn bit_length(number: &[u8]) -> usize {
    number.first().map_or(0, |first| number.len() * 8 - first.leading_zeros() as usize)
}

fn time(value: &[u8]) -> Option<Timestamp> {
    let text = str::from_utf8(content(value)?).ok()?;
    let century = match text.as_bytes().first()? {
        _ if !has_tag(value, UTC_TIME) => "",
        b'5'.. => "19",
        _ => "20",
    };
    let civil = DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
    // The last day of 9999 stands for "never", and is past what a timestamp holds.
    Some(Offset::UTC.to_timestamp(civil).unwrap_or(Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_time_are_read() {
        for (der, expected) in [
            (&b"\x17\x0d491231235959Z"[..], "2049-12-31T23:59:59Z".parse().ok()),
            (b"\x17\x0d500101000000Z", "1950-01-01T00:00:00Z".parse().ok()),
            (b"\x18\x0f21260101000000Z", "2126-01-01T00:00:00Z".parse().ok()),
            (b"\x18\x0f99991231235959Z", Some(Timestamp::MAX)),
            (b"\x17\x02no", None),
        ] {
            assert_eq!(time(der), expected, "{der:?}");
        }
    }
}
