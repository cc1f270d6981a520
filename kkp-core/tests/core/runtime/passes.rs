//! When passes run, and what is said about them.

use std::time::Duration;

use futures::channel::mpsc;
use k8s_openapi::api::core::v1::ConfigMap;
use kkp_testkit::{ControlPlane, Fault, Rule, Verb, eventually};
use kube::api::{DeleteParams, PostParams};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
use kube::{Api, Resource};
use serde_json::json;

use super::fixture::Shop;

#[tokio::test]
async fn each_outcome_shows_in_events_and_metrics_and_a_malformed_object_stops_no_other() {
    let mut shop = Shop::new("outcomes").await;
    shop.put("o-malformed", "MARKER").await;
    for (name, then) in
        [("o-repeats", "Repeat"), ("o-waits", "Wait"), ("o-warns", "Warn"), ("o-fails", "Fail")]
    {
        shop.put(name, then).await;
    }
    shop.start().await;
    shop.reaches("o-repeats", 3).await;
    shop.reaches("o-waits", 3).await;
    for (name, expected) in [
        ("o-waits", "Normal Waiting: waiting for the paint to dry"),
        ("o-warns", "Warning Rusty: it is rusty"),
        ("o-fails", "Warning ReconcilingError: it is broken"),
        ("o-malformed", "Warning ReconcilingError: the object is malformed"),
    ] {
        assert!(!shop.plane.event(name, expected).await.unwrap().contains("MARKER"));
        assert_eq!(shop.plane.events(name).await.unwrap().len(), 1, "{name}");
    }
    for (state, count) in [("known", 5), ("waiting", 1), ("failing", 2)] {
        shop.shows(&format!(r#"kkp_objects{{controller="shop",state="{state}"}} {count}"#)).await;
    }
    shop.shows(r#"kkp_reconcile_warnings_total{controller="shop",reason="Rusty"} 1"#).await;
}

#[tokio::test]
async fn an_idle_controller_has_metrics() {
    let mut shop = Shop::new("idle").await;
    shop.start().await;
    for metric in [
        r#"kkp_leader{lease=""} 1"#,
        r#"kkp_objects{controller="shop",state="queued"} 0"#,
        r#"kkp_reconciles_total{controller="shop",outcome="error"} 0"#,
        r#"kkp_watch_last_contact_seconds{controller="shop",watch="idle/widgets"}"#,
    ] {
        assert!(shop.metrics().contains(metric), "{metric} in {}", shop.metrics());
    }
}

#[tokio::test]
async fn a_status_write_brings_no_further_pass() {
    let mut shop = Shop::new("status").await;
    shop.start().await;
    shop.put("written", "WriteStatus").await;
    let status = eventually("the status", async || shop.widgets.get("written").await.ok()?.status).await;
    assert_eq!(status.unwrap(), json!({"seen": true}));
    shop.put("witness", "Repeat").await;
    shop.reaches("witness", 2).await;
    assert_eq!(shop.count("written"), 1);
}

#[tokio::test]
async fn owned_objects_another_cluster_and_a_stream_each_bring_a_pass() {
    let mut shop = Shop::new("wakeups").await;
    let elsewhere = ControlPlane::start().await.unwrap();
    let here = Api::<ConfigMap>::namespaced(shop.plane.client().unwrap(), "wakeups");
    let there = Api::<ConfigMap>::namespaced(elsewhere.client().unwrap(), "default");
    let target = || ObjectRef::new("woken").within("wakeups");
    let (wake, wakeups) = mpsc::unbounded();
    let controller = shop
        .controller()
        .owns(here.clone(), Config::default())
        .watches(there.clone(), Config::default(), move |_| [target()])
        .with_wakeups(wakeups);
    shop.run(controller).await;
    shop.put("woken", "Rest").await;
    shop.reaches("woken", 1).await;

    let mut map = ConfigMap::default();
    map.metadata.name = Some("part".into());
    there.create(&PostParams::default(), &map).await.unwrap();
    shop.reaches("woken", 2).await;
    let owner = shop.widgets.get("woken").await.unwrap().controller_owner_ref(&());
    map.metadata.owner_references = Some(Vec::from_iter(owner));
    here.create(&PostParams::default(), &map).await.unwrap();
    shop.reaches("woken", 3).await;
    here.delete("part", &DeleteParams::default()).await.unwrap();
    shop.reaches("woken", 4).await;
    wake.unbounded_send(target()).unwrap();
    shop.reaches("woken", 5).await;
}

#[tokio::test]
async fn back_off_ends_with_a_new_spec_or_a_new_object() {
    let mut shop = Shop::new("backoff").await;
    shop.options = shop.options.clone().with_backoff(Duration::from_millis(100), Duration::MAX);
    let (wake, wakeups) = mpsc::unbounded();
    shop.run(shop.controller().with_wakeups(wakeups)).await;
    shop.put("stubborn", "Fail").await;
    for is_made_anew in [false, true] {
        // After 14 failures in a row, the next retry is over ten minutes away.
        for _ in 0..14 {
            let passes = shop.count("stubborn");
            wake.unbounded_send(ObjectRef::new("stubborn").within("backoff")).unwrap();
            shop.reaches("stubborn", passes + 1).await;
        }
        if is_made_anew {
            shop.widgets.delete("stubborn", &DeleteParams::default()).await.unwrap();
        }
        let passes = shop.count("stubborn");
        shop.put_spec("stubborn", json!({"then": "Fail", "domain": "changed"})).await;
        shop.reaches("stubborn", passes + 3).await;
    }
}

#[tokio::test]
async fn looking_up_a_failure_domain_holds_no_worker() {
    let mut shop = Shop::new("lookups").await;
    shop.options = shop.options.clone().with_workers(1);
    shop.start().await;
    shop.put_spec("slow", json!({"then": "Rest", "domain": "unknowable"})).await;
    shop.reaches("look up", 1).await;
    shop.put("quick", "Rest").await;
    shop.reaches("quick", 1).await;
    assert_eq!(shop.count("slow"), 0);
}

#[tokio::test]
async fn a_throttling_server_gets_one_event_and_not_one_for_each_object() {
    let mut shop = Shop::new("throttled").await;
    shop.start().await;
    let throttle = Rule::new(Fault::status(429)).matching(kkp_testkit::Request::is_write);
    shop.proxy.inject(throttle.times(usize::MAX));
    for number in 0..20 {
        shop.put(&format!("throttled-{number}"), "WriteStatus").await;
    }
    shop.reaches("throttled-19", 2).await;
    assert_eq!(shop.proxy.requests().count(Verb::Create), 1);
}

#[tokio::test]
async fn a_warning_in_the_log_names_its_object() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_env_filter("warn").with_ansi(false).with_writer(log.reopen().unwrap());
    // With a single subscriber, tracing lets another test's thread decide that nobody listens.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    let mut shop = Shop::new("logs").await;
    shop.start().await;
    shop.put("loud", "Fail").await;
    let find = async || {
        let text = std::fs::read_to_string(&log).unwrap();
        text.lines().find(|line| line.contains("it is broken")).map(String::from)
    };
    assert!(eventually("the warning", find).await.unwrap().contains("object=logs/loud"));
}
