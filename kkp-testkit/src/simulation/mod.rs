//! Runs a controller again and again, and disturbs it at another point each time.
#![expect(clippy::future_not_send, reason = "scenarios run on the test's own task, and need not be `Send`")]

mod mishap;
mod recreate;
mod run;
pub(crate) mod scenario;
pub(crate) mod sweep;
