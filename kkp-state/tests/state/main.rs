//! The clientset on memory, folders, real MinIO and a real API server.
#![allow(clippy::unwrap_used, clippy::panic)]

mod backends;
mod buckets;
mod copy;
mod delete;
mod faults;
mod fixture;
mod histories;
mod input;
mod keys;
mod pki;
mod plans;
mod samples;
mod stores;
mod validation;
mod verdicts;
mod warnings;
mod yaml;
