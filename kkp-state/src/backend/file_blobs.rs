//! Secrets and SSH keys as files.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, Result};
use serde_json::{Value, json};

use super::storage::{BlobStorage, IfExists};
use crate::vfs::{Condition, Entry, VfsPath, is_name};

/// One file each: a secret as `{"Data":"<base64>"}`, or an SSH key as it is.
pub(crate) struct FileBlobs {
    pub(crate) folder: VfsPath,
    /// Whether the bytes are kept in that JSON form.
    pub(crate) is_wrapped: bool,
}

pub(crate) fn unwrap_secret(content: &[u8]) -> Option<Vec<u8>> {
    let wrapper: Value = serde_json::from_str(&encoding::decode(content).ok()?).ok()?;
    let (_, data) = wrapper.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case("data"))?;
    if data.is_null() { Some(Vec::new()) } else { encoding::unbase64(data.as_str()?) }
}

#[async_trait]
impl BlobStorage for FileBlobs {
    async fn names(&self) -> Result<Vec<String>> {
        let file = |entry| if let Entry::File(name) = entry { Some(name) } else { None };
        let files = self.folder.list().await?.into_iter().filter_map(file);
        let (names, odd): (Vec<_>, Vec<_>) =
            files.filter(|name| !name.starts_with(".kkp-")).partition(|name| is_name(name));
        for name in odd {
            tracing::warn!("skipped {name:?} in {}: no file can be read under such a name", self.folder);
        }
        Ok(names)
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.folder.child(name)?;
        match path.read().await? {
            Some(file) if self.is_wrapped => unwrap_secret(&file.content).map(Some).ok_or_else(|| {
                Error::invalid(format!("cannot read {path}: it is not JSON with base64 under Data"))
            }),
            file => Ok(file.map(|file| file.content)),
        }
    }

    async fn put(&self, name: &str, bytes: &[u8], if_exists: IfExists) -> Result<()> {
        let content = if self.is_wrapped {
            json!({"Data": BASE64_STANDARD.encode(bytes)}).to_string().into()
        } else {
            bytes.to_vec()
        };
        let condition = match if_exists {
            IfExists::Overwrite => Condition::Always,
            IfExists::Fail => Condition::Absent,
        };
        self.folder.child(name)?.write(&content, condition).await?;
        Ok(())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.folder.child(name)?.remove().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_base64_under_data() {
        for (content, expected) in [
            (r#"{"Data":"aGk="}"#, Some("hi")),
            (r#"{"data":"aGk="}"#, Some("hi")),
            (r#"{"Data":null}"#, Some("")),
            (r#"{"Data":"?"}"#, None),
            (r#"{"Other":"aGk="}"#, None),
            ("aGk=", None),
        ] {
            assert_eq!(
                unwrap_secret(content.as_bytes()).as_deref(),
                expected.map(str::as_bytes),
                "{content}"
            );
        }
    }
}
