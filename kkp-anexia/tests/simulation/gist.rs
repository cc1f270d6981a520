//! The fields of an Engine's answer, or of a Machine's status, that a reader of the history needs.

use std::fmt;

use serde_json::Value;

const FIELDS: [(&str, &str); 13] = [
    ("id", "/identifier"),
    ("status", "/status"),
    ("vm", "/vm_identifier"),
    ("shows", "/network/0/ips_v4/0"),
    ("address", "/data/0/text"),
    ("items", "/total_items"),
    ("phase", "/conditions/0/reason"),
    ("vm", "/instanceID"),
    ("task", "/provisioningID"),
    ("deletion", "/deprovisioningID"),
    ("address", "/networkStatus/0/addresses/0/reservedIP"),
    ("note", "/conditions/0/message"),
    ("attempts", "/conditions/1/message"),
];

pub(crate) struct Gist<'a>(pub(crate) &'a Value);

impl fmt::Display for Gist<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, pointer) in FIELDS {
            match self.0.pointer(pointer) {
                Some(Value::String(text)) if !text.is_empty() => write!(f, "{name}={text} ")?,
                Some(Value::Number(number)) => write!(f, "{name}={number} ")?,
                _ => {}
            }
        }
        Ok(())
    }
}
