//! How many connections a client keeps, what it does when they die, and what it learns from a refusal.

use std::pin::pin;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::{Error, Recovery};
use kkp_testkit::{Access, ControlPlane, Fault, Proxy, Rule, eventually};
use kube::api::{ListParams, WatchParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::io::AsyncReadExt;

async fn client_of(access: &Access) -> Client {
    KubeconfigLoader::untrusted().load(access.kubeconfig()).unwrap().client().await.unwrap()
}

async fn proxied() -> (Proxy, Client) {
    let (proxy, access) = ControlPlane::shared().await.unwrap().proxy().await.unwrap();
    (proxy, client_of(&access).await)
}

async fn read(client: &Client) -> kube::Result<Namespace> {
    Api::all(client.clone()).get("default").await
}

/// A kind that does not change, with the version to watch it from.
async fn quiet_kind(client: &Client) -> (Api<ConfigMap>, String) {
    let api = Api::<ConfigMap>::namespaced(client.clone(), "kube-node-lease");
    let version = api.list(&ListParams::default()).await.unwrap().metadata.resource_version.unwrap();
    (api, version)
}

async fn open_connections_are(proxy: &Proxy, count: usize) {
    eventually("connections to close", async || (proxy.open_connections() == count).then_some(()))
        .await
        .unwrap();
}

#[tokio::test]
async fn requests_that_start_together_share_one_connection_which_ends_with_the_client() {
    let (proxy, client) = proxied().await;
    try_join_all((0..50).map(|_| read(&client))).await.unwrap();
    assert_eq!(proxy.accepted_connections(), 1);
    assert_eq!(
        proxy.requests()[0].header("user-agent"),
        Some(concat!("kkp-sdk/", env!("CARGO_PKG_VERSION")))
    );
    drop(client);
    open_connections_are(&proxy, 0).await;
}

#[tokio::test]
async fn watches_past_the_stream_limit_starve_no_request() {
    let (proxy, through_proxy) = proxied().await;
    let direct = client_of(&ControlPlane::shared().await.unwrap().access()).await;
    for client in [direct, through_proxy] {
        let (api, version) = quiet_kind(&client).await;
        let params = WatchParams::default();
        let watches = try_join_all((0..200).map(|_| api.watch(&params, &version))).await.unwrap();
        read(&client).await.unwrap();
        drop(watches);
    }
    assert!(proxy.accepted_connections() >= 3);
}

#[tokio::test]
async fn http_1_connections_are_reused_and_capped_per_client() {
    let (proxy, client) = proxied().await;
    proxy.disable_http2();
    for _ in 0..3 {
        read(&client).await.unwrap();
    }
    assert_eq!(proxy.accepted_connections(), 1);
    let held = proxy.inject(Rule::new(Fault::Hang).times(30));
    let release = async {
        eventually("all requests at once", async || (held.hits() == 30).then_some(())).await.unwrap();
        held.release();
    };
    tokio::join!(try_join_all((0..30).map(|_| read(&client))), release).0.unwrap();
    open_connections_are(&proxy, 10).await;
}

#[tokio::test]
async fn idle_connections_are_capped_over_a_loaders_clients() {
    let (proxy, access) = ControlPlane::shared().await.unwrap().proxy().await.unwrap();
    let loader = KubeconfigLoader::untrusted();
    // The proxy answers, so that it needs no connections of its own.
    proxy.inject(Rule::new(Fault::status(200)).times(usize::MAX));
    let ask = async |client: &Client| {
        client.request_text(http::Request::get("/").body(Vec::new()).unwrap()).await.unwrap()
    };
    let mut clients = Vec::new();
    for _ in 0..260 {
        let client = loader.clone().load(access.kubeconfig()).unwrap().client().await.unwrap();
        ask(&client).await;
        clients.push(client);
    }
    eventually("connections to close", async || (proxy.open_connections() <= 256).then_some(()))
        .await
        .unwrap();
    let accepted = proxy.accepted_connections();
    ask(&clients[259]).await;
    assert_eq!(proxy.accepted_connections(), accepted);
    ask(&clients[0]).await;
    assert_eq!(proxy.accepted_connections(), accepted + 1);
}

#[tokio::test]
async fn a_silent_connection_ends_its_watches_and_is_replaced() {
    let (proxy, client) = proxied().await;
    let (api, version) = quiet_kind(&client).await;
    let mut watch = pin!(api.watch(&WatchParams::default().disable_bookmarks(), &version).await.unwrap());
    proxy.silence_connections();
    let error = Error::from(watch.try_next().await.unwrap_err());
    assert!(format!("{error:#}").contains("no ping"), "{error:#}");
    assert_eq!(error.recovery(), Recovery::Retry { after: None });
    read(&client).await.unwrap();
    assert_eq!(proxy.accepted_connections(), 2);
}

#[tokio::test]
async fn one_unanswered_request_sends_the_next_over_a_new_connection() {
    let (proxy, client) = proxied().await;
    read(&client).await.unwrap();
    proxy.silence_connections();
    assert!(!matches!(tokio::time::timeout(Duration::from_secs(5), read(&client)).await, Ok(Ok(_))));
    read(&client).await.unwrap();
}

#[tokio::test]
async fn a_client_outlives_a_restart_of_the_server() {
    let mut plane = ControlPlane::start().await.unwrap();
    let client = client_of(&plane.access()).await;
    read(&client).await.unwrap();
    plane.restart().await.unwrap();
    read(&client).await.unwrap();
}

#[tokio::test]
async fn an_upgrade_gets_a_connection_of_its_own() {
    let client = client_of(&ControlPlane::shared().await.unwrap().access()).await;
    let version = Api::<Namespace>::all(client.clone())
        .list(&ListParams::default())
        .await
        .unwrap()
        .metadata
        .resource_version
        .unwrap();
    let request = http::Request::get(format!(
        "/api/v1/namespaces?watch=true&fieldSelector=metadata.name%3Dupgraded&resourceVersion={version}"
    ))
    .header("connection", "Upgrade")
    .header("upgrade", "websocket")
    .header("origin", "https://localhost")
    .header("sec-websocket-version", "13")
    .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
    let reply = client.send(request.body(Vec::new().into()).unwrap()).await.unwrap();
    assert_eq!(reply.status(), 101);
    let mut socket = hyper_util::rt::TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    ControlPlane::shared().await.unwrap().create_namespace("upgraded").await.unwrap();
    let mut frame = [0; 24];
    socket.read_exact(&mut frame).await.unwrap();
    assert!(String::from_utf8_lossy(&frame).contains(r#"{"type":"ADDED""#), "{frame:?}");
}

#[tokio::test]
async fn a_refusal_keeps_its_code_its_reason_and_its_delay() {
    let (proxy, client) = proxied().await;
    let status = |seconds| {
        json!({"kind": "Status", "code": 429, "reason": "Busy", "details": {"retryAfterSeconds": seconds}})
            .to_string()
    };
    for (code, header, body, reason, seconds) in [
        (
            429,
            Some("7"),
            "Too many requests, please try again later.".to_owned(),
            Some("TooManyRequests"),
            Some(7),
        ),
        (
            503,
            Some("600"),
            r#"{"message": "from a gateway"}"#.to_owned(),
            Some("ServiceUnavailable"),
            Some(600),
        ),
        (429, Some("7"), status(0), Some("Busy"), Some(7)),
        (429, None, status(3), Some("Busy"), Some(3)),
        (502, None, "<html>".to_owned(), None, None),
    ] {
        let headers = header.map(|value| ("Retry-After".into(), value.into())).into_iter().collect();
        proxy.inject(Rule::new(Fault::Reply { status: code, headers, body }));
        let error = Error::from(read(&client).await.unwrap_err());
        assert_eq!((error.http_status(), error.status_reason()), (Some(code), reason));
        assert_eq!(error.recovery(), Recovery::Retry { after: seconds.map(Duration::from_secs) });
    }
    let missing = Error::from(Api::<Namespace>::all(client).get("absent").await.unwrap_err());
    assert_eq!((missing.http_status(), missing.status_reason()), (Some(404), Some("NotFound")));
}

#[tokio::test]
async fn a_429_from_priority_and_fairness_has_its_delay() {
    let plane = ControlPlane::shared().await.unwrap();
    let limited = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let everything = json!({"verbs": ["*"], "nonResourceURLs": ["*"]});
    let rule = json!({"subjects": [{"kind": "User", "user": {"name": "throttled"}}], "nonResourceRules": [everything]});
    for (kind, spec) in [
        ("PriorityLevelConfiguration", json!({"type": "Limited", "limited": limited})),
        (
            "FlowSchema",
            json!({"priorityLevelConfiguration": {"name": "throttled"}, "matchingPrecedence": 2, "rules": [rule]}),
        ),
    ] {
        let object = json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": kind, "metadata": {"name": "throttled"}, "spec": spec});
        plane.apply(&object.to_string()).await.unwrap();
    }
    let kubeconfig = format!("{}    as: throttled\n", plane.access().kubeconfig());
    let client = KubeconfigLoader::untrusted().load(kubeconfig).unwrap().client().await.unwrap();
    let throttled = async || {
        // It is large, so the requests overlap.
        let schema =
            || client.request_text(http::Request::get("/openapi/v3/api/v1").body(Vec::new()).unwrap());
        let burst = futures::stream::iter(0..8).map(|_| schema()).buffer_unordered(8);
        let replies: Vec<_> = burst.collect().await;
        replies
            .into_iter()
            .filter_map(Result::err)
            .map(Error::from)
            .find(|error| error.http_status() == Some(429))
    };
    let error = eventually("a request to be throttled", throttled).await.unwrap();
    assert!(matches!(error.recovery(), Recovery::Retry { after: Some(_) }), "{error}");
}
