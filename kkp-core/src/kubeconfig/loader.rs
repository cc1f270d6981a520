//! Finds and parses kubeconfig files.

use std::path::{Path, PathBuf};

use super::connection::Connection;
use super::entry::Source;
use super::idle::IdleConnections;
use super::select::{Rules, select};
use super::trust::Trust;
use crate::environment::Environment;
use crate::error::{Error, ErrorKind, Result, found};
use crate::syntax::encoding::{decode, unbase64};
use crate::syntax::size::{check_size, read_file};
use crate::syntax::yaml::{self, Limits};

/// A quarter of the descriptors that a process usually may have.
const MOST_IDLE_CONNECTIONS: usize = 256;
const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Reads kubeconfigs in YAML, JSON or base64. Its errors quote none of the input.
///
/// Only the selected context, with its cluster and user, is looked at and kept. The clients of one loader and
/// its clones keep at most 256 idle connections between them, so use one loader for a whole fleet.
///
/// The [module](super) has an example. A missing file is [`NotFound`](ErrorKind::NotFound), and whatever is
/// malformed, too large or not allowed is [`Invalid`](ErrorKind::Invalid).
#[derive(Clone, Debug)]
pub struct KubeconfigLoader {
    rules: Rules,
}

impl KubeconfigLoader {
    /// For a kubeconfig from a Cluster or a Secret. It refuses commands, local files, proxies and
    /// `http://` servers by field name; each can be allowed on its own.
    pub fn untrusted() -> Self {
        let limits = Limits::of_size(1 << 20);
        Self {
            rules: Rules {
                trust: Trust::default(),
                context: None,
                limits,
                reply_limit: 32 << 20,
                proxy_environment: None,
                idle_connections: IdleConnections::at_most(MOST_IDLE_CONNECTIONS),
            },
        }
    }

    /// For the program's own kubeconfig, which is trusted as kubectl trusts it.
    pub fn trusted() -> Self {
        Self::untrusted()
            .allow_commands()
            .allow_files()
            .allow_proxy()
            .allow_plain_http()
            .with_reply_limit(usize::MAX)
    }

    /// Allows `exec` and `auth-provider`, which run programs on this host.
    #[must_use]
    pub fn allow_commands(mut self) -> Self {
        self.rules.trust.commands = true;
        self
    }

    /// Allows `tokenFile`, `client-certificate`, `client-key` and `certificate-authority`, which read
    /// this host's files. A token file's content goes to the server that the kubeconfig names.
    #[must_use]
    pub fn allow_files(mut self) -> Self {
        self.rules.trust.files = true;
        self
    }

    /// Allows `proxy-url`.
    #[must_use]
    pub fn allow_proxy(mut self) -> Self {
        self.rules.trust.proxy = true;
        self
    }

    /// Allows a `server` without TLS.
    #[must_use]
    pub fn allow_plain_http(mut self) -> Self {
        self.rules.trust.plain_http = true;
        self
    }

    /// Selects this context instead of `current-context`.
    #[must_use]
    pub fn with_context(mut self, name: impl Into<String>) -> Self {
        self.rules.context = Some(name.into());
        self
    }

    /// Sets the most bytes of input, and of expanded aliases. The default is 1 MiB.
    #[must_use]
    pub fn with_size_limit(mut self, bytes: usize) -> Self {
        self.rules.limits.size = bytes;
        self
    }

    /// Sets the deepest nesting. The default is 128 levels.
    #[must_use]
    pub fn with_depth_limit(mut self, levels: usize) -> Self {
        self.rules.limits.depth = levels;
        self
    }

    /// Sets the most bytes that [`Connection::client`] takes in one reply or watch. The default is 32 MiB
    /// for an untrusted kubeconfig, whose server could otherwise fill the memory, and none for a trusted one.
    #[must_use]
    pub fn with_reply_limit(mut self, bytes: usize) -> Self {
        self.rules.reply_limit = bytes;
        self
    }

