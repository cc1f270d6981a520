//! What a keyset must be like for kOps to read it.

use kkp_core::__private::error::Violations;
use kkp_core::Result;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};

use super::document::Document;
use super::keyset::{Keyset, KeysetItem};
use super::private_key::loadable_key;

impl Keyset {
    /// The keyset as kOps would write it, if kOps can read it. Material that `stored` has already is let
    /// through, so that a damaged keyset can still be changed and copied.
    pub(crate) fn storable(&self, stored: Option<&Self>) -> Result<Self> {
        self.check_types()?;
        let stored_items = stored.map_or(&[][..], |stored| &stored.spec.keys);
        let mut keyset = self.clone();
        let mut found = Violations::default();
        for (index, item) in self.spec.keys.iter().enumerate() {
            let path = format!("spec.keys[{index}]");
            if self.spec.keys[..index].iter().any(|earlier| earlier.id == item.id) {
                found.duplicate(format!("{path}.id"), "is used twice");
            }
            if !stored_items.iter().any(|stored| has_same_material(stored, item)) {
                check_material(item, &path, &mut found);
            }
        }
        let is_named = |item: &KeysetItem| self.spec.primary_id.is_empty() || self.spec.primary_id == item.id;
        match self.primary().filter(|primary| primary.can_sign() && is_named(primary)) {
            Some(primary) => keyset.spec.primary_id.clone_from(&primary.id),
            None => found.invalid("spec.primaryId", "must name a trusted item with a certificate and a key"),
        }
        if !["", "Keypair"].contains(&self.spec.kind.as_str()) {
            found.unsupported("spec.type", "must be Keypair");
        }
        keyset.spec.kind = "Keypair".into();
        keyset.spec.keys.sort_by_key(|item| (item.number(), item.id.clone()));
        found.finish(self.subject()).map(|()| keyset)
    }
}

fn has_same_material(a: &KeysetItem, b: &KeysetItem) -> bool {
    a.public_material == b.public_material
        && a.private_material.expose_secret() == b.private_material.expose_secret()
}

fn check_material(item: &KeysetItem, path: &str, found: &mut Violations) {
    if !item.public_material.is_empty() {
        let path = format!("{path}.publicMaterial");
        match item.parsed_certificate().map(|certificate| certificate.refusal_by_go()) {
            None => found.invalid(path, "must be the base64 of a PEM certificate"),
            Some(Some(cause)) => {
                found.invalid(path, format!("is a certificate that kOps cannot read: {cause}"));
            }
            Some(None) => {}
        }
    }
    let is_key = |pem: SecretString| {
        PrivateKeyDer::from_pem_slice(pem.expose_secret().as_bytes())
            .is_ok_and(|key| loadable_key(&key).is_some())
    };
    if !item.private_material.expose_secret().is_empty() && !item.private_key().is_some_and(is_key) {
        found
            .invalid(format!("{path}.privateMaterial"), "must be the base64 of a whole RSA or EC key in PEM");
    }
}
