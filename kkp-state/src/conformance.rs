//! The suite that every back end must pass, for use in your own tests.
//!
//! ```
//! use std::sync::Arc;
//! use kkp_state::vfs::{MemoryVfs, VfsContext};
//! use kkp_state::{Clientset, conformance};
//!
//! # #[tokio::main] async fn main() -> kkp_state::Result<()> {
//! let context = VfsContext::new().with_scheme("mine", |_host| Ok(Arc::new(MemoryVfs::new())));
//! conformance::check_vfs(&context.path("mine://test/files")?).await?;
//! conformance::check_clientset(&Clientset::open("mine://test/state", &context).await?).await
//! # }
//! ```
//!
//! The checks write under fresh names, and remove what they wrote if they pass. They make
//! certificates with `rcgen`, which brings the `ring` crate.

use futures::future::{join_all, try_join_all};
use kkp_core::{Error, ErrorKind, Result};
use kube::ResourceExt;
use kube::core::Selector;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::clientset::{Clientset, DeleteOptions};
use crate::model::{CLUSTER_LABEL, Cluster, InstanceGroup, InstanceGroupSpec, Keypair};
use crate::random::random;
use crate::vfs::{Condition, Entry, VfsPath};

/// A public key whose private half was discarded.
const SSH_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJnMR1Blscn8+qu+tQd75TAEDdI2WONoFz6v51XXXtBs sample";

fn expect(holds: bool, rule: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::Failed, format!("the back end breaks the rule that {rule}")))
    }
}

fn fails<T>(outcome: &Result<T>, kind: ErrorKind) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == kind)
}

fn one_winner<T>(outcomes: &[Result<T>], losers: ErrorKind) -> bool {
    outcomes.iter().filter(|outcome| !fails(outcome, losers)).map(Result::is_ok).eq([true])
}

/// A small valid cluster, for tests.
pub fn sample_cluster(name: &str) -> Cluster {
    let spec = json!({
        "cloudProvider": "aws",
        "kubernetesVersion": "1.35.0",
        "networkCIDR": "172.20.0.0/16",
        "nonMasqueradeCIDR": "100.64.0.0/10",
        "networking": {"cni": {}},
        "subnets": [{"name": "a", "type": "Public", "zone": "us-test-1a", "cidr": "172.20.0.0/19"}],
        "etcdClusters": [{"name": "main", "etcdMembers": [{"name": "a", "instanceGroup": "control-plane"}]}],
        "cloudLabels": {"backup": "yes", "cost-centre": "0123"},
    });
    Cluster::new(name, serde_json::from_value(spec).unwrap_or_default())
}

/// A small valid instance group, for tests.
pub fn sample_group(name: &str) -> InstanceGroup {
    InstanceGroup::new(
        name,
        InstanceGroupSpec::default()
            .with_role("Node")
            .with_min_size(0)
            .with_max_size(0)
            .with_subnets(["a".into()]),
    )
}

/// Checks a [`Vfs`](crate::vfs::Vfs) below a path. One that cannot do conditional writes fails.
pub async fn check_vfs(root: &VfsPath) -> Result<()> {
    let folder = root.join(&format!("conformance-{:x}", random()?))?;
    let file = folder.join("a/file")?;
    let odd = "a b+c%41:ü#?&*";
    expect(
        file.read().await?.is_none() && folder.list().await?.is_empty(),
        "what is absent reads as nothing",
    )?;
    file.remove().await?;

    let contents: Vec<_> = (0..8_u8).map(|writer| [writer, 0xff, b'\r', b'\n']).collect();
    let creates = join_all(contents.iter().map(|content| file.write(content, Condition::Absent))).await;
    expect(one_winner(&creates, ErrorKind::AlreadyExists), "of racing creates exactly one wins")?;
    let first = file
        .read()
        .await?
        .ok_or_else(|| Error::new(ErrorKind::Failed, "a file that was written cannot be read"))?;
    let is_winner = |(created, content): (&Result<_>, &[u8; 4])| {
        created.as_ref().ok() == Some(&first.version) && first.content == content
    };
    expect(
        creates.iter().zip(&contents).any(is_winner),
        "a read gives the content and version that were written",
    )?;
    let updates = join_all(
        contents.iter().map(|content| file.write(&content[..3], Condition::Unchanged(first.version.clone()))),
    )
    .await;
    expect(one_winner(&updates, ErrorKind::Conflict), "of racing updates from one version exactly one wins")?;

    let last = file.write(b"", Condition::Always).await?;
    for name in [odd, "a/deep/er", "ab"] {
        folder.join(name)?.write(b"x", Condition::Always).await?;
    }
    let entries = [Entry::File(odd.into()), Entry::File("ab".into()), Entry::Folder("a".into())];
    expect(folder.list().await? == entries, "a list has one level, with names as they were given")?;
    expect(
        folder.join("a")?.list_tree().await? == ["deep/er", "file"],
        "a tree has the files at every depth, and no neighbour's",
    )?;
    for name in folder.list_tree().await? {
        folder.join(&name)?.remove().await?;
    }
    expect(
        fails(&file.write(b"x", Condition::Unchanged(last)).await, ErrorKind::Conflict),
        "an update does not revive a removed file",
    )?;
    expect(folder.list_tree().await?.is_empty(), "removed files are gone")
}

