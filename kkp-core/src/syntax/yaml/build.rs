//! Builds JSON values from the events of a YAML parser, within limits.

use std::collections::{BTreeSet, HashMap};

use granit_parser::{Event, ScalarStyle, Tag};
use serde_json::{Map, Value};

use super::cost::{Extent, Limits, MAP_COST, NODE_COST, measure};
use super::scalar::resolve;
use crate::syntax::encoding::unbase64;
use crate::syntax::size::too_large;

/// How many repeated keys below the top are noted in one document.
const MOST_REPEATS: usize = 20;

/// One document of a file.
#[derive(Debug)]
pub struct Document {
    /// The line on which it starts.
    pub line: usize,
    /// Its content.
    pub value: Value,
    /// The keys that one of its maps has twice. The last value counts, as in Go.
    pub repeated_keys: Vec<RepeatedKey>,
}

/// A key that its map already had.
#[derive(Debug)]
pub struct RepeatedKey {
    /// Where it stands the second time.
    pub line: usize,
    /// Such as `spec.subnets[0].name`.
    pub path: String,
    /// Whether it is a key of the document itself.
    pub is_top_level: bool,
}

enum Key {
    Text(String),
    Merge,
}

/// A list or map whose end has not come yet.
struct Open {
    value: Value,
    /// In a map, the key whose value comes next.
    key: Option<Key>,
    /// The keys that came from `<<`, which the map may override.
    merged_keys: BTreeSet<String>,
    anchor: usize,
    line: usize,
}

pub(super) struct Builder {
    limits: Limits,
    open: Vec<Open>,
    anchors: HashMap<usize, Value>,
    /// The bytes that anchors and aliases have copied so far.
    copied: usize,
    /// The memory that all values take so far.
    memory: usize,
    repeated_keys: Vec<RepeatedKey>,
    pub(super) documents: Vec<Document>,
}

pub(super) fn too_deep(limits: Limits) -> String {
    format!("it nests deeper than the limit of {} levels", limits.depth)
}

impl Builder {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            open: Vec::new(),
            anchors: HashMap::new(),
            copied: 0,
            memory: 0,
            repeated_keys: Vec::new(),
            documents: Vec::new(),
        }
    }

    pub(super) fn accept(&mut self, event: Event<'_>, line: usize) -> Result<(), String> {
        match event {
            Event::SequenceStart(_, anchor, _) => {
                self.spend(2 * NODE_COST)?;
                self.begin(Value::Array(Vec::new()), anchor, line)
            }
            Event::MappingStart(_, anchor, _) => {
                self.spend(MAP_COST + NODE_COST)?;
                self.begin(Map::new().into(), anchor, line)
            }
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some(done) => self.finish(done.value, done.anchor, done.line),
                None => Ok(()),
            },
            Event::Scalar(text, style, anchor, tag) => {
                self.spend(NODE_COST + text.len())?;
                if let Some(Open { value: Value::Object(_), key: key @ None, .. }) = self.open.last_mut()
                    && style == ScalarStyle::Plain
                    && text == "<<"
                {
                    *key = Some(Key::Merge);
                    return Ok(());
                }
                self.finish(scalar(&text, style, tag.as_deref())?, anchor, line)
            }
            Event::Alias(anchor) => {
                let original = self.anchors.get(&anchor).ok_or("an alias stands inside its own anchor")?;
                self.charge_copy(measure(original))?;
                self.finish(self.anchors[&anchor].clone(), 0, line)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, value: Value, anchor: usize, line: usize) -> Result<(), String> {
        if self.open.len() >= self.limits.depth {
            return Err(too_deep(self.limits));
        }
        self.open.push(Open { value, key: None, merged_keys: BTreeSet::new(), anchor, line });
        Ok(())
    }

    fn spend(&mut self, memory: usize) -> Result<(), String> {
        self.memory = self.memory.saturating_add(memory);
        if self.memory > self.limits.memory() {
            let limit = self.limits.memory() >> 20;
            return Err(format!(
                "it has so many nodes that they pass the limit of {limit} MiB of memory, which grows with the size limit"
            ));
        }
        Ok(())
    }

    fn charge_copy(&mut self, extent: Extent) -> Result<(), String> {
        self.copied = self.copied.saturating_add(extent.bytes);
        if self.copied > self.limits.size {
            return Err(format!("with its aliases expanded, {}", too_large(self.limits.size)));
        }
        if self.open.len() + extent.depth > self.limits.depth {
            return Err(too_deep(self.limits));
        }
        self.spend(extent.memory())
    }

    fn finish(&mut self, value: Value, anchor: usize, line: usize) -> Result<(), String> {
        if anchor != 0 {
            self.charge_copy(measure(&value))?;
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            None if value.is_null() => {}
            None => {
                let repeated_keys = std::mem::take(&mut self.repeated_keys);
                self.documents.push(Document { line, value, repeated_keys });
            }
            Some(Open { value: Value::Array(items), .. }) => items.push(value),
            Some(Open { value: Value::Object(fields), key, merged_keys, .. }) => match key.take() {
                None => {
                    let text = key_text(value)?;
                    let is_repeated = fields.contains_key(&text) && !merged_keys.remove(&text);
                    *key = Some(Key::Text(text));
                    if is_repeated {
                        self.note_repeated_key(line);
                    }
                }
                Some(Key::Text(key)) => drop(fields.insert(key, value)),
                Some(Key::Merge) => {
                    let entries = merged_entries(value)?;
                    merged_keys.extend(entries.keys().cloned());
                    fields.extend(entries);
                }
            },
            Some(_) => {}
        }
        Ok(())
    }

    fn note_repeated_key(&mut self, line: usize) {
        let is_top_level = self.open.len() == 1;
        let is_first_at_top = is_top_level && !self.repeated_keys.iter().any(|key| key.is_top_level);
        if self.repeated_keys.len() >= MOST_REPEATS && !is_first_at_top {
            return;
        }
        let step = |open: &Open| match (&open.value, &open.key) {
            (Value::Array(items), _) => format!("[{}]", items.len()),
            (_, Some(Key::Text(key))) => format!(".{key}"),
            _ => String::new(),
        };
        let path: String = self.open.iter().map(step).collect();
        self.repeated_keys.push(RepeatedKey {
            line,
            path: path.trim_start_matches('.').into(),
            is_top_level,
        });
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let may_be_typed = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None => style == ScalarStyle::Plain,
        Some(Some(suffix)) if suffix == "binary" => {
            let bytes = unbase64(text).ok_or("a !!binary value is not base64")?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        Some(suffix) => matches!(suffix.as_deref(), Some("int" | "float" | "bool" | "null")),
    };
    match resolve(text) {
        Some(typed) if may_be_typed => Ok(typed?),
        _ => Ok(text.into()),
    }
}

fn key_text(key: Value) -> Result<String, String> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        _ => Err("a key must be text, a number or a boolean".into()),
    }
}

/// What `<<` brings in. As in Go, it replaces earlier keys, and of several maps the first wins.
fn merged_entries(source: Value) -> Result<Map<String, Value>, String> {
    let sources = if let Value::Array(several) = source { several } else { vec![source] };
    let mut merged = Map::new();
    for source in sources.into_iter().rev() {
        let Value::Object(entries) = source else { return Err("`<<` takes a map or a list of maps".into()) };
        merged.extend(entries);
    }
    Ok(merged)
}
