//! Private keys that kOps can load. One that it cannot makes its whole keyset unreadable.

use num_bigint::BigUint;
use pkcs8::{ObjectIdentifier, PrivateKeyInfoRef};
use rustls::pki_types::PrivateKeyDer;
use x509_cert::der::asn1::{AnyRef, UintRef};
use x509_cert::der::{Decode, Tag, Tagged};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const EC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
/// P-224, P-256, P-384 and P-521: all that Go knows.
const CURVES: [ObjectIdentifier; 4] = [
    ObjectIdentifier::new_unwrap("1.3.132.0.33"),
    ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7"),
    ObjectIdentifier::new_unwrap("1.3.132.0.34"),
    ObjectIdentifier::new_unwrap("1.3.132.0.35"),
];
/// The size of a 16,384-bit modulus. Arithmetic on far larger numbers would take minutes.
const LONGEST_NUMBER: usize = 2048;

/// The PEM label and the bytes to store, if the key is a whole RSA or EC key.
pub(super) fn loadable_key<'a>(key: &'a PrivateKeyDer<'_>) -> Option<(&'static str, &'a [u8])> {
    let der = key.secret_der();
    let rsa = |der| check_rsa(der).map(|()| ("RSA PRIVATE KEY", der));
    match key {
        PrivateKeyDer::Pkcs1(_) => rsa(der),
        PrivateKeyDer::Sec1(_) => check_ec(der, None).map(|()| ("EC PRIVATE KEY", der)),
        _ => match PrivateKeyInfoRef::try_from(der).ok()? {
            info if info.algorithm.oid == RSA => rsa(info.private_key.as_bytes()),
            info if info.algorithm.oid == EC => {
                check_ec(info.private_key.as_bytes(), info.algorithm.parameters_oid().ok())
                    .map(|()| ("PRIVATE KEY", der))
            }
            _ => None,
        },
    }
}

/// Go checks that the numbers of a PKCS#1 key belong together, so a changed character shows.
fn check_rsa(der: &[u8]) -> Option<()> {
    let fields = Vec::<AnyRef<'_>>::from_der(der).ok()?;
    let number = |index: usize| {
        let bytes = fields.get(index)?.decode_as::<UintRef<'_>>().ok()?.as_bytes();
        Some(BigUint::from_bytes_be(bytes))
            .filter(|number| bytes.len() <= LONGEST_NUMBER && number.bits() > 0)
    };
    // The fields, in the order of RFC 8017, appendix A.1.2.
    let modulus = number(1)?;
    let public = number(2)?;
    let private = number(3)?;
    let p = number(4)?;
    let q = number(5)?;
    let dp = number(6)?;
    let dq = number(7)?;
    let q_inverse = number(8)?;
    let has_more_primes = fields.len() > 9;

    let one = BigUint::from(1_u8);
    let product = &p * &q;
    let modulus_fits = if has_more_primes { modulus % product == BigUint::ZERO } else { modulus == product };
    let inverts =
        |exponent: &BigUint, prime: &BigUint| *prime > one && exponent * &public % (prime - &one) == one;
    let is_consistent = modulus_fits
        && inverts(&private, &p)
        && inverts(&private, &q)
        && inverts(&dp, &p)
        && inverts(&dq, &q)
        && q_inverse * &q % &p == one;
    is_consistent.then_some(())
}

/// A SEC1 key names its curve itself, unless the PKCS#8 around it does.
fn check_ec(der: &[u8], outer_curve: Option<ObjectIdentifier>) -> Option<()> {
    let fields = Vec::<AnyRef<'_>>::from_der(der).ok()?;
    let curve = outer_curve.or_else(|| ObjectIdentifier::from_der(fields.get(2)?.value()).ok())?;
    (fields.get(1)?.tag() == Tag::OctetString && CURVES.contains(&curve)).then_some(())
}
