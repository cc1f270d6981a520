//! The Prometheus metrics of the controllers and of the leader election.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::controller::reconciler::Next;
use super::measured::Measured;
use crate::error::{ErrorKind, Result};
use crate::sync::lock;

/// How many Machines have each set of labels.
pub(super) type MachineCounts = Mutex<BTreeMap<Vec<(String, String)>, u32>>;
type Labels = Vec<(&'static str, String)>;

/// The controllers' metrics. No label holds the name of an object that is reconciled, so their number is bounded.
///
/// | Metric | Labels |
/// |---|---|
/// | `kkp_leader` | `lease`. It is 1 while this replica leads. Without an election, the label is empty |
/// | `kkp_objects` | `controller`, `state` (`known`, `queued`, `waiting`, `failing`) |
/// | `kkp_watch_last_contact_seconds` | `controller`, `watch`. A quiet watch is in contact every minute |
/// | `kkp_machines` | `provider`, and that provider's [own](crate::MachineProvider::metrics_labels) |
/// | `kkp_reconciles_total` | `controller`, `outcome` (`done`, `waiting`, `error`) |
/// | `kkp_reconcile_duration_seconds` | `controller` |
/// | `kkp_reconcile_errors_total` | `controller`, `class` (the [`ErrorKind`] in snake case) |
/// | `kkp_reconcile_warnings_total` | `controller`, `reason` (as given to [`Pass::warn`](super::Pass::warn)) |
///
/// This needs the feature `metrics`.
///
/// ```
/// use kkp_core::runtime::prometheus_client::registry::Registry;
/// use kkp_core::runtime::{ControllerOptions, Metrics};
///
/// let mut registry = Registry::default();
/// let options = ControllerOptions::new().with_metrics(Metrics::register(&mut registry));
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    reconciles: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    errors: Family<Labels, Counter>,
    warnings: Family<Labels, Counter>,
    gauges: Gauges,
}

impl Metrics {
    /// Adds the metrics to a registry of yours. Give the result to each controller's options, and to the election.
    pub fn register(registry: &mut Registry) -> Self {
        let durations = Family::<_, Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.004, 2.0, 15))
        });
        let metrics = Self {
            reconciles: Family::default(),
            durations,
            errors: Family::default(),
            warnings: Family::default(),
            gauges: Gauges::default(),
        };
        registry.register("kkp_reconciles", "Passes over an object", metrics.reconciles.clone());
        registry.register_with_unit(
            "kkp_reconcile_duration",
            "Time of a pass",
            Unit::Seconds,
            metrics.durations.clone(),
        );
        registry.register("kkp_reconcile_errors", "Failed passes", metrics.errors.clone());
        registry.register("kkp_reconcile_warnings", "Warnings of passes", metrics.warnings.clone());
        registry.register_collector(Box::new(metrics.gauges.clone()));
        metrics
    }

    /// Shows a controller for as long as it lives, with its counters at zero.
    pub(super) fn add_controller(&self, controller: &Arc<impl Measured + 'static>) {
        for outcome in ["done", "waiting", "error"] {
            drop(self.reconciles.get_or_create(&labels(controller.name(), "outcome", outcome)));
        }
        let mut sources = lock(&self.gauges.0);
        sources.controllers.retain(|controller| controller.strong_count() > 0);
        sources.controllers.push(Arc::downgrade(controller) as _);
    }

    /// Shows an election for as long as its flag lives.
    pub(super) fn add_election(&self, lease: String, is_leading: &Arc<AtomicBool>) {
        lock(&self.gauges.0).elections.insert(lease, Arc::downgrade(is_leading));
    }

    /// Shows a machine controller's counts for as long as they live.
    pub(super) fn add_machines(&self, counts: &Arc<MachineCounts>) {
        let mut sources = lock(&self.gauges.0);
        sources.machines.retain(|counts| counts.strong_count() > 0);
        sources.machines.push(Arc::downgrade(counts));
    }

    pub(super) fn record_pass(&self, controller: &str, result: &Result<Next>, took: Duration) {
        let outcome = match result {
            Ok(Next::Waiting { .. }) => "waiting",
            Ok(_) => "done",
            Err(error) => {
                self.errors.get_or_create(&labels(controller, "class", class(error.kind()))).inc();
                "error"
            }
        };
        self.reconciles.get_or_create(&labels(controller, "outcome", outcome)).inc();
        self.durations.get_or_create(&vec![("controller", controller.into())]).observe(took.as_secs_f64());
    }

    pub(super) fn record_warning(&self, controller: &str, reason: &str) {
        self.warnings.get_or_create(&labels(controller, "reason", reason)).inc();
    }
}

