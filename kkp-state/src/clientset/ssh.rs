use std::sync::Arc;

use kkp_core::__private::text;
use kkp_core::{Error, Result};
use kube::ResourceExt;
use md5::{Digest, Md5};

use super::Clientset;
use super::places::{Store, Volatility};
use crate::Cluster;
use crate::backend::files::FileBlobs;
use crate::backend::namespace::Home;
use crate::backend::rest::{RestShelf, RestSshKey};
use crate::backend::{Backend, Blobs};
use crate::model::SshCredential;
use crate::vfs::VfsPath;

/// The public SSH keys of one cluster. In files they accumulate; the REST back end holds only one.
#[derive(Clone)]
pub struct SshCredentials {
    pub(super) cluster: String,
    blobs: Arc<dyn Blobs>,
    pub(super) volatility: Volatility,
}

impl Clientset {
    /// The SSH keys of a cluster, where its spec puts them. This makes no request.
    pub fn ssh_credentials(&self, cluster: &Cluster) -> Result<SshCredentials> {
        let name = cluster.name_any();
        if let Backend::Rest(client) = &self.backend {
            let blobs = Arc::new(RestSshKey(RestShelf(Home::of(client, &name)?)));
            return Ok(SshCredentials { cluster: name, blobs, volatility: Volatility::default() });
        }
        let pki = self.store_folder(cluster, Store::Keys)?;
        SshCredentials::in_files(name, &pki, self.volatility(&pki))
    }
}

/// The key's one line, and its file name: the MD5 of its wire form.
pub(super) fn parse(public_key: &[u8]) -> Result<(String, String)> {
    let text = text::decode(public_key)?;
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let line = lines.next().filter(|_| lines.next().is_none()).unwrap_or_default();
    // The input is not quoted: it may be the private key, given by mistake.
    let entry = line.replace('\t', " ").parse::<ssh_key::authorized_keys::Entry>().ok();
    let wire = entry.and_then(|entry| entry.public_key().to_bytes().ok());
    let wire = wire.ok_or_else(|| {
        Error::invalid("an SSH key must be one public key, as a line of authorized_keys has it")
    })?;
    let ending = if text.ends_with('\n') { "\n" } else { "" };
    Ok((format!("{line}{ending}"), format!("{:032x}", u128::from_be_bytes(Md5::digest(wire).into()))))
}

impl SshCredentials {
    pub(super) fn in_files(cluster: String, pki: &VfsPath, volatility: Volatility) -> Result<Self> {
        Ok(Self {
            cluster,
            blobs: Arc::new(FileBlobs { folder: pki.join("ssh/public/admin")?, is_wrapped: false }),
            volatility,
        })
    }

    /// The keys, trimmed, under whatever file names they have.
    pub async fn list(&self) -> Result<Vec<SshCredential>> {
        let mut keys = Vec::new();
        for name in self.blobs.names().await? {
            if let Some(bytes) = self.blobs.get(&name).await? {
                keys.push(SshCredential::new(text::decode(&bytes)?.trim()));
            }
        }
        Ok(keys)
    }

    /// Adds the key in an `authorized_keys` line. On the REST back end it takes the old one's place.
    pub async fn add(&self, public_key: impl AsRef<[u8]>) -> Result<()> {
        let (line, name) = parse(public_key.as_ref())?;
        self.volatility.check()?;
        if self.blobs.get(&name).await?.is_some_and(|stored| stored.trim_ascii() == line.trim().as_bytes()) {
            return Ok(());
        }
        self.blobs.put(&name, line.as_bytes(), true).await
    }

    /// Deletes all keys.
    pub async fn delete_all(&self) -> Result<()> {
        for name in self.blobs.names().await? {
            self.blobs.remove(&name).await?;
        }
        Ok(())
    }
}
