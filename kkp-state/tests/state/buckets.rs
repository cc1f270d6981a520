//! Buckets on MinIO: request counts, lost replies, encryption and credentials.

use kkp_state::conformance::sample_cluster;
use kkp_state::vfs::Condition;
use kkp_state::{Clientset, Environment, ErrorKind, Selector, VfsContext};
use kkp_testkit::{Fault, Minio, Proxy, Request, Rule};

use crate::fixture::{Folder, minio, proxied};

fn reply(status: u16, header: (&str, &str), body: &str) -> Fault {
    Fault::Reply { status, headers: vec![(header.0.into(), header.1.into())], body: body.into() }
}

fn is_conditional(request: &Request) -> bool {
    request.header("if-match").or(request.header("if-none-match")).is_some()
}

#[tokio::test]
async fn listing_costs_one_request_a_cluster_however_many_backups() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let store = Clientset::open("s3://state/listing", &context).await.unwrap();
    for number in 0..5 {
        let cluster = store.create_cluster(&sample_cluster(&format!("c{number}.example.com"))).await.unwrap();
        store
            .config_base(&cluster)
            .unwrap()
            .unwrap()
            .join("backups/etcd/config")
            .unwrap()
            .write(b"", Condition::Always)
            .await
            .unwrap();
    }
    proxy.take_requests();
    assert_eq!(store.list_clusters(&Selector::default()).await.unwrap().into_complete().unwrap().len(), 5);
    assert_eq!(proxy.requests().len(), 6);
}

#[tokio::test]
async fn acl_and_encryption_follow_kops() {
    let with_kms = Minio::start_with_kms().await.unwrap();
    for (server, scheme, has_default, encrypts) in [
        (&with_kms, "s3", false, true),
        (&with_kms, "s3", true, false),
        (&with_kms, "scw", false, false),
        (minio().await, "s3", false, false),
    ] {
        let (proxy, context) = proxied(server, &[("KOPS_STATE_S3_ACL", " private\n")]).await;
        if has_default {
            proxy.inject(
                Rule::new(Fault::status(200)).matching(|request| request.query.contains("encryption")),
            );
        }
        let file = context.path(&format!("{scheme}://state/headers")).unwrap();
        file.write(b"1", Condition::Always).await.unwrap();
        proxy.take_requests();
        file.write(b"2", Condition::Always).await.unwrap();
        let [put] = &proxy.requests()[..] else { panic!("{:?}", proxy.requests()) };
        assert_eq!(
            (put.header("x-amz-acl"), put.header("x-amz-server-side-encryption")),
            (Some("private"), encrypts.then_some("AES256"))
        );
        assert!(put.header("authorization").unwrap().contains("x-amz-acl"));
    }
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_counts_once() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let folder = context.path("do://state/lost").unwrap();
    // These two find out that the store keeps conditions.
    let first = folder.join("first").unwrap();
    let version = first.write(b"", Condition::Absent).await.unwrap();
    first.write(b"", Condition::Unchanged(version)).await.unwrap();
    let (file, mut condition) = (folder.join("file").unwrap(), Condition::Absent);
    for content in [b"1", b"2"] {
        let trap = proxy.inject(Rule::new(Fault::LoseReply).matching(is_conditional));
        condition = Condition::Unchanged(file.write(content, condition).await.unwrap());
        assert_eq!((trap.hits(), &*file.read().await.unwrap().unwrap().content), (1, &content[..]));
    }
}

#[tokio::test]
async fn a_create_whose_outcome_cannot_be_told_is_not_repeated() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    context.path("do://state/untold/first").unwrap().write(b"", Condition::Absent).await.unwrap();
    proxy.inject(Rule::new(Fault::LoseReply).matching(is_conditional));
    proxy.inject(Rule::new(Fault::status(403)).matching(|request| !request.is_write()));
    let error =
        context.path("do://state/untold/file").unwrap().write(b"", Condition::Absent).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("unknown whether"),
        "{error}"
    );
}