/// Checks a whole store: clusters, groups, secrets, keys, SSH keys, addons and deletion.
pub async fn check_clientset(store: &Clientset) -> Result<()> {
    let name = format!("c{:x}.conformance.example.com", random()?);
    let cluster = check_clusters(store, &name).await?;
    check_groups(store, &name).await?;
    check_secrets(store, &cluster).await?;
    check_keys(store, &cluster).await?;
    if store.config_base(&cluster)?.is_some() {
        let addons = store.addons(&cluster)?;
        let objects =
            ["on", "0644"].map(|text| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {text: text}}));
        addons.replace(&objects).await?;
        expect(addons.list().await? == objects, "addons come back as they were")?;
    } else {
        expect(
            fails(&store.addons(&cluster), ErrorKind::Invalid),
            "addons are refused without a config base",
        )?;
    }

    let plan = store.plan_delete(&name, &DeleteOptions::new()).await?;
    store.get_cluster(&name).await?;
    store.delete_cluster(&plan).await?;
    store.delete_cluster(&plan).await?;
    let groups = store.instance_groups(&name)?.list(&Selector::default()).await?.items;
    let secrets = store.secrets(&cluster)?.list().await?;
    let keys = store.ssh_credentials(&cluster)?.list().await?;
    let is_gone = fails(&store.get_cluster(&name).await, ErrorKind::NotFound)
        && store.keys(&cluster)?.find("kubernetes-ca").await?.is_none();
    expect(is_gone && groups.is_empty() && secrets.is_empty() && keys.is_empty(), "a deletion leaves nothing")
}

async fn check_clusters(store: &Clientset, name: &str) -> Result<Cluster> {
    let mut cluster = sample_cluster(name);
    cluster.labels_mut().insert("run".into(), name.into());
    expect(
        fails(&store.replace_cluster(&cluster).await, ErrorKind::NotFound),
        "what is absent cannot be replaced",
    )?;
    let creates = join_all([(); 8].map(|()| store.create_cluster(&cluster))).await;
    expect(
        one_winner(&creates, ErrorKind::AlreadyExists),
        "of racing creates of a cluster exactly one wins",
    )?;
    let listed =
        store.list_clusters(&Selector::from_iter([("run".to_owned(), name.to_owned())])).await?.items;
    let read = store.get_cluster(name).await?;
    expect(
        listed == [read.clone()] && read.spec.cloud_labels == cluster.spec.cloud_labels,
        "a selector finds the cluster as it was stored",
    )?;
    expect(store.update_cluster(&read).await? == read, "an update that changes nothing writes nothing")?;

    let mut changed = read.clone();
    changed.spec.kubernetes_version = "1.36.0".into();
    let updated = store.update_cluster(&changed).await?;
    expect(updated.metadata.generation > read.metadata.generation, "a changed spec raises the generation")?;
    expect(fails(&store.update_cluster(&read).await, ErrorKind::Conflict), "a stale update is a conflict")?;
    expect(fails(&store.update_cluster(&cluster).await, ErrorKind::Invalid), "an update needs a version")?;
    let replaced = store.replace_cluster(&cluster).await?;
    expect(
        replaced.spec == read.spec && replaced.creation_timestamp() == read.creation_timestamp(),
        "a replacement keeps the creation time",
    )?;
    cluster.spec.etcd_clusters.clear();
    expect(fails(&store.replace_cluster(&cluster).await, ErrorKind::Invalid), "updates are validated")?;
    Ok(replaced)
}

