//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use kkp_core::runtime::Readiness;
use kkp_core::runtime::prometheus_client::encoding::text::encode;
use kkp_core::runtime::prometheus_client::registry::Registry;
use tokio::net::TcpListener;

/// `:8085` stands for every interface.
pub(crate) async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    let address = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.into() };
    TcpListener::bind(&address).await.with_context(|| format!("cannot listen on {address}"))
}

pub(crate) async fn serve(address: &str, registry: Registry, readiness: Readiness) -> anyhow::Result<()> {
    let listener = listen(address).await?;
    tracing::info!("serving probes on http://{}", listener.local_addr()?);
    let registry = Arc::new(registry);
    let metrics = move || async move {
        let mut text = String::new();
        let status =
            encode(&mut text, &registry).map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK);
        (status, [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    let ready = move || async move {
        if readiness.is_ready() {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "a cache is not filled yet, or a watch is failing\n")
        }
    };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
