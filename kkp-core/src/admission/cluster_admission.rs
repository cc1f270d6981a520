//! Asks the Seed and the providers about a Cluster, within a deadline.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{DynamicObject, ListParams};
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use kube::{Api, Client};

use super::answer::{Question, Verdict, refusal, violations_of};
use super::rules;
use crate::api::request::call;
use crate::api::updater::MemoryUpdater;
use crate::deadline::within;
use crate::error::{Error, ErrorKind, Result, found};
use crate::model::cluster::Cluster;
use crate::model::seed::{Datacenter, Seed};
use crate::provider::cloud::{CloudContext, CloudProvider};
use crate::syntax::{names, size};

/// A mutating and a validating webhook for the Clusters of one Seed. It writes nothing.
///
/// A Cluster that is being deleted passes. So does an update that leaves `spec.cloud` alone, unless it changes
/// the project, or the CSI driver or external cloud provider in a way that KKP forbids. Neither asks a cloud.
/// A Cluster of a provider that is not registered gets only the rules that hold for all.
///
/// A fault is refused with code 400, and whatever a retry may end with 503. It needs `list` on the Seed, and
/// what its providers need. The [module](crate::admission) has an example.
#[derive(Clone)]
pub struct ClusterAdmission {
    client: Client,
    namespace: String,
    seed: String,
    providers: BTreeMap<String, Arc<dyn CloudProvider>>,
    timeout: Duration,
    size_limit: usize,
}

#[derive(Clone, Copy)]
enum Hook {
    Mutation,
    Validation,
}

impl ClusterAdmission {
    /// For the Seed `seed` in `namespace`.
    pub fn new(client: Client, namespace: impl Into<String>, seed: impl Into<String>) -> Self {
        Self {
            client,
            namespace: namespace.into(),
            seed: seed.into(),
            providers: BTreeMap::new(),
            timeout: Duration::from_secs(8),
            size_limit: 8 << 20,
        }
    }

    /// Registers a provider, in place of any of the same name.
    #[must_use]
    pub fn with_provider(mut self, provider: impl CloudProvider + 'static) -> Self {
        self.providers.insert(provider.name().into(), Arc::new(provider));
        self
    }

    /// Sets the time after which a review is refused (8 s). Keep it below the webhook's `timeoutSeconds`.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the size in bytes past which [`parse`](Self::parse) refuses a review (8 MiB).
    #[must_use]
    pub fn with_size_limit(mut self, bytes: usize) -> Self {
        self.size_limit = bytes;
        self
    }

    /// That limit, so that a server need not read more.
    pub fn size_limit(&self) -> usize {
        self.size_limit
    }

    /// Reads a request's body. One that is too large or is no review is `Invalid`, and the error quotes none of it.
    pub fn parse(&self, body: &[u8]) -> Result<AdmissionReview<Cluster>> {
        let read = || {
            size::check_size(body.len(), self.size_limit)?;
            let review: AdmissionReview<Cluster> = serde_json::from_slice(body).map_err(|cause| {
                Error::invalid(format!(
                    "it is no AdmissionReview in JSON, from line {} column {}",
                    cause.line(),
                    cause.column()
                ))
            })?;
            if review.request.is_none() { Err(no_request()) } else { Ok(review) }
        };
        read().map_err(|error| error.with_context("cannot read the review"))
    }

    /// Answers with a patch of just what was defaulted: `providerName`, the provider's own defaults and, for a
    /// new Cluster, the datacenter's `disableCsiDriver`. If that cannot be done, it refuses with every fault.
    pub async fn mutate(&self, review: AdmissionReview<Cluster>) -> AdmissionReview<DynamicObject> {
        Box::pin(self.answer(review, Hook::Mutation)).await.into_review()
    }

    /// Answers with every fault, by path. A referenced Secret that is not there yet is a warning, and so is a
    /// fault that the provider finds in the stored Cluster too.
    pub async fn validate(&self, review: AdmissionReview<Cluster>) -> AdmissionReview<DynamicObject> {
        Box::pin(self.answer(review, Hook::Validation)).await.into_review()
    }

    async fn answer(&self, review: AdmissionReview<Cluster>, hook: Hook) -> AdmissionResponse {
        let Some(mut request) = review.request else { return AdmissionResponse::invalid(no_request()) };
        request.types = review.types;
        let allowed = AdmissionResponse::from(&request);
        let question = match Question::of(&request) {
            Ok(Some(question)) => question,
            Ok(None) => return allowed,
            Err(error) => return refusal(allowed, &error),
        };
        let judge = async {
            match hook {
                Hook::Mutation if question.changes_cloud() => Box::pin(self.default(question)).await,
                Hook::Mutation => Ok(Verdict::default()),
                Hook::Validation if question.changes_cloud() => {
                    Box::pin(async { self.examine(question, self.datacenter(question.new).await?).await })
                        .await
                }
                Hook::Validation => Ok(self.examine_outside_cloud(question).await),
            }
        };
        match within(self.timeout, judge).await.flatten() {
            Ok(verdict) => verdict.into_response(allowed, question.new),
            Err(error) => refusal(allowed, &error.with_context("the Cluster cannot be checked now")),
        }
    }

