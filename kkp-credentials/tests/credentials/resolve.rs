//! Resolving each provider's credentials.

use k8s_openapi::api::core::v1::Secret;
use kkp_core::cluster::CloudSpec;
use kkp_credentials::providers::{
    AwsCredentials, CloudDirectorCredentials, CloudDirectorLogin, NutanixCredentials, OpenstackCredentials,
    OpenstackLogin, PacketCredentials, VsphereCredentials,
};
use kkp_credentials::secrecy::ExposeSecret;
use kkp_credentials::{
    CachedSecrets, Cluster, CredentialNamespaces, CredentialResolver, Credentials, Error, ErrorKind,
    MemorySecrets, ResolveOptions, Result,
};
use kube::runtime::{reflector, watcher};
use serde_json::{Value, json};

fn cluster(provider: &str, mut inline: Value, namespace: &str) -> Cluster {
    inline["credentialsReference"] = json!({"namespace": namespace, "name": "s"});
    Cluster::new("c", "1.34.3", CloudSpec::new("dc", provider, inline))
}

async fn resolve<T: TryFrom<Credentials, Error = Error>>(
    provider: &str,
    inline: Value,
    stored: &[(&str, &str)],
    options: &ResolveOptions,
) -> Result<T> {
    let secrets = MemorySecrets::new();
    secrets.insert("kubermatic", "s", stored.iter().copied());
    CredentialResolver::new(secrets)
        .resolve_with(&cluster(provider, inline, "kubermatic"), options)
        .await?
        .try_into()
}

#[tokio::test]
async fn inline_wins_field_by_field_and_stored_bytes_are_kept() {
    let api = ResolveOptions::api_calls();
    let stored = [("accessKeyId", "ignored"), ("secretAccessKey", " MARKER\n")];
    let aws: AwsCredentials = resolve("aws", json!({"accessKeyID": "id"}), &stored, &api).await.unwrap();
    assert_eq!(
        (aws.access_key_id.expose_secret(), aws.secret_access_key.expose_secret()),
        ("id", " MARKER\n")
    );
    assert!(!format!("{aws:?}").contains("MARKER"));

    let packet: PacketCredentials =
        resolve("packet", json!({}), &[("apiKey", "k"), ("projectID", "")], &api).await.unwrap();
    assert_eq!((packet.api_key.expose_secret(), packet.project_id.expose_secret()), ("k", ""));
    let error =
        resolve::<PacketCredentials>("packet", json!({}), &[("apiKey", "k")], &api).await.unwrap_err();
    assert!(error.to_string().contains("Secret kubermatic/s has no key \"projectID\""));
}

#[tokio::test]
async fn references_are_followed_into_allowed_namespaces_only() {
    let (store, mut writer) = reflector::store::<Secret>();
    let secret = serde_json::from_value(
        json!({"metadata": {"namespace": "team", "name": "s"}, "data": {"token": "dA=="}}),
    )
    .unwrap();
    for event in [watcher::Event::Init, watcher::Event::InitApply(secret), watcher::Event::InitDone] {
        writer.apply_watcher_event(&event);
    }
    let (resolver, home) =
        (CredentialResolver::new(CachedSecrets::new(store)), CredentialNamespaces::default);
    let referring = cluster("hetzner", json!({}), "team");
    assert_eq!(resolver.resolve(&referring).await.unwrap_err().kind(), ErrorKind::Denied);
    for namespaces in [home().allow("team"), home().allow_any()] {
        assert!(matches!(
            resolver.clone().with_namespaces(namespaces).resolve(&referring).await,
            Ok(Credentials::Hetzner(_))
        ));
    }
    assert!(
        resolver.resolve(&cluster("hetzner", json!({"token": "t"}), "team")).await.is_ok(),
        "the Secret is not needed"
    );
    assert!(
        resolver
            .resolve(&cluster("hetzner", json!({}), ""))
            .await
            .unwrap_err()
            .to_string()
            .contains("has no namespace")
    );
    assert!(matches!(resolver.resolve(&cluster("fake", json!({}), "team")).await, Ok(Credentials::None)));
}

#[tokio::test]
async fn openstack_takes_the_first_login() {
    let (api, config) = (ResolveOptions::api_calls(), ResolveOptions::generated_config());
    let stored = [
        ("domain", "d"),
        ("token", "stored"),
        ("username", "u"),
        ("password", "p"),
        ("project", ""),
        ("tenant", "old"),
        ("projectID", ""),
    ];
    let application = json!({"applicationCredentialID": "id", "applicationCredentialSecret": "s"});
    for (inline, options, expected) in [
        (application.clone(), &api, "id"),
        (json!({"useToken": true, "token": "inline"}), &api, "inline"),
        (json!({"token": "inline"}), &api, "stored"),
        (json!({"useToken": true}), &api, "old"),
        (json!({}), &config, "old"),
    ] {
        let found: OpenstackCredentials = resolve("openstack", inline, &stored, options).await.unwrap();
        let telling = match found.login {
            OpenstackLogin::ApplicationCredential { id: text, .. } | OpenstackLogin::Token(text) => text,
            _ => found.project.unwrap(),
        };
        assert_eq!(telling.expose_secret(), expected);
    }
    assert!(
        resolve::<OpenstackCredentials>("openstack", application, &[], &config)
            .await
            .unwrap_err()
            .to_string()
            .contains("domain")
    );
}

#[tokio::test]
async fn vsphere_nutanix_and_cloud_director_have_their_exceptions() {
    let (api, user) = (ResolveOptions::api_calls(), |name: &str| json!({"username": name, "password": "p"}));
    let datacenter =
        serde_json::from_value(json!({"spec": {"vsphere": {"infraManagementUser": user("dc")}}})).unwrap();
    let stored =
        [("username", "stored"), ("password", "p"), ("infraManagementUserUsername", "stored manager")];
    for (inline, options, expected) in [
        (user("inline"), &api.clone().with_datacenter(datacenter), "dc"),
        (json!({"username": "inline", "infraManagementUser": user("manager")}), &api, "manager"),
        (user("inline"), &api, "inline"),
        (json!({}), &api, "stored manager"),
        (json!({"infraManagementUser": user("manager")}), &ResolveOptions::generated_config(), "stored"),
    ] {
        assert_eq!(
            resolve::<VsphereCredentials>("vsphere", inline, &stored, options)
                .await
                .unwrap()
                .user
                .username
                .expose_secret(),
            expected
        );
    }
    let nutanix: NutanixCredentials = resolve("nutanix", json!({}), &stored, &api).await.unwrap();
    assert!(nutanix.csi_user.is_none() && nutanix.proxy_url.is_none());
    assert!(resolve::<NutanixCredentials>("nutanix", json!({"csi": {}}), &stored, &api).await.is_err());
    let inline = json!({"organization": "o", "vdc": "v", "username": "u"});
    let director: CloudDirectorCredentials =
        resolve("vmwareclouddirector", inline, &[("apiToken", "t")], &api).await.unwrap();
    assert!(matches!(director.login, CloudDirectorLogin::ApiToken(_)));
}
