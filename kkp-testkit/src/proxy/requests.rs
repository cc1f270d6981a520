//! The requests that a proxy has seen.

use std::fmt;
use std::ops::Deref;

use http::HeaderMap;
use http::request::Parts;

/// What a request does, in Kubernetes' words. Other servers' reads are all [`Verb::Get`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Reads one object.
    Get,
    /// Reads a collection.
    List,
    /// Follows a collection.
    Watch,
    /// POST.
    Create,
    /// PUT.
    Update,
    /// PATCH.
    Patch,
    /// DELETE.
    Delete,
}

/// A request that reached a [`Proxy`](crate::Proxy).
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// What it does.
    pub verb: Verb,
    /// The path, as sent.
    pub path: String,
    /// The query without its `?`, as sent.
    pub query: String,
    headers: HeaderMap,
}

impl Request {
    pub(crate) fn new(parts: &Parts) -> Self {
        let path = parts.uri.path();
        let query = parts.uri.query().unwrap_or_default();
        let verb = match parts.method.as_str() {
            "POST" => Verb::Create,
            "PUT" => Verb::Update,
            "PATCH" => Verb::Patch,
            "DELETE" => Verb::Delete,
            _ if query.split('&').any(|pair| pair == "watch=true") => Verb::Watch,
            _ if is_collection(path) => Verb::List,
            _ => Verb::Get,
        };
        Self { verb, path: path.into(), query: query.into(), headers: parts.headers.clone() }
    }

    /// Whether it asks for a change.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
    }

    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// Whether a Kubernetes path ends in a plural, such as `/api/v1/namespaces/default/secrets`.
fn is_collection(path: &str) -> bool {
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let (["api", "v1", rest @ ..] | ["apis", _, _, rest @ ..]) = &segments[..] else { return false };
    matches!(rest, [_] | ["namespaces", _, _])
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.query.is_empty() { "" } else { "?" };
        write!(f, "{:?} {}{mark}{}", self.verb, self.path, self.query)
    }
}

/// Requests in order of arrival.
#[derive(Clone, Debug, Default)]
pub struct Requests(pub(crate) Vec<Request>);

impl Requests {
    /// How many have this verb.
    pub fn count(&self, verb: Verb) -> usize {
        self.iter().filter(|request| request.verb == verb).count()
    }

    /// Those that ask for a change.
    #[must_use]
    pub fn writes(&self) -> Self {
        Self(self.iter().filter(|request| request.is_write()).cloned().collect())
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verb_follows_from_method_path_and_query() {
        for (method, uri, expected) in [
            ("GET", "/api/v1/namespaces", Verb::List),
            ("GET", "/api/v1/namespaces/default", Verb::Get),
            ("GET", "/api/v1/namespaces/default/secrets", Verb::List),
            ("GET", "/api/v1/namespaces/default/secrets/keys", Verb::Get),
            ("GET", "/apis/kubermatic.k8c.io/v1/clusters?limit=500", Verb::List),
            ("GET", "/apis/kubermatic.k8c.io/v1/clusters?limit=500&watch=true", Verb::Watch),
            ("GET", "/api/vlan/v1/vlan.json", Verb::Get),
            ("HEAD", "/bucket/key", Verb::Get),
            ("POST", "/api/v1/namespaces", Verb::Create),
            ("PUT", "/bucket/key", Verb::Update),
            ("PATCH", "/api/v1/namespaces/default", Verb::Patch),
            ("DELETE", "/api/v1/namespaces/default", Verb::Delete),
        ] {
            let (parts, ()) = http::Request::builder().method(method).uri(uri).body(()).unwrap().into_parts();
            assert_eq!(Request::new(&parts).verb, expected, "{method} {uri}");
        }
    }
}
