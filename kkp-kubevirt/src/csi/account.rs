//! Decides which of an account's tokens is the one to use, and what it takes to get one. Nothing here does I/O.
//!
//! A token Secret that is deleted and made again under the same name holds the same token. So the account's
//! own name is used only where it cannot have been used before.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kkp_core::__private::syntax::names;
use kkp_core::ensure::Desired;
use kkp_core::{Change, Outcome, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::record::TokenRecord;
use super::token_secret::{self, check_is_token_of, is_invalidated, is_orphan, is_token_of};

/// A service account, and the Secrets that may hold its tokens.
#[derive(Clone)]
pub(crate) struct Account {
    pub(crate) object: DynamicObject,
    pub(crate) secrets: Vec<DynamicObject>,
}

pub(crate) enum TokenStep {
    Keep(DynamicObject),
    /// Creates the Secret with the account's name, which is what KKP would do.
    CreateNamed {
        desired: Desired,
        /// The token of an earlier account of this name, which goes first.
        dead: Option<DynamicObject>,
    },
    /// Creates one under a name that was never used.
    Issue(Box<Account>),
}

impl Account {
    pub(super) fn name(&self) -> String {
        self.object.name_any()
    }

    pub(super) fn namespace(&self) -> String {
        self.object.namespace().unwrap_or_default()
    }

    pub(super) fn record(&self) -> TokenRecord {
        TokenRecord::of(&self.object)
    }

    /// The Secrets besides the one with its name that may hold the token to use, best first.
    pub(super) fn candidates(&self) -> Vec<String> {
        let listed = self.object.data["secrets"][0]["name"].as_str().map(String::from);
        let mut names: Vec<_> = listed.into_iter().chain(self.record().current).collect();
        names.dedup();
        names.retain(|name| *name != self.name() && names::is_subdomain(name));
        names
    }

    pub(super) fn secret(&self, name: &str) -> Option<&DynamicObject> {
        self.secrets.iter().find(|secret| secret.name_any() == name)
    }

    fn live_token(&self, name: &str) -> Option<&DynamicObject> {
        self.secret(name).filter(|secret| {
            is_token_of(&self.name(), secret)
                && !is_orphan(&self.object, secret)
                && !is_invalidated(secret)
                && secret.metadata.deletion_timestamp.is_none()
        })
    }

    /// The Secret whose token is to be used.
    pub(crate) fn current(&self) -> Option<&DynamicObject> {
        let named = self.record().current.is_none().then(|| self.name());
        self.candidates().into_iter().chain(named).find_map(|name| self.live_token(&name))
    }

    /// The tokens that have been replaced, and are still to be deleted.
    pub(crate) fn old_tokens(&self) -> Vec<String> {
        let TokenRecord { current, mut old, .. } = self.record();
        // KKP makes this one again whenever the account lists none.
        if current.is_some() && self.live_token(&self.name()).is_some() && !old.contains(&self.name()) {
            old.push(self.name());
        }
        old.retain(|name| {
            names::is_subdomain(name) && self.current().is_some_and(|kept| kept.name_any() != *name)
        });
        old
    }

    pub(crate) fn token_age(&self, now: Timestamp) -> Option<Duration> {
        let created = self.current()?.creation_timestamp()?.0;
        Some(Duration::try_from(now.duration_since(created)).unwrap_or_default())
    }

    /// How long until the token is to be rotated. A rotation that was begun is due at once.
    pub(crate) fn rotation_due_in(&self, max_age: Option<Duration>, now: Timestamp) -> Option<Duration> {
        if self.record().next.is_some() {
            return Some(Duration::ZERO);
        }
        let age = self.token_age(now)?;
        max_age.filter(|_| self.old_tokens().is_empty()).map(|max_age| max_age.saturating_sub(age))
    }

    pub(crate) fn token_step(&self) -> Result<TokenStep> {
        if let Some(current) = self.current() {
            return Ok(TokenStep::Keep(current.clone()));
        }
        let named = self.secret(&self.name()).filter(|_| self.record().current.is_none());
        if let Some(named) = named {
            check_is_token_of(&self.name(), named)?;
            if is_orphan(&self.object, named) {
                return TokenStep::for_new_account(&self.namespace(), &self.name(), Some(named.clone()));
            }
        }
        Ok(TokenStep::Issue(Box::new(self.clone())))
    }
}

impl TokenStep {
    /// A Secret that is older than its account holds no token of it.
    pub(crate) fn for_new_account(
        namespace: &str,
        account: &str,
        dead: Option<DynamicObject>,
    ) -> Result<Self> {
        dead.iter().try_for_each(|secret| check_is_token_of(account, secret))?;
        Ok(Self::CreateNamed { desired: token_secret::desired(namespace, account, account), dead })
    }

    pub(crate) fn change(&self) -> Change {
        match self {
            Self::Keep(secret) => {
                Change::new("Secret", secret.namespace().as_deref(), secret.name_any(), Outcome::Unchanged)
            }
            Self::CreateNamed { desired, .. } => desired.change(Outcome::Created),
            Self::Issue(account) => {
                let name = account.record().next.unwrap_or_else(|| format!("{}-token-*", account.name()));
                Change::new("Secret", Some(&account.namespace()), name, Outcome::Created)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::record::ANNOTATION;
    use super::super::token_secret::{ACCOUNT_UID, INVALID_SINCE};
    use super::*;
    use crate::desired::objects::{ACCOUNT_NAME, TOKEN_TYPE};

    /// Each Secret is written `name`, `name:invalid`, `name:orphan` or `name:foreign`.
    fn account(listed: &str, record: &Value, secrets: &[&str]) -> Account {
        let secret = |text: &&str| {
            let (name, flaw) = text.split_once(':').unwrap_or((text, ""));
            let annotations = json!({
                ACCOUNT_NAME: if flaw == "foreign" { "other" } else { "csi" },
                ACCOUNT_UID: if flaw == "orphan" { "earlier" } else { "uid" },
            });
            let labels = if flaw == "invalid" { json!({INVALID_SINCE: "2025-01-01"}) } else { json!({}) };
            let created = "1970-01-01T00:00:00Z";
            let metadata = json!({"name": name, "annotations": annotations, "labels": labels, "creationTimestamp": created});
            serde_json::from_value(json!({"metadata": metadata, "type": TOKEN_TYPE})).unwrap()
        };
        let metadata = json!({"name": "csi", "uid": "uid", "annotations": {ANNOTATION: record.to_string()}});
        let object =
            serde_json::from_value(json!({"metadata": metadata, "secrets": [{"name": listed}]})).unwrap();
        Account { object, secrets: secrets.iter().map(secret).collect() }
    }

    #[test]
    fn only_a_live_token_is_kept_and_no_name_is_used_twice() {
        let none = json!({});
        let rotated = json!({"current": "second"});
        for (listed, record, secrets, expected) in [
            ("", &none, &["csi"][..], "keep csi"),
            ("", &none, &[], "issue"),
            ("legacy", &none, &["legacy", "csi"], "keep legacy"),
            ("legacy", &none, &["legacy:foreign", "csi"], "keep csi"),
            ("legacy", &none, &["legacy:invalid"], "issue"),
            ("", &none, &["csi:invalid"], "issue"),
            ("", &none, &["csi:orphan"], "create"),
            ("", &none, &["csi:foreign"], "refuse"),
            ("", &rotated, &["second", "csi"], "keep second"),
            ("", &rotated, &["csi"], "issue"),
        ] {
            let step = match account(listed, record, secrets).token_step() {
                Ok(TokenStep::Keep(secret)) => format!("keep {}", secret.name_any()),
                Ok(TokenStep::CreateNamed { .. }) => "create".into(),
                Ok(TokenStep::Issue(_)) => "issue".into(),
                Err(_) => "refuse".into(),
            };
            assert_eq!(step, expected, "{listed} {record} {secrets:?}");
        }
    }

    #[test]
    fn a_rotation_is_due_by_age_once_the_last_is_over() {
        let now = Timestamp::from_second(100).unwrap();
        for (record, secrets, max_age, expected) in [
            (json!({}), &["csi"][..], None, None),
            (json!({}), &["csi"], Some(150), Some(50)),
            (json!({}), &["csi"], Some(50), Some(0)),
            (json!({"next": "second"}), &["csi"], None, Some(0)),
            (json!({"current": "second", "old": ["first"]}), &["second"], Some(50), None),
            (json!({"current": "second"}), &["second", "csi"], Some(50), None),
        ] {
            let due = account("", &record, secrets).rotation_due_in(max_age.map(Duration::from_secs), now);
            assert_eq!(due, expected.map(Duration::from_secs), "{record} {secrets:?}");
        }
    }
}