    /// Takes `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` from these variables instead of the process's.
    #[must_use]
    pub fn with_proxy_environment(mut self, environment: Environment) -> Self {
        self.rules.proxy_environment = Some(environment);
        self
    }

    /// Loads a kubeconfig from memory.
    pub fn load(&self, input: impl AsRef<[u8]>) -> Result<Connection> {
        let loaded = self.parse(input.as_ref(), None).and_then(|source| select(&[source], &self.rules));
        loaded.map_err(|error| error.with_context("cannot load the kubeconfig"))
    }

    /// Loads a file. Paths in it are relative to its folder.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Connection> {
        self.load_files(&[path.as_ref().into()])
    }

    /// Loads and merges the files in `KUBECONFIG`, else `~/.kube/config`. With neither, it uses the
    /// pod's service account.
    pub fn load_from_env(&self) -> Result<Connection> {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let tidy = |path: PathBuf| path.to_str().map_or_else(|| path.clone(), |text| text.trim().into());
        let paths: Vec<_> =
            std::env::split_paths(&listed).map(tidy).filter(|path| !path.as_os_str().is_empty()).collect();
        if !paths.is_empty() {
            return self.load_files(&paths);
        }
        match std::env::home_dir().map(|home| home.join(".kube/config")) {
            Some(path) if path.exists() => self.load_file(path),
            _ => self.load_in_cluster(),
        }
    }

    fn load_in_cluster(&self) -> Result<Connection> {
        let (Ok(host), Ok(port)) =
            (std::env::var("KUBERNETES_SERVICE_HOST"), std::env::var("KUBERNETES_SERVICE_PORT"))
        else {
            return Err(Error::new(
                ErrorKind::NotFound,
                "no kubeconfig: set KUBECONFIG, or create ~/.kube/config",
            ));
        };
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let namespace = std::fs::read_to_string(Path::new(SERVICE_ACCOUNT_DIR).join("namespace")).ok();
        let document = serde_json::json!({
            "current-context": "pod",
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod", "namespace": namespace}}],
            "clusters": [{"name": "pod", "cluster": {"server": format!("https://{host}:{port}"), "certificate-authority": "ca.crt"}}],
            "users": [{"name": "pod", "user": {"tokenFile": "token"}}],
        });
        let loaded = select(&[Source { document, dir: Some(SERVICE_ACCOUNT_DIR.into()) }], &self.rules);
        loaded.map_err(|error| error.with_context("cannot use the pod's service account"))
    }

    fn load_files(&self, paths: &[PathBuf]) -> Result<Connection> {
        let context = |paths: &[PathBuf]| {
            let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            format!("cannot load the kubeconfig {}", names.join(", "))
        };
        let mut sources = Vec::new();
        for path in paths {
            if let Some(bytes) = found(read_file(path, self.rules.limits.size))? {
                let source = self.parse(&bytes, path.parent());
                sources
                    .push(source.map_err(|error| error.with_context(context(std::slice::from_ref(path))))?);
            }
        }
        let loaded = if sources.is_empty() {
            Err(Error::new(ErrorKind::NotFound, "no such file"))
        } else {
            select(&sources, &self.rules)
        };
        loaded.map_err(|error| error.with_context(context(paths)))
    }

    fn parse(&self, input: &[u8], dir: Option<&Path>) -> Result<Source> {
        check_size(input.len(), self.rules.limits.size)?;
        // A plain kubeconfig has colons, so it is never valid base64.
        let decoded = unbase64(&decode(input)?);
        let first = yaml::read(decoded.as_deref().unwrap_or(input), self.rules.limits)?.into_iter().next();
        let document = first.map(|document| document.value).unwrap_or_default();
        if !document.is_object() && !document.is_null() {
            return Err(Error::invalid("it is neither a YAML or JSON object nor the padded base64 of one"));
        }
        Ok(Source { document, dir: dir.map(Path::to_path_buf) })
    }
}
