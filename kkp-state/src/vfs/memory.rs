//! Files in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use async_trait::async_trait;
use kkp_core::__private::sync::lock;
use kkp_core::__private::syntax::size;
use kkp_core::Result;

use super::interface::{Entry, File, Version, Vfs, WriteOptions};

/// Files in memory: the back end of `memfs://`.
#[derive(Debug, Default)]
pub struct MemoryVfs(Mutex<Files>);

#[derive(Debug, Default)]
struct Files {
    by_key: BTreeMap<String, File>,
    writes: u64,
}

impl MemoryVfs {
    /// An empty back end.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl Vfs for MemoryVfs {
    async fn read(&self, key: &str, size_limit: usize) -> Result<Option<File>> {
        lock(&self.0)
            .by_key
            .get(key)
            .map(|file| size::check_size(file.content.len(), size_limit).map(|()| file.clone()))
            .transpose()
    }

    async fn write(&self, key: &str, content: &[u8], options: &WriteOptions) -> Result<Version> {
        let mut files = lock(&self.0);
        options.condition.check(files.by_key.get(key).map(|file| &file.version))?;
        files.writes += 1;
        let version = Version::new(files.writes.to_string());
        files.by_key.insert(key.into(), File::new(content.into(), version.clone()));
        Ok(version)
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let files = lock(&self.0);
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let below = files.by_key.range(prefix.clone()..).map_while(|(key, _)| key.strip_prefix(&prefix));
        let entry = |rest: &str| {
            rest.split_once('/')
                .map_or_else(|| Entry::File(rest.into()), |(name, _)| Entry::Folder(name.into()))
        };
        Ok(below.map(entry).collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn remove(&self, key: &str) -> Result<()> {
        lock(&self.0).by_key.remove(key);
        Ok(())
    }

    fn is_durable(&self) -> bool {
        false
    }
}
