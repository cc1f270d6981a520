//! Tokens, token files and plug-ins, and what is said when they fail.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kkp_core::ErrorKind;
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_testkit::ControlPlane;
use serde_json::json;

use super::fixture::{agree, cluster_of, kubeconfig, sdk_connects};

pub(super) fn expired_id_token() -> String {
    format!("e30.{}.MARKER", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1000000000}"#))
}

#[tokio::test]
async fn each_kind_of_credential_works_or_is_named() {
    let access = ControlPlane::shared().await.unwrap().access();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}\r\n", access.token())).unwrap();
    let version = "client.authentication.k8s.io/v1beta1";
    let printing = |token: &str| {
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
        json!({"exec": {"apiVersion": version, "command": "/usr/bin/printf", "args": ["%s", credential.to_string()]}})
    };
    let absent = json!({"exec": {"apiVersion": version, "command": "absent-plugin", "installHint": "Install it first"}});
    let oidc = json!({"id-token": expired_id_token(), "client-id": "fleet", "idp-issuer-url": "https://127.0.0.1:1"});
    for (case, user, refusal) in [
        ("a token file with a line end", json!({"tokenFile": file.path()}), None),
        ("a plug-in", printing(access.token()), None),
        ("another's name", json!({"token": access.token(), "as": "somebody"}), None),
        ("a broken token", json!({"token": "MARKER\nMARKER"}), Some("`token` has a line break")),
        ("a plug-in's broken token", printing("MARKER\nMARKER"), Some("token with a line break")),
        ("a missing plug-in", absent, Some("`absent-plugin` is not installed: Install it first")),
        (
            "a failing plug-in",
            json!({"exec": {"apiVersion": version, "command": "/bin/false"}}),
            Some("`/bin/false` failed"),
        ),
        (
            "an expired ID token",
            json!({"auth-provider": {"name": "oidc", "config": oidc}}),
            Some("`id-token` expired at 2001"),
        ),
    ] {
        let kubeconfig = kubeconfig(&cluster_of(&access), &user);
        agree(case, &kubeconfig, refusal).await;
        assert!(!format!("{:?}", sdk_connects(&kubeconfig, &[]).await).contains("MARKER"), "{case}");
    }
}

#[test]
fn a_broken_token_is_refused_at_load() {
    let kubeconfig = kubeconfig(&json!({"server": "https://127.0.0.1:1"}), &json!({"token": "a\nb"}));
    assert_eq!(KubeconfigLoader::untrusted().load(kubeconfig).unwrap_err().kind(), ErrorKind::Invalid);
}
