//! Bad input, and what errors and logs may show.

use std::sync::{Arc, Mutex};

use kkp_core::{MemoryUpdater, Outcome};
use kkp_kubevirt::kkp_credentials::MemorySecrets;
use kkp_kubevirt::{CloudContext, CloudProvider, Cluster, Error, ErrorKind, KubevirtProvider};
use kkp_testkit::ControlPlane;
use serde_json::{Value, json};

use crate::fixture::Fixture;

const MARKER: &str = "MARKER-7f3a";

fn detached(block: &Value, datacenter: &Value) -> (CloudContext, Cluster) {
    let cluster = json!({"metadata": {"name": "memory"}, "spec": {"cloud": {"dc": "dc", "kubevirt": block}}, "status": {"namespaceName": "in-memory"}});
    let updater = MemoryUpdater::<Cluster>::new();
    let cluster = updater.insert(serde_json::from_value(cluster).unwrap());
    (
        CloudContext::detached(
            Arc::new(updater),
            serde_json::from_value(json!({"spec": {"kubevirt": datacenter}})).unwrap(),
        ),
        cluster,
    )
}

async fn refusal(block: Value, datacenter: Value) -> Error {
    let (context, cluster) = detached(&block, &datacenter);
    KubevirtProvider::new(MemorySecrets::new()).validate(&context, &cluster).await.unwrap_err()
}

fn paths(error: &Error) -> Vec<&str> {
    error
        .violations()
        .iter()
        .map(|violation| violation.path.rsplit_once('[').map_or(&*violation.path, |(_, tail)| tail))
        .collect()
}

#[tokio::test]
async fn every_fault_is_named_before_any_request() {
    let volumes = json!([{"name": "A", "url": "ftp://x/y", "size": "1Ki", "storageClass": ""}]);
    assert_eq!(
        paths(&refusal(json!({"preAllocatedDataVolumes": volumes}), json!({})).await),
        ["0].name", "0].storageClass", "0].url", "0].size"]
    );
    let policies = ["cluster-isolation", "a", "a"].map(|name| json!({"name": name, "spec": {}}));
    let datacenter = json!({"customNetworkPolicies": policies, "dnsConfig": {"nameservers": ["dns"]}});
    assert_eq!(paths(&refusal(json!({}), datacenter).await), ["0]", "0].name", "2].name"]);

    let elsewhere = json!({"credentialsReference": {"namespace": "kube-system", "name": "admin"}});
    for (block, datacenter, cause) in [
        (Value::Null, json!({}), "no spec.cloud.kubevirt"),
        (json!({}), Value::Null, "no spec.kubevirt"),
        (json!({}), json!({}), "no credentialsReference"),
        (json!({"kubeconfig": 5}), json!({}), "spec.cloud.kubevirt.kubeconfig: must be a string"),
        (elsewhere, json!({}), "outside the allowed namespaces"),
    ] {
        let error = refusal(block, datacenter).await.to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn it_runs_without_a_seed_and_drops_a_rotated_client() {
    let (plane, secrets) = (ControlPlane::shared().await.unwrap(), MemorySecrets::new());
    let (context, cluster) =
        detached(&json!({"credentialsReference": {"namespace": "kubermatic", "name": "kv"}}), &json!({}));
    let provider = KubevirtProvider::new(secrets.clone());
    secrets.insert("kubermatic", "kv", [("kubeConfig", plane.access().with_token("expired").kubeconfig())]);
    assert_eq!(provider.reconcile(&context, &cluster).await.unwrap_err().kind(), ErrorKind::Denied);

    secrets.insert("kubermatic", "kv", [("kubeConfig", plane.access().kubeconfig())]);
    let report = provider.reconcile(&context, &cluster).await.unwrap().done().unwrap().report;
    assert_eq!(report.outcome("Namespace", "in-memory"), Some(&Outcome::Created));
    assert!(format!("{provider:?}").contains("cached_clients: 1"));
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_planted_token_shows_nowhere() {
    let (f, log) = (Fixture::new("discreet").await, Log::default());
    let writer = log.clone();
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(move || writer.clone());
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    let access = ControlPlane::shared().await.unwrap().access();
    let valid = access.clone().with_token(MARKER).kubeconfig();
    let mut shown =
        format!("{:?} {:?}", f.reconcile().await, f.provider.infra_client(&f.cluster().await).await);
    let csi_token = f.csi_kubeconfig().await.unwrap().rsplit("token: ").next().unwrap().trim().to_owned();
    for kubeconfig in [
        valid.clone(),
        format!("{valid}\n\t[{MARKER}"),
        format!("users: {MARKER}"),
        valid.replace("token:", "tokenFile:"),
    ] {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": MARKER});
        f.patch(json!({"metadata": {"annotations": annotations}, "spec": {"cloud": {"kubevirt": {"kubeconfig": kubeconfig, "csiKubeconfig": MARKER}}}})).await;
        let error = f.try_reconcile().await.unwrap_err();
        shown = format!(
            "{shown} {error:#} {error:?} {:#?} {:?} {:?}",
            f.cluster().await,
            f.provider,
            f.context()
        );
    }
    let log = String::from_utf8_lossy(&log.0.lock().unwrap()).into_owned();
    assert!(log.contains("clusters/discreet"), "the log is not being captured");
    for secret in [MARKER, access.token(), &csi_token] {
        assert!(!shown.contains(secret) && !log.contains(secret));
    }
}
