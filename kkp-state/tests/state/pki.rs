//! Generated keys, certificates that expire, and kubeconfigs that a real API server takes.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_state::conformance::sample_cluster;
use kkp_state::model::Keypair;
use kkp_state::secrecy::ExposeSecret;
use kkp_state::{Clientset, ClusterScope, CopyOptions, KubeconfigOptions, VfsContext};
use kkp_testkit::{ControlPlane, conformance_dir};
use rcgen::{CertificateParams, CustomExtension, KeyPair};

use crate::fixture::{Folder, pems, populate};

const CA: &str = "kubernetes-ca";
const DAY: Duration = Duration::from_secs(24 * 3600);

fn self_signed(change: impl FnOnce(&mut CertificateParams)) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::default();
    change(&mut params);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

/// The API server trusts the keyset for clients, and the keyset trusts the server's certificate.
async fn signs_in(store: &Clientset, name: &str) {
    let keys = store.keys(&store.get_cluster(name).await.unwrap()).unwrap();
    let files = Folder::new().await;
    let serving = rcgen::generate_simple_self_signed([format!("api.internal.{name}")]).unwrap();
    files.put("clients.crt", keys.trust_bundle(CA).await.unwrap());
    files.put("tls.crt", serving.cert.pem());
    files.put("tls.key", serving.signing_key.serialize_pem());
    keys.add(CA, &Keypair::new(serving.cert.pem()).unwrap()).await.unwrap();
    let flags = [
        format!("--client-ca-file={}", files.url("clients.crt")),
        format!("--tls-sni-cert-key={},{}", files.url("tls.crt"), files.url("tls.key")),
    ];
    let plane = ControlPlane::start_with_flags(&flags.each_ref().map(String::as_str)).await.unwrap();

    let options = KubeconfigOptions::new().with_server(
        kkp_core::kubeconfig::KubeconfigLoader::untrusted()
            .load(plane.access().kubeconfig())
            .unwrap()
            .server(),
    );
    let kubeconfig = store.admin_kubeconfig(name, &options).await.unwrap();
    files.put("kubeconfig", kubeconfig.expose_secret());
    let who = plane
        .kubectl_with_env(&[("KUBECONFIG", &files.url("kubeconfig"))], &["auth", "whoami"], "")
        .await
        .unwrap();
    assert!(who.contains("kubecfg") && who.contains("system:masters"), "{who}");
}

#[tokio::test]
async fn a_whole_rotation_needs_no_other_tool_and_each_authority_signs_in() {
    const NAME: &str = "a.example.com";
    let folder = Folder::new().await;
    let keys = folder.store.keys(&folder.store.create_cluster(&sample_cluster(NAME)).await.unwrap()).unwrap();
    let (certificate, key) = self_signed(|params| {
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.serial_number = Some(7.into());
    });
    let old = keys
        .add_primary(CA, &Keypair::new(certificate).unwrap().with_private_key(key).unwrap())
        .await
        .unwrap();
    signs_in(&folder.store, NAME).await;

    let new = keys.add(CA, &Keypair::generate(CA).await.unwrap()).await.unwrap();
    assert_eq!(keys.promote(CA, None).await.unwrap(), new);
    keys.distrust(CA, Some(&old)).await.unwrap();
    signs_in(&folder.store, NAME).await;

    keys.trust(CA, &old).await.unwrap();
    let keyset = keys.get(CA).await.unwrap();
    assert!(keyset.spec.keys.iter().all(kkp_state::model::KeysetItem::is_trusted));
    assert_eq!(
        keyset.primary().unwrap().subject().unwrap().to_lowercase(),
        format!("serialnumber={new},cn={CA}")
    );
}

#[tokio::test]
#[ignore = "needs KKP_CONFORMANCE_DIR"]
async fn the_sample_stores_authority_signs_in() {
    let samples = conformance_dir().unwrap().join("samples/kops-store");
    let store = Clientset::open(samples.to_str().unwrap(), &VfsContext::new()).await.unwrap();
    let copy = Folder::new().await;
    store.copy_cluster("alpha.example.com", &copy.store, &CopyOptions::new()).await.unwrap();
    signs_in(&copy.store, "alpha.example.com").await;
}

#[tokio::test]
async fn a_fleet_lists_what_expires() {
    let folder = Folder::new().await;
    populate(&folder.store, "a.example.com", |_| ()).await;
    let cluster = populate(&folder.store, "b.example.com", |_| ()).await;
    let (expired, _) = self_signed(|params| params.not_after = rcgen::date_time_ymd(2020, 1, 2));
    let keys = folder.store.keys(&cluster).unwrap();
    let id = keys.add(CA, &Keypair::new(expired).unwrap()).await.unwrap();
    folder.put("a.example.com/pki/private/torn/keyset.yaml", "a: [");

    assert_eq!(folder.store.list_certificates(&ClusterScope::all()).await.unwrap().items.len(), 3);
    let expiring = folder.store.list_expiring_certificates(&ClusterScope::all(), 90 * DAY).await.unwrap();
    let [only] = &expiring.items[..] else { panic!("{expiring:?}") };
    assert_eq!(
        (&*only.cluster, &only.id, &*only.expiry.to_string()),
        ("b.example.com", &id, "2020-01-02T00:00:00Z")
    );
    assert_eq!(expiring.broken[0].name, "a.example.com/torn");
    keys.distrust(CA, Some(&id)).await.unwrap();
    assert!(
        folder.store.list_expiring_certificates(&ClusterScope::all(), DAY).await.unwrap().items.is_empty()
    );
}

#[tokio::test]
async fn a_certificate_that_go_refuses_is_not_stored() {
    let (positive, _) = pems(&[0x7f, 0xab, 0xcd]);
    let mut der = BASE64_STANDARD
        .decode(positive.lines().filter(|line| !line.starts_with('-')).collect::<String>())
        .unwrap();
    let serial = der.windows(3).position(|bytes| bytes == [0x7f, 0xab, 0xcd]).unwrap();
    der[serial] = 0x80;
    let negative =
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
    let five_bytes =
        CustomExtension::from_oid_content(&[2, 5, 29, 17], vec![0x30, 7, 0x87, 5, 10, 0, 0, 0, 1]);
    let (odd_address, _) = self_signed(|params| params.custom_extensions.push(five_bytes));

    let folder = Folder::new().await;
    let keys = folder.store.keys(&populate(&folder.store, "a.example.com", |_| ()).await).unwrap();
    for (certificate, cause) in [(negative, "negative"), (odd_address, "IP address")] {
        assert!(Keypair::new(&certificate).unwrap_err().to_string().contains(cause));
        let mut keyset = keys.get(CA).await.unwrap();
        keyset.spec.keys.push(
            kkp_state::model::KeysetItem::default()
                .with_id("0")
                .with_public_material(BASE64_STANDARD.encode(&certificate)),
        );
        assert!(keys.update(&keyset).await.unwrap_err().to_string().contains(cause));
    }
}
