//! Applies a whole manifest, once all of it has been checked.

mod check;
mod mode;
mod write;
