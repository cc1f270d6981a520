//! Keysets: IDs, rotation, and which keys are accepted.

use base64::prelude::{BASE64_STANDARD, Engine};
use getrandom::rand_core::UnwrapErr;
use kkp_state::model::Keypair;
use kkp_state::secrecy::ExposeSecret;
use kkp_state::{ErrorKind, Keyset, VfsContext};
use kube::ResourceExt;
use rsa::pkcs8::EncodePrivateKey;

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
    for (error, kind, cause) in [
        (
            keyset.promote(Some("7")).unwrap_err(),
            ErrorKind::Invalid,
            "a primary must be trusted and have a certificate and a key",
        ),
        (
            keyset.distrust(Some("18446744073709551616")).unwrap_err(),
            ErrorKind::Invalid,
            "the primary cannot be distrusted; promote another first",
        ),
        (keyset.distrust(Some("5")).unwrap_err(), ErrorKind::NotFound, "it has no item 5"),
    ] {
        assert_eq!(error.kind(), kind, "{cause}");
        assert_eq!(error.to_string(), format!("cannot change Keyset ca: {cause}"));
    }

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
    assert!(!format!("{keyset:?}").contains(keyset.spec.keys[0].private_material.expose_secret()));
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

#[tokio::test]
async fn a_key_that_kops_could_not_load_is_never_stored() {
    let key = rsa::PrivateKey::new(&mut UnwrapErr(getrandom::SysRng), 2048).unwrap();
    let key = rcgen::KeyPair::try_from(key.to_pkcs8_der().unwrap().as_bytes()).unwrap();
    let public = Keypair::new(rcgen::CertificateParams::default().self_signed(&key).unwrap().pem()).unwrap();
    let folder = Folder::new().await;
    let keys = folder.store.keys(&populate(&folder.store, "a.example.com", |_| ()).await).unwrap();
    keys.add_primary("rsa", &public.clone().with_private_key(key.serialize_pem()).unwrap()).await.unwrap();
    let stored = keys.get("rsa").await.unwrap();
    let pem = stored.spec.keys[0].private_key().unwrap().expose_secret().to_owned();
    assert!(pem.starts_with("-----BEGIN RSA PRIVATE KEY-----"));
    public.clone().with_private_key(&pem).unwrap();

    for line in pem.lines().filter(|line| line.len() == 64) {
        let changed = format!("{}{}", if line.starts_with('A') { 'B' } else { 'A' }, &line[1..]);
        for damaged in [pem.replace(&format!("{line}\n"), ""), pem.replace(line, &changed)] {
            assert!(public.clone().with_private_key(&damaged).is_err(), "{damaged}");
            let mut edited = stored.clone();
            edited.spec.keys[0].private_material = BASE64_STANDARD.encode(damaged).into();
            assert_eq!(
                keys.update(&edited).await.unwrap_err().violations()[0].path,
                "spec.keys[0].privateMaterial"
            );
        }
    }
}

#[test]
fn an_ec_key_needs_a_curve_that_go_knows() {
    let public = Keypair::new(pems(&[1]).0).unwrap();
    for (last_arc, is_known) in [(33, true), (10, false)] {
        let der = [&[0x30, 42, 2, 1, 1, 4, 28][..], &[7; 28], &[0xa0, 7, 6, 5, 0x2b, 0x81, 4, 0, last_arc]]
            .concat();
        let pem = format!(
            "-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----",
            BASE64_STANDARD.encode(der)
        );
        assert_eq!(public.clone().with_private_key(pem).is_ok(), is_known);
    }
}
