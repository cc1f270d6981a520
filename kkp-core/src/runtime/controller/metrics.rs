//! The controllers' Prometheus metrics.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::reconciler::Next;
use crate::error::{ErrorKind, Result};

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// The controllers' metrics. No label holds an object's name, so their number is bounded.
///
/// | Metric | Labels |
/// |---|---|
/// | `kkp_reconciles_total` | `controller`, `outcome` (`done`, `waiting`, `error`) |
/// | `kkp_reconcile_duration_seconds` | `controller` |
/// | `kkp_reconcile_errors_total` | `controller`, `class` (the [`ErrorKind`] in snake case) |
#[derive(Clone, Debug)]
pub struct Metrics {
    reconciles: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    errors: Family<Labels<2>, Counter>,
}

impl Metrics {
    /// Adds the metrics to a registry of yours. Give the result to each controller's options.
    pub fn register(registry: &mut Registry) -> Self {
        let durations = Family::<_, Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.004, 2.0, 15))
        });
        let metrics = Self { reconciles: Family::default(), durations, errors: Family::default() };
        registry.register("kkp_reconciles", "Passes over an object", metrics.reconciles.clone());
        registry.register_with_unit(
            "kkp_reconcile_duration",
            "Time of a pass",
            Unit::Seconds,
            metrics.durations.clone(),
        );
        registry.register("kkp_reconcile_errors", "Failed passes", metrics.errors.clone());
        metrics
    }

    pub(super) fn record(&self, controller: &'static str, result: &Result<Next>, took: Duration) {
        let controller = ("controller", controller);
        let outcome = match result {
            Ok(Next::Waiting { .. }) => "waiting",
            Ok(_) => "done",
            Err(error) => {
                self.errors.get_or_create(&[controller, ("class", class(error.kind()))]).inc();
                "error"
            }
        };
        self.reconciles.get_or_create(&[controller, ("outcome", outcome)]).inc();
        self.durations.get_or_create(&[controller]).observe(took.as_secs_f64());
    }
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
