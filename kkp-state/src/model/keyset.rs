//! The Keyset kind, and the steps of a key rotation.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::model::{model, resource};
use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use num_bigint::BigInt;
use secrecy::{ExposeSecret, SecretString};

use super::certificate::Certificate;
use super::keypair::Keypair;
use crate::random::random;

model! {
    /// The generations of one certificate and key, such as `kubernetes-ca`.
    ///
    /// To rotate: [`add`](Keyset::add) a new one, [`promote`](Keyset::promote) it and
    /// [`distrust`](Keyset::distrust) the old one, rolling the cluster after each step.
    ///
    /// An unknown ID is `NotFound`. A step that would leave no usable primary is `Invalid`.
    ///
    /// ```
    /// use kkp_state::Keyset;
    /// use kkp_state::model::Keypair;
    ///
    /// # let generate = |serial: u64| {
    /// #     let key = rcgen::KeyPair::generate().unwrap();
    /// #     let mut params = rcgen::CertificateParams::default();
    /// #     params.serial_number = Some(serial.into());
    /// #     (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    /// # };
    /// # let (old_certificate, old_key) = generate(1);
    /// # let (new_certificate, new_key) = generate(2);
    /// let mut keyset = Keyset::new("kubernetes-ca");
    /// let old = keyset.add_primary(&Keypair::new(old_certificate)?.with_private_key(old_key)?)?;
    /// let new = keyset.add(&Keypair::new(new_certificate)?.with_private_key(new_key)?)?;
    /// keyset.promote(Some(&new))?;
    /// assert_eq!(keyset.distrust(None)?, [old]);
    /// # Ok::<(), kkp_state::Error>(())
    /// ```
    pub struct Keyset {
        /// Standard metadata.
        metadata: ObjectMeta = "metadata",
        /// The items.
        spec: KeysetSpec = "spec",
    }

    /// The content of a keyset.
    pub struct KeysetSpec {
        /// `Keypair`, or `Secret` for what the REST back end keeps secrets in.
        kind: String = "type",
        /// The item that signs. [`Keyset::primary`] applies kOps' fallback.
        primary_id: String = "primaryId",
        /// The items.
        keys: Vec<KeysetItem> = "keys",
    }

    /// One generation in a keyset.
    pub struct KeysetItem {
        /// A decimal number, usually the certificate's serial.
        id: String = "id",
        /// When it was distrusted.
        distrust_timestamp: Option<Time> = "distrustTimestamp",
        /// The base64 of the PEM certificate.
        public_material: String = "publicMaterial",
        /// The base64 of the PEM key.
        private_material: SecretString = "privateMaterial",
    }
}

resource!(Keyset, "kops.k8s.io", "v1alpha2", "Keyset", "keysets", NamespaceResourceScope);

/// What a new item is added as.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Primary,
    Secondary,
}

fn decoded(material: &str) -> Option<String> {
    String::from_utf8(encoding::unbase64(material)?).ok().filter(|pem| !pem.is_empty())
}

/// The time in nanoseconds, above 32 random bits.
pub(crate) fn fresh_id() -> Result<BigInt> {
    Ok((BigInt::from(Timestamp::now().as_nanosecond()) << 32) + (random()? >> 32))
}

impl KeysetItem {
    /// The certificate in PEM.
    pub fn certificate(&self) -> Option<String> {
        decoded(&self.public_material)
    }

    /// The private key in PEM.
    pub fn private_key(&self) -> Option<SecretString> {
        decoded(self.private_material.expose_secret()).map(SecretString::from)
    }

    /// Whether it has not been distrusted.
    pub fn is_trusted(&self) -> bool {
        self.distrust_timestamp.is_none()
    }

    /// The subject of its certificate, such as `CN=kubernetes-ca`.
    pub fn subject(&self) -> Option<String> {
        Some(self.parsed_certificate()?.subject().to_string())
    }

    /// When its certificate expires.
    pub fn expiry(&self) -> Option<Timestamp> {
        Some(self.parsed_certificate()?.expiry())
    }

    pub(crate) fn parsed_certificate(&self) -> Option<Certificate> {
        Certificate::from_pem(self.certificate()?.as_bytes()).ok()
    }

    pub(super) fn number(&self) -> Option<BigInt> {
        Some(&self.id).filter(|id| id.len() <= 128 && !id.contains('_'))?.parse().ok()
    }

    fn serial(&self) -> Option<BigInt> {
        Some(self.parsed_certificate()?.serial())
    }

    pub(super) fn can_sign(&self) -> bool {
        self.is_trusted()
            && self.number().is_some()
            && self.certificate().is_some()
            && self.private_key().is_some()
    }
}

impl Keyset {
    /// An empty keyset. Its first item must be the primary.
    pub fn new(name: impl Into<String>) -> Self {
        Self::named(name.into()).with_spec(KeysetSpec::default().with_kind("Keypair"))
    }

    /// How the REST back end keeps a secret.
    pub(crate) fn of_secret(name: String, bytes: &[u8]) -> Result<Self> {
        let item = KeysetItem::default()
            .with_id(fresh_id()?.to_string())
            .with_private_material(BASE64_STANDARD.encode(bytes));
        Ok(Self::named(name).with_spec(KeysetSpec::default().with_kind("Secret").with_keys([item])))
    }

    /// Of the trusted items with a numeric ID, the one that `primaryId` names, else the highest.
    pub fn primary(&self) -> Option<&KeysetItem> {
        let usable = self.spec.keys.iter().filter(|item| item.is_trusted() && item.number().is_some());
        usable.max_by_key(|item| (item.id == self.spec.primary_id, item.number()))
    }

