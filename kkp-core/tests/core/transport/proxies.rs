//! Which proxy is used, and each way to speak to one.

use std::io;
use std::sync::{Arc, Mutex};

use kkp_testkit::ControlPlane;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::fixture::{
    EMPTY_REPLY, Server, acceptor, agree, base64, cluster_of, issue, kubeconfig, kubectl_connects, read_head,
    sdk_connects,
};

/// Speaks HTTP and SOCKS5, leads to loopback only, and notes each use with its login.
struct ForwardProxy {
    server: Server,
    uses: Arc<Mutex<Vec<String>>>,
}

impl ForwardProxy {
    async fn start(tls: Option<TlsAcceptor>) -> Self {
        let uses = Arc::<Mutex<Vec<String>>>::default();
        let noted = uses.clone();
        let server = Server::start(move |socket| {
            let tls = tls.clone();
            let noted = noted.clone();
            async move {
                match tls {
                    Some(tls) => serve(tls.accept(socket).await?, &noted).await,
                    None => serve(socket, &noted).await,
                }
            }
        });
        Self { server: server.await, uses }
    }

    fn take_uses(&self) -> Vec<String> {
        std::mem::take(&mut self.uses.lock().unwrap())
    }
}

async fn serve(
    mut client: impl AsyncRead + AsyncWrite + Unpin + Send,
    uses: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let (note, port) = match client.read_u8().await? {
        5 => socks5(&mut client).await?,
        first => http(&mut client, first).await?,
    };
    uses.lock().unwrap().push(note);
    match port {
        Some(port) => copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?)
            .await
            .map(drop),
        None => client.write_all(EMPTY_REPLY).await,
    }
}

/// What to note, and the port to lead to unless the proxy answers itself.
type Asked = (String, Option<u16>);

