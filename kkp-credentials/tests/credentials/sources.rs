//! Sources of Secrets that hang or lag.

use std::future::pending;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Secret;
use kkp_core::cluster::{CloudSpec, CredentialsReference};
use kkp_core::runtime::{CloudController, ControllerOptions};
use kkp_core::secrecy::ExposeSecret;
use kkp_core::{CloudContext, CloudProvider, Cluster, Recovery, Result, async_trait};
use kkp_credentials::providers::HetznerCredentials;
use kkp_credentials::{CachedSecrets, CredentialNamespaces, CredentialResolver, SecretData, SecretSource};
use kkp_testkit::eventually;
use kube::runtime::reflector::store;
use kube::runtime::watcher::Event;
use serde_json::json;
use tokio::task::JoinSet;

use crate::fixture::Shard;

struct Silent;

#[async_trait]
impl SecretSource for Silent {
    async fn secret(&self, _: &str, _: &str) -> Result<Option<SecretData>> {
        pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_never_answers_meets_a_deadline() {
    let block = json!({"credentialsReference": {"namespace": "kubermatic", "name": "login"}});
    let cluster = Cluster::new("demo", "1.34.3", CloudSpec::new("dc", "hetzner", block));
    let error = CredentialResolver::new(Silent).resolve(&cluster).await.unwrap_err();
    assert!(matches!(error.recovery(), Recovery::Retry { .. }));
    assert!(format!("{error:#}").contains("kubermatic/login"), "{error:#}");
}

/// Writes down when a pass begins, and the token that it gets.
struct Reader(CredentialResolver, Mutex<Vec<String>>);

#[async_trait]
impl CloudProvider for Reader {
    fn name(&self) -> &'static str {
        "hetzner"
    }

    async fn validate(&self, _: &CloudContext, cluster: &Cluster) -> Result<()> {
        self.1.lock().unwrap().push("begun".into());
        let credentials = HetznerCredentials::try_from(self.0.resolve(cluster).await?)?;
        self.1.lock().unwrap().push(credentials.token.expose_secret().into());
        Ok(())
    }

    fn secrets(&self, cluster: &Cluster) -> Vec<CredentialsReference> {
        self.0.secrets(cluster)
    }
}

#[tokio::test]
async fn a_pass_does_not_run_on_a_store_that_lacks_the_change_which_woke_it() {
    let shard = Shard::new("behind").await;
    let seed = json!({
        "apiVersion": "kubermatic.k8c.io/v1",
        "kind": "Seed",
        "metadata": {"name": "seed", "namespace": "behind"},
        "spec": {"kubeconfig": {"name": "unused"}, "datacenters": {"dc": {"spec": {}}}},
    });
    shard.plane.apply(&seed.to_string()).await.unwrap();
    shard.put("behind", "login", json!({"token": "old"})).await;
    shard.add("behind", "hetzner", shard.reference("login")).await;
    let (secrets, mut writer) = store::<Secret>();
    writer.apply_watcher_event(&Event::InitDone);
    writer.apply_watcher_event(&Event::Apply(shard.secrets("behind").get("login").await.unwrap()));

    let resolver = CredentialResolver::new(CachedSecrets::new(secrets))
        .with_namespaces(CredentialNamespaces::new("behind"));
    let reader = Arc::new(Reader(resolver, Mutex::default()));
    let controller = CloudController::new(shard.plane.client().unwrap(), "behind", "seed")
        .with_provider(reader.clone())
        .with_options(ControllerOptions::new().with_worker_name("behind"));
    let mut running = JoinSet::new();
    running.spawn(async move { controller.run(pending()).await });
    let noted = async |what: &str| {
        let has_it = async || reader.1.lock().unwrap().iter().any(|noted| noted == what).then_some(());
        eventually(what, has_it).await.unwrap();
    };
    noted("old").await;

    reader.1.lock().unwrap().clear();
    shard.put("behind", "login", json!({"token": "new"})).await;
    noted("begun").await;
    writer.apply_watcher_event(&Event::Apply(shard.secrets("behind").get("login").await.unwrap()));
    noted("new").await;
    assert!(!reader.1.lock().unwrap().contains(&"old".into()));
}
