//! A real S3 server.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

use super::process::{Scratch, Server, free_port, retry_on_port_conflict};
use crate::assets::packages::MINIO;
use crate::error::{Context, Result};

const KMS_KEY: &str = "test-key:a2twLXRlc3RraXQtdGhyb3ctYXdheS1rbXMta2V5ISE=";

/// A real MinIO server over plain HTTP, with one empty bucket.
///
/// ```no_run
/// # async fn test() -> kkp_testkit::Result<()> {
/// let minio = kkp_testkit::Minio::start().await?;
/// let mut kops = std::process::Command::new("kops");
/// kops.envs(minio.environment()).arg(format!("--state=s3://{}", kkp_testkit::Minio::BUCKET));
/// # Ok(()) }
/// ```
///
/// Starting fails if the binary is not found, or with the end of the server's log if it exits.
#[derive(Debug)]
pub struct Minio {
    _server: Server,
    _dir: Scratch,
    url: Url,
}

impl Minio {
    /// The bucket that exists from the start.
    pub const BUCKET: &str = "state";
    /// The root user's access key.
    pub const ACCESS_KEY: &str = "kkp-testkit";
    /// The root user's secret key.
    pub const SECRET_KEY: &str = "kkp-testkit-secret";

    /// Starts a server without a KMS, which refuses server-side encryption.
    pub async fn start() -> Result<Self> {
        retry_on_port_conflict(async || Self::launch(&[]).await).await
    }

    /// Starts a server with a KMS key, which accepts server-side encryption.
    pub async fn start_with_kms() -> Result<Self> {
        retry_on_port_conflict(async || Self::launch(&[("MINIO_KMS_SECRET_KEY", KMS_KEY)]).await).await
    }

    async fn launch(extra: &[(&str, &str)]) -> Result<Self> {
        let binary = MINIO.binary("minio").await?;
        let dir = Scratch::new()?;
        std::fs::create_dir_all(dir.path().join("data").join(Self::BUCKET)).to("create the bucket")?;
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut env = vec![
            ("MINIO_ROOT_USER", Self::ACCESS_KEY),
            ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ];
        env.extend(extra);
        let args = ["server", "--quiet", "--address", &address, "data"].map(String::from);
        let server = Server::spawn(&binary, &args, &env, &dir)?;
        let server = server.ready(async || healthy(&address).await.unwrap_or(false)).await?;
        Ok(Self {
            _server: server,
            _dir: dir,
            url: format!("http://{address}").parse().to("form MinIO's URL")?,
        })
    }

    /// The S3 endpoint.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The variables that point kOps, and `kkp-state`, at this server.
    pub fn environment(&self) -> [(&'static str, String); 3] {
        [
            ("S3_ENDPOINT", self.url().to_string()),
            ("S3_ACCESS_KEY_ID", Self::ACCESS_KEY.into()),
            ("S3_SECRET_ACCESS_KEY", Self::SECRET_KEY.into()),
        ]
    }
}

async fn healthy(address: &str) -> std::io::Result<bool> {
    let mut socket = TcpStream::connect(address).await?;
    socket.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n").await?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await?;
    Ok(reply.starts_with("HTTP/1.0 200"))
}
