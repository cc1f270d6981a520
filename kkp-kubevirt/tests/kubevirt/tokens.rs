//! Token kubeconfigs.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kkp_core::secrecy::ExposeSecret;
use kkp_kubevirt::{ErrorKind, InfraClient, KubeconfigLoader, TokenKubeconfig, TokenLifetime};
use kkp_testkit::{ControlPlane, Fault, Request, Rule, Verb, eventually};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::fixture::{FIRST_RBAC, Fixture, limited_kubeconfig, signs_in, until_refused};

async fn apply(kind: &str, name: &str, mut content: Value) {
    content["apiVersion"] = "v1".into();
    content["kind"] = kind.into();
    content["metadata"]["name"] = name.into();
    content["metadata"]["namespace"] = "default".into();
    ControlPlane::shared().await.unwrap().apply(&content.to_string()).await.unwrap();
}

async fn issue(account: &str, lifetime: TokenLifetime) -> kkp_core::Result<TokenKubeconfig> {
    let admin = ControlPlane::shared().await.unwrap().certificate_kubeconfig().unwrap();
    InfraClient::new(KubeconfigLoader::untrusted().load(admin)?)
        .await?
        .token_kubeconfig("default", account, lifetime)
        .await
}

/// Who kubectl is with this kubeconfig.
async fn user_of(kubeconfig: &TokenKubeconfig) -> String {
    let (plane, file) = (ControlPlane::shared().await.unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, kubeconfig.yaml.expose_secret()).unwrap();
    let path = file.path().to_str().unwrap();
    let args = ["auth", "whoami", "--output=jsonpath={.status.userInfo.username}", "--kubeconfig", path];
    // Any download of kubectl happens here, outside the wait.
    plane.kubectl(&["version"], "").await.unwrap();
    eventually("the token to work", async || plane.kubectl(&args, "").await.ok()).await.unwrap()
}

#[tokio::test]
async fn permanent_and_expiring_tokens_authenticate() {
    apply("ServiceAccount", "robot", json!({})).await;
    let permanent = issue("robot", TokenLifetime::Permanent).await.unwrap();
    assert_eq!(user_of(&permanent).await, "system:serviceaccount:default:robot");
    assert!(
        permanent.expires_at.is_none() && !format!("{permanent:?}").contains(permanent.token.expose_secret())
    );

    let expiring = issue("robot", TokenLifetime::Expiring(Duration::from_secs(3600))).await.unwrap();
    assert_eq!(user_of(&expiring).await, "system:serviceaccount:default:robot");
    assert!(
        (3000..=3600).contains(&(expiring.expires_at.unwrap().0.as_second() - Timestamp::now().as_second()))
    );

    assert_eq!(
        issue("robot", TokenLifetime::Expiring(Duration::from_secs(5))).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(issue("nobody", TokenLifetime::Permanent).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(issue("../x", TokenLifetime::Permanent).await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_listed_secret_is_used_as_it_is_but_only_if_it_is_the_token() {
    apply("ServiceAccount", "old", json!({"secrets": [{"name": "old-token-x"}]})).await;
    let metadata = json!({"annotations": {"kubernetes.io/service-account.name": "old"}});
    // A token that happens to be valid base64.
    let secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token", "stringData": {"token": "YWJj"}});
    apply("Secret", "old-token-x", secret).await;
    assert_eq!(issue("old", TokenLifetime::Permanent).await.unwrap().token.expose_secret(), "YWJj");

    apply("Secret", "pull", json!({"stringData": {"token": "unrelated"}})).await;
    apply("ServiceAccount", "puller", json!({"secrets": [{"name": "pull"}]})).await;
    assert_eq!(
        user_of(&issue("puller", TokenLifetime::Permanent).await.unwrap()).await,
        "system:serviceaccount:default:puller"
    );

    apply("ServiceAccount", "pull", json!({})).await;
    assert!(
        issue("pull", TokenLifetime::Permanent)
            .await
            .unwrap_err()
            .to_string()
            .contains("Secret default/pull is not a token")
    );
}

#[tokio::test]
async fn a_deleted_token_stays_dead_when_another_is_asked_for() {
    apply("ServiceAccount", "leaky", json!({})).await;
    let metadata = json!({"annotations": {"kubernetes.io/service-account.name": "leaky"}});
    apply("Secret", "leaky", json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}))
        .await;
    let leaked = issue("leaky", TokenLifetime::Permanent).await.unwrap();
    let plane = ControlPlane::shared().await.unwrap();
    plane.kubectl(&["delete", "secret", "leaky", "--namespace=default"], "").await.unwrap();

    let fresh = issue("leaky", TokenLifetime::Permanent).await.unwrap();
    assert_eq!(user_of(&fresh).await, "system:serviceaccount:default:leaky");
    until_refused(leaked.token.expose_secret()).await;
    let again = issue("leaky", TokenLifetime::Permanent).await.unwrap();
    assert_eq!(again.token.expose_secret(), fresh.token.expose_secret());
}

#[tokio::test]
async fn a_token_that_kubernetes_has_invalidated_is_skipped() {
    apply("ServiceAccount", "veteran", json!({"secrets": [{"name": "veteran-token-x"}]})).await;
    let metadata = json!({
        "annotations": {"kubernetes.io/service-account.name": "veteran"},
        "labels": {"kubernetes.io/legacy-token-invalid-since": "2025-01-01"},
    });
    apply(
        "Secret",
        "veteran-token-x",
        json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}),
    )
    .await;
    let kubeconfig = issue("veteran", TokenLifetime::Permanent).await.unwrap();
    assert_eq!(user_of(&kubeconfig).await, "system:serviceaccount:default:veteran");
}

