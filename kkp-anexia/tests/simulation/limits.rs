//! The assumptions, as the limits of what the simulation does. The adoption grace is the default, 30 minutes.

use std::time::Duration;

pub(crate) const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

/// From sending a request until the Engine acts on it, and from then until the reply.
pub(crate) const TRANSIT: Duration = Duration::from_secs(20);
/// A task that ends well takes no longer.
pub(crate) const TASK: Duration = minutes(12);
/// From the end of a task until its VM shows its addresses.
pub(crate) const ADDRESS_LAG: Duration = minutes(8);
/// From an order until its VM is listed, and until it can be read.
pub(crate) const LISTING_LAG: Duration = minutes(20);
/// A task that hangs is cancelled after this long, and leaves nothing.
pub(crate) const HANG: Duration = minutes(150);
/// How far the clock is from the true time, either way.
pub(crate) const CLOCK_ERROR: Duration = minutes(2);
