//! The type of every field that kOps has, and paths to those fields.

mod field_type;
mod path;
mod roots;
#[rustfmt::skip]
mod table;

pub(crate) use field_type::FieldType;
pub(crate) use path::{FieldPath, Step};
pub(crate) use roots::{CLUSTER, INSTANCE_GROUP};
