//! The commands that only read.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Result, ensure};
use kkp_state::model::to_yaml;
use kkp_state::{Broken, Clientset, ClusterScope, Selector, StoredCertificate};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::args::Format;

fn warn_of(broken: &[Broken]) {
    for entry in broken {
        eprintln!("warning: skipped {}: {:#}", entry.name.escape_debug(), entry.error);
    }
}

pub(crate) async fn list(store: &Clientset) -> Result<()> {
    let listing = store.list_clusters(&Selector::default()).await?;
    for cluster in &listing.items {
        writeln!(
            stdout(),
            "{}\t{}\t{}",
            cluster.name_any(),
            cluster.spec.cloud_provider,
            cluster.spec.kubernetes_version
        )?;
    }
    warn_of(&listing.broken);
    Ok(())
}

pub(crate) async fn get(store: &Clientset, name: &str, format: &Format) -> Result<()> {
    let mut objects = vec![as_manifest(json!(store.get_cluster(name).await?))];
    let groups = store.instance_groups(name)?.list(&Selector::default()).await?;
    objects.extend(groups.items.iter().map(|group| as_manifest(json!(group))));
    match format {
        Format::Yaml => {
            let documents = objects.iter().map(to_yaml).collect::<Result<Vec<_>, _>>()?;
            write!(stdout(), "{}", documents.join("\n---\n\n"))?;
        }
        Format::Json => writeln!(stdout(), "{:#}", Value::from(objects))?,
    }
    let faults: Vec<_> = groups.broken.iter().map(|broken| format!("{:#}", broken.error)).collect();
    ensure!(faults.is_empty(), "groups are missing above: {}", faults.join("; "));
    Ok(())
}

/// Without what belongs to the store, so that the output can be given to `replace` or to kOps.
fn as_manifest(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            !["resourceVersion", "uid", "namespace", "managedFields"].contains(&key.as_str())
        });
    }
    object
}

pub(crate) async fn certificates(
    store: &Clientset,
    name: Option<String>,
    within: Option<Duration>,
) -> Result<()> {
    let scope = name.map_or_else(ClusterScope::all, ClusterScope::named);
    let listing = match within {
        Some(within) => store.list_expiring_certificates(&scope, within).await?,
        None => store.list_certificates(&scope).await?,
    };
    for certificate in &listing.items {
        let StoredCertificate { expiry, cluster, keyset, id, subject, .. } = certificate;
        let standing = match certificate {
            StoredCertificate { is_primary: true, .. } => "primary",
            StoredCertificate { is_trusted: true, .. } => "trusted",
            _ => "distrusted",
        };
        writeln!(stdout(), "{expiry}\t{cluster}\t{keyset}\t{id}\t{standing}\t{subject}")?;
    }
    warn_of(&listing.broken);
    Ok(())
}