async fn check_groups(store: &Clientset, cluster: &str) -> Result<()> {
    let groups = store.instance_groups(cluster)?;
    for name in ["b", "a", "doomed"] {
        groups.create(&sample_group(name)).await?;
    }
    for name in ["../x", "config", "Nodes"] {
        expect(
            fails(&groups.create(&sample_group(name)).await, ErrorKind::Invalid),
            "a new group needs a safe name",
        )?;
    }
    groups.delete("doomed").await?;
    groups.delete("doomed").await?;
    let listed = groups
        .list(&Selector::from_iter([(CLUSTER_LABEL.to_owned(), cluster.to_owned())]))
        .await?
        .into_complete()?;
    expect(
        listed.iter().map(ResourceExt::name_any).eq(["a", "b"]),
        "groups are sorted, and labelled with their cluster",
    )?;
    let grow = |group: &mut InstanceGroup| {
        group.spec.max_size = group.spec.max_size.map(|size| size + 1);
        Ok(())
    };
    try_join_all([(); 8].map(|()| groups.modify("a", grow))).await?;
    expect(groups.get("a").await?.spec.max_size == Some(8), "racing modifications all count")
}

async fn check_secrets(store: &Clientset, cluster: &Cluster) -> Result<()> {
    let secrets = store.secrets(cluster)?;
    let ssh = store.ssh_credentials(cluster)?;
    let results = try_join_all((0..8).map(|value| secrets.get_or_create("admin", [value, 0xff]))).await?;
    let stored = secrets.get("admin").await?;
    let all_agree = results.iter().all(|(value, _)| value.expose_secret() == stored.expose_secret());
    expect(
        all_agree && results.iter().filter(|(_, created)| *created).count() == 1,
        "racing creators of a secret all get the one value",
    )?;
    for id in ["admin", "kubelet"] {
        secrets.replace(id, "new").await?;
    }
    secrets.delete("kubelet").await?;
    secrets.delete("kubelet").await?;
    expect(
        secrets.list().await? == ["admin"] && secrets.get("admin").await?.expose_secret() == b"new",
        "secrets are replaced and deleted",
    )?;

    ssh.delete_all().await?;
    ssh.add(format!("{SSH_KEY}\r\n")).await?;
    expect(
        ssh.list().await?.iter().map(|key| &key.spec.public_key).eq([SSH_KEY]),
        "an SSH key comes back trimmed",
    )
}

async fn check_keys(store: &Clientset, cluster: &Cluster) -> Result<()> {
    let keypair = |serial: u64| {
        let mut params = rcgen::CertificateParams::default();
        let key = rcgen::KeyPair::generate().ok()?;
        params.serial_number = Some(serial.into());
        Keypair::new(params.self_signed(&key).ok()?.pem()).ok()?.with_private_key(key.serialize_pem()).ok()
    };
    let (old, new) = keypair(1)
        .zip(keypair(2))
        .ok_or_else(|| Error::new(ErrorKind::Failed, "cannot make a certificate"))?;
    let keys = store.keys(cluster)?;
    let name = "kubernetes-ca";
    expect(fails(&keys.add(name, &old).await, ErrorKind::Invalid), "a keyset begins with its primary")?;
    keys.add_primary(name, &old).await?;
    let stale = keys.get(name).await?;
    keys.add(name, &new).await?;
    expect(fails(&keys.update(&stale).await, ErrorKind::Conflict), "a stale keyset is a conflict")?;
    let both = keys.trust_bundle(name).await?;
    expect(
        keys.promote(name, None).await? == "2" && keys.distrust(name, None).await? == ["1"],
        "a rotation promotes the new item and distrusts the old",
    )?;
    expect(
        both == stale.trust_bundle() + &keys.trust_bundle(name).await?,
        "a bundle has the trusted certificates, oldest first",
    )?;
    expect(
        keys.list(&Selector::default()).await?.into_complete()?.len() == 1,
        "secrets are not among the keysets",
    )
}
