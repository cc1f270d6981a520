//! The way from the provider to the Engine, and what goes wrong on it and at its end.

use http::request::Parts;
use http::{Method, StatusCode};
use jiff::Timestamp;
use kkp_anexia::__private::System;
use kkp_anexia::{Error, ErrorKind, Result, async_trait};
use kkp_testkit::__private::Fate;
use kkp_testkit::EngineTiming;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::gist::Gist;
use crate::ledger::{Ordered, Trace};
use crate::limits::{ADDRESS_LAG, HANG, LISTING_LAG, TASK, TRANSIT};
use crate::stage::{Stage, State};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    RequestLost,
    Throttled,
    ErrorBeforeActing,
    ErrorAfterActing,
    ReplyLost,
    /// Until the request's deadline.
    ReplyHangs,
}

const FAULTS: [Fault; 6] = [
    Fault::RequestLost,
    Fault::Throttled,
    Fault::ErrorBeforeActing,
    Fault::ErrorAfterActing,
    Fault::ReplyLost,
    Fault::ReplyHangs,
];

fn reply(status: StatusCode, retry_after: Option<u32>, body: &Value) -> reqwest::Response {
    let mut reply = http::Response::builder().status(status);
    if let Some(seconds) = retry_after {
        reply = reply.header("retry-after", seconds);
    }
    reply.body(body.to_string()).unwrap().into()
}

#[async_trait]
impl System for Stage {
    async fn send(&self, request: reqwest::Request) -> Result<reqwest::Response> {
        let (head, body) = http::Request::<reqwest::Body>::try_from(request).unwrap().into_parts();
        let body = serde_json::from_slice(body.as_bytes().unwrap_or_default()).unwrap_or_default();
        let fault = self.state().roll(&FAULTS);
        if let Some(fault) = fault {
            self.tell(format_args!("  {fault:?}: {} {}", head.method, head.uri.path()));
        }

        let mut answer = (StatusCode::BAD_GATEWAY, Value::Null);
        if !matches!(fault, Some(Fault::RequestLost | Fault::Throttled | Fault::ErrorBeforeActing)) {
            // A request that has left arrives, even if its sender is dropped.
            answer = tokio::spawn(deliver(self.clone(), head, body)).await.unwrap();
        }
        self.pause_up_to(TRANSIT).await;

        match fault {
            None => Ok(reply(answer.0, None, &answer.1)),
            Some(Fault::Throttled) => {
                let retry_after = self.state().dice.choice([None, Some(1), Some(25), Some(600)]).unwrap();
                Ok(reply(StatusCode::TOO_MANY_REQUESTS, retry_after, &Value::Null))
            }
            Some(Fault::ErrorBeforeActing | Fault::ErrorAfterActing) => {
                Ok(reply(StatusCode::BAD_GATEWAY, None, &Value::Null))
            }
            Some(Fault::RequestLost | Fault::ReplyLost) => {
                Err(Error::new(ErrorKind::Unavailable, "the connection broke"))
            }
            Some(Fault::ReplyHangs) => std::future::pending().await,
        }
    }

    fn now(&self) -> Timestamp {
        self.state().wall_clock()
    }

    fn random(&self) -> Result<u64> {
        Ok(self.state().dice.u64(..))
    }
}

/// Reservations that overlap in transit get the same address.
async fn deliver(stage: Stage, head: Parts, body: Value) -> (StatusCode, Value) {
    let known_reservations = stage.state().engine.reservations_made();
    stage.pause_up_to(TRANSIT).await;
    stage.state().serve(&head, &body, known_reservations)
}

impl State {
    fn serve(&mut self, head: &Parts, body: &Value, known_reservations: usize) -> (StatusCode, Value) {
        let path = head.uri.path();
        if self.is_not_readable_yet(path) {
            self.tell(format_args!("  info lags: {path} -> 404"));
            return (StatusCode::NOT_FOUND, json!({}));
        }
        let is_write = head.method != Method::GET;
        let plan = (is_write && path.contains("/vm.json/")).then(|| self.plan_task(&head.method));

        let (status, answer) = self.engine.answer(head, body, known_reservations);
        self.tell(format_args!("  {} {path} -> {} {}", head.method, status.as_u16(), Gist(&answer)));
        if !is_write {
            return (status, answer);
        }

        self.writes += 1;
        if head.method == Method::DELETE && status == StatusCode::NOT_FOUND {
            self.ledger.note_refused_deletion(path);
        }
        match plan {
            Some(plan) if head.method == Method::POST => self.note_order(body, &answer, plan),
            Some(_) => self.require(self.ledger.check_deletion(path)),
            None => self.reserved.extend(answer["data"][0]["text"].as_str().map(String::from)),
        }
        self.require(self.ledger.check_engine(&self.engine));
        (status, answer)
    }

    fn is_not_readable_yet(&self, path: &str) -> bool {
        let id = path.strip_prefix("/api/vsphere/v1/info.json/").and_then(|rest| rest.strip_suffix("/info"));
        id.and_then(|id| self.ledger.ordered.get(id)).is_some_and(|vm| Instant::now() < vm.readable)
    }

    fn plan_task(&mut self, method: &Method) -> (EngineTiming, Fate) {
        let mut timing = EngineTiming::default();
        timing.task = self.up_to(TASK);
        timing.search_lag = self.up_to(LISTING_LAG);
        timing.address_lag = self.up_to(ADDRESS_LAG);
        let fate = self.roll(&[Fate::Fails, Fate::FailsLeavingVm]).unwrap_or(Fate::Succeeds);
        if fate == Fate::Fails && method == Method::POST && self.dice.bool() {
            self.tell(format_args!("  the next task hangs"));
            timing.task = HANG;
        }
        self.tell(format_args!("  the next task {fate:?}, {timing:.0?}"));
        self.engine.plan_task(timing, fate);
        (timing, fate)
    }

    fn note_order(&mut self, order: &Value, answer: &Value, (timing, fate): (EngineTiming, Fate)) {
        let id = self.engine.vms().last().unwrap().id.clone();
        self.tell(format_args!(
            "  VM {id} is ordered for {} with {}",
            order["hostname"], order["network"][0]["ips"]
        ));
        let ordered = Ordered {
            machine: order["hostname"].as_str().unwrap().into(),
            task: answer["identifier"].as_str().unwrap().into(),
            fate,
            readable: Instant::now() + self.up_to(LISTING_LAG),
            listed: Instant::now() + timing.search_lag,
            trace: Trace::Nothing,
            has_seemed_gone: false,
        };
        self.ledger.ordered.insert(id, ordered);
    }
}
