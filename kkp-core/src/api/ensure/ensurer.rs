//! Reads objects, and carries out the [`Step`] that each needs.

use std::fmt;
use std::time::Duration;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::desired::Desired;
use super::step::{Step, planned_change};
use crate::api::conflict::{ConflictRetries, retry_on_conflict};
use crate::api::report::{Change, Outcome};
use crate::api::request::call_within;
use crate::deadline::DEFAULT_TIMEOUT;
use crate::error::{Error, ErrorKind, Result, found};
use crate::model::carried::to_json;
use crate::syntax::names;

/// What [`Ensurer::ensure`] did.
#[derive(Clone)]
#[non_exhaustive]
pub struct Ensured {
    /// The line for a report.
    pub change: Change,
    /// The object as it is stored. A plan has none for an object that it would create.
    pub object: Option<DynamicObject>,
}

impl fmt::Debug for Ensured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ensured").field("change", &self.change).finish_non_exhaustive()
    }
}

/// Reads, compares and writes objects of one cluster. Each update carries the `resourceVersion`.
///
/// The [module](super) has an example. A missing namespace or CRD is [`NotFound`](ErrorKind::NotFound), a
/// missing right [`Denied`](ErrorKind::Denied), and an object that keeps changing a [`Conflict`](ErrorKind::Conflict).
#[derive(Clone)]
pub struct Ensurer {
    client: Client,
    planning: bool,
    timeout: Duration,
}

impl Ensurer {
    /// An ensurer that writes, with a deadline of 30 seconds a request.
    pub fn new(client: Client) -> Self {
        Self { client, planning: false, timeout: DEFAULT_TIMEOUT }
    }

    /// Reports what it would do, and sends no write.
    #[must_use]
    pub fn planning(mut self) -> Self {
        self.planning = true;
        self
    }

    /// Sets the deadline of each request.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Reads the object, and creates or patches it if need be.
    pub async fn ensure(&self, desired: &Desired) -> Result<Ensured> {
        self.converge(desired, self.read(desired).await?).await
    }

    /// Like [`ensure`](Self::ensure), starting from what the caller has read, or knows to be absent.
    /// If that turns out to be stale, it reads the object and tries again.
    pub async fn converge(&self, desired: &Desired, stored: Option<DynamicObject>) -> Result<Ensured> {
        if self.planning {
            self.api_for(desired)?;
            return Ok(Ensured { change: planned_change(desired, stored.as_ref()), object: stored });
        }
        let mut callers_view = Some(stored);
        retry_on_conflict!(ConflictRetries::at_most(3), async {
            let stored = match callers_view.take() {
                Some(stored) => stored,
                None => self.read(desired).await?,
            };
            self.take_step(desired, stored).await
        })
    }

    /// The stored object of that name, if any.
    pub async fn read(&self, desired: &Desired) -> Result<Option<DynamicObject>> {
        let api = self.api_for(desired)?;
        found(call_within(self.timeout, format!("read {desired}"), api.get(desired.name())).await)
    }

    /// Every object of a kind in a namespace, or of a cluster-scoped kind. A kind that the server does
    /// not know is [`NotFound`](ErrorKind::NotFound).
    pub async fn list(&self, resource: &ApiResource, namespace: Option<&str>) -> Result<Vec<DynamicObject>> {
        let place = namespace.map(|name| format!(" in {name}")).unwrap_or_default();
        let action = format!("list {}{place}", resource.plural);
        let api = self.api(resource, namespace)?;
        Ok(call_within(self.timeout, action, api.list(&ListParams::default())).await?.items)
    }

    /// Deletes the object of that name. One that is absent is [`Outcome::Unchanged`].
    pub async fn delete(&self, desired: &Desired) -> Result<Change> {
        let existed = if self.planning {
            self.read(desired).await?.is_some()
        } else {
            self.remove(desired, None).await?
        };
        Ok(desired.change(if existed { Outcome::Deleted } else { Outcome::Unchanged }))
    }

