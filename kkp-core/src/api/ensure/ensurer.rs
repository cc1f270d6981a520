//! Makes an object exist as desired, writing only if it does not.
//!
//! ```no_run
//! use kkp_core::ensure::{Desired, Ensurer};
//! use kkp_core::k8s_openapi::api::core::v1::ConfigMap;
//!
//! # async fn run(client: kkp_core::kube::Client, settings: ConfigMap) -> kkp_core::Result<()> {
//! let desired = Desired::new(&settings);
//! println!("plan: {}", Ensurer::new(client.clone()).planning().ensure(&desired).await?.change);
//! println!("done: {}", Ensurer::new(client).ensure(&desired).await?.change);
//! # Ok(()) }
//! ```

mod desired;

use std::fmt;
use std::time::Duration;

pub use desired::Desired;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client, ResourceExt};

use crate::error::found;
use crate::model::to_json;
use crate::patch::conditional_diff;
use crate::remote::{DEFAULT_TIMEOUT, call_within};
use crate::{Change, Error, ErrorKind, Outcome, Recovery, Result, names};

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

/// Reads, compares and writes objects of one cluster. Updates are merge patches with `resourceVersion`.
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
    pub async fn converge(&self, desired: &Desired, mut stored: Option<DynamicObject>) -> Result<Ensured> {
        for _ in 0..3 {
            let was_there = stored.is_some();
            let is_stale = |error: &Error| {
                error.recovery() == Recovery::Reread || (was_there && error.kind() == ErrorKind::NotFound)
            };
            match self.attempt(desired, stored).await {
                Err(error) if is_stale(&error) => stored = self.read(desired).await?,
                outcome => return outcome,
            }
        }
        self.attempt(desired, stored).await
    }

    /// The stored object of that name, if any.
    pub async fn read(&self, desired: &Desired) -> Result<Option<DynamicObject>> {
        let api = self.api_for(desired)?;
        found(call_within(self.timeout, format!("read {desired}"), api.get(desired.name())).await)
    }

    /// Every object of a kind in a namespace, or of a cluster-scoped kind. A kind that the server does
    /// not know is [`NotFound`](ErrorKind::NotFound).
    pub async fn list(&self, resource: &ApiResource, namespace: Option<&str>) -> Result<Vec<DynamicObject>> {
        let action = format!(
            "list {}{}",
            resource.plural,
            namespace.map(|name| format!(" in {name}")).unwrap_or_default()
        );
        Ok(call_within(self.timeout, action, self.api(resource, namespace)?.list(&ListParams::default()))
            .await?
            .items)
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
        let (api, params) =
            (self.api_for(target)?, DeleteParams { preconditions, ..DeleteParams::default() });
        let reply =
            call_within(self.timeout, format!("delete {target}"), api.delete(target.name(), &params)).await;
        Ok(found(reply)?.is_some())
    }

    async fn attempt(&self, desired: &Desired, stored: Option<DynamicObject>) -> Result<Ensured> {
        let api = self.api_for(desired)?;
        let result = |outcome, object| Ok(Ensured { change: desired.change(outcome), object });
        let Some(stored) = stored else {
            if self.planning {
                return result(Outcome::Created, None);
            }
            let object = serde_json::from_value(desired.to_json())
                .map_err(|_| Error::invalid(format!("cannot create {desired}: its metadata is malformed")))?;
            let created = call_within(
                self.timeout,
                format!("create {desired}"),
                api.create(&PostParams::default(), &object),
            )
            .await?;
            return result(Outcome::Created, Some(created));
        };
        if desired.create_only {
            return result(
                if desired.is_within(&stored) { Outcome::Unchanged } else { Outcome::Drifted },
                Some(stored),
            );
        }
        let before = to_json(&stored);
        match conditional_diff(&before, &desired.over(&before)) {
            None => result(Outcome::Unchanged, Some(stored)),
            Some(_) if self.planning => result(Outcome::Updated, Some(stored)),
            Some(patch) => {
                let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
                let patched = call_within(
                    self.timeout,
                    format!("update {desired}"),
                    api.patch(desired.name(), &params, &patch),
                )
                .await?;
                // The server drops a write that its own defaults turn into what it has.
                let written = patched.resource_version() != stored.resource_version();
                result(if written { Outcome::Updated } else { Outcome::Unchanged }, Some(patched))
            }
        }
    }

    fn api_for(&self, desired: &Desired) -> Result<Api<DynamicObject>> {
        // RBAC objects may have colons in their names.
        names::check_name(&desired.resource.kind, &desired.name().replace(':', "x"))?;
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
