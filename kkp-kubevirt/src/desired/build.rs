//! Short ways to make a [`Desired`].

use kkp_core::ensure::Desired;
use kube::Resource;
use kube::api::ApiResource;
use serde::Serialize;
use serde_json::Value;

/// An object of kind `K` with this content.
pub(crate) fn object<K: Resource<DynamicType = ()>>(
    namespace: Option<&str>,
    name: &str,
    mut content: Value,
) -> Desired {
    content["metadata"]["name"] = name.into();
    if let Some(namespace) = namespace {
        content["metadata"]["namespace"] = namespace.into();
    }
    Desired::from_json(ApiResource::erase::<K>(&()), content)
}

/// A typed object, put into a namespace.
pub(crate) fn placed<K: Resource<DynamicType = ()> + Serialize>(namespace: &str, mut object: K) -> Desired {
    object.meta_mut().namespace = Some(namespace.into());
    Desired::new(&object)
}
