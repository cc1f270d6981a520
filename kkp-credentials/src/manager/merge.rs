//! Decides what a migration stores in the derived Secret. Nothing here does I/O.

use kkp_core::{Error, Result};

use crate::providers::block::Block;
use crate::providers::field::{Field, Login, Rule};
use crate::providers::table::Provider;
use crate::source::data::SecretData;

/// Whether the stored data has a key that today's KKP renames.
pub(crate) fn has_old_keys(provider: &Provider, stored: &SecretData) -> bool {
    provider
        .fields
        .iter()
        .any(|field| matches!(field.rule, Rule::Formerly(old) if stored.expose(old).is_some()))
}

/// The derived Secret's data: the inline values laid over the referenced Secret's.
pub(super) fn merged(block: &Block, stored: &SecretData) -> Result<SecretData> {
    let provider = block.provider;
    let mut data = stored.clone();
    clear_replaced_logins(&mut data, block);
    for field in provider.fields {
        merge_field(&mut data, block, field)?;
    }
    let must_log_in = provider.needs_login || can_log_in(provider, stored);
    if must_log_in && !can_log_in(provider, &data) {
        return Err(no_complete_login(provider));
    }
    Ok(data)
}

/// A login that is given inline replaces the stored ones, which could otherwise take precedence.
fn clear_replaced_logins(data: &mut SecretData, block: &Block) {
    let is_inline = |login: &Login| {
        let mut own_fields = block.provider.fields.iter().filter(|field| login.keys.contains(&field.key));
        own_fields.any(|field| field.inline(&block.json).is_some())
    };
    if !block.provider.logins.iter().any(is_inline) {
        return;
    }
    for login in block.provider.logins.iter().filter(|login| !is_inline(login)) {
        for &key in login.keys {
            data.0.insert(key.into(), Vec::new());
        }
    }
}

/// Stores the first of: the inline value, the stored one, and the one under the field's old key.
fn merge_field(data: &mut SecretData, block: &Block, field: &Field) -> Result<()> {
    let under_old_key = if let Rule::Formerly(old) = field.rule { data.0.remove(old) } else { None };
    let inline = field.inline(&block.json).map(Vec::from);
    if inline.is_none() && field.is_flagged_on(&block.json) {
        let message = format!("spec.cloud.{}{} is switched on but empty", block.provider.key, field.path());
        return Err(Error::invalid(message));
    }
    let value = inline.or_else(|| data.non_empty(field.key).map(Vec::from)).or(under_old_key);
    let is_written_when_empty = match field.rule {
        Rule::IfSet => false,
        Rule::WithParent => field.has_parent(&block.json),
        Rule::Always | Rule::Flagged(_) | Rule::Formerly(_) => true,
    };
    if value.is_some() || is_written_when_empty {
        data.0.insert(field.key.into(), value.unwrap_or_default());
    }
    Ok(())
}

fn can_log_in(provider: &Provider, data: &SecretData) -> bool {
    let is_complete =
        |login: &Login| login.keys.iter().chain(login.shared_keys).all(|key| data.non_empty(key).is_some());
    provider.logins.iter().any(is_complete)
}

fn no_complete_login(provider: &Provider) -> Error {
    let ways: Vec<_> =
        provider.logins.iter().map(|login| [login.keys, login.shared_keys].concat().join(" + ")).collect();
    Error::invalid(format!("spec.cloud.{} needs one complete login: {}", provider.key, ways.join(", or ")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::providers::table::PROVIDERS;

    /// Both `stored` and the result are `key=value` pairs. The result leaves empty values out.
    fn merge(provider: &str, json: Value, stored: &str) -> Result<String> {
        let provider = PROVIDERS.iter().find(|row| row.key == provider).unwrap();
        let stored = stored.split(' ').filter_map(|pair| pair.split_once('=')).collect();
        let data = merged(&Block { provider, json, reference: None }, &stored)?;
        let keys = data.keys().filter(|key| data.non_empty(key).is_some());
        let pairs: Vec<_> = keys.map(|key| format!("{key}={}", data.text(key).unwrap().unwrap())).collect();
        Ok(pairs.join(" "))
    }

    #[test]
    fn inline_values_are_laid_over_stored_ones() {
        for (provider, inline, stored, expected) in [
            ("packet", json!({"apiKey": "new"}), "apiKey=old projectID=p", "apiKey=new projectID=p"),
            ("hetzner", json!({"token": ""}), "other=o token=old", "other=o token=old"),
            ("openstack", json!({}), "domain=d tenant=p token=t", "domain=d project=p token=t"),
            ("vmwareclouddirector", json!({"apiToken": "t"}), "password=p username=u", "apiToken=t"),
        ] {
            assert_eq!(merge(provider, inline, stored).unwrap(), expected);
        }
    }

    #[test]
    fn a_merge_that_leaves_no_login_is_refused() {
        for (provider, inline, stored, expected) in [
            ("openstack", json!({"useToken": true}), "token=t", "token is switched on but empty"),
            ("openstack", json!({"username": "u"}), "", "or username + password + domain"),
            ("vmwareclouddirector", json!({"username": "u"}), "apiToken=t", "needs one complete login"),
        ] {
            let message = merge(provider, inline, stored).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
