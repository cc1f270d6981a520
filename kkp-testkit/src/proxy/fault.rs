//! Faults, and the rules that choose the requests that meet them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::requests::Request;
use crate::error::Result;
use crate::wait::eventually;

/// What a [`Proxy`](crate::Proxy) does to a chosen request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// Answers in the server's place; the server never sees the request.
    Reply {
        /// The HTTP status.
        status: u16,
        /// Names and values.
        headers: Vec<(String, String)>,
        /// The body.
        body: String,
    },
    /// Answers 200 in the server's place, with a body that never ends.
    EndlessReply,
    /// Holds the request back until [`Trap::release`], which may be never.
    Hang,
    /// Lets the server act, then holds its reply back until [`Trap::release`].
    HangReply,
    /// Lets the server act, then cuts the connection or, under HTTP/2, the request's stream.
    LoseReply,
    /// Lets the server act, and passes each part of its reply on this much later. A watch then lags.
    LagReply(Duration),
}

impl Fault {
    /// A [`Fault::Reply`] with this status and a short text.
    pub fn status(status: u16) -> Self {
        Self::Reply { status, headers: Vec::new(), body: "injected fault".into() }
    }
}

/// Chooses requests for a [`Fault`]. By default, that is the next request only.
pub struct Rule {
    pub(crate) fault: Fault,
    matcher: Box<dyn Fn(&Request) -> bool + Send + Sync>,
    skip: usize,
    times: usize,
}

impl Rule {
    /// Applies `fault` to the next request.
    pub fn new(fault: Fault) -> Self {
        Self { fault, matcher: Box::new(|_| true), skip: 0, times: 1 }
    }

    /// Considers only the requests that `matcher` accepts.
    #[must_use]
    pub fn matching(mut self, matcher: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.matcher = Box::new(matcher);
        self
    }

    /// Lets this many pass first.
    #[must_use]
    pub fn after(mut self, requests: usize) -> Self {
        self.skip = requests;
        self
    }

    /// Applies this many times; `usize::MAX` stands for always.
    #[must_use]
    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Counts the request against the rule, and says whether the fault applies to it.
    pub(crate) fn claim(&mut self, request: &Request) -> bool {
        if self.times == 0 || !(self.matcher)(request) {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times -= 1;
        true
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rule").field("fault", &self.fault).finish_non_exhaustive()
    }
}

#[derive(Debug, Default)]
struct State {
    hits: usize,
    released: bool,
}

/// An injected [`Rule`].
#[derive(Clone, Debug)]
pub struct Trap(Arc<watch::Sender<State>>);

impl Trap {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// How many requests have met the fault.
    pub fn hits(&self) -> usize {
        self.0.borrow().hits
    }

    /// Waits until a request has met the fault.
    pub async fn hit(&self) -> Result<()> {
        eventually("a request to meet the injected fault", async || (self.hits() > 0).then_some(())).await
    }

    /// Ends the rule, and lets what it holds back go on.
    pub fn release(&self) {
        self.0.send_modify(|state| state.released = true);
    }

    pub(crate) fn is_released(&self) -> bool {
        self.0.borrow().released
    }

    pub(crate) fn record_hit(&self) {
        self.0.send_modify(|state| state.hits += 1);
    }

    pub(crate) async fn hold(&self) {
        self.record_hit();
        let _ = self.0.subscribe().wait_for(|state| state.released).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_counts_only_the_requests_that_it_matches() {
        let requests = ["GET", "PUT", "GET", "PUT", "PUT"].map(|method| {
            let (parts, ()) = http::Request::builder().method(method).body(()).unwrap().into_parts();
            Request::new(&parts)
        });
        let rule = || Rule::new(Fault::Hang);
        for (mut rule, expected) in [
            (rule(), [true, false, false, false, false]),
            (rule().times(0), [false; 5]),
            (rule().times(usize::MAX), [true; 5]),
            (rule().after(1).times(2), [false, true, true, false, false]),
            (rule().matching(Request::is_write).after(1), [false, false, false, true, false]),
        ] {
            assert_eq!(requests.each_ref().map(|request| rule.claim(request)), expected);
        }
    }
}