fn labels(controller: &str, label: &'static str, value: &str) -> Labels {
    vec![("controller", controller.into()), (label, value.into())]
}

fn class(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Invalid => "invalid",
        ErrorKind::Denied => "denied",
        ErrorKind::NotFound => "not_found",
        ErrorKind::AlreadyExists => "already_exists",
        ErrorKind::Conflict => "conflict",
        ErrorKind::Unavailable => "unavailable",
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::Failed => "failed",
    }
}

/// The metrics that are read off their sources at each scrape.
#[derive(Clone, Default)]
struct Gauges(Arc<Mutex<Sources>>);

#[derive(Default)]
struct Sources {
    controllers: Vec<Weak<dyn Measured>>,
    machines: Vec<Weak<MachineCounts>>,
    /// Whether this replica leads, by Lease.
    elections: BTreeMap<String, Weak<AtomicBool>>,
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let sources = lock(&self.0);
        let running: Vec<_> = sources.controllers.iter().filter_map(Weak::upgrade).collect();
        let mut leader = BTreeMap::new();
        for (lease, flag) in &sources.elections {
            let is_leading = flag.upgrade().is_some_and(|flag| flag.load(Ordering::Relaxed));
            leader.insert(vec![("lease", lease.clone())], f64::from(is_leading));
        }
        if leader.is_empty() {
            leader.insert(vec![("lease", String::new())], f64::from(!running.is_empty()));
        }
        // Controllers of one name add up, and of watches with one name the quietest counts.
        let mut objects = BTreeMap::<_, f64>::new();
        let mut contacts = BTreeMap::<_, f64>::new();
        for controller in &running {
            let counts = controller.objects();
            for (state, count) in [
                ("known", counts.known),
                ("queued", counts.queued),
                ("waiting", counts.waiting),
                ("failing", counts.failing),
            ] {
                *objects.entry(labels(controller.name(), "state", state)).or_default() +=
                    f64::from(u32::try_from(count).unwrap_or(u32::MAX));
            }
            for watch in controller.watches() {
                let seconds = contacts.entry(labels(controller.name(), "watch", &watch.name)).or_default();
                *seconds = seconds.max(watch.since_last_contact().as_secs_f64());
            }
        }
        let mut machines = BTreeMap::<_, f64>::new();
        for counts in sources.machines.iter().filter_map(Weak::upgrade) {
            for (labels, count) in &*lock(&counts) {
                *machines.entry(labels.clone()).or_default() += f64::from(*count);
            }
        }
        encode_gauge(&mut encoder, "kkp_machines", "Machines that a controller serves", &machines)?;
        encode_gauge(&mut encoder, "kkp_leader", "Whether this replica leads", &leader)?;
        encode_gauge(&mut encoder, "kkp_objects", "Objects that a controller takes", &objects)?;
        encode_gauge(
            &mut encoder,
            "kkp_watch_last_contact_seconds",
            "Time since a watch heard from its server",
            &contacts,
        )
    }
}

fn encode_gauge<L: EncodeLabelSet>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: &BTreeMap<L, f64>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series
        .iter()
        .try_for_each(|(labels, value)| ConstGauge::new(*value).encode(family.encode_family(labels)?))
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gauges").finish_non_exhaustive()
    }
}
