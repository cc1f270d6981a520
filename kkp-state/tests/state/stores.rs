//! Stores as people have them: Ceph, throttling, a private authority, an emulator, odd keys and strict CRDs.

use std::sync::Arc;

use futures::future::try_join_all;
use kkp_state::conformance::{check_clientset, check_vfs, sample_cluster};
use kkp_state::vfs::Condition;
use kkp_state::{Clientset, DeleteOptions, Environment, ErrorKind, Manifest, Selector, VfsContext};
use kkp_testkit::{ControlPlane, Fault, Proxy, Request, Rule, conformance_dir};
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use crate::fixture::{Folder, delete, minio, populate, proxied, rest};

fn always(fault: Fault, matcher: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Rule {
    Rule::new(fault).matching(matcher).times(usize::MAX)
}

#[tokio::test]
async fn a_store_that_takes_only_bare_entity_tags_conforms() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let quoted = proxy.inject(always(Fault::status(412), |request| {
        request.header("if-match").is_some_and(|tag| tag.contains('"'))
    }));
    check_vfs(&context.path("do://state/ceph").unwrap()).await.unwrap();
    check_clientset(&Clientset::open("do://state/ceph", &context).await.unwrap()).await.unwrap();
    assert!(quoted.hits() > 0);
}

#[tokio::test]
async fn a_store_that_refuses_every_if_match_is_blamed_at_once() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    proxy.inject(always(Fault::status(412), |request| request.header("if-match").is_some()));
    let url = "do://state/no-if-match";
    let version = context.path(url).unwrap().write(b"1", Condition::Always).await.unwrap();
    let error =
        context.path(url).unwrap().write(b"2", Condition::Unchanged(version.clone())).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    context
        .allow_unconditional_writes()
        .path(url)
        .unwrap()
        .write(b"2", Condition::Unchanged(version))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_write_outlasts_three_seconds_of_throttling() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let throttle = proxy.inject(always(Fault::status(429), Request::is_write));
    let file = context.path("do://state/throttled").unwrap();
    let release = async {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        throttle.release();
    };
    tokio::join!(file.write(b"1", Condition::Always), release).0.unwrap();
    assert_eq!(file.read().await.unwrap().unwrap().content, b"1");
}

#[tokio::test]
async fn aws_ca_bundle_names_the_authority() {
    kkp_core::ensure_crypto_provider().unwrap();
    let server = minio().await;
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![identity.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut client = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
        let mut upstream = TcpStream::connect(("127.0.0.1", server.url().port().unwrap())).await.unwrap();
        tokio::io::copy_bidirectional(&mut client, &mut upstream).await.ok();
    });

    let folder = Folder::new().await;
    folder.put("ca.pem", format!("\u{feff}# ours\n{}", identity.cert.pem()).replace('\n', "\r\n"));
    let read = async |bundle: &str| {
        let variables = [("S3_ENDPOINT", endpoint.clone()), ("AWS_CA_BUNDLE", folder.url(bundle))];
        let context =
            VfsContext::new().with_environment(server.environment().into_iter().chain(variables).collect());
        context.path("s3://state/private-ca")?.read().await
    };
    assert!(read("missing.pem").await.unwrap_err().to_string().contains("AWS_CA_BUNDLE"));
    assert_eq!(read("ca.pem").await.unwrap(), None);
}

#[tokio::test]
async fn googles_emulator_is_plain_http_without_credentials() {
    let proxy = Proxy::start(minio().await.url()).await.unwrap();
    proxy.inject(Rule::new(Fault::status(404)));
    let host = format!("127.0.0.1:{}", proxy.url().port().unwrap());
    let context =
        VfsContext::new().with_environment(Environment::from_iter([("STORAGE_EMULATOR_HOST", &host)]));
    assert_eq!(context.path("gs://state/a").unwrap().read().await.unwrap(), None);
    assert_eq!(proxy.requests()[0].header("authorization"), None);

    let folder = Folder::new().await;
    folder.put("google.json", r#"{"type": "external_account"}"#);
    let variables = [
        ("GOOGLE_APPLICATION_CREDENTIALS", folder.url("google.json")),
        ("STORAGE_EMULATOR_HOST", format!("https://{host}")),
    ];
    let error =
        VfsContext::new().with_environment(Environment::from_iter(variables)).path("gs://state").unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("external_account"));
}

