//! Reads and writes a cluster's public SSH keys.

use std::fmt;
use std::sync::Arc;

use kkp_core::__private::syntax::encoding;
use kkp_core::{Error, Result};
use kube::ResourceExt;
use md5::{Digest, Md5};

use super::paths::{DurabilityGuard, SpecStore};
use super::store::Clientset;
use crate::backend::file_blobs::FileBlobs;
use crate::backend::rest::RestStorage;
use crate::backend::rest_blobs::RestSshKey;
use crate::backend::storage::{Backend, BlobStorage, IfExists};
use crate::model::{Cluster, SshCredential};
use crate::vfs::VfsPath;

/// The public SSH keys of one cluster. In files they accumulate; the REST back end holds only one.
#[derive(Clone)]
pub struct SshCredentials {
    cluster: String,
    blobs: Arc<dyn BlobStorage>,
    pub(super) durability: DurabilityGuard,
}

impl fmt::Debug for SshCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SshCredentials({})", self.cluster)
    }
}

impl Clientset {
    /// The SSH keys of a cluster, where its spec puts them. This makes no request.
    pub fn ssh_credentials(&self, cluster: &Cluster) -> Result<SshCredentials> {
        let name = cluster.name_any();
        if let Backend::Rest(client) = &self.backend {
            let blobs = Arc::new(RestSshKey(RestStorage::new(client, &name)?));
            return Ok(SshCredentials { cluster: name, blobs, durability: DurabilityGuard::default() });
        }
        let pki = self.store_folder(cluster, SpecStore::Keys)?;
        SshCredentials::in_files(name, &pki, self.durability(&pki))
    }
}

fn key_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A line without its first field. Options end at the first white space outside quotes.
fn after_options(line: &str) -> Option<&str> {
    let mut is_quoted = false;
    let mut previous = ' ';
    for (index, character) in line.char_indices() {
        if character == '"' && previous != '\\' {
            is_quoted = !is_quoted;
        }
        if !is_quoted && character.is_ascii_whitespace() {
            return Some(&line[index + 1..]);
        }
        previous = character;
    }
    None
}

// The input is not quoted: it may be the private key, given by mistake.
fn no_key() -> Error {
    Error::invalid("an SSH key must be one public key, as a line of authorized_keys has it")
}

/// The file name of a key: the MD5 of its wire form. As in kOps, the first key of several counts.
pub(super) fn fingerprint(text: &str) -> Result<String> {
    let wire = |line: &str| {
        let key = line.split_ascii_whitespace().take(2).collect::<Vec<_>>().join(" ");
        ssh_key::PublicKey::from_openssh(&key).ok()?.to_bytes().ok()
    };
    let wire = key_lines(text).find_map(|line| wire(line).or_else(|| wire(after_options(line)?)));
    Ok(format!("{:032x}", u128::from_be_bytes(Md5::digest(wire.ok_or_else(no_key)?).into())))
}

/// The one line of a key that a user gives.
pub(super) fn parse(public_key: &[u8]) -> Result<String> {
    let text = encoding::decode(public_key)?;
    let [line] = key_lines(&text).collect::<Vec<_>>()[..] else { return Err(no_key()) };
    fingerprint(line)?;
    Ok(format!("{line}{}", if text.ends_with('\n') { "\n" } else { "" }))
}

impl SshCredentials {
    pub(super) fn in_files(cluster: String, pki: &VfsPath, durability: DurabilityGuard) -> Result<Self> {
        Ok(Self {
            cluster,
            blobs: Arc::new(FileBlobs { folder: pki.join("ssh/public/admin")?, is_wrapped: false }),
            durability,
        })
    }

    /// The keys, trimmed, under whatever file names they have.
    pub async fn list(&self) -> Result<Vec<SshCredential>> {
        let mut keys = Vec::new();
        for name in self.blobs.names().await? {
            if let Some(bytes) = self.blobs.get(&name).await? {
                keys.push(SshCredential::new(encoding::decode(&bytes)?.trim()));
            }
        }
        Ok(keys)
    }

    /// Adds the key in an `authorized_keys` line. On the REST back end it takes the old one's place.
    pub async fn add(&self, public_key: impl AsRef<[u8]>) -> Result<()> {
        self.store(&parse(public_key.as_ref())?).await
    }

    /// Keeps the text as it is, since kOps may have stored it with comments or further keys.
    pub(super) async fn store(&self, text: &str) -> Result<()> {
        let name = fingerprint(text)?;
        self.durability.check()?;
        if self.blobs.get(&name).await?.is_some_and(|stored| stored.trim_ascii() == text.trim().as_bytes()) {
            return Ok(());
        }
        self.blobs.put(&name, text.as_bytes(), IfExists::Overwrite).await
    }

    /// Deletes all keys.
    pub async fn delete_all(&self) -> Result<()> {
        for name in self.blobs.names().await? {
            self.blobs.remove(&name).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_end_at_the_first_space_outside_quotes() {
        for (line, expected) in [
            ("no-pty ssh-rsa KEY", Some("ssh-rsa KEY")),
            (r#"command="a b" ssh-rsa KEY"#, Some("ssh-rsa KEY")),
            (r#"command="a \" b" ssh-rsa KEY"#, Some("ssh-rsa KEY")),
            (r#"command="unclosed ssh-rsa KEY"#, None),
        ] {
            assert_eq!(after_options(line), expected, "{line}");
        }
    }
}
