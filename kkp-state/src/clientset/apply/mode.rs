//! What applying a manifest does with each object, and which cluster the object is for.

use kkp_core::{Error, Result};
use kube::ResourceExt;

use crate::clientset::collection::Collection;
use crate::model::{CLUSTER_LABEL, Document};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Create,
    Replace,
    CreateOrReplace,
}

impl Mode {
    /// Whether the object is to be created, rather than replaced.
    pub(super) async fn creates<T: Document>(self, collection: &Collection<T>, object: &T) -> Result<bool> {
        match self {
            Self::Create => Ok(true),
            Self::Replace => Ok(false),
            Self::CreateOrReplace => Ok(collection.find(&object.name_any()).await?.is_none()),
        }
    }
}

/// The cluster that an object's label names.
pub(super) fn cluster_of<T: Document>(object: &T) -> Result<&str> {
    let missing = || {
        Error::invalid(format!(
            "{} {} needs the label {CLUSTER_LABEL}, to name its cluster",
            T::kind(&()),
            object.name_any()
        ))
    };
    object.labels().get(CLUSTER_LABEL).map(String::as_str).ok_or_else(missing)
}
