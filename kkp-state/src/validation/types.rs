//! Checks every field against kOps' own types. One wrong value makes the whole object unreadable to it.

use super::node::Node;
use crate::model::fields::FieldType;

const TOP_LEVEL_KEYS: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

pub(super) fn rules(object: &Node<'_>, root: FieldType) {
    for (key, field) in object.entries() {
        if !TOP_LEVEL_KEYS.contains(&key) {
            member(&field, key, root);
        }
    }
}

fn member(node: &Node<'_>, key: &str, parent: FieldType) {
    if let Some(field_type) = parent.member(key) {
        return value(node, field_type);
    }
    let message = format!("{}; it is kept, but kOps drops it at its next write", parent.no_such_field(key));
    node.warning("UnknownField").invalid_if(true, &message);
}

fn value(node: &Node<'_>, field_type: FieldType) {
    if !field_type.fits(node.value) {
        node.invalid_if(true, &format!("must be {}", field_type.expected()));
        return;
    }
    match field_type {
        FieldType::List(item_type) => {
            // The model reports a list with a wrong item as a whole.
            let is_reported = node.has_error() && matches!(item_type, FieldType::Text);
            for item in node.items().iter().filter(|_| !is_reported) {
                value(item, *item_type);
            }
        }
        FieldType::Map(_) | FieldType::Object(_) => {
            let is_reported = node.has_error() && matches!(field_type, FieldType::Map(_));
            for (key, field) in node.entries().iter().filter(|_| !is_reported) {
                member(field, key, field_type);
            }
        }
        _ => {}
    }
}
