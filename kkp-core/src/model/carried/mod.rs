//! Lossless models: typed where the SDK uses a field, and carried everywhere else.
//!
//! Decoding never fails below the top level. A known field whose value is null, empty or of the wrong
//! type stays among the carried ones, and is written back from there unless the typed field is set.

mod extra;
mod field;
mod json;
mod macros;

pub use extra::Extra;
pub use field::{Field, check_field, check_types, join, take_field, write_field};
pub use json::{member, to_json};
