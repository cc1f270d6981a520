//! The real provider against the simulated Engine in one process, with a virtual clock and seeded faults.
//!
//! `KKP_SIMULATION_SEEDS=N` tries N seeds, and `KKP_SIMULATION_SEED=S` prints the history of one.
//! `docs/testing.md` says what is checked and what is assumed.
#![allow(clippy::unwrap_used, clippy::panic)]

mod api_server;
mod controller;
mod events;
mod gist;
mod ledger;
mod limits;
mod network;
mod schedule;
mod stage;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use schedule::play;

/// The seeds that have found a fault in the provider, or an assumption that was not stated.
const ONCE_FAILED: [u64; 3] = [1, 888, 3906];

fn number_in(variable: &str) -> Option<u64> {
    Some(std::env::var(variable).ok()?.parse().unwrap())
}

fn assert_passes(seed: u64) {
    let Some(violation) = play(seed, false).violation else { return };
    let history = play(seed, true).history.join("\n");
    panic!("{history}\n\nseed {seed}: {violation}\nTo replay it, set KKP_SIMULATION_SEED={seed}");
}

#[test]
fn no_schedule_of_faults_doubles_steals_or_leaks_a_vm() {
    if let Some(seed) = number_in("KKP_SIMULATION_SEED") {
        assert_passes(seed);
        return println!("{}", play(seed, true).history.join("\n"));
    }
    let seeds = number_in("KKP_SIMULATION_SEEDS").unwrap_or(300);
    let next = AtomicU64::new(0);
    let first_failure = AtomicU64::new(seeds);
    let search = || {
        while let seed = next.fetch_add(1, Relaxed)
            && seed < first_failure.load(Relaxed)
        {
            if play(seed, false).violation.is_some() {
                first_failure.fetch_min(seed, Relaxed);
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            threads.spawn(search);
        }
    });
    let first_failure = first_failure.into_inner();
    if first_failure < seeds {
        assert_passes(first_failure);
        panic!("seed {first_failure} failed, but not when it was replayed");
    }
}

#[test]
fn the_seeds_that_once_failed_pass() {
    ONCE_FAILED.into_iter().for_each(assert_passes);
}

#[test]
fn a_seed_replays_exactly_and_few_seeds_reach_every_kind_of_fault() {
    let mut all = String::new();
    for seed in 0..60 {
        let history = play(seed, true).history;
        assert_eq!(history, play(seed, true).history, "seed {seed}");
        all.extend(history);
    }
    for kind in [
        "RequestLost",
        "ReplyLost",
        "ReplyHangs",
        "ErrorAfterActing",
        "Throttled",
        "info lags",
        "FailsLeavingVm",
        "hangs",
        "Conflict",
        "SaveLost",
        "AnswerLost",
        "is dropped",
        "restart",
        "clock",
        "is deleted",
        "foreign",
        "forgets",
        "Adopted",
        "by hand",
    ] {
        assert!(all.contains(kind), "{kind}");
    }
}
