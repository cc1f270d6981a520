//! Token kubeconfigs.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kkp_core::secrecy::ExposeSecret;
use kkp_kubevirt::{ErrorKind, InfraClient, KubeconfigLoader, TokenKubeconfig, TokenLifetime};
use kkp_testkit::{ControlPlane, Fault, Rule, Verb, eventually};
use serde_json::{Value, json};

use crate::fixture::Fixture;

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
async fn no_token_means_no_csi_secret() {
    let f = Fixture::new("tokenless").await;
    let silence = Fault::Reply { status: 200, headers: Vec::new(), body: String::new() };
    f.infra_proxy.inject(Rule::new(silence).matching(|request| request.verb == Verb::Watch));
    assert_eq!(f.try_reconcile().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(f.csi_kubeconfig().await.is_none());
}
