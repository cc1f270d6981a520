//! Decides when a Cluster's periodic pass is due. Nothing here does I/O.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::error::{Error, Result};
use crate::model::cluster::Cluster;
use crate::model::seed::Datacenter;
use crate::syntax::duration;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(6 * 3600);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn interval(datacenter: &Datacenter) -> Result<Duration> {
    match duration::parse_or(&datacenter.spec.provider_reconciliation_interval, DEFAULT_INTERVAL) {
        Some(interval) => Ok(interval.max(SHORTEST_INTERVAL)),
        None => Err(Error::invalid(
            "the datacenter's providerReconciliationInterval is not a duration such as 6h",
        )),
    }
}

/// How long until the periodic pass is due, if it is not yet.
pub(super) fn time_left(cluster: &Cluster, interval: Duration, now: Timestamp) -> Option<Duration> {
    let last = cluster.status.last_provider_reconciliation.as_ref()?.0;
    let elapsed = now.duration_since(last).try_into().unwrap_or_default();
    interval.checked_sub(elapsed).filter(|left| !left.is_zero())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    #[test]
    fn a_pass_is_due_one_interval_after_the_last() {
        let at = |second| Timestamp::constant(second, 0);
        for (last, left) in [(None, None), (Some(990), Some(50)), (Some(940), None), (Some(2000), Some(60))] {
            let mut cluster = Cluster::default();
            cluster.status.last_provider_reconciliation = last.map(|second| Time(at(second)));
            assert_eq!(
                time_left(&cluster, Duration::from_secs(60), at(1000)),
                left.map(Duration::from_secs),
                "{last:?}"
            );
        }
    }
}
