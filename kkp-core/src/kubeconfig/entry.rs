//! One named context, cluster or user of a kubeconfig, found and tidied as kubectl does.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::syntax::encoding::unbase64;

/// The fields that name a local file.
pub(super) const FILE_FIELDS: &[&str] =
    &["tokenFile", "client-certificate", "client-key", "certificate-authority"];
const BASE64_FIELDS: &[&str] = &["certificate-authority-data", "client-certificate-data", "client-key-data"];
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

/// A parsed kubeconfig.
pub(super) struct Source {
    pub(super) document: Value,
    /// The folder of its file, to which its paths are relative.
    pub(super) dir: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub(super) enum Section {
    Context,
    Cluster,
    User,
}

impl Section {
    fn key(self) -> &'static str {
        match self {
            Self::Context => "context",
            Self::Cluster => "cluster",
            Self::User => "user",
        }
    }

    fn known_fields(self) -> &'static [&'static str] {
        match self {
            Self::Context => &["cluster", "user", "namespace"],
            Self::Cluster => CLUSTER_FIELDS,
            Self::User => USER_FIELDS,
        }
    }
}

/// The known fields of an entry. Null and empty ones count as absent.
pub(super) struct Entry<'a> {
    section: Section,
    pub(super) fields: Map<String, Value>,
    dir: Option<&'a Path>,
}

impl<'a> Entry<'a> {
    pub(super) fn empty(section: Section) -> Self {
        Self { section, fields: Map::new(), dir: None }
    }

    /// The first file that has the name wins, as with kubectl.
    pub(super) fn find(sources: &'a [Source], section: Section, name: &str) -> Result<Self> {
        let kind = section.key();
        for source in sources {
            let list = source.document[format!("{kind}s")].as_array().into_iter().flatten();
            let mut matches = list.filter(|entry| entry["name"] == name);
            let Some(entry) = matches.next() else { continue };
            if matches.next().is_some() {
                return Err(Error::invalid(format!("`{kind}s` has the selected {kind} twice")));
            }
            let mut fields = entry[kind].as_object().cloned().unwrap_or_default();
            fields.retain(|key, value| {
                section.known_fields().contains(&key.as_str()) && !value.is_null() && *value != ""
            });
            return Ok(Self { section, fields, dir: source.dir.as_deref() });
        }
        Err(Error::invalid(format!("`{kind}s` lacks the selected {kind}")))
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.as_str()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.fields.contains_key(key)
    }

    /// The entry as kube's type, with clean base64 and absolute paths.
    pub(super) fn into_typed<T: DeserializeOwned>(mut self) -> Result<T> {
        for (key, value) in &mut self.fields {
            tidy(key, value, self.dir)?;
        }
        serde_json::from_value(self.fields.clone().into()).map_err(|_| {
            // serde's own message would quote the value, so the bad field is found by trying each alone.
            let fails_alone = |field: &(String, Value)| {
                serde_json::from_value::<T>(Value::from_iter([field.clone()])).is_err()
            };
            let (key, _) = self.fields.into_iter().find(fails_alone).unwrap_or_default();
            Error::invalid(format!(
                "`{key}` of the selected {} has the wrong type or shape",
                self.section.key()
            ))
        })
    }
}

fn tidy(key: &str, value: &mut Value, dir: Option<&Path>) -> Result<()> {
    let make_absolute = |path: &mut String| {
        if let Some(dir) = dir {
            *path = dir.join(&path).display().to_string();
        }
    };
    match value {
        Value::Object(exec) if key == "exec" => {
            // A bare name is looked up in `PATH`.
            if let Some(Value::String(command)) = exec.get_mut("command")
                && command.contains('/')
            {
                make_absolute(command);
            }
        }
        Value::String(text) if BASE64_FIELDS.contains(&key) => {
            let bytes = unbase64(text).ok_or_else(|| Error::invalid(format!("`{key}` is not base64")))?;
            *text = BASE64_STANDARD.encode(bytes);
        }
        Value::String(token) if key == "token" => *token = token.trim().into(),
        Value::String(path) if FILE_FIELDS.contains(&key) => make_absolute(path),
        _ => {}
    }
    Ok(())
}
