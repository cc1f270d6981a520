//! Get, list and the kinds of write, once for clusters, instance groups and keysets.

use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::__private::api::retry_on_conflict;
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use crate::backend::listing::Listing;
use crate::backend::storage::{Storage, WRITE_RETRIES};
use crate::model::Document;

/// What is particular to one kind.
#[async_trait]
pub(super) trait Rules<T>: Send + Sync {
    /// Sets the defaults that a reader sees, though they are not stored.
    fn apply_defaults(&self, _name: &str, _object: &mut T) {}

    /// Checks an object, and returns it as it is to be stored: without the defaults that were only applied for reading.
    async fn admit(&self, new: T, old: Option<&T>) -> Result<T>;
}

/// The result of [`Collection::modify`].
pub(super) struct Modified<T, R> {
    /// The object as it is now stored.
    pub(super) object: T,
    /// What the change returned.
    pub(super) output: R,
}

/// The objects of one kind in one place, with the rules for writing them.
#[derive(Clone)]
pub(super) struct Collection<T> {
    pub(super) storage: Arc<dyn Storage<T>>,
    pub(super) rules: Arc<dyn Rules<T>>,
}

pub(super) fn not_found<T: Document>(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("{} {name} does not exist", T::kind(&())))
}

pub(super) fn already_exists<T: Document>(name: &str) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{} {name} exists already", T::kind(&())))
}

impl<T: Document> Collection<T> {
    fn with_defaults(&self, name: &str, mut object: T) -> T {
        self.rules.apply_defaults(name, &mut object);
        object
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<T>> {
        Ok(self.storage.get(name).await?.map(|object| self.with_defaults(name, object)))
    }

    pub(super) async fn get(&self, name: &str) -> Result<T> {
        self.find(name).await?.ok_or_else(|| not_found::<T>(name))
    }

    /// `hint` is the part of the selector that the back end may apply.
    pub(super) async fn list(&self, selector: &Selector, hint: &Selector) -> Result<Listing<T>> {
        let Listing { mut items, broken } = self.storage.list(hint).await?;
        items.sort_by(|(a, _), (b, _)| a.cmp(b));
        let items = items.into_iter().map(|(name, object)| self.with_defaults(&name, object));
        Ok(Listing { items: items.filter(|object| selector.matches(object.labels())).collect(), broken })
    }

    pub(super) async fn create(&self, object: &T) -> Result<T> {
        let name = object.name_any();
        let admitted = self.rules.admit(object.clone(), None).await?;
        match self.storage.create(&name, &admitted).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(already_exists::<T>(&name)),
            outcome => Ok(self.with_defaults(&name, outcome?)),
        }
    }

    /// Like `get`, without the defaults.
    pub(super) async fn stored(&self, name: &str) -> Result<T> {
        self.storage.get(name).await?.ok_or_else(|| not_found::<T>(name))
    }

    async fn save(&self, name: &str, old: &T, new: T) -> Result<T> {
        if new.name_any() != name {
            return Err(Error::invalid(format!(
                "{} {name} cannot be saved under the name {}",
                T::kind(&()),
                new.name_any()
            )));
        }
        let admitted = self.rules.admit(new, Some(old)).await?;
        let stored = self.storage.update(name, old, &admitted).await?;
        Ok(self.with_defaults(name, stored))
    }

    pub(super) async fn update(&self, object: &T) -> Result<T> {
        let kind = T::kind(&());
        let name = object.name_any();
        if object.resource_version().is_none() {
            return Err(Error::invalid(format!(
                "{kind} {name} has no resourceVersion: read it first, or replace it instead"
            )));
        }
        let old = self.stored(&name).await?;
        if old.resource_version() != object.resource_version() {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{kind} {name} was changed since it was read"),
            ));
        }
        self.save(&name, &old, object.clone()).await
    }

    /// With `initial`, an absent object is made from it instead of being an error.
    pub(super) async fn modify<R: Send>(
        &self,
        name: &str,
        initial: Option<&T>,
        mut change: impl FnMut(&mut T) -> Result<R> + Send,
    ) -> Result<Modified<T, R>> {
        retry_on_conflict!(WRITE_RETRIES, async {
            let old = self.storage.get(name).await?;
            let mut new = self
                .with_defaults(name, old.as_ref().or(initial).ok_or_else(|| not_found::<T>(name))?.clone());
            let output = change(&mut new)?;
            let saved = match &old {
                Some(old) => self.save(name, old, new).await,
                None => self.create(&new).await,
            };
            Ok(Modified { object: saved?, output })
        })
    }

    pub(super) async fn replace(&self, object: &T) -> Result<T> {
        let overwrite = |stored: &mut T| {
            stored.clone_from(object);
            Ok(())
        };
        Ok(self.modify(&object.name_any(), None, overwrite).await?.object)
    }
}
