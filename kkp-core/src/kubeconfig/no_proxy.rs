//! Which servers are reached without the environment's proxy, by the rules of Go's `httpproxy`.

use std::net::IpAddr;

use ipnet::IpNet;

/// `list` is the value of `NO_PROXY`, and `host` has no brackets.
pub(super) fn is_direct(list: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    if host == "localhost" || address.is_some_and(|address| address.is_loopback()) {
        return true;
    }
    let host = host.to_ascii_lowercase();
    let list = list.to_ascii_lowercase();
    list.split(',').map(str::trim).any(|entry| covers(entry, &host, address, port))
}

/// An empty or malformed entry covers nothing.
fn covers(entry: &str, host: &str, address: Option<IpAddr>, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(range) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| range.contains(&address));
    }
    let (entry_host, entry_port) = split_port(entry);
    if entry_host.is_empty() || !(entry_port.is_empty() || entry_port == port.to_string()) {
        return false;
    }
    if let Some(address) = address {
        return entry_host.parse::<IpAddr>().is_ok_and(|listed| listed.to_canonical() == address);
    }
    match entry_host.strip_prefix("*.").or_else(|| entry_host.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => host == entry_host || host.ends_with(&format!(".{entry_host}")),
    }
}

/// An IPv6 address has a port only behind brackets.
fn split_port(entry: &str) -> (&str, &str) {
    if let Some(bracketed) = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:")) {
        return bracketed;
    }
    entry.split_once(':').filter(|(_, port)| !port.contains(':')).unwrap_or((entry, ""))
}

#[cfg(test)]
mod tests {
    use super::is_direct;

    #[test]
    fn entries_cover_what_they_do_in_go() {
        for (list, host, expected) in [
            ("", "localhost", true),
            ("", "127.0.0.2", true),
            ("", "::1", true),
            ("", "a.example", false),
            (",, ,", "a.example", false),
            (", Example ,", "A.example", true),
            ("x, *", "10.0.0.1", true),
            ("a.example", "a.example", true),
            ("a.example", "b.a.example", true),
            ("a.example", "ba.example", false),
            (".a.example", "a.example", false),
            ("*.a.example", "b.a.example", true),
            ("*example", "a.example", false),
            ("a.example:443", "a.example", true),
            ("a.example:80", "a.example", false),
            (":443", "a.example", false),
            ("10.0.0.0/8", "10.1.2.3", true),
            ("10.0.0.0/8", "11.1.2.3", false),
            ("10.0.0.0/99,10.0.0.1", "10.0.0.1", true),
            ("0.1", "10.0.0.1", false),
            ("10.0.0.1:443", "10.0.0.1", true),
            ("https://a.example", "a.example", false),
            ("fd00::1", "fd00:0::1", true),
            ("[fd00::1]:443", "fd00::1", true),
            ("[fd00::1]:80", "fd00::1", false),
            ("fd00::/8", "fd00::1", true),
        ] {
            assert_eq!(is_direct(list, host, 443), expected, "{list} {host}");
        }
    }
}
