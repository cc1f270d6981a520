//! Short stand-ins for values that are only ever compared.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

/// A keyed hash, comparable within this process only, from which a secret cannot be guessed.
pub fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}
