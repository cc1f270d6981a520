//! Tells each provider its Machines, and counts them for the metrics.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::settings::Settings;
use crate::deadline::{DEFAULT_TIMEOUT, within};
use crate::model::machine::Machine;
use crate::provider::machine::{MachineContext, MachineProvider};
use crate::runtime::Cache;
use crate::sync::lock;
use crate::syntax::digest::digest;

const PERIOD: Duration = Duration::from_secs(60);
/// How often the set of Machines is compared with the last.
const TICK: Duration = Duration::from_secs(2);

type Labels = Vec<(String, String)>;

pub(super) struct Census<'a> {
    pub(super) settings: &'a Settings,
    pub(super) context: &'a MachineContext,
    pub(super) fleet: &'a Cache<Arc<Machine>>,
    pub(super) counts: Arc<Mutex<BTreeMap<Labels, u32>>>,
}

impl Census<'_> {
    pub(super) async fn run(&self) -> Infallible {
        let mut last: Option<(u64, Instant)> = None;
        loop {
            tokio::time::sleep(TICK).await;
            let machines = self.fleet.filter(|machine| self.settings.is_named_by(machine));
            let members =
                machines.iter().fold(0, |sum: u64, machine| sum.wrapping_add(digest(&machine.metadata.uid)));
            if last.is_none_or(|(counted, at)| counted != members || at.elapsed() >= PERIOD) {
                self.take(&machines).await;
                last = Some((members, Instant::now()));
            }
        }
    }

    async fn take(&self, all: &[Arc<Machine>]) {
        let mut counts = BTreeMap::new();
        for (name, provider) in &self.settings.providers {
            let own = all.iter().filter(|machine| machine.cloud_provider() == name);
            let own: Vec<_> = own.map(|machine| Machine::clone(machine)).collect();
            for machine in &own {
                *counts.entry(labels(&**provider, machine)).or_default() += 1;
            }
            if let Err(error) =
                within(DEFAULT_TIMEOUT, provider.record_metrics(self.context, &own)).await.flatten()
            {
                tracing::warn!("cannot record the metrics of provider {name}: {error:#}");
            }
        }
        *lock(&self.counts) = counts;
    }
}

/// Their text comes from Machines, so whatever could break the exposition format is replaced.
fn labels(provider: &dyn MachineProvider, machine: &Machine) -> Labels {
    let mut labels = provider.metrics_labels(machine).unwrap_or_default();
    labels.insert("provider".into(), provider.name().into());
    labels.retain(|name, _| name.starts_with(|first: char| first.is_ascii_alphabetic()));
    let clean = |(name, value): (String, String)| {
        (
            name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"),
            value.replace(['"', '\\', '\n'], "_"),
        )
    };
    labels.into_iter().map(clean).collect::<BTreeMap<_, _>>().into_iter().collect()
}