    /// `None` if the Seed has no such datacenter. It is listed by name, which takes no right that a controller lacks.
    async fn datacenter(&self, cluster: &Cluster) -> Result<Option<Datacenter>> {
        let Self { namespace, seed, .. } = self;
        names::check_namespace(namespace)?;
        names::check_name("Seed", seed)?;
        let api = Api::<Seed>::namespaced(self.client.clone(), namespace);
        let by_name = ListParams::default().fields(&format!("metadata.name={seed}"));
        let stored = call(format!("read Seed {namespace}/{seed}"), api.list(&by_name)).await?.items.pop();
        let stored = stored.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("Seed {namespace}/{seed} does not exist"))
        })?;
        Ok(found(stored.datacenter(&cluster.spec.cloud.dc))?.cloned())
    }

    async fn default(&self, question: Question<'_>) -> Result<Verdict> {
        let datacenter = self.datacenter(question.new).await?;
        let mut cluster = question.new.clone();
        if let Ok(provider) = question.new.spec.cloud.provider() {
            cluster.spec.cloud.provider_name = provider.into();
        }
        if question.old.is_none() && datacenter.as_ref().is_some_and(rules::demands_no_csi_driver) {
            cluster.spec.disable_csi_driver = true;
        }

        let mut verdict = Verdict::default();
        let name = rules::of_cloud(&cluster, datacenter.as_ref(), &mut verdict.faults).map(String::from);
        if let Some((provider, datacenter)) =
            name.and_then(|name| self.providers.get(&name)).zip(datacenter.clone())
        {
            let mut defaulted = cluster.clone();
            match provider.default_spec(&context(datacenter), &mut defaulted).await {
                Ok(()) => cluster = defaulted,
                Err(error) if is_missing_secret(provider, &cluster, &error) => {
                    verdict.warnings.push(format!("the provider's defaults are left out: {error}"));
                }
                Err(error) => verdict.add_refusal(&block_path(provider), error)?,
            }
        }
        if verdict.faults.0.is_empty() {
            return Ok(Verdict { defaulted: Some(cluster), ..verdict });
        }

        // Validation will not get its turn, so this answer names its faults too.
        let mut all = self.examine(Question { new: &cluster, ..question }, datacenter).await?;
        verdict.faults.0.retain(|fault| all.faults.0.iter().all(|known| known.path != fault.path));
        all.faults.0.extend(verdict.faults.0);
        Ok(all)
    }

    async fn examine(&self, question: Question<'_>, datacenter: Option<Datacenter>) -> Result<Verdict> {
        let Question { new, old } = question;
        let mut verdict = Verdict::default();
        match old {
            Some(old) => rules::of_update(old, new, &mut verdict.faults),
            None => rules::of_creation(new, &mut verdict.faults),
        }
        let name = rules::of_cloud(new, datacenter.as_ref(), &mut verdict.faults);
        let Some(datacenter) = datacenter else { return Ok(verdict) };
        if old.is_some_and(|old| rules::enables_csi_driver(old, new)) {
            rules::of_enabled_csi_driver(&datacenter, &mut verdict.faults);
        }
        if let Some(provider) = name.and_then(|name| self.providers.get(name)) {
            ask_provider(provider, &context(datacenter), question, &mut verdict).await?;
        }
        Ok(verdict)
    }

    /// The Seed is read only for an update that switches the CSI driver on, and cannot hold that one up.
    async fn examine_outside_cloud(&self, Question { new, old }: Question<'_>) -> Verdict {
        let mut verdict = Verdict::default();
        let Some(old) = old else { return verdict };
        rules::of_update(old, new, &mut verdict.faults);
        if rules::enables_csi_driver(old, new)
            && let Ok(Ok(Some(datacenter))) = within(self.timeout / 2, Box::pin(self.datacenter(new))).await
        {
            rules::of_enabled_csi_driver(&datacenter, &mut verdict.faults);
        }
        verdict
    }
}

fn no_request() -> Error {
    Error::invalid("it has no request")
}

/// Through it, a provider can write nothing to the seed.
fn context(datacenter: Datacenter) -> CloudContext {
    CloudContext::detached(Arc::new(MemoryUpdater::new()), datacenter)
}

fn block_path(provider: &dyn CloudProvider) -> String {
    format!("spec.cloud.{}", provider.name())
}

/// A Secret may be applied after its Cluster. A cloud's own 404 has a status, and a missing Secret has none.
fn is_missing_secret(provider: &dyn CloudProvider, cluster: &Cluster, error: &Error) -> bool {
    error.kind() == ErrorKind::NotFound
        && error.http_status().is_none()
        && !provider.secrets(cluster).is_empty()
}

async fn ask_provider(
    provider: &dyn CloudProvider,
    context: &CloudContext,
    question: Question<'_>,
    verdict: &mut Verdict,
) -> Result<()> {
    let Question { new, old } = question;
    let path = block_path(provider);
    let old = old.filter(|old| old.spec.cloud.provider().is_ok_and(|name| name == provider.name()));
    if let Some(old) = old
        && let Err(error) = provider.validate_update(context, old, new).await
    {
        verdict.add_refusal(&path, error)?;
    }

    let Err(error) = provider.validate(context, new).await else { return Ok(()) };
    let stored_faults = match old {
        Some(old) => provider.validate(context, old).await.err().map(|error| violations_of(&path, &error)),
        None => None,
    };
    let is_stored_already = stored_faults
        .is_some_and(|stored| violations_of(&path, &error).iter().all(|fault| stored.contains(fault)));
    if is_missing_secret(provider, new, &error) || (is_stored_already && error.kind() == ErrorKind::Invalid) {
        verdict.warnings.push(error.to_string());
        return Ok(());
    }
    verdict.add_refusal(&path, error)
}

impl fmt::Debug for ClusterAdmission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterAdmission")
            .field("seed", &self.seed)
            .field("providers", &self.providers.keys())
            .finish_non_exhaustive()
    }
}
