//! Which client certificates sign in to a real API server.

use kkp_core::ErrorKind;
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_testkit::ControlPlane;
use serde_json::{Value, json};

use super::fixture::{
    agree, base64, certificate_file, certificate_text, cluster_of, kubeconfig, kubectl_connects, sdk_connects,
};

fn inline(certificate: &str, key: &str) -> Value {
    json!({"client-certificate-data": base64(certificate), "client-key-data": base64(key)})
}

fn pair(name: &str) -> Value {
    inline(&certificate_text(&format!("{name}.crt")), &certificate_text(&format!("{name}.key")))
}

#[tokio::test]
async fn what_kubectl_takes_signs_in_or_is_named_with_a_way_out() {
    let mut plane = ControlPlane::start().await.unwrap();
    plane.trust_client_authority(&certificate_text("authority.crt")).await.unwrap();
    let cluster = cluster_of(&plane.access());
    let certificate = certificate_text("version-1.crt");
    let key = certificate_text("version-1.key");
    let both = format!("{key}{certificate}{}", certificate_text("authority.crt"));
    let issued = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
        "status": {"clientCertificateData": certificate_text("p-384.crt"), "clientKeyData": certificate_text("p-384.key")}});
    let plugin = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "/usr/bin/printf", "args": ["%s", issued.to_string()]}});
    for (case, user, refusal) in [
        ("version 1", pair("version-1"), None),
        ("Ed25519", pair("ed25519"), None),
        ("P-384 after its parameters", pair("p-384"), None),
        ("a chain and its key in one text", inline(&both, &both), None),
        ("a key under the wrong label", inline(&certificate, &key.replace("RSA PRIVATE", "PRIVATE")), None),
        (
            "files",
            json!({"client-certificate": certificate_file("version-1.crt"), "client-key": certificate_file("version-1.key")}),
            None,
        ),
        ("a key alone", json!({"client-key-data": base64(&key), "token": plane.access().token()}), None),
        ("from a plug-in", plugin.clone(), None),
        (
            "a certificate alone",
            json!({"client-certificate-data": base64(&certificate)}),
            Some("`client-certificate-data` needs `client-key-data`"),
        ),
        (
            "another key",
            inline(&certificate, &certificate_text("ed25519.key")),
            Some("`client-key-data` is not the key"),
        ),
        ("swapped", inline(&key, &certificate), Some("`client-certificate-data` holds no certificate")),
        (
            "encrypted",
            inline(&certificate, &key.replace("RSA PRIVATE", "ENCRYPTED PRIVATE").replace('A', "B")),
            Some("`client-key-data` holds no private key"),
        ),
    ] {
        agree(case, &kubeconfig(&cluster, &user), refusal).await;
    }
    let from_plugin =
        KubeconfigLoader::trusted().load(kubeconfig(&cluster, &plugin)).unwrap().client().await.unwrap();
    assert!(from_plugin.valid_until().is_some());

    for (name, cause, way_out) in [("p-521", "P-521", "aws-lc-rs"), ("rsa-1024", "1024 bits", "2048")] {
        let kubeconfig = kubeconfig(&cluster, &pair(name));
        kubectl_connects(&kubeconfig, &[]).await.unwrap();
        let error = sdk_connects(&kubeconfig, &[]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(
            [cause, way_out, "`client-key-data`"].iter().all(|part| error.to_string().contains(part)),
            "{error}"
        );
    }
}
