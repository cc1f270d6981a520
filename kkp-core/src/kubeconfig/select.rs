//! Picks the selected context's entries, tidies them, and applies the trust rules.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::config::{AuthInfo, Cluster};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Connection, KubeconfigLoader};
use crate::{Error, Result, text};

const CLUSTER_FILES: &[&str] = &["certificate-authority"];
const USER_FILES: &[&str] = &["tokenFile", "client-certificate", "client-key"];
const COMMANDS: &[&str] = &["exec", "auth-provider"];
const DATA: &[&str] = &["certificate-authority-data", "client-certificate-data", "client-key-data"];
const CLUSTER_FIELDS: &[&str] = &[
    "server",
    "certificate-authority",
    "certificate-authority-data",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
    "extensions",
];
const USER_FIELDS: &[&str] = &[
    "token",
    "tokenFile",
    "username",
    "password",
    "client-certificate",
    "client-certificate-data",
    "client-key",
    "client-key-data",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
    "exec",
    "auth-provider",
];

pub(super) struct Source {
    pub(super) document: Value,
    pub(super) dir: Option<PathBuf>,
}

#[derive(Default)]
struct Entry<'a> {
    fields: Map<String, Value>,
    dir: Option<&'a Path>,
}

impl KubeconfigLoader {
    pub(super) fn select(&self, sources: &[Source]) -> Result<Connection> {
        if sources.iter().all(|source| source.document.is_null()) {
            return Err(Error::invalid("it is empty"));
        }
        let mut current = sources.iter().filter_map(|source| source.document["current-context"].as_str());
        let name = self.context.as_deref().or_else(|| current.find(|name| !name.is_empty()));
        let name = name.ok_or_else(|| Error::invalid("`current-context` is not set"))?;
        let context = find(sources, "context", name, &["cluster", "user", "namespace"])?;
        let named = |key: &str| context.fields.get(key).and_then(Value::as_str);
        let cluster =
            named("cluster").ok_or_else(|| Error::invalid("the selected context has no `cluster`"))?;
        let mut cluster = find(sources, "cluster", cluster, CLUSTER_FIELDS)?;
        let mut user = named("user")
            .map(|user| find(sources, "user", user, USER_FIELDS))
            .transpose()?
            .unwrap_or_default();

        let server = server(&cluster, &user)?;
        self.check_trust(&cluster, &user, &server)?;
        let written = cluster.fields.insert("server".into(), server.into());
        cluster.tidy(CLUSTER_FILES)?;
        user.tidy(USER_FILES)?;
        let (cluster, user): (Cluster, AuthInfo) = (cluster.typed("cluster")?, user.typed("user")?);
        let has_authority =
            cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
        if has_authority && cluster.insecure_skip_tls_verify == Some(true) {
            return Err(Error::invalid(
                "`insecure-skip-tls-verify` and a certificate authority exclude each other",
            ));
        }
        // KKP copies `server` as it is written. Without a scheme, that means TLS only beside an authority.
        let written = written.as_ref().and_then(Value::as_str).filter(|_| has_authority).map(str::trim);
        Connection::new(cluster, user, named("namespace"), written, self)
    }

    fn check_trust(&self, cluster: &Entry<'_>, user: &Entry<'_>, server: &str) -> Result<()> {
        let rules = [
            (self.commands, user, COMMANDS, "runs a program"),
            (self.files, user, USER_FILES, "reads a local file"),
            (self.files, cluster, CLUSTER_FILES, "reads a local file"),
            (self.proxy, cluster, &["proxy-url"], "sends requests through a proxy"),
        ];
        let mut refused = Vec::new();
        for (allowed, entry, keys, effect) in rules {
            let present = keys.iter().filter(|key| !allowed && entry.fields.contains_key(**key));
            refused.extend(present.map(|key| format!("`{key}` {effect}")));
        }
        if !self.plain_http && !server.starts_with("https://") {
            refused.push("`server` uses http:// without TLS".into());
        }
        if refused.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{}, which an untrusted kubeconfig may not do; use inline credentials and https, or allow it on the KubeconfigLoader",
            refused.join(", ")
        )))
    }
}

