//! Kubeconfigs, a small HTTPS server with any certificate, and the two clients that try them.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kkp_core::kubeconfig::KubeconfigLoader;
use kkp_core::{Environment, Result};
use kkp_testkit::{Access, ControlPlane};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

/// Any signed-in user may read it, and nobody else.
const PROBE: &str = "/api";

pub(crate) fn base64(text: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(text)
}

pub(crate) fn certificate_file(name: &str) -> String {
    format!("{}/tests/certificates/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn certificate_text(name: &str) -> String {
    std::fs::read_to_string(certificate_file(name)).unwrap()
}

pub(crate) fn kubeconfig(cluster: &Value, user: &Value) -> String {
    let context = json!({"name": "c", "context": {"cluster": "k", "user": "u"}});
    json!({"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [context],
        "clusters": [{"name": "k", "cluster": cluster}], "users": [{"name": "u", "user": user}]})
    .to_string()
}

/// The `cluster` entry for a control plane or its proxy.
pub(crate) fn cluster_of(access: &Access) -> Value {
    serde_saphyr::from_str::<Value>(&access.kubeconfig()).unwrap()["clusters"][0]["cluster"].take()
}

pub(crate) async fn sdk_connects(kubeconfig: &str, variables: &[(&str, &str)]) -> Result<()> {
    let environment: Environment = variables.iter().copied().collect();
    let client =
        KubeconfigLoader::trusted().with_proxy_environment(environment).load(kubeconfig)?.client().await?;
    client.request_text(http::Request::get(PROBE).body(Vec::new()).unwrap()).await?;
    Ok(())
}

pub(crate) async fn kubectl_connects(
    kubeconfig: &str,
    variables: &[(&str, &str)],
) -> kkp_testkit::Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig).unwrap();
    let variables = [variables, &[("KUBECONFIG", file.path().to_str().unwrap())]].concat();
    ControlPlane::shared().await?.kubectl_with_env(&variables, &["get", "--raw", PROBE], "").await.map(drop)
}

/// Both connect, or both refuse and our error has this text.
pub(crate) async fn agree(case: &str, kubeconfig: &str, refusal: Option<&str>) {
    let control = kubectl_connects(kubeconfig, &[]).await;
    assert_eq!(control.is_ok(), refusal.is_none(), "kubectl, {case}: {control:?}");
    match (sdk_connects(kubeconfig, &[]).await, refusal) {
        (Ok(()), None) => {}
        (Err(error), Some(text)) if format!("{error:#}").contains(text) => {}
        (outcome, _) => panic!("{case}: {outcome:?}"),
    }
}

pub(crate) type Issued = CertifiedIssuer<'static, KeyPair>;

/// A certificate for loopback, changed as the case needs. Without an issuer it signs itself.
pub(crate) fn issue(
    name: &str,
    issuer: Option<&Issued>,
    change: impl FnOnce(&mut CertificateParams),
) -> Issued {
    let mut params = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    change(&mut params);
    let key = KeyPair::generate().unwrap();
    match issuer {
        Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
        None => CertifiedIssuer::self_signed(params, key).unwrap(),
    }
}

pub(crate) fn as_authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

/// Shows this chain, and signs with the key of `signer`.
pub(crate) fn acceptor(chain: &[&Issued], signer: &Issued) -> TlsAcceptor {
    kkp_core::ensure_crypto_provider().unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let builder =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::try_from(signer.key().serialize_der()).unwrap();
    let key = builder.crypto_provider().key_provider.load_private_key(key).unwrap();
    let chain: Vec<CertificateDer<'_>> = chain.iter().map(|issued| issued.der().clone()).collect();
    let certified = rustls::sign::SingleCertAndKey::from(rustls::sign::CertifiedKey::new(chain, key));
    Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(certified))).into()
}

/// A listener on loopback, which ends when this is dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    _task: JoinSet<()>,
}

impl Server {
    pub(crate) async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = std::io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket));
            }
        });
        Self { address, _task: task }
    }

    /// Answers each request with an empty object.
    pub(crate) async fn https(acceptor: TlsAcceptor) -> Self {
        Self::start(move |socket| {
            let accepting = acceptor.accept(socket);
            async move {
                let mut stream = accepting.await?;
                read_head(&mut stream).await?;
                stream.write_all(EMPTY_REPLY).await?;
                stream.shutdown().await
            }
        })
        .await
    }
}

pub(crate) const EMPTY_REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}";

/// A request's line and headers.
pub(crate) async fn read_head(stream: &mut (impl AsyncRead + Unpin + Send)) -> std::io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await?.into());
    }
    Ok(head)
}
