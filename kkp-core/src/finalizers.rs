//! Edits of an object's finalizers, to be saved with an [`Updater`](crate::Updater).

use kube::{Resource, ResourceExt};

/// Whether the object has this finalizer.
pub fn has(object: &impl Resource, finalizer: &str) -> bool {
    object.finalizers().iter().any(|present| present == finalizer)
}

/// Adds the finalizer if it is missing, and then sorts the list, as KKP does.
pub fn add(object: &mut impl Resource, finalizer: &str) {
    if !has(object, finalizer) {
        object.finalizers_mut().push(finalizer.into());
        object.finalizers_mut().sort();
    }
}

/// Removes the finalizer if it is there.
pub fn remove(object: &mut impl Resource, finalizer: &str) {
    if let Some(finalizers) = &mut object.meta_mut().finalizers {
        finalizers.retain(|present| present != finalizer);
    }
}
