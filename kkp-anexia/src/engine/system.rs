//! The one place through which the crate reaches the clock, random numbers and the network.
//!
//! Pauses and deadlines use Tokio's clock.

use async_trait::async_trait;
use getrandom::SysRng;
use getrandom::rand_core::UnwrapErr;
use jiff::Timestamp;
use kkp_core::{Error, ErrorKind, Result, ensure_crypto_provider};
use reqwest::{Request, Response, redirect, retry};
use ssh_key::private::RsaKeypair;
use ssh_key::public::RsaPublicKey;
use url::{Host, Url};

/// All that differs from one run to the next. The crate's simulation brings its own.
#[async_trait]
pub trait System: Send + Sync {
    /// Makes one request to the Engine.
    async fn send(&self, request: Request) -> Result<Response>;

    /// The wall clock.
    fn now(&self) -> Timestamp;

    /// A random number.
    fn random(&self) -> Result<u64>;
}

pub(super) struct RealSystem {
    http: reqwest::Client,
}

impl RealSystem {
    pub(super) fn new(engine: &Url) -> Result<Self> {
        ensure_crypto_provider()?;
        let mut builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .user_agent(concat!("kkp-anexia/", env!("CARGO_PKG_VERSION")));
        if engine.scheme() == "http" {
            // It needs no trust store, which is slow to load and may be missing.
            builder = builder.tls_certs_only([]);
        }
        if is_loopback(engine) {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|cause| {
            Error::new(ErrorKind::Unsupported, "cannot build an HTTP client").with_source(cause)
        })?;
        Ok(Self { http })
    }
}

#[async_trait]
impl System for RealSystem {
    async fn send(&self, request: Request) -> Result<Response> {
        self.http.execute(request).await.map_err(broken)
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random(&self) -> Result<u64> {
        getrandom::u64().map_err(|_| Error::new(ErrorKind::Unavailable, "the system gives no random numbers"))
    }
}

pub(super) fn broken(cause: reqwest::Error) -> Error {
    Error::new(ErrorKind::Unavailable, "the connection to the Engine failed").with_source(cause.without_url())
}

/// The Engine wants a key or a password. RSA 2048 is the kind known to work; the private half is dropped.
pub(crate) async fn throw_away_key() -> Result<String> {
    let generate = || {
        ssh_key::PublicKey::from(RsaPublicKey::from(RsaKeypair::random(&mut UnwrapErr(SysRng), 2048)?))
            .to_openssh()
    };
    let key = tokio::task::spawn_blocking(generate).await.ok().and_then(Result::ok);
    key.ok_or_else(|| Error::new(ErrorKind::Unavailable, "cannot generate a throw-away SSH key"))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    }
}
