//! Lets a cache of Secrets see that it lags behind the controller that runs its pass.
//!
//! The controller's watch can wake a Cluster before the cache has the same change. The pass would then succeed
//! on the old value, and nothing would wake it again. Any number of the user's own providers may stand between
//! the two, so the knowledge goes with the task.

type KnownVersion = Box<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

tokio::task_local! {
    static KNOWN_VERSION: KnownVersion;
}

/// Runs a pass. `known` gives the `resourceVersion` of a Secret by namespace and name.
#[cfg(feature = "runtime")]
pub(crate) async fn with_known_secret_versions<T>(
    known: impl Fn(&str, &str) -> Option<String> + Send + Sync + 'static,
    pass: impl Future<Output = T>,
) -> T {
    KNOWN_VERSION.scope(Box::new(known), pass).await
}

/// Whether the controller of this task has seen a later version of the Secret.
pub fn is_behind_known_version(namespace: &str, name: &str, version: &str) -> bool {
    let known = KNOWN_VERSION.try_with(|known| known(namespace, name)).ok().flatten();
    match (version.parse::<u64>(), known.map(|known| known.parse::<u64>())) {
        (Ok(own), Some(Ok(known))) => own < known,
        _ => false,
    }
}
