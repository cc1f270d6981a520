//! Local folders. A write is atomic, flushed to disk, private to its owner, and safe between processes.
//!
//! kOps refuses to delete a cluster with an unknown file in its folder, and takes one among the groups
//! or secrets for a group or secret. So writers lock the folder itself, not a lock file; and on Linux
//! new content has no name until it is complete.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kkp_core::__private::error::{found, io_error};
use kkp_core::__private::syntax::size;
use kkp_core::{Error, ErrorKind, Result};
use sha2::{Digest, Sha256};

use super::interface::{Condition, Entry, File, Version, Vfs, WriteOptions};
use super::location::joined;

pub(super) struct LocalVfs {
    pub(super) lock_timeout: Duration,
}

fn path_of(key: &str) -> PathBuf {
    Path::new("/").join(key)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the runtime is shutting down")))
}

trait Classified<T> {
    fn classified(self) -> Result<T>;
}

impl<T> Classified<T> for io::Result<T> {
    fn classified(self) -> Result<T> {
        self.map_err(|cause| io_error(&cause))
    }
}

/// The last two names count too, so that a copied file's version is not taken for the original's.
fn digest(path: &Path, content: &[u8]) -> String {
    let place = path
        .iter()
        .rev()
        .take(2)
        .fold(Sha256::new(), |hash, name| hash.chain_update(name.as_encoded_bytes()).chain_update("/"));
    BASE64_URL_SAFE_NO_PAD.encode(&place.chain_update(content).finalize()[..18])
}

fn load(path: &Path, size_limit: usize) -> Result<Option<File>> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => {}
        Err(cause) if ![io::ErrorKind::NotFound, io::ErrorKind::NotADirectory].contains(&cause.kind()) => {
            return Err(io_error(&cause));
        }
        _ => return Ok(None),
    }
    let content = found(size::read_file(path, size_limit))?;
    Ok(content.map(|content| File { version: Version(digest(path, &content)), content }))
}

/// The lock ends when the handle is dropped, or with the process.
fn lock_folder(folder: &Path, timeout: Duration) -> Result<fs::File> {
    let handle = fs::File::open(folder).classified()?;
    let started = Instant::now();
    loop {
        match handle.try_lock() {
            Ok(()) => return Ok(handle),
            Err(TryLockError::WouldBlock) if started.elapsed() < timeout => {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Error::new(ErrorKind::Unavailable, "another process keeps its folder locked"));
            }
            Err(TryLockError::Error(cause)) => {
                return Err(io_error(&cause).with_context("its folder cannot be locked"));
            }
        }
    }
}

fn make_folders(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    make_folders(parent)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o755);
    builder.recursive(true).create(folder).map_err(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
        _ => cause,
    })?;
    fs::File::open(parent)?.sync_all()
}

/// Makes a complete, flushed file appear at a name that is free. Fails where that is not possible.
#[cfg(target_os = "linux")]
fn create_atomically(at: &Path, content: &[u8]) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file =
        fs::File::from(rustix::fs::open(at.parent().unwrap_or(at), flags, Mode::RUSR | Mode::WUSR)?);
    file.write_all(content)?;
    file.sync_all()?;
    Ok(rustix::fs::linkat(
        CWD,
        format!("/proc/self/fd/{}", file.as_raw_fd()),
        CWD,
        at,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}

#[cfg(not(target_os = "linux"))]
fn create_atomically(_at: &Path, _content: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The staged name follows from the target's, so the next write takes over what a crash left.
fn replace(target: &Path, staging: &Path, content: &[u8]) -> io::Result<()> {
    make_folders(staging)?;
    let staged = staging.join(format!(".kkp-{}", digest(target, b"")));
    fs::remove_file(&staged).ok();
    let write_named = |_| {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(&staged)?;
        file.write_all(content).and_then(|()| file.sync_all())
    };
    create_atomically(&staged, content)
        .or_else(write_named)
        .and_then(|()| fs::rename(&staged, target))
        .inspect_err(|_| drop(fs::remove_file(&staged)))
}

/// Checks the condition and writes, both under the lock of the file's folder.
fn write_locked(path: &Path, content: &[u8], options: &WriteOptions, timeout: Duration) -> Result<Version> {
    let folder = path.parent().unwrap_or(path);
    make_folders(folder).classified()?;
    let lock = lock_folder(folder, timeout)?;
    if options.condition != Condition::Always {
        let present = load(path, usize::MAX)?;
        options.condition.check(present.as_ref().map(|file| &file.version))?;
    }
    let is_name_free = path.symlink_metadata().is_err();
    let is_created = is_name_free && create_atomically(path, content).is_ok();
    if !is_created {
        // kOps takes no lock, and may have made the file meanwhile.
        if options.condition == Condition::Absent && path.is_file() {
            return Err(options.condition.unmet());
        }
        let staging = options.staging_folder.as_deref().map_or_else(|| folder.into(), path_of);
        let replaced = match replace(path, &staging, content) {
            Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => replace(path, folder, content),
            outcome => outcome,
        };
        replaced.classified()?;
    }
    lock.sync_all().classified()?;
    Ok(Version(digest(path, content)))
}

/// What a symbolic link to a folder is listed as.
#[derive(Clone, Copy, PartialEq)]
enum Links {
    AsFolders,
    AsFiles,
}

fn entries(folder: &Path, links: Links) -> Result<Vec<Entry>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let kind = entry.file_type()?;
        let name = entry.file_name().to_string_lossy().into_owned();
        Ok(if kind.is_dir() || (links == Links::AsFolders && kind.is_symlink() && entry.path().is_dir()) {
            Entry::Folder(name)
        } else {
            Entry::File(name)
        })
    };
    fs::read_dir(folder).and_then(|entries| entries.map(entry).collect::<io::Result<_>>()).classified()
}

#[async_trait]
impl Vfs for LocalVfs {
    async fn read(&self, key: &str, size_limit: usize) -> Result<Option<File>> {
        let path = path_of(key);
        blocking(move || load(&path, size_limit)).await
    }

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        let path = path_of(key);
        let content = content.to_vec();
        let options = options.clone();
        let lock_timeout = self.lock_timeout;
        blocking(move || write_locked(&path, &content, &options, lock_timeout)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let folder = path_of(folder);
        blocking(move || entries(&folder, Links::AsFolders)).await
    }

    async fn remove(&self, key: &str) -> Result<()> {
        let path = path_of(key);
        let timeout = self.lock_timeout;
        let remove = move || {
            let lock = lock_folder(path.parent().unwrap_or(&path), timeout)?;
            fs::remove_file(&path).and_then(|()| lock.sync_all()).classified()
        };
        found(blocking(remove).await).map(drop)
    }

    /// A link is a file here, so that nothing outside the folder is ever listed for deletion.
    async fn list_tree(&self, folder: &str) -> Result<Vec<String>> {
        let top = path_of(folder);
        blocking(move || {
            let mut files = Vec::new();
            let mut unvisited = vec![String::new()];
            while let Some(inner) = unvisited.pop() {
                for entry in entries(&top.join(&inner), Links::AsFiles)? {
                    match entry {
                        Entry::File(name) => files.push(joined(&inner, &name)),
                        Entry::Folder(name) => unvisited.push(joined(&inner, &name)),
                    }
                }
            }
            Ok(files)
        })
        .await
    }
}
