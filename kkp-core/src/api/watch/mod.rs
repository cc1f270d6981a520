//! Lists a kind and then follows it, for ever, at a pace that a broken server can bear.
//!
//! kube's watcher reopens a watch that ends at once without a pause, waits minutes for a silent one, fails on
//! one malformed object, and does not tell when it last heard from the server.

mod follow;
mod health;
mod source;

pub use follow::{Seen, Standing, Told};
#[cfg(feature = "runtime")]
pub(crate) use health::WatchHealth;
pub use source::Source;