/// The first file that has the name wins, as with kubectl. Null and empty fields count as absent.
fn find<'a>(sources: &'a [Source], kind: &str, name: &str, known: &[&str]) -> Result<Entry<'a>> {
    for source in sources {
        let list = source.document[format!("{kind}s")].as_array().into_iter().flatten();
        let mut matches = list.filter(|entry| entry["name"] == name);
        let Some(entry) = matches.next() else { continue };
        if matches.next().is_some() {
            return Err(Error::invalid(format!("`{kind}s` has the selected {kind} twice")));
        }
        let fields = entry[kind].as_object().into_iter().flatten();
        let fields =
            fields.filter(|(key, value)| known.contains(&key.as_str()) && !value.is_null() && *value != "");
        return Ok(Entry {
            fields: fields.map(|(key, value)| (key.clone(), value.clone())).collect(),
            dir: source.dir.as_deref(),
        });
    }
    Err(Error::invalid(format!("`{kind}s` lacks the selected {kind}")))
}

/// Without a scheme, client-go uses TLS if anything is configured for it.
fn server(cluster: &Entry<'_>, user: &Entry<'_>) -> Result<String> {
    let given = cluster.fields.get("server").and_then(Value::as_str).map(str::trim);
    let given = given.ok_or_else(|| Error::invalid("the selected cluster has no `server`"))?;
    let mut keys = cluster.fields.keys().chain(user.fields.keys());
    let tls = keys.any(|key| key.contains("certificate") || key == "insecure-skip-tls-verify");
    let server = match given.split_once("://") {
        Some((scheme, rest)) => format!("{}://{rest}", scheme.to_ascii_lowercase()),
        None => format!("{}://{given}", if tls { "https" } else { "http" }),
    };
    match server.parse::<Uri>() {
        Ok(url) if url.authority().is_some_and(|authority| authority.as_str().contains('@')) => {
            Err(Error::invalid("`server` holds a user name or password; put credentials under `users`"))
        }
        Ok(url)
            if matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty()) =>
        {
            Ok(server)
        }
        _ => Err(Error::invalid("`server` is not an http or https URL")),
    }
}

impl Entry<'_> {
    fn tidy(&mut self, files: &[&str]) -> Result<()> {
        for (key, value) in &mut self.fields {
            if key == "exec"
                && let (Some(dir), Some(Value::String(command))) = (self.dir, value.get_mut("command"))
                && command.contains('/')
            {
                *command = dir.join(&command).display().to_string();
            }
            let Value::String(text) = value else { continue };
            if DATA.contains(&key.as_str()) {
                let bytes =
                    text::unbase64(text).ok_or_else(|| Error::invalid(format!("`{key}` is not base64")))?;
                *text = BASE64_STANDARD.encode(bytes);
            } else if key == "token" {
                *text = text.trim().into();
            } else if let (Some(dir), true) = (self.dir, files.contains(&key.as_str())) {
                *text = dir.join(&text).display().to_string();
            }
        }
        Ok(())
    }

    /// serde's own message would quote the value, so the bad field is found by trying each alone.
    fn typed<T: DeserializeOwned>(self, kind: &str) -> Result<T> {
        serde_json::from_value(self.fields.clone().into()).map_err(|_| {
            let alone =
                |field: &(String, Value)| serde_json::from_value::<T>([field.clone()].into_iter().collect());
            let key = self
                .fields
                .into_iter()
                .find(|field| alone(field).is_err())
                .map(|(key, _)| key)
                .unwrap_or_default();
            Error::invalid(format!("`{key}` of the selected {kind} has the wrong type or shape"))
        })
    }
}
