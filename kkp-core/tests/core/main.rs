//! The models, the loader and the updaters, through the public API.
#![allow(clippy::unwrap_used, clippy::panic)]

mod admission;
mod cloud_controller;
mod ensure;
mod kubeconfig;
mod leader;
mod models;
mod nodes;
mod parsers;
mod runtime;
mod transport;
mod updaters;

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