#[tokio::test]
async fn a_deleted_csi_token_is_replaced_and_stays_dead() {
    let f = Fixture::new("revoked").await;
    f.reconcile().await;
    let leaked = f.csi_token().await;
    f.api("Secret").delete("kubevirt-csi", &DeleteParams::default()).await.unwrap();
    f.reconcile().await;
    assert!(signs_in(&f.csi_token().await).await);
    until_refused(&leaked).await;
    let account = f.api("ServiceAccount").get("kubevirt-csi").await.unwrap();
    assert_eq!(
        account.data["secrets"][0]["name"],
        f.token_secrets().await[0],
        "KKP takes the first that is listed"
    );
}

#[tokio::test]
async fn the_first_releases_rights_finish_a_first_token_and_revive_no_deleted_one() {
    let f = Fixture::new("old-rights").await;
    let (proxy, kubeconfig) = limited_kubeconfig(FIRST_RBAC, "old-rights", None).await;
    f.use_kubeconfig(&kubeconfig).await;
    let creates_secret =
        |request: &Request| request.verb == Verb::Create && request.path.ends_with("/secrets");
    let cut_short = proxy.inject(Rule::new(Fault::status(503)).matching(creates_secret));
    eventually("a pass to finish", async || f.try_reconcile().await.ok()).await.unwrap();
    assert_eq!(cut_short.hits(), 1);
    assert!(signs_in(&f.csi_token().await).await);

    f.api("Secret").delete("kubevirt-csi", &DeleteParams::default()).await.unwrap();
    let refusal = f.try_reconcile().await.unwrap_err();
    assert!(refusal.to_string().contains("Delete the ServiceAccount"), "{refusal}");
    assert_eq!(f.token_secrets().await, [""; 0]);
    f.api("ServiceAccount").delete("kubevirt-csi", &DeleteParams::default()).await.unwrap();
    f.reconcile().await;
    assert!(signs_in(&f.csi_token().await).await);
}

#[tokio::test]
async fn a_gateway_that_refuses_the_token_is_named_and_can_be_bypassed() {
    let mut f = Fixture::new("gateway").await;
    let has_account_token =
        |request: &Request| request.header("authorization").is_some_and(|value| value.contains('.'));
    f.infra_proxy.inject(Rule::new(Fault::status(401)).matching(has_account_token).times(usize::MAX));
    let warnings = f.try_pass().await.unwrap().warnings;
    assert!(warnings[0].message.contains("does not sign in at https://127.0.0.1"), "{warnings:?}");

    let direct = ControlPlane::shared().await.unwrap().certificate_kubeconfig().unwrap();
    let direct = KubeconfigLoader::untrusted().load(direct).unwrap();
    let server = direct.server().to_owned();
    f.provider = f.provider.with_csi_server(move |_| Some(direct.clone()));
    assert_eq!(f.try_pass().await.unwrap().warnings, []);
    let published = f.csi_kubeconfig().await.unwrap();
    assert!(published.contains(&server) && !published.contains("client-key"));
}

#[tokio::test]
async fn no_token_is_made_on_request() {
    let mut f = Fixture::new("no-token").await;
    f.provider = f.provider.with_csi_token(false);
    f.reconcile().await;
    assert!(f.token_secrets().await.is_empty() && f.csi_kubeconfig().await.is_none());
    assert!(f.objects().await.contains_key("ServiceAccount/kubevirt-csi"));
}

#[tokio::test]
async fn no_token_means_no_csi_secret() {
    let f = Fixture::new("tokenless").await;
    let silence = Fault::Reply { status: 200, headers: Vec::new(), body: String::new() };
    f.infra_proxy.inject(Rule::new(silence).matching(|request| request.verb == Verb::Watch));
    assert_eq!(f.try_reconcile().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(f.csi_kubeconfig().await.is_none());
}
