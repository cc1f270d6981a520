//! Turns store URLs into paths, and opens the back end of each scheme.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kkp_core::__private::sync::lock;
use kkp_core::{Environment, Error, ErrorKind, Result};

use super::interface::Vfs;
use super::local::LocalVfs;
use super::location::{LOCAL, Location, S3_FAMILY};
use super::memory::MemoryVfs;
use super::path::VfsPath;
use super::settings::Settings;

type Opener = Arc<dyn Fn(&str) -> Result<Arc<dyn Vfs>> + Send + Sync>;
/// The back ends that are open, by scheme and host.
type Opened = Arc<Mutex<HashMap<(String, String), Arc<dyn Vfs>>>>;

/// Turns store URLs into [`VfsPath`]s. It holds the credentials, the schemes and `memfs://`.
///
/// Clones share their connections and their `memfs://` files.
///
/// A malformed URL is `Invalid`, and a scheme that is unknown or whose feature is off is `Unsupported`.
/// Missing credentials are `Denied`, at the latest on first use.
///
/// ```
/// use std::time::Duration;
///
/// use kkp_state::{ErrorKind, VfsContext};
///
/// let context = VfsContext::new().with_timeout(Duration::from_secs(10));
/// assert_eq!(context.path("memfs://state/prod/")?.to_string(), "memfs://state/prod");
/// assert_eq!(context.path("ftp://state").unwrap_err().kind(), ErrorKind::Unsupported);
/// # Ok::<(), kkp_state::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct VfsContext {
    pub(crate) settings: Arc<Settings>,
    schemes: HashMap<String, Opener>,
    opened: Opened,
    memory: Opened,
}

impl VfsContext {
    /// A context that sees no environment variables, so it has no credentials for any bucket.
    pub fn new() -> Self {
        Self::default()
    }

    /// A context that is configured by the process's environment, as kOps is.
    pub fn from_env() -> Self {
        Self::new().with_environment(Environment::process())
    }

    /// Changes the settings, and forgets the back ends that were opened with the old ones.
    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self.opened = Opened::default();
        self
    }

    /// Sets the variables, such as `S3_ENDPOINT` and `AWS_ACCESS_KEY_ID`, that configure the buckets.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        self.with(|settings| settings.environment = environment)
    }

    /// Lets a cloud's instance metadata service be asked for credentials when there are no others.
    #[must_use]
    pub fn allow_instance_metadata(self) -> Self {
        self.with(|settings| settings.instance_metadata = true)
    }

    /// Goes on with a store that cannot do conditional writes. There, the version is compared just
    /// before the write, and a writer that comes in between is overwritten unnoticed.
    #[must_use]
    pub fn allow_unconditional_writes(self) -> Self {
        self.with(|settings| settings.unconditional_writes = true)
    }

    /// Sets the size in bytes past which a file or manifest is refused (32 MiB). The limit on the memory that
    /// its nodes may take is 26 times that.
    #[must_use]
    pub fn with_size_limit(self, bytes: usize) -> Self {
        self.with(|settings| settings.limits.size = bytes)
    }

    /// Sets the depth past which YAML is refused (128).
    #[must_use]
    pub fn with_depth_limit(self, levels: usize) -> Self {
        self.with(|settings| settings.limits.depth = levels)
    }

    /// Sets the deadline of one read, write, list or removal, its retries included (60 s).
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = timeout)
    }

    /// Sets how many files one call reads or removes at once (64).
    #[must_use]
    pub fn with_concurrency(self, requests: usize) -> Self {
        self.with(|settings| settings.concurrency = requests)
    }

    /// Serves `scheme://HOST/…` with the back end that `open` gives for `HOST`. It is called once for
    /// each host, and takes the place of a built-in scheme of that name.
    #[must_use]
    pub fn with_scheme(
        mut self,
        scheme: &str,
        open: impl Fn(&str) -> Result<Arc<dyn Vfs>> + Send + Sync + 'static,
    ) -> Self {
        self.schemes.insert(scheme.to_ascii_lowercase(), Arc::new(open));
        self.with(|_| ())
    }

    /// The path at a URL. Text without `://` is a local path. This makes no request.
    pub fn path(&self, url: &str) -> Result<VfsPath> {
        let location = Location::parse(url)?;
        let is_memory = location.scheme == "memfs" && !self.schemes.contains_key("memfs");
        let cache = if is_memory { &self.memory } else { &self.opened };
        let key = (location.scheme.clone(), location.host.clone());
        let known = lock(cache).get(&key).cloned();
        let vfs = if let Some(vfs) = known {
            vfs
        } else {
            let vfs = self.open(&location)?;
            lock(cache).entry(key).or_insert(vfs).clone()
        };
        Ok(VfsPath::new(location, vfs, self.settings.clone()))
    }

    fn open(&self, Location { scheme, host, .. }: &Location) -> Result<Arc<dyn Vfs>> {
        if let Some(open) = self.schemes.get(scheme) {
            return open(host);
        }
        let unsupported =
            |cause: &str| Err(Error::new(ErrorKind::Unsupported, format!("{scheme}:// {cause}")));
        match scheme.as_str() {
            LOCAL => Ok(Arc::new(LocalVfs { lock_timeout: self.settings.timeout })),
            "memfs" => Ok(Arc::new(MemoryVfs::new())),
            #[cfg(feature = "s3")]
            _ if S3_FAMILY.contains(&scheme.as_str()) => super::cloud::s3::open(scheme, host, &self.settings),
            #[cfg(feature = "gcs")]
            "gs" => super::cloud::gcs::open(host, &self.settings),
            #[cfg(feature = "azure")]
            "azureblob" => super::cloud::azure::open(host, &self.settings),
            "swift" => unsupported(
                "(OpenStack Swift) is not supported: use Swift's S3 interface, with s3:// and S3_ENDPOINT",
            ),
            "k8s" => unsupported("is a Kubernetes API, and holds no files"),
            other => match feature_for(other) {
                Some(feature) => unsupported(&format!("needs the feature `{feature}` of kkp-state")),
                None => unsupported(
                    "is no known scheme: use file, s3, do, hos, scw, linode, gs, azureblob, memfs or k8s",
                ),
            },
        }
    }
}

/// The Cargo feature that brings a built-in scheme.
fn feature_for(scheme: &str) -> Option<&'static str> {
    match scheme {
        "gs" => Some("gcs"),
        "azureblob" => Some("azure"),
        _ if S3_FAMILY.contains(&scheme) => Some("s3"),
        _ => None,
    }
}

impl fmt::Debug for VfsContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VfsContext").field("schemes", &self.schemes.keys()).finish_non_exhaustive()
    }
}
