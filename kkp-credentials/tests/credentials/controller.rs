//! The credentials controller on a real API server.

use k8s_openapi::api::events::v1::Event;
use kkp_core::cluster::CloudSpec;
use kkp_credentials::{Cluster, FINALIZER, MIRROR_NAME};
use kkp_testkit::{Fault, Request, Rule, Verb, conformance_dir, eventually};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::fixture::{Shard, verbs};

#[tokio::test]
async fn four_writes_then_none_and_watches_repair_the_mirror() {
    let shard = Shard::new("quiet").await;
    // Adding takes two writes. Beside a running controller, the second could make its patch conflict.
    shard.add("quiet", "hetzner", json!({"token": " a\r\n", "network": "n"})).await;
    let running = shard.start().await;
    shard.mirrored("quiet", &json!({"token": " a\r\n"})).await;
    let seen = shard.proxy.take_requests();
    assert_eq!(verbs(&seen.writes()), [Verb::Patch, Verb::Create, Verb::Patch, Verb::Create]);
    for list in seen.iter().filter(|request| {
        matches!(request.verb, Verb::List | Verb::Watch) && request.path.ends_with("secrets")
    }) {
        assert!(
            list.path.contains("/namespaces/quiet/")
                || list.query.contains("metadata.name%3Dcloud-credentials"),
            "{list:?}"
        );
    }

    drop(running);
    let _running = shard.start().await;
    let rotated = json!({"token": "b", "extra": "kept"});
    shard.put("quiet", "credential-hetzner-quiet", rotated.clone()).await;
    shard.mirrored("quiet", &rotated).await;
    assert_eq!(shard.proxy.take_requests().writes().len(), 1, "the restart itself costs none");
    shard.put("cluster-quiet", MIRROR_NAME, json!({"token": "edited", "more": "x"})).await;
    shard.mirrored("quiet", &rotated).await;
    shard.secrets("cluster-quiet").delete(MIRROR_NAME, &DeleteParams::default()).await.unwrap();
    shard.mirrored("quiet", &rotated).await;
}

#[tokio::test]
async fn a_write_by_kkp_in_between_costs_one_refused_patch() {
    let (shard, token) = (Shard::new("crossed").await, json!({"token": "t"}));
    shard.add("crossed", "hetzner", token.clone()).await;
    let trap = shard.proxy.inject(Rule::new(Fault::Hang).matching(Request::is_write));
    let _running = shard.start().await;
    trap.hit().await.unwrap();
    shard.patch("crossed", json!({"metadata": {"finalizers": ["example.com/kkp"]}})).await;
    trap.release();
    shard.mirrored("crossed", &token).await;
    assert_eq!(
        verbs(&shard.proxy.requests().writes()),
        [Verb::Patch, Verb::Patch, Verb::Create, Verb::Patch, Verb::Create]
    );
    assert_eq!(shard.clusters.get("crossed").await.unwrap().finalizers(), ["example.com/kkp", FINALIZER]);
}

#[tokio::test]
async fn two_controllers_settle_on_the_last_edit() {
    let shard = Shard::new("twice").await;
    let _running = (shard.start().await, shard.start().await);
    shard.add("twice", "alibaba", json!({"accessKeyID": "id", "accessKeySecret": "0"})).await;
    for edit in 1..=20 {
        shard.set_inline("twice", "alibaba", json!({"accessKeySecret": edit.to_string()})).await;
    }
    let expected = json!({"accessKeyId": "id", "accessKeySecret": "20"});
    eventually("the scrub", async || {
        (shard.cloud("twice").await["alibaba"] == shard.reference("credential-alibaba-twice")).then_some(())
    })
    .await
    .unwrap();
    assert_eq!(shard.data("twice", "credential-alibaba-twice").await, expected);
    shard.mirrored("twice", &expected).await;
    // They have settled once another Cluster goes through without a write to this one.
    for attempt in 0.. {
        shard.proxy.take_requests();
        shard.add(&format!("later-{attempt}"), "hetzner", json!({"token": "t"})).await;
        shard.mirrored(&format!("later-{attempt}"), &json!({"token": "t"})).await;
        if shard
            .proxy
            .requests()
            .writes()
            .iter()
            .all(|write| !write.path.ends_with("twice") && !write.path.contains("cluster-twice"))
        {
            break;
        }
        assert!(attempt < 5, "the controllers keep writing");
    }
}

