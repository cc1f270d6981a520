use kkp_state::model::Keypair;
use kkp_state::{Keyset, VfsContext};
use kube::ResourceExt;

use crate::fixture::{Folder, keypair, pems, populate, rest};

#[test]
fn ids_and_the_primary_follow_kops() {
    let mut keyset = Keyset::new("ca");
    assert_eq!(keyset.add_primary(&keypair(&[1, 0, 0, 0, 0, 0, 0, 0, 0])).unwrap(), "18446744073709551616");
    let secondary = keypair(&[2, 0, 0, 0, 0, 0, 0, 0, 0]);
    let id = keyset.add(&secondary).unwrap();
    assert_eq!(
        (keyset.add(&secondary).unwrap(), keyset.spec.keys.len(), &*keyset.primary().unwrap().id),
        (id.clone(), 2, "18446744073709551616")
    );
    let keyless = |serial: &[u8]| Keypair::new(pems(serial).0).unwrap();
    assert_eq!(
        [keyless(&[9; 9]), keyless(&[8; 9]), keyless(&[7])].map(|item| keyset.add(&item).unwrap()),
        ["0", "1", "7"]
    );
    assert!(
        keyset.promote(Some("7")).is_err()
            && keyset.distrust(Some("18446744073709551616")).is_err()
            && keyset.distrust(Some("5")).is_err()
    );

    assert_eq!(keyset.promote(None).unwrap(), id);
    assert_eq!(keyset.distrust(None).unwrap(), ["18446744073709551616", "7"]);
    assert!(keyset.distrust(Some("7")).unwrap().is_empty());
    // A serial beyond a fresh ID, and a primary's that is not the highest, give way to a fresh ID.
    for id in [keyset.add(&keypair(&[0x7f; 19])).unwrap(), keyset.add_primary(&keypair(&[3])).unwrap()] {
        assert_eq!(id.len(), 28);
    }
    keyset.spec.primary_id = "7".into();
    assert_eq!(keyset.primary().unwrap().id, keyset.spec.keys[6].id);
    keyset.spec.keys.retain(|item| !item.is_trusted());
    assert!(keyset.primary().is_none() && keyset.trust_bundle().is_empty());
}

#[test]
fn keys_are_read_as_saved_and_checked() {
    let ((certificate, key), other) = (pems(&[1]), pems(&[2]).1);
    let saved = |pem: &str| format!("\u{feff}# a note\r\n{}", pem.replace('\n', "\r\n"));
    let (mut keyset, public) = (Keyset::new("ca"), Keypair::new(saved(&certificate)).unwrap());
    keyset.add_primary(&public.clone().with_private_key(saved(&key)).unwrap()).unwrap();
    assert_eq!(keyset.trust_bundle(), certificate);
    assert!(
        !format!("{keyset:?}")
            .contains(kkp_state::secrecy::ExposeSecret::expose_secret(&keyset.spec.keys[0].private_material))
    );
    let ed25519 = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().serialize_pem();
    for (wrong, cause) in [(other, "does not belong"), (ed25519, "RSA or EC"), (certificate, "RSA or EC")] {
        assert!(public.clone().with_private_key(wrong).unwrap_err().to_string().contains(cause));
    }
}

#[tokio::test]
async fn old_names_are_found_and_mirrors_have_the_readable_layout() {
    let (folder, mirror, context) = (Folder::new().await, Folder::new().await, VfsContext::new());
    let cluster = populate(&folder.store, "a.example.com", |_| ()).await;
    std::fs::rename(
        folder.path("a.example.com/pki/private/kubernetes-ca"),
        folder.path("a.example.com/pki/private/ca"),
    )
    .unwrap();
    let keys = folder.store.keys(&cluster).unwrap();
    keys.add("kubernetes-ca", &keypair(&[2])).await.unwrap();
    let legacy = keys.get("kubernetes-ca").await.unwrap();
    assert_eq!((&*legacy.name_any(), legacy.spec.keys.len()), ("ca", 2));

    let store = rest(&context).await;
    let cluster = populate(&store, "mirrored.example.com", |_| ()).await;
    store.keys(&cluster).unwrap().mirror_to(&context.path(&mirror.url("pki")).unwrap()).await.unwrap();
    store.secrets(&cluster).unwrap().mirror_to(&context.path(&mirror.url("secrets")).unwrap()).await.unwrap();
    assert_eq!(
        mirror.files().await,
        [
            "pki/private/kubernetes-ca/keyset.yaml",
            "pki/ssh/public/admin/f2f08f05dd6f41bca832b7cfbc18d990",
            "secrets/admin"
        ]
    );
}
