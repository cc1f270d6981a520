//! The Anexia settings of a Machine. Start at [`AnexiaSpec`].

mod read;
mod settings;
mod write;

pub(crate) use kkp_credentials::__private::is_set;
pub(crate) use read::{PATH, parse, subject, token};
pub use settings::{AnexiaSpec, DiskSpec, NetworkSpec, TemplateSpec};
