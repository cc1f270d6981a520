//! The public runtime, with a kind of the tests' own.

mod fixture;
mod passes;
mod watches;