/// MinIO takes no such keys, so the proxy answers the listing.
#[tokio::test]
async fn an_odd_key_is_skipped_and_named() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let store = Clientset::open("do://state/odd", &context).await.unwrap();
    store.create_cluster(&sample_cluster("a.example.com")).await.unwrap();
    let page = |entries: String| Fault::Reply {
        status: 200,
        headers: Vec::new(),
        body: format!("<ListBucketResult>{entries}</ListBucketResult>"),
    };
    let folder = |name: &str| format!("<CommonPrefixes><Prefix>odd/{name}/</Prefix></CommonPrefixes>");
    let file = |name: &str| {
        format!(
            "<Contents><Key>odd/a.example.com/{name}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        )
    };
    let clusters = ["", "a.example.com", "b&#9;"].map(folder).concat();
    let files = ["backups//1", "backups/a&#9;b", "backups/a\\b", "config"].map(file).concat();
    proxy.inject(always(page(clusters), |request| request.query.contains("delimiter")));
    proxy.inject(always(page(files), |request| request.query.contains("list-type")));

    let listing = store.list_clusters(&Selector::default()).await.unwrap();
    assert_eq!((listing.items.len(), listing.broken.len()), (1, 2));
    let plan = store.plan_delete("a.example.com", &DeleteOptions::new()).await.unwrap();
    assert!(plan.kept().len() == 3 && plan.kept()[0].ends_with("backups//1"), "{plan}");
    store.delete_cluster(&plan).await.unwrap();
    assert_eq!(store.get_cluster("a.example.com").await.unwrap_err().kind(), ErrorKind::NotFound);

    let local = Folder::new().await;
    let cluster = populate(&local.store, "a.example.com", |_| ()).await;
    local.put("a.example.com/secrets/a\\b", "");
    assert_eq!(local.store.secrets(&cluster).unwrap().list().await.unwrap(), ["admin"]);
    delete(&local.store, "a.example.com").await.unwrap();
    assert_eq!(local.files().await, ["a.example.com/secrets/a\\b"]);
}

#[tokio::test]
async fn a_cluster_that_the_api_server_refuses_leaves_no_namespace() {
    let store = rest(&VfsContext::new()).await;
    let mut cluster = sample_cluster("refused.example.com");
    cluster.metadata.finalizers = Some(vec!["not a finalizer".into()]);
    assert_eq!(store.create_cluster(&cluster).await.unwrap_err().kind(), ErrorKind::Invalid);
    let plane = ControlPlane::shared().await.unwrap();
    assert!(!plane.kubectl(&["get", "namespaces"], "").await.unwrap().contains("refused-example-com"));
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn every_upstream_cluster_can_be_created_on_rest() {
    let store = rest(&VfsContext::new()).await;
    let files = std::fs::read_dir(conformance_dir().unwrap().join("upstream/kops-manifests")).unwrap();
    let files = files
        .map(|entry| entry.unwrap().path())
        .filter(|file| file.extension().is_some_and(|end| end == "yaml"));
    let create = async |(number, file): (usize, std::path::PathBuf)| {
        let mut cluster = Manifest::from_file(&file, &VfsContext::new())?.clusters.remove(0);
        cluster.metadata.name = Some(format!("upstream-{number}.example.com"));
        cluster.spec.config_base.clear();
        cluster.spec.extra.insert("kubeDNS".into(), json!({"cpuRequest": 0.5}));
        let created = store.create_cluster(&cluster).await?;
        assert_eq!(store.replace_cluster(&cluster).await?.metadata.generation, created.metadata.generation);
        kkp_state::Result::<()>::Ok(())
    };
    assert_eq!(try_join_all(files.enumerate().map(create)).await.unwrap().len(), 59);
}
