//! Reads the documents of a YAML or JSON file.

use granit_parser::{Event, Marker, Options, Parser};
use serde_json::Value;

use super::build::{Builder, Document, too_deep};
use super::cost::{Limits, measure, measure_json};
use super::separators::Separators;
use crate::error::{Error, Result};
use crate::syntax::encoding::decode;
use crate::syntax::size::check_size;

/// Reads every document that is not empty. Errors give a position and quote nothing.
pub fn read(input: &[u8], limits: Limits) -> Result<Vec<Document>> {
    check_size(input.len(), limits.size)?;
    let text = decode(input)?;
    if text.contains('\0') {
        return Err(Error::invalid(
            "it has NUL bytes, like UTF-16 without a byte order mark: save the file as UTF-8",
        ));
    }
    match plain_json(&text, limits) {
        Some(value) => Ok(vec![Document { line: 1, value, repeated_keys: Vec::new() }]),
        None => read_yaml(&text, limits),
    }
}

/// JSON may have tabs and surrogate pairs where YAML may not. JSON that passes a limit or repeats a key is
/// left to the YAML parser, which says where.
fn plain_json(text: &str, limits: Limits) -> Option<Value> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let written = measure_json(text);
    if written.memory() > limits.memory() {
        return None;
    }
    let value = serde_json::from_str(text).ok()?;
    let built = measure(&value);
    (built.depth <= limits.depth && built.entries == written.entries).then_some(value)
}

fn read_yaml(text: &str, limits: Limits) -> Result<Vec<Document>> {
    let mut options = Options::default();
    options.emit_comments = false;
    options.block_scalar_eof_without_line_feed = true;
    options.flow_nesting_limit = limits.depth.saturating_add(1);
    options.block_nesting_limit = limits.depth.saturating_add(1);

    let separators = Separators::find(text);
    let text = separators.as_ref().map_or(text, Separators::text_with_line_feeds);
    let mut builder = Builder::new(limits);
    for event in Parser::new_from_str_with_options(text, options) {
        let (mut event, span) = event.map_err(|error| match error.info() {
            info if info.contains("limit") => at(error.marker(), &too_deep(limits)),
            info => at(error.marker(), &info),
        })?;
        if let Some(separators) = &separators
            && let Event::Scalar(value, style, ..) = &mut event
            && let Some(restored) = separators.restore(value, *style, span.start.index()..span.end.index())
        {
            *value = restored.into();
        }
        builder.accept(event, span.start.line()).map_err(|cause| at(&span.start, &cause))?;
    }
    Ok(builder.documents)
}

fn at(marker: &Marker, cause: &str) -> Error {
    Error::invalid(format!("bad YAML at line {}, column {}: {cause}", marker.line(), marker.col() + 1))
}
