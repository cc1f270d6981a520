//! Which servers are trusted: the same ones as by kubectl, no fewer and no more.

use kkp_core::kubeconfig::KubeconfigLoader;
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    KeyUsagePurpose, NameConstraints, SanType, date_time_ymd,
};
use serde_json::json;

use super::fixture::{Issued, Server, acceptor, agree, as_authority, base64, issue, kubeconfig};

/// A server shows `chain` to a kubeconfig that lists `listed`.
async fn check(case: &str, listed: &str, chain: &[&Issued], refusal: Option<&str>) {
    let server = Server::https(acceptor(chain, chain[0])).await;
    let cluster = json!({"server": format!("https://{}", server.address), "certificate-authority-data": base64(listed)});
    agree(case, &kubeconfig(&cluster, &json!({"token": "t"})), refusal).await;
}

fn unchanged(_: &mut CertificateParams) {}

fn expired(params: &mut CertificateParams) {
    params.not_after = date_time_ymd(2001, 1, 1);
}

fn for_another_name(params: &mut CertificateParams) {
    params.subject_alt_names = vec![SanType::DnsName("other.example".try_into().unwrap())];
}

fn authority_with(change: impl FnOnce(&mut CertificateParams)) -> impl FnOnce(&mut CertificateParams) {
    |params| {
        as_authority(params);
        change(params);
    }
}

#[tokio::test]
async fn any_listed_certificate_is_a_trust_anchor() {
    let root = issue("root", None, as_authority);
    let middle = issue("middle", Some(&root), as_authority);
    let server = issue("server", Some(&middle), unchanged);
    check("the root", &root.pem(), &[&server, &middle], None).await;
    check("the root, out of order", &root.pem(), &[&server, &root, &middle], None).await;
    check("an intermediate", &middle.pem(), &[&server], None).await;
    check("the server's own", &server.pem(), &[&server], None).await;
    check("self-signed as an authority", &root.pem(), &[&root], None).await;
    check("issued as an authority", &root.pem(), &[&middle], None).await;
    let plain = issue("plain", None, unchanged);
    check("self-signed", &plain.pem(), &[&plain], None).await;
    let for_anything =
        issue("any", Some(&root), |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any]);
    check("for any usage", &root.pem(), &[&for_anything], None).await;

    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n";
    let namesake = issue("root", None, as_authority);
    let bundle =
        format!("# comment\n{damaged}{}{}{}", plain.key().serialize_pem(), namesake.pem(), root.pem());
    check("a bundle with other things in it", &bundle.replace('\n', "\r\n"), &[&server, &middle], None).await;
}

#[tokio::test]
async fn a_wrong_name_date_key_or_authority_is_refused() {
    let root = issue("root", None, as_authority);
    let listed = root.pem();
    for (as_what, mark) in
        [("a server", unchanged as fn(&mut CertificateParams)), ("an authority", as_authority)]
    {
        let with = |issuer, change: fn(&mut CertificateParams)| {
            issue("server", issuer, |params| {
                mark(params);
                change(params);
            })
        };
        for (fault, change, refusal) in [
            ("a wrong name", for_another_name as fn(&mut CertificateParams), "not valid for name"),
            ("expired", expired, "expired at 2001"),
            ("too early", |params| params.not_before = date_time_ymd(3000, 1, 1), "not valid before 3000"),
            (
                "for clients",
                |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
                "not meant for servers",
            ),
        ] {
            check(&format!("{fault}, as {as_what}"), &listed, &[&with(Some(&root), change)], Some(refusal))
                .await;
            let own = with(None, change);
            check(&format!("{fault}, as {as_what}, listed"), &own.pem(), &[&own], Some(refusal)).await;
        }
        let unrelated = issue("unrelated", None, as_authority);
        check(
            "an unrelated authority",
            &listed,
            &[&with(Some(&unrelated), unchanged), &unrelated],
            Some("UnknownIssuer"),
        )
        .await;
        check(
            "another key under the listed name",
            &with(None, unchanged).pem(),
            &[&with(None, unchanged)],
            Some("BadSignature"),
        )
        .await;
    }
    let forger = issue("root", None, as_authority);
    check(
        "a namesake of the authority",
        &listed,
        &[&issue("server", Some(&forger), unchanged), &forger],
        Some("BadSignature"),
    )
    .await;

    let impostor = Server::https(acceptor(&[&root], &forger)).await;
    let cluster = json!({"server": format!("https://{}", impostor.address), "certificate-authority-data": base64(&listed)});
    agree(
        "the listed certificate without its key",
        &kubeconfig(&cluster, &json!({"token": "t"})),
        Some("BadSignature"),
    )
    .await;
}

#[tokio::test]
async fn an_issuer_must_be_allowed_to_issue() {
    let root = issue("root", None, as_authority);
    let only_elsewhere = |params: &mut CertificateParams| {
        let permitted_subtrees = vec![GeneralSubtree::DnsName("other.example".into())];
        params.subject_alt_names.clear();
        params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    };
    let unknown_critical = |params: &mut CertificateParams| {
        let mut extension = CustomExtension::from_oid_content(&[1, 3, 9999, 1], vec![5, 0]);
        extension.set_criticality(true);
        params.custom_extensions.push(extension);
    };
    for (fault, issuer, refusal) in [
        ("no authority", issue("issuer", Some(&root), unchanged), "no certificate authority"),
        ("expired", issue("issuer", Some(&root), authority_with(expired)), "expired"),
        (
            "may not sign",
            issue(
                "issuer",
                Some(&root),
                authority_with(|params| params.key_usages = vec![KeyUsagePurpose::DigitalSignature]),
            ),
            "no certificate authority",
        ),
        (
            "for other names",
            issue("issuer", Some(&root), authority_with(only_elsewhere)),
            "NameConstraintViolation",
        ),
        (
            "with an unknown extension",
            issue("issuer", Some(&root), authority_with(unknown_critical)),
            "critical extension",
        ),
    ] {
        let server = issue("server", Some(&issuer), unchanged);
        check(&format!("{fault}, listed"), &issuer.pem(), &[&server], Some(refusal)).await;
        check(&format!("{fault}, offered"), &root.pem(), &[&server, &issuer], Some(refusal)).await;
    }
    let last = issue("last", None, |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)));
    let below = issue("below", Some(&last), as_authority);
    check("within the path limit", &last.pem(), &[&issue("server", Some(&last), unchanged)], None).await;
    check(
        "past the path limit",
        &last.pem(),
        &[&issue("server", Some(&below), unchanged), &below],
        Some("longer"),
    )
    .await;
}

#[tokio::test]
async fn the_name_and_the_check_follow_the_kubeconfig() {
    let own = issue("server", None, for_another_name);
    let server = Server::https(acceptor(&[&own], &own)).await;
    let url = format!("https://{}", server.address);
    for (cluster, refusal) in [
        (
            json!({"server": url, "certificate-authority-data": base64(own.pem()), "tls-server-name": "other.example"}),
            None,
        ),
        (json!({"server": url, "insecure-skip-tls-verify": true}), None),
        (
            json!({"server": url, "certificate-authority-data": base64("no PEM")}),
            Some("`certificate-authority-data` holds no certificate"),
        ),
    ] {
        agree(&cluster.to_string(), &kubeconfig(&cluster, &json!({"token": "t"})), refusal).await;
    }
    let malformed = kubeconfig(&json!({"server": url, "tls-server-name": "a b"}), &json!({}));
    assert!(
        KubeconfigLoader::untrusted().load(malformed).unwrap_err().to_string().contains("`tls-server-name`")
    );
}