#[tokio::test]
async fn a_store_without_conditions_says_so() {
    for (name, fault) in [("refuses", Fault::status(501)), ("ignores", reply(200, ("etag", "\"1\""), ""))] {
        let (proxy, context) = proxied(minio().await, &[]).await;
        let url = format!("do://state/unconditional/{name}");
        // It keeps `If-None-Match`, which says nothing of `If-Match`.
        let version = context.path(&url).unwrap().write(b"1", Condition::Absent).await.unwrap();
        proxy.inject(Rule::new(fault).matching(is_conditional).times(if name == "ignores" { 2 } else { 99 }));
        let error =
            context.path(&url).unwrap().write(b"2", Condition::Unchanged(version.clone())).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported
                && error.to_string().contains("allow_unconditional_writes"),
            "{error}"
        );

        let file = context.allow_unconditional_writes().path(&url).unwrap();
        file.write(b"2", Condition::Unchanged(version.clone())).await.unwrap();
        assert_eq!(
            file.write(b"3", Condition::Unchanged(version)).await.unwrap_err().kind(),
            ErrorKind::Conflict
        );
    }
}

#[tokio::test]
async fn failures_are_named_bounded_and_discreet() {
    let (proxy, context) = proxied(minio().await, &[]).await;
    let missing = context.path("s3://no-such-bucket/a").unwrap().read().await.unwrap_err();
    assert!(
        missing.kind() == ErrorKind::Invalid && missing.to_string().contains("the bucket does not exist")
    );
    let (_other_proxy, denied) = proxied(minio().await, &[("S3_SECRET_ACCESS_KEY", "MARKER")]).await;
    let error = denied.path("s3://state/a").unwrap().read().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Denied && !format!("{error:?} {denied:?}").contains("MARKER"));
    proxy.inject(Rule::new(reply(
        403,
        ("a", "b"),
        "<Code>AccessDenied</Code><CanonicalRequest>MARKER</CanonicalRequest>",
    )));
    let file = context.path("s3://state/large").unwrap();
    assert!(format!("{:?}", file.read().await.unwrap_err()).ends_with("HTTP 403 AccessDenied"));

    proxy.inject(Rule::new(Fault::status(404)));
    assert!(file.read().await.unwrap_err().to_string().contains("does not answer as a bucket"));

    file.write(&[0; 2000], Condition::Always).await.unwrap();
    assert!(
        context
            .with_size_limit(1000)
            .path("s3://state/large")
            .unwrap()
            .read()
            .await
            .unwrap_err()
            .to_string()
            .contains("limit of 1000 bytes")
    );
    proxy.inject(Rule::new(Fault::EndlessReply));
    assert!(format!("{:#}", file.list().await.unwrap_err()).contains("32 MiB"));
}

#[tokio::test]
async fn without_credentials_nothing_is_contacted_and_the_switch_is_named() {
    for url in ["s3://bucket/a", "gs://bucket/a", "azureblob://account/container/a"] {
        let error = async { VfsContext::new().path(url)?.read().await }.await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Denied && error.to_string().contains("allow_instance_metadata"),
            "{error}"
        );
    }
}

/// The context's AWS endpoint is a proxy before MinIO.
async fn as_aws(more: &[(&str, &str)]) -> (Proxy, VfsContext) {
    let proxy = Proxy::start(minio().await.url()).await.unwrap();
    let environment: Environment =
        more.iter().copied().chain([("AWS_ENDPOINT_URL", proxy.url().as_str())]).collect();
    (proxy, VfsContext::new().with_environment(environment))
}

#[tokio::test]
async fn the_buckets_region_is_looked_up_once() {
    let (proxy, context) =
        as_aws(&[("AWS_ACCESS_KEY_ID", Minio::ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", Minio::SECRET_KEY)])
            .await;
    proxy.inject(Rule::new(reply(301, ("x-amz-bucket-region", "eu-north-1"), "")));
    for _ in 0..2 {
        assert!(context.path("s3://state/region").unwrap().read().await.unwrap().is_none());
    }
    let seen = proxy.requests();
    assert!(seen.len() == 3 && seen[2].header("authorization").unwrap().contains("/eu-north-1/s3/"));
}

#[tokio::test]
async fn a_profile_gives_its_keys_if_the_feature_is_on() {
    let home = Folder::new().await;
    home.put(
        ".aws/credentials",
        format!(
            "\u{feff}[work]\r\naws_access_key_id = {}\r\naws_secret_access_key = {}\r\n",
            Minio::ACCESS_KEY,
            Minio::SECRET_KEY
        ),
    );
    let (_proxy, context) = as_aws(&[("HOME", &home.url("")), ("AWS_PROFILE", "work")]).await;
    let outcome = context.path("s3://state/profile").unwrap().read().await.map_err(|error| error.kind());
    assert_eq!(outcome, if cfg!(feature = "aws-config") { Ok(None) } else { Err(ErrorKind::Unsupported) });
}
