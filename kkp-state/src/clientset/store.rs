//! Opens a state store. The other files of this folder add the methods for each kind.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use kkp_core::__private::error::found;
use kkp_core::__private::syntax::{names, size, yaml};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::{Error, Result, Warning};
use kube::Client;

use super::warnings::WarningPolicy;
use crate::backend::files::{FileStorage, StoredKind};
use crate::backend::rest::{RestClusters, RestStorage};
use crate::backend::storage::{Backend, Storage};
use crate::model::{Cluster, InstanceGroup};
use crate::validation::Strictness;
use crate::vfs::{VfsContext, VfsPath};

/// The variable, and the key in kOps' own settings, that names the default store.
const STATE_STORE: &str = "KOPS_STATE_STORE";

/// A kOps state store: a folder, a bucket, or a Kubernetes API with kOps' CRDs.
///
/// All back ends validate alike, and refuse a write only for the faults that it introduces. An `update` is conditional on the object's `resourceVersion`, `modify`
/// reads, changes and updates until no one comes in between, and `replace` overwrites. Deleting what is
/// absent succeeds. Nothing can protect a file against kOps itself, which writes unconditionally.
///
/// The [error kinds](crate::ErrorKind) to expect are `NotFound`, `AlreadyExists` from a create, `Conflict`
/// from a stale update, `Invalid` with the broken rules in [`Error::violations`], and `Denied` or
/// `Unavailable` from the store.
///
/// ```
/// use kkp_state::{Clientset, ErrorKind, Selector, VfsContext};
///
/// # #[tokio::main] async fn main() -> kkp_state::Result<()> {
/// let store = Clientset::open("memfs://state", &VfsContext::new()).await?;
/// assert!(store.list_clusters(&Selector::default()).await?.items.is_empty());
/// let error = store.get_cluster("shop.example.com").await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NotFound);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Clientset {
    pub(super) backend: Backend,
    pub(super) context: VfsContext,
    pub(super) warnings: WarningPolicy,
}

impl Clientset {
    /// Opens the store at a URL: a path, `file://`, a bucket, `memfs://`, or `k8s://CONTEXT`, where an
    /// empty context is the current one of the program's own kubeconfig. This makes no request.
    pub async fn open(url: &str, context: &VfsContext) -> Result<Self> {
        let given = url.trim_start_matches('\u{feff}').trim();
        let Some((_, name)) =
            given.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("k8s"))
        else {
            return Ok(Self::from_path(context.path(url)?, context));
        };
        let loader = match name.trim_end_matches('/') {
            "" => KubeconfigLoader::trusted(),
            name => KubeconfigLoader::trusted().with_context(name),
        };
        Ok(Self::from_client(loader.load_from_env()?.client().await?, context))
    }

    /// Opens the store that the context's environment names, as kOps does: `KOPS_STATE_STORE`, else that
    /// key in `~/.kops.yaml` or `~/.kops/config`.
    pub async fn open_default(context: &VfsContext) -> Result<Self> {
        let Some(url) = default_url(context)? else {
            return Err(Error::invalid(format!(
                "no state store is named: give its URL, or set {STATE_STORE}"
            )));
        };
        Self::open(&url, context).await
    }

    /// The store in this folder. The context opens the URLs in clusters' specs.
    pub fn from_path(root: VfsPath, context: &VfsContext) -> Self {
        Self { backend: Backend::Files(root), context: context.clone(), warnings: WarningPolicy::default() }
    }

    /// The store in this client's Kubernetes API. The context opens the URLs in clusters' specs.
    pub fn from_client(client: Client, context: &VfsContext) -> Self {
        Self { backend: Backend::Rest(client), context: context.clone(), warnings: WarningPolicy::default() }
    }

    /// Hands the warnings of each write to `handler`, in place of the log. A [`Plan`](crate::Plan) keeps its own.
    #[must_use]
    pub fn with_warning_handler(mut self, handler: impl Fn(&Warning) + Send + Sync + 'static) -> Self {
        self.warnings.handler = Arc::new(handler);
        self
    }

    /// Refuses a write or a plan, as `Invalid`, for a warning that the stored object does not have already.
    #[must_use]
    pub fn with_strict_validation(mut self) -> Self {
        self.warnings.strictness = Strictness::Strict;
        self
    }

    pub(super) fn cluster_storage(&self) -> Arc<dyn Storage<Cluster>> {
        match &self.backend {
            Backend::Files(root) => {
                Arc::new(FileStorage { folder: root.clone(), kind: StoredKind::Clusters })
            }
            Backend::Rest(client) => Arc::new(RestClusters(client.clone())),
        }
    }

    pub(super) fn group_storage(&self, cluster: &str) -> Result<Arc<dyn Storage<InstanceGroup>>> {
        names::check_name("Cluster", cluster)?;
        Ok(match &self.backend {
            Backend::Files(root) => Arc::new(FileStorage {
                folder: root.child(cluster)?.as_cluster_folder().child("instancegroup")?,
                kind: StoredKind::Groups,
            }),
            Backend::Rest(client) => Arc::new(RestStorage::new(client, cluster)?),
        })
    }

    /// How many requests one call has in flight.
    pub(super) fn concurrency(&self) -> usize {
        self.context.settings.concurrency
    }

    /// How many clusters one call works on at once, if each may take many requests.
    pub(super) fn clusters_at_once(&self) -> usize {
        self.concurrency().div_ceil(8)
    }
}

impl fmt::Debug for Clientset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backend {
            Backend::Files(root) => write!(f, "Clientset({root})"),
            Backend::Rest(_) => f.write_str("Clientset(k8s://)"),
        }
    }
}

fn default_url(context: &VfsContext) -> Result<Option<String>> {
    let environment = &context.settings.environment;
    let limits = context.settings.limits;
    if let Some(url) = environment.get(STATE_STORE)
        && !url.trim().is_empty()
    {
        return Ok(Some(url.into()));
    }
    let Some(home) = environment.get("HOME") else { return Ok(None) };
    for name in [".kops.yaml", ".kops/config"] {
        let file = Path::new(home).join(name);
        let Some(content) = found(size::read_file(&file, limits.size))? else { continue };
        let documents = yaml::read(&content, limits)
            .map_err(|error| error.with_context(format_args!("cannot read {}", file.display())))?;
        let mut settings = documents.iter().filter_map(|document| document.value.as_object()).flatten();
        let setting = settings.find(|(key, _)| key.eq_ignore_ascii_case(STATE_STORE));
        if let Some(url) = setting.and_then(|(_, value)| value.as_str()) {
            return Ok(Some(url.into()));
        }
    }
    Ok(None)
}