    /// Deletes an object that the caller has read, unless it changed since.
    pub async fn delete_stored(&self, resource: &ApiResource, stored: &DynamicObject) -> Result<Change> {
        let target = Desired::from_json(resource.clone(), to_json(stored));
        let unchanged = Preconditions { uid: stored.uid(), resource_version: stored.resource_version() };
        if !self.planning {
            self.remove(&target, Some(unchanged)).await?;
        }
        Ok(target.change(Outcome::Deleted))
    }

    async fn remove(&self, target: &Desired, preconditions: Option<Preconditions>) -> Result<bool> {
        let api = self.api_for(target)?;
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        let reply =
            call_within(self.timeout, format!("delete {target}"), api.delete(target.name(), &params)).await;
        Ok(found(reply)?.is_some())
    }

    async fn take_step(&self, desired: &Desired, stored: Option<DynamicObject>) -> Result<Ensured> {
        let api = self.api_for(desired)?;
        let step = Step::needed(desired, stored.as_ref());
        let change = step.change(desired, stored.as_ref());
        let written = match step {
            Step::Create => self.create(&api, desired).await?,
            Step::Patch(patch) => self.patch(&api, desired, patch).await?,
            Step::Apply { configuration, manager, .. } => {
                self.apply(&api, desired, configuration, &manager).await?
            }
            Step::Keep | Step::KeepDrifted => {
                return Ok(Ensured { change, object: stored });
            }
        };
        // The server drops a write that its own defaults turn into what it has.
        let is_dropped = stored.is_some_and(|stored| stored.resource_version() == written.resource_version());
        Ok(Ensured {
            change: if is_dropped { desired.change(Outcome::Unchanged) } else { change },
            object: Some(written),
        })
    }

    async fn apply(
        &self,
        api: &Api<DynamicObject>,
        desired: &Desired,
        configuration: Value,
        manager: &str,
    ) -> Result<DynamicObject> {
        if !names::is_label(manager) {
            return Err(Error::invalid(format!("the field manager {manager:?} {}", names::LABEL_RULE)));
        }
        let params = PatchParams::apply(manager).force();
        call_within(
            self.timeout,
            format!("apply {desired}"),
            api.patch(desired.name(), &params, &Patch::Apply(configuration)),
        )
        .await
    }

    async fn create(&self, api: &Api<DynamicObject>, desired: &Desired) -> Result<DynamicObject> {
        let object = serde_json::from_value(desired.to_json())
            .map_err(|_| Error::invalid(format!("cannot create {desired}: its metadata is malformed")))?;
        call_within(self.timeout, format!("create {desired}"), api.create(&PostParams::default(), &object))
            .await
    }

    async fn patch(
        &self,
        api: &Api<DynamicObject>,
        desired: &Desired,
        patch: Value,
    ) -> Result<DynamicObject> {
        let params = PatchParams::default();
        let patch = Patch::Merge(patch);
        match call_within(
            self.timeout,
            format!("update {desired}"),
            api.patch(desired.name(), &params, &patch),
        )
        .await
        {
            // It was deleted since it was read.
            Err(error) if error.kind() == ErrorKind::NotFound => Err(error.with_kind(ErrorKind::Conflict)),
            outcome => outcome,
        }
    }

    fn api_for(&self, desired: &Desired) -> Result<Api<DynamicObject>> {
        names::check_object_name(&desired.resource.kind, desired.name())?;
        self.api(&desired.resource, desired.namespace())
    }

    fn api(&self, resource: &ApiResource, namespace: Option<&str>) -> Result<Api<DynamicObject>> {
        let Some(namespace) = namespace else { return Ok(Api::all_with(self.client.clone(), resource)) };
        names::check_namespace(namespace)?;
        Ok(Api::namespaced_with(self.client.clone(), namespace, resource))
    }
}

impl fmt::Debug for Ensurer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ensurer").field("planning", &self.planning).finish_non_exhaustive()
    }
}
