//! The manager's steps on a real API server.

use kkp_core::Outcome;
use kkp_testkit::{Fault, Request, Rule, Verb};
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::fixture::{Shard, verbs};

#[tokio::test]
async fn an_edit_between_the_read_and_either_write_is_kept() {
    let shard = Shard::new("racing").await;
    for (name, writes_before) in [("at-secret", 1), ("at-patch", 2)] {
        let cluster =
            shard.add(name, "alibaba", json!({"accessKeyID": "id", "accessKeySecret": "old"})).await;
        let trap =
            shard.proxy.inject(Rule::new(Fault::Hang).matching(Request::is_write).after(writes_before));
        let edit = async {
            trap.hit().await.unwrap();
            shard.set_inline(name, "alibaba", json!({"accessKeySecret": "new"})).await;
            trap.release();
        };
        tokio::join!(shard.manager.migrate(&cluster), edit).0.unwrap();
        assert_eq!(
            shard.data("racing", &format!("credential-alibaba-{name}")).await,
            json!({"accessKeyId": "id", "accessKeySecret": "new"})
        );
    }

    // A stale Cluster does not bring its old value back.
    let stale = shard.set_inline("at-patch", "alibaba", json!({"accessKeySecret": "stale"})).await;
    shard
        .manager
        .migrate(&shard.set_inline("at-patch", "alibaba", json!({"accessKeySecret": "newest"})).await)
        .await
        .unwrap();
    assert_eq!(shard.manager.migrate(&stale).await.unwrap().report.writes().count(), 0);
    assert_eq!(shard.data("racing", "credential-alibaba-at-patch").await["accessKeySecret"], "newest");
}

#[tokio::test]
async fn a_failure_at_each_write_loses_nothing() {
    let (shard, token) = (Shard::new("failing").await, json!({"token": "t"}));
    let steps = async |name: &str| {
        let migrated = shard.manager.migrate(&shard.clusters.get(name).await.unwrap()).await?;
        shard.manager.mirror(&migrated.cluster).await
    };
    for (number, (index, fault)) in (0..4)
        .flat_map(|index| [Fault::status(500), Fault::LoseReply].map(|fault| (index, fault)))
        .enumerate()
    {
        let (name, secret) = (format!("fails-{number}"), format!("credential-hetzner-fails-{number}"));
        let cluster = shard.add(&name, "hetzner", token.clone()).await;
        shard.proxy.inject(Rule::new(fault.clone()).matching(Request::is_write).after(index));
        steps(&name).await.unwrap_err();
        assert!(
            shard.cloud(&name).await["hetzner"] == token || shard.data("failing", &secret).await == token
        );
        assert!(steps(&name).await.unwrap().is_done());
        shard.mirrored(&name, &token).await;

        shard.clusters.delete(&name, &DeleteParams::default()).await.unwrap();
        shard.proxy.inject(Rule::new(fault).matching(Request::is_write).after(index % 3));
        shard.manager.clean_up(&cluster).await.unwrap_err();
        assert!(shard.manager.clean_up(&cluster).await.unwrap().is_done());
        assert!(
            shard.data("failing", &secret).await.is_null()
                && shard.clusters.get_opt(&name).await.unwrap().is_none()
        );
    }
}

#[tokio::test]
async fn a_partial_update_is_laid_over_a_shared_secret_without_touching_it() {
    let (shard, shared) =
        (Shard::new("partial").await, json!({"accessKeyId": "id", "accessKeySecret": "old", "note": "kept"}));
    shard.put("partial", "team", shared.clone()).await;
    let reference = json!({"namespace": "partial", "name": "team", "key": "ignored", "uid": "ignored"});
    shard
        .manager
        .migrate(
            &shard
                .add(
                    "partial",
                    "alibaba",
                    json!({"credentialsReference": reference, "accessKeySecret": "new"}),
                )
                .await,
        )
        .await
        .unwrap();
    assert_eq!(
        shard.data("partial", "credential-alibaba-partial").await,
        json!({"accessKeyId": "id", "accessKeySecret": "new", "note": "kept"})
    );
    assert_eq!(
        (shard.data("partial", "team").await, &shard.cloud("partial").await["alibaba"]),
        (shared, &shard.reference("credential-alibaba-partial"))
    );

    // Applying the same manifest again writes no Secret.
    shard.proxy.take_requests();
    shard
        .manager
        .migrate(&shard.set_inline("partial", "alibaba", json!({"accessKeySecret": "new"})).await)
        .await
        .unwrap();
    assert_eq!(verbs(&shard.proxy.requests().writes()), [Verb::Patch]);
}

