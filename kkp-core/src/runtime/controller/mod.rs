//! What every controller shares: watching, deciding when an object needs a pass, and running it.

pub(super) mod builder;
pub(super) mod cache;
pub(super) mod dependency;
mod events;
mod follow_up;
mod inbox;
pub(super) mod options;
pub(super) mod reconciler;
mod runner;
mod stored;
mod tracker;
mod workers;
