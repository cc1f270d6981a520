//! The kubeconfigs of the conformance folder that are modelled on users' reports.

use kkp_testkit::{ControlPlane, conformance_dir};

use super::credentials::expired_id_token;
use super::fixture::{
    Server, acceptor, as_authority, base64, certificate_text, cluster_of, issue, kubeconfig, sdk_connects,
};

fn sample(name: &str) -> String {
    std::fs::read_to_string(conformance_dir().unwrap().join("samples/reported").join(name)).unwrap()
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn each_has_its_stated_result() {
    let mut plane = ControlPlane::start().await.unwrap();
    plane.trust_client_authority(&certificate_text("authority.crt")).await.unwrap();
    let mut cluster = cluster_of(&plane.access());
    let filled = |name: &str, pair: &str| {
        sample(name)
            .replace("@SERVER@", cluster["server"].as_str().unwrap())
            .replace("@CA@", cluster["certificate-authority-data"].as_str().unwrap())
            .replace("@CERT@", &base64(certificate_text(&format!("{pair}.crt"))))
            .replace("@KEY@", &base64(certificate_text(&format!("{pair}.key"))))
            .replace("@TOKEN@", &expired_id_token())
            .replace("@ISSUER@", "https://127.0.0.1:1")
    };
    let refusal = async |kubeconfig: String| sdk_connects(&kubeconfig, &[]).await.unwrap_err().to_string();
    sdk_connects(&filled("kubeconfig-v1-client-certificate.yaml", "version-1"), &[]).await.unwrap();
    for (name, text) in [
        ("kubeconfig-p521-client-key.yaml", "P-521"),
        (
            "kubeconfig-exec-plugin-missing.yaml",
            "`absent-auth-plugin` is not installed: Install the absent plug-in first",
        ),
        ("kubeconfig-oidc-expired.yaml", "`id-token` expired"),
    ] {
        assert!(refusal(filled(name, "p-521")).await.contains(text), "{name}");
    }
    cluster["certificate-authority-data"] = base64(sample("kubeconfig-ca-not-pem.txt")).into();
    assert!(
        refusal(kubeconfig(&cluster, &serde_json::json!({}))).await.contains("`certificate-authority-data`")
    );

    let own = issue("server", None, as_authority);
    let server = Server::https(acceptor(&[&own], &own)).await;
    let kubeconfig = sample("kubeconfig-ca-is-server-certificate.yaml")
        .replace("@SERVER@", &format!("https://{}", server.address))
        .replace("@CA@", &base64(own.pem()));
    for name in ["proxy-no-proxy-empty-entry.env", "proxy-url-beside-no-proxy.env"] {
        let file = sample(name).replace("@PROXY@", "1");
        let variables: Vec<_> = file
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_once('='))
            .collect();
        sdk_connects(&kubeconfig, &variables).await.unwrap();
    }
}