#[tokio::test]
async fn openstack_logins_replace_one_another_and_old_keys_are_renamed() {
    let shard = Shard::new("logins").await;
    shard
        .put(
            "logins",
            "old",
            json!({"token": "t", "domain": "d", "project": "", "tenant": "p", "tenantID": "i"}),
        )
        .await;
    let mut block = shard.reference("old");
    for key in ["network", "securityGroups", "floatingIPPool", "routerID", "subnetID"] {
        block[key] = "".into();
    }
    shard.add("logins", "openstack", block).await;
    let after = async |inline: Value| {
        shard.manager.migrate(&shard.set_inline("logins", "openstack", inline).await).await?;
        let mut data = shard.data("logins", "credential-openstack-logins").await;
        assert_eq!(data.as_object().unwrap().len(), 8);
        data.as_object_mut().unwrap().retain(|_, value| *value != "");
        kkp_core::Result::<_>::Ok(data)
    };
    assert_eq!(
        after(json!({})).await.unwrap(),
        json!({"token": "t", "domain": "d", "project": "p", "projectID": "i"})
    );
    assert_eq!(after(json!({"project": "q"})).await.unwrap()["token"], "t");
    after(json!({"token": "t"})).await.unwrap();
    assert!(
        shard.cloud("logins").await["openstack"]["token"].is_null(),
        "a leftover token that is stored is cleared"
    );
    assert!(after(json!({"username": "u"})).await.unwrap_err().to_string().contains("one complete login"));
    assert_eq!(
        after(json!({"password": "w"})).await.unwrap(),
        json!({"username": "u", "password": "w", "domain": "d", "project": "q", "projectID": "i"})
    );
    assert!(after(json!({"useToken": true})).await.is_err());
}

#[tokio::test]
async fn the_last_applied_annotation_is_scrubbed_also_after_kkp_migrated() {
    let (shard, key) = (Shard::new("applied").await, "kubectl.kubernetes.io/last-applied-configuration");
    shard.put("applied", "by-kkp", json!({"token": "MARKER"})).await;
    let manifest =
        |block: Value| json!({"kind": "Cluster", "spec": {"cloud": {"dc": "dc", "hetzner": block}}});
    for (name, block) in [("inline", json!({"token": "MARKER"})), ("migrated", shard.reference("by-kkp"))] {
        shard.add(name, "hetzner", block).await;
        let applied = manifest(json!({"token": "MARKER", "network": "n"})).to_string();
        let cluster = shard
            .manager
            .migrate(&shard.patch(name, json!({"metadata": {"annotations": {key: applied}}})).await)
            .await
            .unwrap()
            .cluster;
        assert!(!json!(cluster).to_string().contains("MARKER"));
        assert_eq!(
            serde_json::from_str::<Value>(&cluster.annotations()[key]).unwrap(),
            manifest(json!({"network": "n"}))
        );
    }
}

#[tokio::test]
async fn a_secret_in_use_is_kept_and_later_listed_as_an_orphan() {
    let (shard, secret) = (Shard::new("sharing").await, "credential-hetzner-owner");
    let owner = shard
        .manager
        .migrate(&shard.add("owner", "hetzner", json!({"token": "t"})).await)
        .await
        .unwrap()
        .cluster;
    shard.add("borrower", "hetzner", shard.reference(secret)).await;
    shard.put("sharing", "unrelated", json!({})).await;
    assert!(shard.manager.clean_up(&owner).await.unwrap_err().to_string().contains("not being deleted"));
    shard.clusters.delete("owner", &DeleteParams::default()).await.unwrap();
    let report = shard.manager.clean_up(&owner).await.unwrap().done().unwrap().report;
    assert!(matches!(report.outcome("Secret", secret), Some(Outcome::Skipped(_))));
    assert!(shard.manager.orphans().await.unwrap().is_empty());
    shard.clusters.delete("borrower", &DeleteParams::default()).await.unwrap();
    assert_eq!(
        json!(shard.manager.orphans().await.unwrap()),
        json!([{"namespace": "sharing", "name": secret}])
    );
}

#[tokio::test]
async fn partial_credentials_wait_for_the_secret_that_has_the_rest() {
    let shard = Shard::new("early").await;
    let mut block = shard.reference("late");
    block["accessKeyID"] = "id".into();
    shard.manager.migrate(&shard.add("early", "alibaba", block.clone()).await).await.unwrap_err();
    assert_eq!(shard.cloud("early").await["alibaba"], block);
    shard.put("early", "late", json!({"accessKeySecret": "s"})).await;
    shard.manager.migrate(&shard.clusters.get("early").await.unwrap()).await.unwrap();
    assert_eq!(
        shard.data("early", "credential-alibaba-early").await,
        json!({"accessKeyId": "id", "accessKeySecret": "s"})
    );
}

#[tokio::test]
async fn complete_credentials_restore_a_deleted_secret() {
    let (shard, secret) = (Shard::new("restores").await, "credential-openstack-restored");
    let mut block = shard.reference(secret);
    for key in [
        "network",
        "securityGroups",
        "floatingIPPool",
        "routerID",
        "subnetID",
        "username",
        "password",
        "domain",
        "project",
    ] {
        block[key] = key.into();
    }
    shard.manager.migrate(&shard.add("restored", "openstack", block).await).await.unwrap();
    assert_eq!(shard.data("restores", secret).await["password"], "password");
}
