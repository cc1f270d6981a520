//! The shapes that all endpoints share: refusals and pages.

use std::collections::HashMap;

use http::StatusCode;
use serde_json::{Value, json};

pub(super) type Query = HashMap<String, String>;
pub(super) type Reply = Result<Value, Refusal>;

pub(super) struct Refusal {
    pub(super) status: StatusCode,
    message: &'static str,
    /// A text for each field at fault.
    validation: Value,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: &'static str) -> Self {
        Self { status, message, validation: Value::Null }
    }

    /// `error.code` disagrees with the status on purpose: clients must not go by it.
    pub(super) fn body(&self) -> Value {
        json!({
            "error": {"code": 0, "message": self.message, "validation": self.validation},
            "debug": {"source": "simulator"},
        })
    }
}

pub(super) fn not_found() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "not found")
}

/// Refuses a request unless each named field is valid.
pub(super) fn require(checks: &[(&str, bool)]) -> Result<(), Refusal> {
    let invalid = checks.iter().filter(|(_, is_valid)| !is_valid);
    let validation: Value = invalid.map(|(field, _)| (*field, "is missing or invalid")).collect();
    if validation == json!({}) {
        return Ok(());
    }
    Err(Refusal { status: StatusCode::UNPROCESSABLE_ENTITY, message: "validation failed", validation })
}

/// The page of `items` that the query asks for.
pub(super) fn page(items: Vec<Value>, query: &Query) -> Value {
    let number = |key: &str| query.get(key).and_then(|text| text.parse::<usize>().ok());
    let page = number("page").unwrap_or(1).max(1);
    let limit = number("limit").unwrap_or(10).clamp(1, 100);
    let total = items.len();
    let data: Vec<_> = items.into_iter().skip((page - 1).saturating_mul(limit)).take(limit).collect();
    json!({
        "page": page,
        "total_pages": total.div_ceil(limit),
        "total_items": total,
        "limit": limit,
        "data": data,
    })
}
