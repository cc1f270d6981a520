//! Clients that repeat a write which had landed, and outages in the middle of a check.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures::stream::BoxStream;
use kkp_state::conformance::sample_cluster;
use kkp_state::object_store::memory::InMemory;
use kkp_state::object_store::path::Path;
use kkp_state::object_store::{self as os, ObjectStore};
use kkp_state::vfs::ObjectStoreVfs;
use kkp_state::{Clientset, DeleteOptions, ErrorKind, InstanceGroup, VfsContext};
use kkp_testkit::{ControlPlane, Fault, Rule};
use kube::client::Body;

use crate::fixture::{manifest_of, minio, proxied, rest};

async fn grow(store: &Clientset, cluster: &str) -> i32 {
    let change = |group: &mut InstanceGroup| {
        group.spec.max_size = group.spec.max_size.map(|size| size + 1);
        Ok(())
    };
    store.instance_groups(cluster).unwrap().modify("nodes", change).await.unwrap();
    store.instance_groups(cluster).unwrap().get("nodes").await.unwrap().spec.max_size.unwrap()
}

#[tokio::test]
async fn a_kube_client_that_repeats_a_write_changes_the_object_once() {
    const NAME: &str = "repeated.example.com";
    let direct = rest(&VfsContext::new()).await;
    direct.create_manifest(&manifest_of(NAME)).await.unwrap();
    let client = ControlPlane::shared().await.unwrap().client().unwrap();
    let is_overtaken = Arc::new(AtomicBool::new(false));
    let overtakes = is_overtaken.clone();
    let send_twice = tower::service_fn(move |request: http::Request<Body>| {
        let client = client.clone();
        let direct = direct.clone();
        let overtakes = overtakes.load(Relaxed);
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await?;
            if head.method == http::Method::PUT {
                client.send(http::Request::from_parts(head.clone(), body.clone().into())).await?;
                if overtakes {
                    Box::pin(grow(&direct, NAME)).await;
                }
            }
            client.send(http::Request::from_parts(head, body.into())).await
        }
    });
    let store = Clientset::from_client(kube::Client::new(send_twice, "default"), &VfsContext::new());
    assert_eq!(grow(&store, NAME).await, 1);
    is_overtaken.store(true, Relaxed);
    assert_eq!(grow(&store, NAME).await, 3);
}

/// Sends each write twice, and answers with the second reply.
#[derive(Debug)]
struct Repeating {
    memory: Arc<InMemory>,
    direct: Clientset,
    /// Whether another writer comes between the two.
    is_overtaken: AtomicBool,
}

impl std::fmt::Display for Repeating {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Repeating")
    }
}

#[kkp_state::async_trait]
impl ObjectStore for Repeating {
    async fn put_opts(
        &self,
        path: &Path,
        payload: os::PutPayload,
        options: os::PutOptions,
    ) -> os::Result<os::PutResult> {
        self.memory.put_opts(path, payload.clone(), options.clone()).await?;
        if self.is_overtaken.load(Relaxed) {
            Box::pin(grow(&self.direct, "a.example.com")).await;
        }
        self.memory.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: os::PutMultipartOptions,
    ) -> os::Result<Box<dyn os::MultipartUpload>> {
        self.memory.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: os::GetOptions) -> os::Result<os::GetResult> {
        self.memory.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, os::Result<Path>>,
    ) -> BoxStream<'static, os::Result<Path>> {
        self.memory.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, os::Result<os::ObjectMeta>> {
        self.memory.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> os::Result<os::ListResult> {
        self.memory.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: os::CopyOptions) -> os::Result<()> {
        self.memory.copy_opts(from, to, options).await
    }
}

#[tokio::test]
async fn an_object_store_that_repeats_a_write_changes_the_object_once() {
    const NAME: &str = "a.example.com";
    let open = |bucket: Arc<dyn ObjectStore>| {
        let context =
            VfsContext::new().with_scheme("own", move |_| Ok(Arc::new(ObjectStoreVfs::new(bucket.clone()))));
        Clientset::from_path(context.path("own://state").unwrap(), &context)
    };
    let memory = Arc::new(InMemory::new());
    let repeating =
        Arc::new(Repeating { direct: open(memory.clone()), memory, is_overtaken: AtomicBool::new(false) });
    let store = open(repeating.clone());
    store.create_manifest(&manifest_of(NAME)).await.unwrap();
    assert_eq!(grow(&store, NAME).await, 1);

    repeating.is_overtaken.store(true, Relaxed);
    assert_eq!(grow(&store, NAME).await, 3);
}

#[tokio::test]
async fn an_outage_while_reading_a_neighbour_stops_a_deletion() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let context = context.with_timeout(std::time::Duration::from_secs(5));
    let store = Clientset::open("do://state/neighbours", &context).await.unwrap();
    let mut cluster = sample_cluster("a.example.com");
    cluster.spec.key_store = "do://state/shared-keys".into();
    store.create_cluster(&cluster).await.unwrap();
    let newer = "apiVersion: kops.k8s.io/v1alpha3\nkind: Cluster\nspec: {configStore: {keypairs: 'do://state/shared-keys'}}";
    let neighbour = context.path("do://state/neighbours/b.example.com/config").unwrap();
    neighbour.write(newer.as_bytes(), kkp_state::vfs::Condition::Always).await.unwrap();
    assert_eq!(store.plan_delete("a.example.com", &DeleteOptions::new()).await.unwrap().blockers().len(), 1);

    for (status, kind) in [(403, ErrorKind::Denied), (503, ErrorKind::Unavailable)] {
        let rule =
            Rule::new(Fault::status(status)).matching(|request| request.path.contains("b.example.com"));
        let outage = proxy.inject(rule.after(1).times(usize::MAX));
        assert_eq!(store.plan_delete("a.example.com", &DeleteOptions::new()).await.unwrap_err().kind(), kind);
        outage.release();
    }
}
