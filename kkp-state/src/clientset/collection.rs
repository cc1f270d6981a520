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
    /// Adds what a reader is owed, though the store lacks it.
    fn fill(&self, _name: &str, _object: &mut T) {}

    /// Checks an object, and returns it as it is to be stored: without what `fill` only lent it.
    async fn admit(&self, new: T, old: Option<&T>) -> Result<T>;
}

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
    fn filled(&self, name: &str, mut object: T) -> T {
        self.rules.fill(name, &mut object);
        object
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<T>> {
        Ok(self.storage.get(name).await?.map(|object| self.filled(name, object)))
    }

    pub(super) async fn get(&self, name: &str) -> Result<T> {
        self.find(name).await?.ok_or_else(|| not_found::<T>(name))
    }

    /// `hint` is the part of the selector that the back end may apply.
    pub(super) async fn list(&self, selector: &Selector, hint: &Selector) -> Result<Listing<T>> {
        let Listing { mut items, broken } = self.storage.list(hint).await?;
        items.sort_by(|(a, _), (b, _)| a.cmp(b));
        let items = items.into_iter().map(|(name, object)| self.filled(&name, object));
        Ok(Listing { items: items.filter(|object| selector.matches(object.labels())).collect(), broken })
    }

    pub(super) async fn create(&self, object: &T) -> Result<T> {
        let (name, admitted) = (object.name_any(), self.rules.admit(object.clone(), None).await?);
        match self.storage.create(&name, &admitted).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(already_exists::<T>(&name)),
            outcome => Ok(self.filled(&name, outcome?)),
        }
    }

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
        Ok(self.filled(name, self.storage.update(name, old, &self.rules.admit(new, Some(old)).await?).await?))
    }

    pub(super) async fn update(&self, object: &T) -> Result<T> {
        let (kind, name) = (T::kind(&()), object.name_any());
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

    /// With `seed`, an absent object is made from it instead of being an error.
    pub(super) async fn modify<R: Send>(
        &self,
        name: &str,
        seed: Option<&T>,
        mut change: impl FnMut(&mut T) -> Result<R> + Send,
    ) -> Result<(T, R)> {
        retry_on_conflict!(WRITE_RETRIES, async {
            let old = self.storage.get(name).await?;
            let mut new =
                self.filled(name, old.as_ref().or(seed).ok_or_else(|| not_found::<T>(name))?.clone());
            let result = change(&mut new)?;
            let saved = match &old {
                Some(old) => self.save(name, old, new).await,
                None => self.create(&new).await,
            };
            Ok((saved?, result))
        })
    }

    pub(super) async fn replace(&self, object: &T) -> Result<T> {
        let overwrite = |stored: &mut T| {
            stored.clone_from(object);
            Ok(())
        };
        Ok(self.modify(&object.name_any(), None, overwrite).await?.0)
    }
}