    /// The PEM certificates of the trusted items, oldest first.
    pub fn trust_bundle(&self) -> String {
        let mut trusted: Vec<_> = self.spec.keys.iter().filter(|item| item.is_trusted()).collect();
        trusted.sort_by_key(|item| (item.number(), &item.id));
        let pems = trusted.into_iter().filter_map(KeysetItem::certificate);
        pems.map(|pem| Certificate::from_pem(pem.as_bytes()).map_or(pem, |first| first.to_pem())).collect()
    }

    /// Adds an item that is trusted but does not sign, and returns its ID. Repeating this adds nothing.
    pub fn add(&mut self, keypair: &Keypair) -> Result<String> {
        if self.primary().is_none() {
            return Err(self.refusal("its first item must be the primary"));
        }
        self.insert(keypair, Role::Secondary)
    }

    /// Adds an item and makes it the primary, and returns its ID. It needs its private key.
    pub fn add_primary(&mut self, keypair: &Keypair) -> Result<String> {
        if keypair.private_key.is_none() {
            return Err(self.refusal("a primary needs its private key"));
        }
        let id = self.insert(keypair, Role::Primary)?;
        self.promote(Some(&id))
    }

    fn insert(&mut self, keypair: &Keypair, role: Role) -> Result<String> {
        self.pin_primary();
        let certificate = keypair.certificate.to_pem();
        let key = keypair.private_key.as_ref().map(|key| BASE64_STANDARD.encode(key.expose_secret()));
        if let Some(present) =
            self.spec.keys.iter_mut().find(|item| item.certificate().as_ref() == Some(&certificate))
        {
            if !present.is_trusted() {
                return Err(self.refusal("that certificate was distrusted"));
            }
            if let Some(key) = key
                && present.private_key().is_none()
            {
                present.private_material = key.into();
            }
            return Ok(present.id.clone());
        }
        let id = self.new_id(keypair, role)?;
        let item = KeysetItem::default()
            .with_id(id.to_string())
            .with_public_material(BASE64_STANDARD.encode(certificate));
        self.spec.keys.push(item.with_private_material(key.unwrap_or_default()));
        Ok(id.to_string())
    }

    /// The certificate's serial where that keeps the order of the items, else a fresh ID.
    fn new_id(&self, keypair: &Keypair, role: Role) -> Result<BigInt> {
        let fresh = fresh_id()?;
        let taken: Vec<_> = self.spec.keys.iter().filter_map(KeysetItem::number).collect();
        let serial = &keypair.certificate.serial();
        let is_free = *serial <= fresh && !taken.contains(serial);
        let keeps_order = role == Role::Secondary || taken.iter().all(|id| id < serial);
        let id = if is_free && keeps_order { serial.clone() } else { fresh };

        // An item that cannot sign must not rank above the primary, so it takes the lowest free ID.
        let primary_serial = self.primary().and_then(KeysetItem::serial);
        if keypair.private_key.is_none() && primary_serial.is_some_and(|primary| id >= primary) {
            return Ok((0..=taken.len()).map(BigInt::from).find(|low| !taken.contains(low)).unwrap_or(id));
        }
        Ok(id)
    }

    /// Makes an item the primary, and returns its ID. Without an ID, the highest that can sign.
    pub fn promote(&mut self, id: Option<&str>) -> Result<String> {
        if let Some(id) = id {
            self.item(id)?;
        }
        let able = self.spec.keys.iter().filter(|item| item.can_sign() && id.is_none_or(|id| id == item.id));
        let chosen = able
            .max_by_key(|item| item.number())
            .ok_or_else(|| self.refusal("a primary must be trusted and have a certificate and a key"))?;
        self.spec.primary_id = chosen.id.clone();
        Ok(chosen.id.clone())
    }

    /// Stops trusting an item, which stays in the keyset, and returns the IDs that this changed.
    /// Without an ID, every item whose serial is below the primary's.
    pub fn distrust(&mut self, id: Option<&str>) -> Result<Vec<String>> {
        if let Some(id) = id {
            self.item(id)?;
        }
        let primary = self.primary().ok_or_else(|| self.refusal("it has no primary"))?;
        if id == Some(&primary.id) {
            return Err(self.refusal("the primary cannot be distrusted; promote another first"));
        }
        let primary_serial = primary.serial();
        let mut changed = Vec::new();
        for item in self.spec.keys.iter_mut().filter(|item| item.is_trusted()) {
            let is_chosen = match id {
                Some(id) => id == item.id,
                None => item.serial().is_some_and(|serial| Some(serial) < primary_serial),
            };
            if is_chosen {
                item.distrust_timestamp = Some(Time(Timestamp::now()));
                changed.push(item.id.clone());
            }
        }
        Ok(changed)
    }

    /// Trusts a distrusted item again. The primary stays the same.
    pub fn trust(&mut self, id: &str) -> Result<()> {
        self.item(id)?;
        self.pin_primary();
        for item in self.spec.keys.iter_mut().filter(|item| item.id == id) {
            item.distrust_timestamp = None;
        }
        Ok(())
    }

    /// Without this, a further trusted item with a higher ID would become the primary by default.
    fn pin_primary(&mut self) {
        self.spec.primary_id = self.primary().map(|primary| primary.id.clone()).unwrap_or_default();
    }

    fn item(&self, id: &str) -> Result<&KeysetItem> {
        self.spec
            .keys
            .iter()
            .find(|item| item.id == id)
            .ok_or_else(|| self.refusal(&format!("it has no item {id}")).with_kind(ErrorKind::NotFound))
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::invalid(format!("cannot change Keyset {}: {cause}", self.name_any()))
    }
}
