//! The built-in buckets, on `object_store` with our own transport and signing primitives.

#[cfg(feature = "aws-config")]
mod aws_profile;
#[cfg(feature = "azure")]
pub(super) mod azure;
mod common;
mod crypto;
#[cfg(feature = "gcs")]
pub(super) mod gcs;
mod odd_keys;
#[cfg(feature = "s3")]
pub(super) mod s3;
#[cfg(feature = "s3")]
mod s3_connection;
#[cfg(feature = "s3")]
mod s3_settings;
mod transport;
mod variables;