#[tokio::test]
async fn kubectl_apply_leaves_no_credential_in_the_cluster() {
    let shard = Shard::new("kubectl").await;
    let _running = shard.start().await;
    for token in ["MARKER-1", "MARKER-2"] {
        let cloud = CloudSpec::new("dc", "hetzner", json!({"token": token, "network": "n"}));
        let mut cluster = Cluster::new("by-kubectl", "1.34.3", cloud);
        shard.label(&mut cluster);
        shard.plane.kubectl(&["apply", "--filename=-"], json!(cluster).to_string()).await.unwrap();
        let is_clean = |cluster: &Cluster| !json!(cluster).to_string().contains("MARKER");
        let stored =
            eventually("the scrub", async || shard.clusters.get("by-kubectl").await.ok().filter(is_clean));
        let applied =
            &stored.await.unwrap().annotations()["kubectl.kubernetes.io/last-applied-configuration"].clone();
        assert!(applied.contains(r#""hetzner":{"network":"n"}"#), "{applied}");
        assert_eq!(shard.data("kubectl", "credential-hetzner-by-kubectl").await, json!({"token": token}));
    }
}

#[tokio::test]
async fn a_deleted_cluster_goes_with_its_secrets_after_the_other_finalizers() {
    let shard = Shard::new("deletes").await;
    let (_running, token) = (shard.start().await, json!({"token": "t"}));
    shard.add("doomed", "hetzner", token.clone()).await;
    shard.mirrored("doomed", &token).await;
    shard.patch("doomed", json!({"metadata": {"finalizers": [FINALIZER, "example.com/other"]}})).await;
    shard.clusters.delete("doomed", &DeleteParams::default()).await.unwrap();
    shard.add("witness", "hetzner", token.clone()).await;
    shard.mirrored("witness", &token).await;
    assert_eq!(shard.data("deletes", "credential-hetzner-doomed").await, token);

    shard.patch("doomed", json!({"metadata": {"finalizers": [FINALIZER]}})).await;
    eventually("the Cluster to go", async || {
        shard.clusters.get_opt("doomed").await.unwrap().is_none().then_some(())
    })
    .await
    .unwrap();
    assert!(
        shard.data("deletes", "credential-hetzner-doomed").await.is_null()
            && shard.data("cluster-doomed", MIRROR_NAME).await.is_null()
    );
}

#[tokio::test]
async fn malformed_and_skipped_clusters_hold_up_no_other() {
    let shard = Shard::new("faulty").await;
    shard.add("several", "hetzner", json!({"token": "MARKER"})).await;
    shard.set_inline("several", "digitalocean", json!({"token": "MARKER"})).await;
    shard.add("dangling", "hetzner", shard.reference("absent")).await;
    shard
        .add(
            "greedy",
            "hetzner",
            json!({"credentialsReference": {"namespace": "kube-system", "name": "admin"}}),
        )
        .await;
    let mut expected = vec![
        ("several", "several provider blocks"),
        ("dangling", "faulty/absent does not exist"),
        ("greedy", "outside the allowed"),
    ];
    // The real CRD refuses a wrong type itself.
    if conformance_dir().is_none() {
        shard.add("mistyped", "hetzner", json!({"token": ["MARKER"]})).await;
        expected.push(("mistyped", "spec.cloud.hetzner.token must be a string"));
    }
    shard.add("paused", "hetzner", json!({"token": "t"})).await;
    let paused = shard.patch("paused", json!({"spec": {"pause": true}})).await;

    let _running = shard.start().await;
    shard.add("sound", "hetzner", json!({"token": "t"})).await;
    shard.mirrored("sound", &json!({"token": "t"})).await;
    let events = Api::<Event>::namespaced(shard.plane.client().unwrap(), "default");
    for (name, cause) in expected {
        let about = ListParams::default().fields(&format!("regarding.name={name}"));
        let event = eventually(name, async || events.list(&about).await.unwrap().items.pop()).await.unwrap();
        let note = event.note.unwrap();
        assert!(
            note.contains(cause) && !note.contains("MARKER") && event.type_.unwrap() == "Warning",
            "{note}"
        );
    }
    assert_eq!(shard.clusters.get("paused").await.unwrap(), paused);
    shard.put("faulty", "absent", json!({"token": "late"})).await;
    shard.mirrored("dangling", &json!({"token": "late"})).await;
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn every_sample_gives_its_secret_mirror_and_cluster() {
    let read = |name: &str| {
        serde_json::from_slice::<Value>(
            &std::fs::read(conformance_dir().unwrap().join("samples/credentials").join(name)).unwrap(),
        )
        .unwrap()
    };
    let (shard, cases) = (Shard::new("kubermatic").await, read("providers.json"));
    let _running = shard.start().await;
    assert_eq!(cases.as_array().unwrap().len(), 22);
    for case in cases.as_array().unwrap() {
        let (mut cluster, name) = (read("cluster.json"), format!("c-{}", case["name"].as_str().unwrap()));
        (cluster["spec"]["cloud"], cluster["metadata"]["name"]) = (case["cloud"].clone(), json!(name));
        shard.add_cluster(serde_json::from_value::<Cluster>(cluster).unwrap()).await;
        let mut expected = case["cloud"].clone();
        for path in case["cleared"].as_array().unwrap() {
            let (parent, key) = path.as_str().unwrap().rsplit_once('.').unwrap();
            expected
                .pointer_mut(&format!("/{}", parent.replace('.', "/")))
                .unwrap()
                .as_object_mut()
                .unwrap()
                .remove(key);
        }
        if let Some(secret) = case["secretName"].as_str() {
            shard.mirrored(&name, &case["secretData"]).await;
            assert_eq!(shard.data("kubermatic", secret).await, case["secretData"]);
            assert_eq!(
                json!(shard.secrets("kubermatic").get(secret).await.unwrap().labels()),
                json!({"project-id": "sample-project"})
            );
            expected[case["cloud"]["providerName"].as_str().unwrap()]["credentialsReference"] =
                json!({"namespace": "kubermatic", "name": secret});
        }
        eventually("the finalizer", async || {
            (shard.clusters.get(&name).await.unwrap().finalizers() == [FINALIZER]).then_some(())
        })
        .await
        .unwrap();
        assert_eq!(shard.cloud(&name).await, expected);
    }
}
