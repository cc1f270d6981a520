//! Files under any store URL: a folder, a bucket, memory, or a scheme of your own.
//!
//! ```
//! use kkp_state::vfs::{Condition, VfsContext};
//!
//! # #[tokio::main] async fn main() -> kkp_state::Result<()> {
//! let note = VfsContext::new().path("memfs://store")?.join("note")?;
//! let version = note.write(b"first", Condition::Absent).await?;
//! note.write(b"second", Condition::Unchanged(version.clone())).await?;
//! assert!(note.write(b"stale", Condition::Unchanged(version)).await.is_err());
//! # Ok(()) }
//! ```

#[cfg(feature = "object-store")]
mod bucket;
#[cfg(feature = "__cloud")]
mod cloud;
mod context;
#[cfg(feature = "object-store")]
mod exchange;
mod interface;
mod local;
mod location;
mod memory;
mod path;
mod settings;

#[cfg(feature = "object-store")]
pub use bucket::ObjectStoreVfs;
pub use context::VfsContext;
pub use interface::{Condition, Entry, File, Version, Vfs, WriteOptions};
pub(crate) use location::is_name;
pub use memory::MemoryVfs;
pub use path::VfsPath;
