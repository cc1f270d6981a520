//! When a Machine is looked at next. Nothing here does I/O.

use std::time::Duration;

/// How often a running VM without a Ready Node is looked at, to replace one that was deleted elsewhere.
const RESYNC: Duration = Duration::from_secs(600);
const SOONEST_RESYNC: Duration = Duration::from_secs(60);
/// A VM is polled at the full rate for this many intervals.
const EAGER_POLLS: u32 = 12;

/// Each Machine has its own moment in the period, which `phase` picks, so a restart does not line them up.
pub(super) fn until_resync(phase: u64, unix_seconds: u64) -> Duration {
    let period = RESYNC.as_secs();
    let left = Duration::from_secs(period - (phase % period + unix_seconds % period) % period);
    if left < SOONEST_RESYNC { left + RESYNC } else { left }
}

/// For a VM that has been of no use for this long, such as one that stays powered off.
pub(super) fn until_next_poll(stalled_for: Duration, poll_interval: Duration) -> Duration {
    let overdue = stalled_for.saturating_sub(poll_interval.saturating_mul(EAGER_POLLS));
    (overdue / 2).min(RESYNC).max(poll_interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resyncs_are_spread_and_then_keep_their_period() {
        for (phase, now, expected) in
            [(0, 0, 600), (100, 0, 500), (100, 500, 600), (590, 0, 610), (u64::MAX, u64::MAX, 570)]
        {
            assert_eq!(until_resync(phase, now).as_secs(), expected, "{phase} {now}");
        }
    }

    #[test]
    fn a_vm_that_stays_off_is_polled_ever_less() {
        for (stalled, expected) in [(0, 10), (120, 10), (320, 100), (86_400, 600)] {
            assert_eq!(
                until_next_poll(Duration::from_secs(stalled), Duration::from_secs(10)).as_secs(),
                expected
            );
        }
    }
}
