//! Builds JSON values from the events of a YAML parser, within limits.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Options, Parser, ScalarStyle, Tag};
use serde_json::{Map, Value};

use super::scalar::resolve;
use crate::error::{Error, Result};
use crate::syntax::encoding::{decode, unbase64};
use crate::syntax::size::{check_size, too_large};

/// The least that a copied node costs in memory, which is what alias expansion is charged.
const NODE_COST: usize = 64;

/// How much input is taken.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most bytes of input, and also the most that its aliases may expand to.
    pub size: usize,
    /// The deepest nesting.
    pub depth: usize,
}

impl Limits {
    /// This many bytes, and 128 levels.
    pub const fn of_size(size: usize) -> Self {
        Self { size, depth: 128 }
    }
}

/// One document of a file.
#[derive(Debug)]
pub struct Document {
    /// The line on which it starts.
    pub line: usize,
    /// Its content.
    pub value: Value,
}

/// Reads every document that is not empty. Errors give a position and quote nothing.
pub fn read(input: &[u8], limits: Limits) -> Result<Vec<Document>> {
    check_size(input.len(), limits.size)?;
    let text = decode(input)?;
    if text.contains('\0') {
        return Err(Error::invalid(
            "it has NUL bytes, like UTF-16 without a byte order mark: save the file as UTF-8",
        ));
    }
    // JSON may have tabs and surrogate pairs where YAML may not.
    if text.trim_start().starts_with(['{', '['])
        && let Ok(value) = serde_json::from_str::<Value>(&text)
        && measure(&value).depth <= limits.depth
    {
        return Ok(vec![Document { line: 1, value }]);
    }
    let mut options = Options::default();
    options.emit_comments = false;
    options.block_scalar_eof_without_line_feed = true;
    options.flow_nesting_limit = limits.depth.saturating_add(1);
    options.block_nesting_limit = limits.depth.saturating_add(1);
    let mut builder =
        Builder { limits, open: Vec::new(), anchors: HashMap::new(), copied: 0, documents: Vec::new() };
    for event in Parser::new_from_str_with_options(&text, options) {
        let (event, span) = event.map_err(|error| match error.info() {
            info if info.contains("limit") => at(error.marker(), &too_deep(limits)),
            info => at(error.marker(), &info),
        })?;
        builder.accept(event, span.start.line()).map_err(|cause| at(&span.start, &cause))?;
    }
    Ok(builder.documents)
}

fn at(marker: &Marker, cause: &str) -> Error {
    Error::invalid(format!("bad YAML at line {}, column {}: {cause}", marker.line(), marker.col() + 1))
}

fn too_deep(limits: Limits) -> String {
    format!("it nests deeper than the limit of {} levels", limits.depth)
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
    anchor: usize,
    line: usize,
}

struct Builder {
    limits: Limits,
    open: Vec<Open>,
    anchors: HashMap<usize, Value>,
    /// What anchors and aliases have cost so far.
    copied: usize,
    documents: Vec<Document>,
}

impl Builder {
    fn accept(&mut self, event: Event<'_>, line: usize) -> Result<(), String> {
        match event {
            Event::SequenceStart(_, anchor, _) => self.begin(Value::Array(Vec::new()), anchor, line),
            Event::MappingStart(_, anchor, _) => self.begin(Map::new().into(), anchor, line),
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some(done) => self.finish(done.value, done.anchor, done.line),
                None => Ok(()),
            },
            Event::Scalar(text, style, anchor, tag) => {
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
                self.charge(measure(original))?;
                self.finish(self.anchors[&anchor].clone(), 0, line)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, value: Value, anchor: usize, line: usize) -> Result<(), String> {
        if self.open.len() >= self.limits.depth {
            return Err(too_deep(self.limits));
        }
        self.open.push(Open { value, key: None, anchor, line });
        Ok(())
    }

    fn charge(&mut self, Extent { cost, depth }: Extent) -> Result<(), String> {
        self.copied = self.copied.saturating_add(cost);
        if self.copied > self.limits.size {
            return Err(format!("with its aliases expanded, {}", too_large(self.limits.size)));
        }
        if self.open.len() + depth > self.limits.depth { Err(too_deep(self.limits)) } else { Ok(()) }
    }

    fn finish(&mut self, value: Value, anchor: usize, line: usize) -> Result<(), String> {
        if anchor != 0 {
            self.charge(measure(&value))?;
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            None if value.is_null() => {}
            None => self.documents.push(Document { line, value }),
            Some(Open { value: Value::Array(items), .. }) => items.push(value),
            Some(Open { value: Value::Object(fields), key, .. }) => match key.take() {
                None => *key = Some(Key::Text(key_text(value)?)),
                Some(Key::Text(key)) => drop(fields.insert(key, value)),
                Some(Key::Merge) => merge(fields, value)?,
            },
            Some(_) => {}
        }
        Ok(())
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

/// As in Go, merged keys replace earlier ones, and of several maps the first wins.
fn merge(fields: &mut Map<String, Value>, source: Value) -> Result<(), String> {
    let sources = if let Value::Array(several) = source { several } else { vec![source] };
    for source in sources.into_iter().rev() {
        let Value::Object(entries) = source else { return Err("`<<` takes a map or a list of maps".into()) };
        fields.extend(entries);
    }
    Ok(())
}

/// How much a value takes up.
#[derive(Clone, Copy)]
struct Extent {
    /// In bytes of memory, roughly.
    cost: usize,
    depth: usize,
}

impl Extent {
    const EMPTY_COLLECTION: Self = Self { cost: NODE_COST, depth: 1 };

    fn with_entry(self, key: &str, value: &Value) -> Self {
        let entry = measure(value);
        Self { cost: self.cost + key.len() + entry.cost, depth: self.depth.max(entry.depth + 1) }
    }
}

fn measure(value: &Value) -> Extent {
    let empty = Extent::EMPTY_COLLECTION;
    match value {
        Value::Array(items) => items.iter().fold(empty, |sum, item| sum.with_entry("", item)),
        Value::Object(fields) => fields.iter().fold(empty, |sum, (key, item)| sum.with_entry(key, item)),
        Value::String(text) => Extent { cost: NODE_COST + text.len(), depth: 0 },
        _ => Extent { cost: NODE_COST, depth: 0 },
    }
}
