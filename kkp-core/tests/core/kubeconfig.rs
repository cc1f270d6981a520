//! The kubeconfig loader: forms, trust and limits.

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::secrecy::ExposeSecret;
use kkp_testkit::{ControlPlane, Fault, Rule};
use proptest::prelude::*;
use serde_json::{Value, json};

const AUTHORITY: &str = include_str!("../certificates/authority.crt");

fn document(cluster: &Value, user: &Value) -> Value {
    let mut document = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": cluster}], "users": [{"name": "u", "user": user}]});
    if cluster["server"].is_null() {
        document["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1".into();
    }
    document
}

fn wrapped(text: &str) -> String {
    BASE64_STANDARD
        .encode(text)
        .as_bytes()
        .chunks(76)
        .map(|line| String::from_utf8_lossy(line) + "\r\n")
        .collect()
}

#[tokio::test]
async fn every_ordinary_way_to_save_one_connects() {
    let plane = ControlPlane::shared().await.unwrap();
    let (clean, access) = (plane.access().kubeconfig(), plane.access());
    let mut json: Value = serde_saphyr::from_str(&clean).unwrap();
    json["users"][0]["user"] =
        json!({"token": format!("{}\n", access.token()), "client-key-data": "", "exec": null});
    json["contexts"].as_array_mut().unwrap().push(json!({"name": "unused", "context": {}}));
    json["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "unused", "user": {"exec": {"command": "false"}}}));
    let cluster = &mut json["clusters"][0]["cluster"];
    let authority = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap()).unwrap();
    cluster["certificate-authority-data"] = wrapped(str::from_utf8(&authority).unwrap()).into();
    cluster["tls-server-name"] = "localhost".into();
    let forms: [Vec<u8>; 7] = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("# saved by hand\n--- # note\n{clean}\n---\n").into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        wrapped(&clean).into(),
        wrapped(&format!("\u{feff}{json:#}")).into(),
        json.to_string().into(),
        plane.certificate_kubeconfig().unwrap().into(),
    ];
    for form in forms {
        let client = KubeconfigLoader::untrusted().load(form).unwrap().client().await.unwrap();
        kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(client).get("default").await.unwrap();
    }
}

#[test]
fn each_risk_is_refused_by_name_and_allowed_on_its_own() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, none, untrusted) = (file.path(), json!({}), KubeconfigLoader::untrusted);
    let permits = [
        untrusted().allow_commands(),
        untrusted().allow_files(),
        untrusted().allow_proxy(),
        untrusted().allow_plain_http(),
    ];
    for (field, document, permit) in [
        ("exec", document(&none, &json!({"exec": {"command": "true"}})), 0),
        ("auth-provider", document(&none, &json!({"auth-provider": {"name": "oidc", "config": {}}})), 0),
        ("tokenFile", document(&none, &json!({"tokenFile": path})), 1),
        ("client-key", document(&none, &json!({"client-key": path})), 1),
        ("client-certificate", document(&none, &json!({"client-certificate": path})), 1),
        ("certificate-authority", document(&json!({"certificate-authority": path}), &none), 1),
        ("proxy-url", document(&json!({"proxy-url": "http://127.0.0.1:1"}), &none), 2),
        ("server", document(&json!({"server": "HTTP://127.0.0.1:1"}), &none), 3),
    ] {
        for (index, loader) in permits.iter().enumerate() {
            match loader.load(document.to_string()) {
                Ok(_) => assert_eq!(index, permit, "{field}"),
                Err(error) => {
                    assert!(index != permit && error.to_string().contains(&format!("`{field}`")), "{error}");
                }
            }
        }
    }
}

#[test]
fn a_token_kubeconfig_has_the_bytes_of_client_go_and_keeps_tls_settings() {
    let issue = |cluster: Value| {
        let connection = KubeconfigLoader::trusted()
            .load(document(&cluster, &json!({"token": "admin"})).to_string())
            .unwrap();
        connection.kubeconfig_with_token("kubevirt-csi", &"a.b.c".into()).expose_secret().to_owned()
    };
    let authority = BASE64_STANDARD.encode(AUTHORITY);
    let expected = "apiVersion: v1\nclusters:\n- cluster:\n    certificate-authority-data: @CA@\n    server: https://127.0.0.1:1\n  \
        name: infra-cluster\ncontexts:\n- context:\n    cluster: infra-cluster\n    user: kubevirt-csi\n  name: default\n\
        current-context: default\nkind: Config\nusers:\n- name: kubevirt-csi\n  user:\n    token: a.b.c\n".replace("@CA@", &authority);
    assert_eq!(issue(json!({"certificate-authority-data": authority})), expected);
    let schemeless = json!({"server": "127.0.0.1:1", "certificate-authority-data": authority});
    assert_eq!(issue(schemeless), expected.replace("https://", ""));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, AUTHORITY).unwrap();
    assert_eq!(issue(json!({"certificate-authority": file.path()})), expected);
    let settings = json!({"server": "https://a", "tls-server-name": "b", "insecure-skip-tls-verify": true, "proxy-url": "socks5://c"});
    assert_eq!(
        serde_saphyr::from_str::<Value>(&issue(settings.clone())).unwrap()["clusters"][0]["cluster"],
        settings
    );
}

#[test]
fn limits_are_named_and_can_be_raised() {
    let refusal = |input: String| KubeconfigLoader::untrusted().load(input).unwrap_err().to_string();
    let large = format!("{}\n#{}", document(&json!({}), &json!({})), " ".repeat(1 << 20));
    assert!(refusal(large.clone()).contains("1 MiB"));
    KubeconfigLoader::untrusted().with_size_limit(2 << 20).load(large).unwrap();
    assert!(refusal(format!("a: {}", "[".repeat(200) + &"]".repeat(200))).contains("128"));
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    assert!(refusal(["a0: &a0 x\n".to_owned()].into_iter().chain(levels).collect()).contains("alias"));
}

#[tokio::test]
async fn an_untrusted_server_cannot_fill_the_memory() {
    let (proxy, access) = ControlPlane::shared().await.unwrap().proxy().await.unwrap();
    for (loader, limit) in [
        (KubeconfigLoader::untrusted(), "32 MiB"),
        (KubeconfigLoader::trusted().with_reply_limit(1 << 20), "1 MiB"),
    ] {
        let client = loader.load(access.kubeconfig()).unwrap().client().await.unwrap();
        proxy.inject(Rule::new(Fault::EndlessReply));
        let error = kkp_core::Error::from(client.apiserver_version().await.unwrap_err());
        assert!(format!("{error:#}").contains(limit), "{error:#}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn errors_never_quote_a_damaged_file(at in 0..300_usize, noise in "[\\[\\]{}:&*!|>'\"%@`\t\n -]{1,4}") {
        let mut text = serde_saphyr::to_string(&document(&json!({}), &json!({"token": "MARKERMARKER"}))).unwrap();
        text.insert_str(at % text.len(), &noise);
        let shown = format!("{:?}", KubeconfigLoader::untrusted().load(text));
        prop_assert!(!shown.contains("MARKER"), "{shown}");
    }
}
