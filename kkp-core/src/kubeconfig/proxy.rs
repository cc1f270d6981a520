//! Chooses the proxy for a server as kubectl does: the kubeconfig's own, else the environment's.

use http::Uri;
use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::no_proxy;
use crate::environment::Environment;
use crate::error::{Error, Result};

const HTTPS_PROXY: [&str; 2] = ["HTTPS_PROXY", "https_proxy"];
const HTTP_PROXY: [&str; 2] = ["HTTP_PROXY", "http_proxy"];
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

#[derive(Clone)]
pub(crate) struct Proxy {
    pub(crate) protocol: ProxyProtocol,
    /// With a port, and without the login.
    pub(crate) url: Uri,
    pub(crate) login: Option<ProxyLogin>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProxyProtocol {
    Http,
    Https,
    Socks5,
}

#[derive(Clone)]
pub(crate) struct ProxyLogin {
    pub(crate) user: String,
    pub(crate) password: SecretString,
}

/// The port of a server, whether or not its URL names one.
pub(crate) fn port_of(server: &Uri) -> u16 {
    server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 })
}

/// The proxy variables of this process.
pub(super) fn process_variables() -> Environment {
    let names = [HTTPS_PROXY, HTTP_PROXY, NO_PROXY].into_iter().flatten();
    names.filter_map(|name| Some((name, std::env::var(name).ok()?))).collect()
}

/// `NO_PROXY` has no bearing on a `proxy-url`.
pub(super) fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    environment: &Environment,
) -> Result<Option<Proxy>> {
    if let Some(url) = proxy_url {
        return Proxy::parse("proxy-url", url.trim()).map(Some);
    }
    let first_set = |names: [&'static str; 2]| {
        names.into_iter().find_map(|name| {
            Some((name, environment.get(name).map(str::trim).filter(|value| !value.is_empty())?))
        })
    };
    let variables = if server.scheme_str() == Some("http") { HTTP_PROXY } else { HTTPS_PROXY };
    let Some((variable, url)) = first_set(variables) else { return Ok(None) };
    let exempt = first_set(NO_PROXY).map_or("", |(_, list)| list);
    if no_proxy::is_direct(
        exempt,
        server.host().unwrap_or_default().trim_matches(['[', ']']),
        port_of(server),
    ) {
        return Ok(None);
    }
    let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
    Proxy::parse(variable, &url).map(Some)
}

impl Proxy {
    /// The URL is never quoted, as it may hold a password.
    fn parse(setting: &str, url: &str) -> Result<Self> {
        let malformed = || Error::invalid(format!("`{setting}` is not an http, https or socks5 URL"));
        let (scheme, rest) = url.split_once("://").ok_or_else(malformed)?;
        let scheme = scheme.to_ascii_lowercase();
        let (protocol, default_port) = match scheme.as_str() {
            "http" => (ProxyProtocol::Http, 80),
            "https" => (ProxyProtocol::Https, 443),
            // Go lets the proxy resolve names under either.
            "socks5" | "socks5h" => (ProxyProtocol::Socks5, 1080),
            _ => return Err(malformed()),
        };
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let written: Uri =
            format!("{scheme}://{}", address.trim_end_matches(':')).parse().map_err(|_| malformed())?;
        let host = written.host().filter(|host| !host.is_empty()).ok_or_else(malformed)?;
        let has_port = written.authority().is_some_and(|authority| authority.as_str() != host);
        let port = if has_port { written.port_u16().ok_or_else(malformed)? } else { default_port };
        let url = format!("{scheme}://{host}:{port}").parse().map_err(|_| malformed())?;
        Ok(Self { protocol, url, login: (!login.is_empty()).then(|| ProxyLogin::parse(login)) })
    }
}

impl ProxyLogin {
    fn parse(login: &str) -> Self {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        Self { user: decoded(user), password: decoded(password).into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubeconfigs_proxy_wins_and_then_the_variable_for_the_scheme() {
        let both = [("HTTPS_PROXY", "secure:1"), ("http_proxy", "plain:2")];
        for (server, proxy_url, variables, expected) in [
            ("https://a", None, &both[..], Ok(Some("http://secure:1/"))),
            ("http://a", None, &both, Ok(Some("http://plain:2/"))),
            ("http://a", None, &both[..1], Ok(None)),
            (
                "https://a",
                None,
                &[("HTTPS_PROXY", ""), ("https_proxy", "SOCKS5://b")],
                Ok(Some("socks5://b:1080/")),
            ),
            ("https://a", None, &[("HTTPS_PROXY", "ftp://b"), ("no_proxy", "a")], Ok(None)),
            ("https://a", None, &[("HTTPS_PROXY", "ftp://b")], Err("HTTPS_PROXY")),
            ("https://a", None, &[("https_proxy", "b:port")], Err("https_proxy")),
            (
                "https://a",
                Some("https://u:p@ss@[::1]/"),
                &[("NO_PROXY", "*")],
                Ok(Some("https://[::1]:443/")),
            ),
            ("https://a", Some("b:3128"), &[], Err("proxy-url")),
        ] {
            let chosen = choose(&server.parse().unwrap(), proxy_url, &variables.iter().copied().collect());
            let chosen = chosen
                .map(|proxy| proxy.map(|proxy| proxy.url.to_string()))
                .map_err(|error| error.to_string());
            let refusal = |setting| format!("`{setting}` is not an http, https or socks5 URL");
            assert_eq!(chosen, expected.map(|url| url.map(String::from)).map_err(refusal));
        }
    }
}
