//! What the `kkp` crates share with one another. It is no part of the API, which is why they pin one
//! another's exact version.

/// Building errors, and keeping secrets out of them.
pub mod error {
    pub use crate::error::{Violations, being_deleted, found, io_error, redact, redacted};
}

/// Reading what people write.
pub mod syntax {
    pub use crate::syntax::{digest, duration, encoding, names, size, yaml};
}

/// Declaring lossless models, and working with their JSON.
pub mod model {
    pub use pastey::paste;
    pub use serde;

    pub use crate::model::carried::{
        Field, check_field, check_types, join, member, take_field, to_json, write_field,
    };
    pub use crate::{__model as model, __resource as resource};
}

/// Remote calls: their deadlines, their repeats, and waiting for their effects.
pub mod api {
    pub use crate::api::conflict::ConflictRetries;
    pub use crate::api::ensure::step::planned_change;
    pub use crate::api::field_change::field_changes;
    pub use crate::api::request::{call, call_within, concurrently, for_each_listed};
    pub use crate::api::watch::{Seen, Source, Standing, Told};
    pub use crate::backoff::Backoff;
    pub use crate::deadline::{DEFAULT_TIMEOUT, within};
    pub use crate::transport::client::start_connecting;
    pub use crate::transport::sign_in::get_with_token;
    pub use crate::{__ready as ready, __retry_on_conflict as retry_on_conflict};
}

/// What a controller knows that a provider's source of Secrets must not lag behind.
pub mod provider {
    pub use crate::provider::secret_versions::is_behind_known_version;
}

/// Sharing state between tasks.
pub mod sync {
    pub use crate::sync::lock;
}
