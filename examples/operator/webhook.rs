//! `/mutate-cluster` and `/validate-cluster`, over TLS.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kkp_core::Cluster;
use kkp_core::admission::ClusterAdmission;
use kube::api::DynamicObject;
use kube::core::admission::AdmissionReview;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never sends on one that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

type Refusal = (StatusCode, String);

/// Serves in the background. Each connection gets the certificate that is in `folder` then, or the last good one.
pub(crate) fn serve(listener: TcpListener, folder: PathBuf, admission: ClusterAdmission) -> Result<()> {
    let mut tls = load_certificate(&folder)?;
    let routes = Router::new()
        .route("/mutate-cluster", post(mutate))
        .route("/validate-cluster", post(validate))
        .with_state(Arc::new(admission));
    tracing::info!("serving webhooks on https://{}", listener.local_addr()?);
    tokio::spawn(async move {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            match load_certificate(&folder) {
                Ok(current) => tls = current,
                Err(error) => tracing::warn!("keeping the last certificate: {error:#}"),
            }
            tokio::spawn(serve_connection(socket, tls.clone(), routes.clone()));
        }
    });
    Ok(())
}

fn load_certificate(folder: &Path) -> Result<TlsAcceptor> {
    let load = || {
        let chain = CertificateDer::pem_file_iter(folder.join("tls.crt"))?.collect::<Result<_, _>>()?;
        // The parser's own error can quote a line of the file.
        let key = PrivateKeyDer::from_pem_file(folder.join("tls.key"))
            .ok()
            .context("tls.key is missing or has no key")?;
        let provider = CryptoProvider::get_default().context("there is no crypto provider")?;
        let config =
            ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        anyhow::Ok(Arc::new(config.with_no_client_auth().with_single_cert(chain, key)?).into())
    };
    load().with_context(|| format!("cannot load tls.crt and tls.key from {}", folder.display()))
}

async fn serve_connection(socket: TcpStream, tls: TlsAcceptor, routes: Router) -> Result<()> {
    socket.set_nodelay(true)?;
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??;
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    Ok(server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await?)
}

async fn read(admission: &ClusterAdmission, body: Body) -> Result<AdmissionReview<Cluster>, Refusal> {
    let limit = admission.size_limit();
    let too_large = |_| {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the review is cut off, or larger than the limit of {} MiB", limit >> 20),
        )
    };
    admission
        .parse(&to_bytes(body, limit).await.map_err(too_large)?)
        .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

fn as_json(review: &AdmissionReview<DynamicObject>) -> impl IntoResponse + use<> {
    ([(header::CONTENT_TYPE, "application/json")], serde_json::json!(review).to_string())
}

async fn mutate(
    State(admission): State<Arc<ClusterAdmission>>,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    Ok(as_json(&admission.mutate(read(&admission, body).await?).await))
}

async fn validate(
    State(admission): State<Arc<ClusterAdmission>>,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    Ok(as_json(&admission.validate(read(&admission, body).await?).await))
}
