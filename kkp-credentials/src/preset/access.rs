//! Who may use a Preset, and where.

use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use serde_json::Value;

use super::model::Preset;
use super::table::COPIED;

/// Who wants to use a Preset. The caller vouches for it.
#[derive(Clone, Debug)]
pub struct PresetUser {
    email: String,
    is_admin: bool,
}

impl PresetUser {
    /// An ordinary user.
    pub fn new(email: impl Into<String>) -> Self {
        Self { email: email.into(), is_admin: false }
    }

    /// Whether the user is a KKP administrator, whom `requiredEmails` does not bind (off). `projects` does.
    #[must_use]
    pub fn with_admin(mut self, is_admin: bool) -> Self {
        self.is_admin = is_admin;
        self
    }

    /// `required` is an address or a domain. Only the part before the `@` is case-sensitive.
    fn matches(&self, required: &str) -> bool {
        let Some((own_name, own_domain)) = self.email.rsplit_once('@') else { return false };
        let (name, domain) = required.rsplit_once('@').unwrap_or((own_name, required));
        name == own_name && domain.eq_ignore_ascii_case(own_domain)
    }
}

impl Preset {
    /// The providers for which this user may use the Preset, in this project and datacenter. Most Presets have one.
    pub fn providers_for(&self, user: &PresetUser, project: &str, datacenter: &str) -> Vec<&'static str> {
        let providers = COPIED.iter().map(|row| row.provider);
        providers.filter(|provider| self.block_for(user, project, datacenter, provider).is_ok()).collect()
    }

    /// A restriction of the wrong type lets nobody in.
    pub(super) fn block_for(
        &self,
        user: &PresetUser,
        project: &str,
        datacenter: &str,
        provider: &str,
    ) -> Result<&Value> {
        self.check_types()?;
        let refusal =
            |kind, cause: &str| Err(Error::new(kind, format!("Preset {} {cause}", self.name_any())));
        let spec = &self.spec;
        if !spec.projects.is_empty() && !spec.projects.iter().any(|allowed| allowed == project) {
            return refusal(ErrorKind::Denied, &format!("is not for the project {project:?}"));
        }
        if !user.is_admin
            && !spec.required_emails.is_empty()
            && !spec.required_emails.iter().any(|required| user.matches(required))
        {
            return refusal(ErrorKind::Denied, "is not for this user");
        }
        let Some(block) = spec.extra.get(provider).filter(|block| block.is_object()) else {
            return refusal(ErrorKind::Invalid, &format!("has nothing for {provider}"));
        };
        if spec.enabled == Some(false) || !matches!(block["enabled"], Value::Null | Value::Bool(true)) {
            return refusal(ErrorKind::Denied, &format!("is disabled for {provider}"));
        }
        match &block["datacenter"] {
            Value::Null => Ok(block),
            Value::String(only) if only.is_empty() || only.eq_ignore_ascii_case(datacenter) => Ok(block),
            _ => refusal(ErrorKind::Denied, &format!("is not for the datacenter {datacenter:?}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_restriction_must_hold() {
        for (spec, is_admin, is_usable) in [
            (json!({}), false, true),
            (json!({"enabled": false}), true, false),
            (json!({"projects": ["p"]}), false, true),
            (json!({"projects": ["other"]}), true, false),
            (json!({"projects": "p"}), true, false),
            (json!({"requiredEmails": ["EXAMPLE.com"]}), false, true),
            (json!({"requiredEmails": ["com", "a.example.com", "Dev@example.com"]}), false, false),
            (json!({"requiredEmails": ["dev@Example.com"]}), false, true),
            (json!({"requiredEmails": ["other.com"]}), true, true),
            (json!({"gcp": {"enabled": false}}), true, false),
            (json!({"gcp": {"datacenter": "DC"}}), false, true),
            (json!({"gcp": {"datacenter": "other"}}), true, false),
        ] {
            let mut preset = Preset::new("a")
                .with_spec(serde_json::from_value::<super::super::model::PresetSpec>(spec.clone()).unwrap());
            preset.spec.extra.entry("gcp").or_insert(json!({}));
            let user = PresetUser::new("dev@example.com").with_admin(is_admin);
            assert_eq!(preset.providers_for(&user, "p", "dc") == ["gcp"], is_usable, "{spec}");
        }
    }
}
