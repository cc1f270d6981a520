//! Decides from the caches which step a Cluster needs. Nothing here does I/O.

use k8s_openapi::api::core::v1::Secret;
use kkp_core::__private::syntax::digest::digest;
use kkp_core::{Cluster, finalizers};

use crate::manager::credentials_manager::{FINALIZER, MIRROR_NAME};
use crate::manager::merge::has_old_keys;
use crate::manager::scrub::scrubbed_annotation;
use crate::providers::block::Block;
use crate::providers::table::PROVIDERS;
use crate::source::data::SecretData;
use crate::source::namespaces::CredentialNamespaces;

/// What the cache keeps of a Secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Summary {
    digest: u64,
    has_old_keys: bool,
}

/// The keys of a Secret in the user's own source are never renamed.
pub(super) fn summarize_foreign(data: &SecretData) -> Summary {
    Summary { digest: digest(data), has_old_keys: false }
}

pub(super) fn summarize(secret: &Secret) -> Summary {
    let data = SecretData::from(secret);
    Summary {
        digest: digest(&data),
        has_old_keys: PROVIDERS.iter().any(|provider| has_old_keys(provider, &data)),
    }
}

/// The first step that a Cluster needs.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Migrate,
    Mirror,
    Nothing,
}

/// Decides from the cache, which `cached_secret` reads by namespace and name.
///
/// The steps decide again from live reads, so a stale cache only delays them until its next event.
pub(super) fn needed_step(
    cluster: &Cluster,
    namespaces: &CredentialNamespaces,
    cached_secret: impl Fn(&str, &str) -> Option<Summary>,
) -> Step {
    // The migration is also the step that reports a malformed Cluster or a forbidden reference.
    let Ok(block) = Block::of(cluster) else { return Step::Migrate };
    let holds_credentials = block.has_inline()
        || block.provider.fields.iter().any(|field| field.text(&block.json).is_some())
        || scrubbed_annotation(cluster).is_some();
    if holds_credentials || !finalizers::has(cluster, FINALIZER) {
        return Step::Migrate;
    }
    let Some(to) = &block.reference else { return Step::Nothing };
    let Some(referenced) = cached_secret(&to.namespace, &to.name) else { return Step::Migrate };
    if referenced.has_old_keys || !namespaces.allows(&to.namespace) {
        return Step::Migrate;
    }
    let namespace = &cluster.status.namespace_name;
    if namespace.is_empty()
        || cached_secret(namespace, MIRROR_NAME).is_some_and(|mirror| mirror.digest == referenced.digest)
    {
        Step::Nothing
    } else {
        Step::Mirror
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cluster(hetzner: &Value, namespace: &str) -> Cluster {
        let manifest = json!({
            "apiVersion": "kubermatic.k8c.io/v1",
            "kind": "Cluster",
            "metadata": {"name": "demo", "finalizers": [FINALIZER]},
            "spec": {"cloud": {"hetzner": hetzner}},
            "status": {"namespaceName": namespace},
        });
        serde_json::from_value(manifest).unwrap()
    }

    fn cached_secret(namespace: &str, name: &str) -> Option<Summary> {
        match (namespace, name) {
            (_, "keys") | ("current", MIRROR_NAME) => Some(Summary { digest: 1, has_old_keys: false }),
            ("stale", MIRROR_NAME) => Some(Summary { digest: 2, has_old_keys: false }),
            (_, "old-keys") => Some(Summary { digest: 1, has_old_keys: true }),
            _ => None,
        }
    }

    #[test]
    fn the_cache_shows_which_step_a_cluster_needs() {
        let to = |namespace, name| json!({"credentialsReference": {"namespace": namespace, "name": name}});
        for (block, namespace, expected) in [
            (json!({}), "current", Step::Nothing),
            (json!({"token": "inline"}), "current", Step::Migrate),
            (to("kubermatic", "keys"), "current", Step::Nothing),
            (to("kubermatic", "keys"), "", Step::Nothing),
            (to("kubermatic", "keys"), "stale", Step::Mirror),
            (to("kubermatic", "keys"), "without-mirror", Step::Mirror),
            (to("kubermatic", "old-keys"), "current", Step::Migrate),
            (to("kubermatic", "missing"), "current", Step::Migrate),
            (to("forbidden", "keys"), "current", Step::Migrate),
        ] {
            let step =
                needed_step(&cluster(&block, namespace), &CredentialNamespaces::default(), cached_secret);
            assert_eq!(step, expected, "{block} in {namespace:?}");
        }
    }
}
