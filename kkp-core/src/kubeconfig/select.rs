//! Picks the cluster and user of the selected context, and makes a connection of them.

use http::Uri;
use kube::config::{AuthInfo, Cluster};
use secrecy::ExposeSecret;

use super::connection::Connection;
use super::entry::{Entry, Section, Source};
use super::idle::IdleConnections;
use super::proxy;
use super::tls::TlsSettings;
use super::trust::Trust;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::syntax::yaml::Limits;

/// A loader's settings.
#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) trust: Trust,
    /// The context to select in place of `current-context`.
    pub(super) context: Option<String>,
    pub(super) limits: Limits,
    pub(super) reply_limit: usize,
    /// The proxy variables, in place of the process's.
    pub(super) proxy_environment: Option<Environment>,
    pub(super) idle_connections: IdleConnections,
}

pub(super) fn select(sources: &[Source], rules: &Rules) -> Result<Connection> {
    let context = selected_context(sources, rules.context.as_deref())?;
    let cluster_name =
        context.text("cluster").ok_or_else(|| Error::invalid("the selected context has no `cluster`"))?;
    let cluster = Entry::find(sources, Section::Cluster, cluster_name)?;
    let user = match context.text("user") {
        Some(name) => Entry::find(sources, Section::User, name)?,
        None => Entry::empty(Section::User),
    };
    let written_server = cluster
        .text("server")
        .ok_or_else(|| Error::invalid("the selected cluster has no `server`"))?
        .trim()
        .to_owned();
    let server = server_url(&written_server, mentions_tls(&cluster) || mentions_tls(&user))?;
    rules.trust.check(&cluster, &user, &server)?;

    let mut cluster: Cluster = cluster.into_typed()?;
    let user: AuthInfo = user.into_typed()?;
    let has_authority =
        cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
    if has_authority && cluster.insecure_skip_tls_verify == Some(true) {
        return Err(Error::invalid(
            "`insecure-skip-tls-verify` and a certificate authority exclude each other",
        ));
    }
    let tls = TlsSettings::read(&mut cluster, &user, rules.limits.size)?;
    check_tokens(&user)?;
    let url = server.parse().unwrap_or_default();
    let environment = rules.proxy_environment.clone().unwrap_or_else(proxy::process_variables);
    let proxy = proxy::choose(&url, cluster.proxy_url.as_deref(), &environment)?;
    // KKP copies `server` as it is written. Without a scheme, that means TLS only beside an authority.
    let published_server = if has_authority { written_server } else { server.clone() };
    cluster.server = Some(server);
    let namespace = context.text("namespace").map(String::from);
    Ok(Connection {
        cluster,
        user,
        namespace,
        published_server,
        url,
        tls,
        proxy,
        reply_limit: rules.reply_limit,
        idle_connections: rules.idle_connections.clone(),
    })
}

fn selected_context<'a>(sources: &'a [Source], chosen: Option<&str>) -> Result<Entry<'a>> {
    if sources.iter().all(|source| source.document.is_null()) {
        return Err(Error::invalid("it is empty"));
    }
    let mut current = sources.iter().filter_map(|source| source.document["current-context"].as_str());
    let name = chosen.or_else(|| current.find(|name| !name.is_empty()));
    let name = name.ok_or_else(|| Error::invalid("`current-context` is not set"))?;
    Entry::find(sources, Section::Context, name)
}

/// A token goes into a header as it is.
fn check_tokens(user: &AuthInfo) -> Result<()> {
    let check = |field: &str, token: &str| {
        if token.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "`{field}` has a line break or another control character inside"
            )));
        }
        Ok(())
    };
    check("token", user.token.as_ref().map_or("", ExposeSecret::expose_secret))?;
    let provider_settings = user.auth_provider.iter().flat_map(|provider| &provider.config);
    provider_settings
        .filter(|(key, _)| ["id-token", "access-token"].contains(&key.as_str()))
        .try_for_each(|(key, token)| check(key, token))
}

fn mentions_tls(entry: &Entry<'_>) -> bool {
    entry.fields.keys().any(|key| key.contains("certificate") || key == "insecure-skip-tls-verify")
}

/// Without a scheme, client-go uses TLS if anything is configured for it.
fn server_url(written: &str, is_tls_configured: bool) -> Result<String> {
    let server = match written.split_once("://") {
        Some((scheme, rest)) => format!("{}://{rest}", scheme.to_ascii_lowercase()),
        None if is_tls_configured => format!("https://{written}"),
        None => format!("http://{written}"),
    };
    let url: Uri = server.parse().unwrap_or_default();
    if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        return Err(Error::invalid("`server` holds a user name or password; put credentials under `users`"));
    }
    if !matches!(url.scheme_str(), Some("http" | "https")) || url.host().is_none_or(str::is_empty) {
        return Err(Error::invalid("`server` is not an http or https URL"));
    }
    Ok(server)
}

#[cfg(test)]
mod tests {
    use super::server_url;

    #[test]
    fn a_server_gets_its_scheme_as_in_client_go() {
        for (written, is_tls_configured, expected) in [
            ("HTTPS://a:6443/prefix", false, Some("https://a:6443/prefix")),
            ("a:6443", true, Some("https://a:6443")),
            ("a:8080", false, Some("http://a:8080")),
            ("ftp://a", true, None),
            ("https://user:secret@a", true, None),
            ("https://", true, None),
        ] {
            assert_eq!(server_url(written, is_tls_configured).ok().as_deref(), expected, "{written}");
        }
    }
}
