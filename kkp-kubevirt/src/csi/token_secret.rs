//! Decides which Secret holds an account's permanent token. Nothing here does I/O.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::syntax::names;
use kkp_core::ensure::Desired;
use kkp_core::{Change, Error, Outcome, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use crate::desired::build::object;

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// The Secret with the account's name, which Kubernetes fills with a token.
pub(crate) fn desired(namespace: &str, account: &str) -> Desired {
    let content = json!({"metadata": {"annotations": {ACCOUNT_NAME: account}}, "type": TOKEN_TYPE});
    object::<Secret>(Some(namespace), account, content).create_only()
}

/// The first Secret that an account lists, unless that has the account's name.
pub(super) fn listed_name(account: &DynamicObject) -> Option<&str> {
    let listed = account.data["secrets"][0]["name"].as_str()?;
    (listed != account.name_any() && names::is_subdomain(listed)).then_some(listed)
}

/// The bytes as they are. An empty token is none.
pub(crate) fn token_in(secret: &DynamicObject) -> Option<SecretString> {
    let ByteString(bytes) = ByteString::deserialize(&secret.data["data"]["token"]).ok()?;
    str::from_utf8(&bytes).ok().filter(|token| !token.is_empty()).map(SecretString::from)
}

fn is_token_of(account: &str, secret: &DynamicObject) -> bool {
    secret.data["type"] == TOKEN_TYPE
        && secret.annotations().get(ACCOUNT_NAME).is_some_and(|name| name == account)
}

/// Refuses a Secret that has an account's name, but is not its token.
pub(super) fn check_named(secret: &DynamicObject) -> Result<()> {
    let name = secret.name_any();
    if is_token_of(&name, secret) {
        return Ok(());
    }
    let namespace = secret.namespace().unwrap_or_default();
    Err(Error::invalid(format!(
        "Secret {namespace}/{name} is not a token Secret of the account {name}: delete or rename it"
    )))
}

pub(crate) enum TokenStep {
    Keep(DynamicObject),
    Create {
        desired: Desired,
        /// The token of an earlier account of this name, which goes first.
        dead: Option<DynamicObject>,
    },
}

impl TokenStep {
    /// Takes the Secret that the account lists if that is its token, else the one with its name.
    pub(crate) fn decide(
        account: &DynamicObject,
        listed: Option<DynamicObject>,
        named: Option<DynamicObject>,
    ) -> Result<Self> {
        let namespace = account.namespace().unwrap_or_default();
        let name = account.name_any();
        if let Some(listed) = listed.filter(|secret| is_token_of(&name, secret)) {
            return Ok(Self::Keep(listed));
        }
        let Some(named) = named else { return Self::for_new_account(&namespace, &name, None) };
        check_named(&named)?;
        match named.annotations().get(ACCOUNT_UID) {
            Some(issued_to) if Some(issued_to) != account.metadata.uid.as_ref() => {
                Self::for_new_account(&namespace, &name, Some(named))
            }
            _ => Ok(Self::Keep(named)),
        }
    }

    /// A Secret that is older than its account holds no token of it.
    pub(crate) fn for_new_account(
        namespace: &str,
        account: &str,
        dead: Option<DynamicObject>,
    ) -> Result<Self> {
        dead.iter().try_for_each(check_named)?;
        Ok(Self::Create { desired: desired(namespace, account), dead })
    }

    pub(crate) fn change(&self) -> Change {
        match self {
            Self::Keep(secret) => {
                Change::new("Secret", secret.namespace().as_deref(), secret.name_any(), Outcome::Unchanged)
            }
            Self::Create { desired, .. } => desired.change(Outcome::Created),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(name: &str, account: &str, uid: Option<&str>) -> DynamicObject {
        let mut annotations = json!({ACCOUNT_NAME: account});
        if let Some(uid) = uid {
            annotations[ACCOUNT_UID] = uid.into();
        }
        let metadata = json!({"name": name, "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "type": TOKEN_TYPE})).unwrap()
    }

    #[test]
    fn only_a_live_token_of_the_account_is_kept() {
        let account = serde_json::from_value(json!({"metadata": {"name": "csi", "uid": "new"}})).unwrap();
        for (listed, named, expected) in [
            (None, None, "create"),
            (Some(secret("old-style", "csi", None)), Some(secret("csi", "csi", None)), "keep old-style"),
            (Some(secret("old-style", "other", None)), Some(secret("csi", "csi", Some("new"))), "keep csi"),
            (None, Some(secret("csi", "csi", None)), "keep csi"),
            (None, Some(secret("csi", "csi", Some("old"))), "replace"),
            (None, Some(secret("csi", "other", None)), "refuse"),
        ] {
            let step = match TokenStep::decide(&account, listed, named) {
                Ok(TokenStep::Keep(secret)) => format!("keep {}", secret.name_any()),
                Ok(TokenStep::Create { dead: None, .. }) => "create".into(),
                Ok(TokenStep::Create { .. }) => "replace".into(),
                Err(_) => "refuse".into(),
            };
            assert_eq!(step, expected);
        }
    }
}
