//! The steps that call the Engine and save what they learn.

mod create;
mod delete;
mod leftovers;
mod observe;
pub(super) mod pass;
mod reserve;
mod search;
mod task;