async fn http(client: &mut (impl AsyncRead + AsyncWrite + Unpin + Send), first: u8) -> io::Result<Asked> {
    let head = format!("{}{}", char::from(first), read_head(client).await?);
    let login = head.lines().find_map(|line| line.split_once(": Basic ")).map_or("", |(_, login)| login);
    let words: Vec<_> = head.split(' ').collect();
    if words[0] != "CONNECT" {
        return Ok((format!("forward {} {login}", words[1].split('?').next().unwrap()), None));
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok((format!("connect {login}"), words[1].rsplit(':').next().unwrap().parse().ok()))
}

async fn socks5(client: &mut (impl AsyncRead + AsyncWrite + Unpin + Send)) -> io::Result<Asked> {
    const PASSWORD_METHOD: u8 = 2;
    let mut login = String::new();
    if counted(client).await?.contains(&PASSWORD_METHOD) {
        client.write_all(&[5, PASSWORD_METHOD]).await?;
        client.read_u8().await?;
        login = base64([counted(client).await?, counted(client).await?].join(&b':'));
        client.write_all(&[1, 0]).await?;
    } else {
        client.write_all(&[5, 0]).await?;
    }
    // The version, the command, a reserved byte, and "a host name follows".
    assert_eq!(client.read_u32().await?, 0x0501_0003);
    counted(client).await?;
    let port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok((format!("socks {login}"), Some(port)))
}

/// Bytes that follow their count.
async fn counted(client: &mut (impl AsyncRead + Unpin + Send)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// Go exempts `localhost` from the environment's proxy only in lower case.
async fn remote_looking() -> (Value, Value) {
    let access = ControlPlane::shared().await.unwrap().access();
    let mut cluster = cluster_of(&access);
    cluster["server"] = cluster["server"].as_str().unwrap().replace("127.0.0.1", "LOCALHOST").into();
    (cluster, json!({"token": access.token()}))
}

async fn both_use(
    proxy: &ForwardProxy,
    kubeconfig: &str,
    variables: &[(&str, &str)],
    expected: Option<&str>,
) {
    kubectl_connects(kubeconfig, variables).await.unwrap();
    assert_eq!(proxy.take_uses(), Vec::from_iter(expected), "kubectl, {variables:?}");
    sdk_connects(kubeconfig, variables).await.unwrap();
    assert_eq!(proxy.take_uses(), Vec::from_iter(expected), "{variables:?}");
}

#[tokio::test]
async fn the_variables_are_read_as_go_reads_them() {
    let proxy = ForwardProxy::start(None).await;
    let (cluster, user) = remote_looking().await;
    let bare = proxy.server.address.to_string();
    let url = &*format!("http://{bare}");
    let with_port = cluster["server"].as_str().unwrap().replace("https://", "");
    let proxied = Some("connect ");
    for (variables, expected) in [
        (&[("HTTPS_PROXY", url)][..], proxied),
        (&[("HTTPS_PROXY", ""), ("https_proxy", &bare)], proxied),
        (&[("HTTPS_PROXY", url), ("https_proxy", "127.0.0.1:1")], proxied),
        (&[("HTTP_PROXY", url), ("ALL_PROXY", url)], None),
        (&[("HTTPS_PROXY", url), ("NO_PROXY", ", localhost ,")], None),
        (&[("HTTPS_PROXY", url), ("no_proxy", "10.0.0.0/99,*")], None),
        (&[("HTTPS_PROXY", url), ("NO_PROXY", &with_port)], None),
        (
            &[
                ("HTTPS_PROXY", url),
                ("NO_PROXY", ",localhost:1,.localhost,host,127.0.0.0/8"),
                ("no_proxy", "*"),
            ],
            proxied,
        ),
    ] {
        both_use(&proxy, &kubeconfig(&cluster, &user), variables, expected).await;
    }
    let loopback = ControlPlane::shared().await.unwrap().access().kubeconfig();
    both_use(&proxy, &loopback, &[("HTTPS_PROXY", url)], None).await;
}

#[tokio::test]
async fn the_kubeconfigs_own_proxy_wins_in_each_protocol() {
    let own = issue("proxy", None, |_| {});
    let plain = ForwardProxy::start(None).await;
    let secure = ForwardProxy::start(Some(acceptor(&[&own], &own))).await;
    let (mut cluster, user) = remote_looking().await;
    let listed = kkp_core::__private::syntax::encoding::unbase64(
        cluster["certificate-authority-data"].as_str().unwrap(),
    )
    .unwrap();
    cluster["certificate-authority-data"] = base64([listed, own.pem().into()].concat()).into();
    let variables = [("HTTPS_PROXY", "127.0.0.1:1"), ("NO_PROXY", "*")];
    let login = base64("me:p@ss:word");
    for (proxy, prefix, expected) in [
        (&plain, "http://", "connect ".to_owned()),
        (&plain, "http://me:p%40ss:word@", format!("connect {login}")),
        (&secure, "https://me:p%40ss:word@", format!("connect {login}")),
        (&plain, "socks5://", "socks ".to_owned()),
        (&plain, "socks5://me:p%40ss:word@", format!("socks {login}")),
    ] {
        cluster["proxy-url"] = format!("{prefix}{}", proxy.server.address).into();
        both_use(proxy, &kubeconfig(&cluster, &user), &variables, Some(&expected)).await;
    }
    for url in ["127.0.0.1:1", "ftp://127.0.0.1:1"] {
        cluster["proxy-url"] = url.into();
        agree(url, &kubeconfig(&cluster, &user), Some("`proxy-url`")).await;
    }
    cluster["proxy-url"] = "http://me:MARKER@127.0.0.1:1".into();
    let error = format!("{:?}", sdk_connects(&kubeconfig(&cluster, &user), &[]).await.unwrap_err());
    assert!(error.contains("proxy http://127.0.0.1:1") && !error.contains("MARKER"), "{error}");
}

#[tokio::test]
async fn a_plain_server_is_asked_for_through_the_proxy_without_a_tunnel() {
    let proxy = ForwardProxy::start(None).await;
    let kubeconfig = kubeconfig(&json!({"server": "http://LOCALHOST:1"}), &json!({}));
    let url = format!("me:word@{}", proxy.server.address);
    let expected = format!("forward http://LOCALHOST:1/api {}", base64("me:word"));
    both_use(&proxy, &kubeconfig, &[("http_proxy", &url)], Some(&expected)).await;
}
