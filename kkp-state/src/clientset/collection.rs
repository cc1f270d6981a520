//! Get, list and the kinds of write, once for clusters, instance groups and keysets.

use std::sync::Arc;

use async_trait::async_trait;
use kkp_core::__private::api::retry_on_conflict;
use kkp_core::{Error, ErrorKind, Result, Warning};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use super::warnings::WarningPolicy;
use crate::backend::listing::Listing;
use crate::backend::storage::{Found, Storage, WRITE_RETRIES, well_typed};
use crate::model::Document;
use crate::validation::Review;

/// What is particular to one kind.
#[async_trait]
pub(super) trait Rules<T: Document>: Send + Sync {
    /// Sets the defaults that a reader sees, though they are not stored.
    fn apply_defaults(&self, _name: &str, _object: &mut T) {}

    /// Checks an object, and makes it as it is to be stored: without the defaults that were only applied for reading.
    async fn admit(&self, new: &mut T, prior: Prior<'_, T>) -> Result<Review>;

    /// Compares an object with the stored ones that it refers to, or that refer to it.
    async fn compare_with_others(&self, _new: &T, _old: Option<&T>) -> Result<Review> {
        Ok(Review::default())
    }
}

/// What a write starts from. Faults that are there already do not stop it.
pub(super) enum Prior<'a, T> {
    Nothing,
    Stored(&'a T),
    /// The same object in another store.
    Original,
}

impl<'a, T> Prior<'a, T> {
    pub(super) fn of(found: Option<&'a Found<T>>) -> Self {
        match found {
            Some(Found::Object(object)) => Self::Stored(object),
            _ => Self::Nothing,
        }
    }

    pub(super) fn stored(&self) -> Option<&'a T> {
        if let Self::Stored(object) = self { Some(object) } else { None }
    }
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
pub(super) struct Collection<T: Document> {
    pub(super) storage: Arc<dyn Storage<T>>,
    pub(super) rules: Arc<dyn Rules<T>>,
    pub(super) warnings: WarningPolicy,
}

pub(super) fn not_found<T: Document>(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("{} {name} does not exist", T::kind(&())))
}

pub(super) fn already_exists<T: Document>(name: &str) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{} {name} exists already", T::kind(&())))
}

pub(super) fn changed_since_read<T: Document>(name: &str) -> Error {
    Error::new(ErrorKind::Conflict, format!("{} {name} was changed since it was read", T::kind(&())))
}

impl<T: Document> Collection<T> {
    pub(super) fn with_defaults(&self, name: &str, mut object: T) -> T {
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

    /// Runs all rules, and returns the warnings.
    pub(super) async fn check(&self, new: &mut T, prior: Prior<'_, T>) -> Result<Vec<Warning>> {
        let old = prior.stored();
        let mut warnings = self.rules.admit(new, prior).await?.conclude(self.warnings.strictness)?;
        warnings.extend(self.rules.compare_with_others(new, old).await?.conclude(self.warnings.strictness)?);
        Ok(warnings)
    }

    /// Stores a new object that has been checked.
    pub(super) async fn insert(&self, object: &T) -> Result<T> {
        let name = object.name_any();
        let exists = |error: Error| {
            if error.kind() == ErrorKind::AlreadyExists { already_exists::<T>(&name) } else { error }
        };
        self.storage.create(&name, object).await.map_err(exists)
    }

    pub(super) async fn create(&self, object: &T) -> Result<T> {
        self.save(&object.name_any(), None, object.clone()).await
    }

    /// What is stored, without the defaults.
    pub(super) async fn found(&self, name: &str) -> Result<Found<T>> {
        self.storage.find(name).await?.ok_or_else(|| not_found::<T>(name))
    }

    /// Checks and writes an object, on the condition that `found` is still what is stored.
    async fn save(&self, name: &str, found: Option<&Found<T>>, mut new: T) -> Result<T> {
        if new.name_any() != name {
            return Err(Error::invalid(format!(
                "{} {name} cannot be saved under the name {}",
                T::kind(&()),
                new.name_any()
            )));
        }
        let warnings = self.check(&mut new, Prior::of(found)).await?;
        let stored = match found {
            Some(found) => self.storage.update(name, found.object(), &new).await?,
            None => self.insert(&new).await?,
        };
        self.warnings.announce(&warnings);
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
        let old = self.found(&name).await?;
        if old.object().resource_version() != object.resource_version() {
            return Err(changed_since_read::<T>(&name));
        }
        self.save(&name, Some(&old), object.clone()).await
    }

    /// With `initial`, an absent object is made from it instead of being an error.
    pub(super) async fn modify<R: Send>(
        &self,
        name: &str,
        initial: Option<&T>,
        mut change: impl FnMut(&mut T) -> Result<R> + Send,
    ) -> Result<Modified<T, R>> {
        retry_on_conflict!(WRITE_RETRIES, async {
            let old = self.storage.find(name).await?.map(Found::into_object).transpose()?;
            let start = old.as_ref().or(initial).ok_or_else(|| not_found::<T>(name))?;
            // A typed field with a value of the wrong type would read as unset, and mislead the change.
            let mut new = self.with_defaults(name, well_typed(start.clone())?);
            let output = change(&mut new)?;
            Ok(Modified { object: self.save(name, old.map(Found::Object).as_ref(), new).await?, output })
        })
    }

    /// This also repairs a file that cannot be read.
    pub(super) async fn replace(&self, object: &T) -> Result<T> {
        let name = object.name_any();
        retry_on_conflict!(WRITE_RETRIES, async {
            self.save(&name, Some(&self.found(&name).await?), object.clone()).await
        })
    }
}
