//! Fetches, checks and unpacks a pinned package.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressBar;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use sha2::{Digest, Sha256};

use super::packages::Package;
use crate::error::{Context, Error, Result};

/// Makes `home` appear whole or not at all. Of several processes, one downloads and the others wait.
pub(crate) async fn install(package: &'static Package, home: PathBuf) -> Result<()> {
    let staging = home.with_extension("partial");
    fs::create_dir_all(home.parent().unwrap_or(&home)).to("create the cache folder")?;
    let lock = File::create(home.with_extension("lock")).to("create the download lock")?;
    let locking = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock));
    let _lock = locking.await.to("take the download lock")?.to("take the download lock")?;
    if home.exists() {
        return Ok(());
    }
    if staging.exists() {
        fs::remove_dir_all(&staging).to("remove an interrupted download")?;
    }
    fs::create_dir(&staging).to("create the download folder")?;
    let archive = staging.join(package.file);
    fetch(package, &archive).await?;
    let unpack = move || {
        let tree = staging.join("tree");
        rattler_package_streaming::fs::extract(&archive, &tree).to(format!("unpack {}", package.file))?;
        fs::rename(tree, home).and_then(|()| fs::remove_dir_all(staging)).to("fill the cache")
    };
    tokio::task::spawn_blocking(unpack).await.to("unpack the download")?
}

async fn fetch(package: &Package, archive: &Path) -> Result<()> {
    let action = format!("download {} from conda-forge", package.file);
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
    let url = channel.platform_url(Subdir::Linux64).join(package.file).to(&action)?;
    crate::crypto::provider()?;
    let patience = Duration::from_secs(120);
    let client =
        reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build().to(&action)?;
    let mut reply = client.get(url).send().await.and_then(reqwest::Response::error_for_status).to(&action)?;

    eprintln!("kkp-testkit: downloading {} (once)", package.file);
    let progress = reply.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let mut file = File::create(archive).to(&action)?;
    let mut hash = Sha256::new();
    while let Some(chunk) = reply.chunk().await.to(&action)? {
        hash.update(&chunk);
        file.write_all(&chunk).to(&action)?;
        progress.inc(chunk.len() as u64);
    }
    progress.finish_and_clear();

    let mut found = String::new();
    for byte in hash.finalize() {
        let _ = write!(found, "{byte:02x}");
    }
    if found == package.sha256 {
        Ok(())
    } else {
        Err(Error::new(format!("{} has SHA-256 {found}, not the pinned {}", package.file, package.sha256)))
    }
}
