//! U+2028 and U+2029, which are line breaks to Go's YAML 1.1 and ordinary characters to our parser.
//!
//! Go writes them raw and indents after them. So they are parsed as line feeds, and then put back into the
//! scalars that had them. Unlike a line feed, a separator is never folded into a space.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle};

const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

/// A text that has separators.
pub(super) struct Separators {
    original: Vec<char>,
    with_line_feeds: String,
}

fn is_break(character: char) -> bool {
    character == '\n' || SEPARATORS.contains(&character)
}

fn is_blank(character: char) -> bool {
    is_break(character) || [' ', '\t', '\r'].contains(&character)
}

fn has_separator(characters: &[char]) -> bool {
    characters.iter().any(|character| SEPARATORS.contains(character))
}

/// Words and the runs of white space between them, in turn.
fn runs(characters: &[char]) -> impl Iterator<Item = &[char]> {
    characters.chunk_by(|left, right| is_blank(*left) == is_blank(*right))
}

fn breaks(run: &[char]) -> Vec<char> {
    run.iter().copied().filter(|character| is_break(*character)).collect()
}

/// What white space with a separator in it stands for, where lines are folded.
fn folded(run: &[char]) -> String {
    let breaks = breaks(run);
    breaks.strip_prefix(&['\n']).unwrap_or(&breaks).iter().collect()
}

impl Separators {
    pub(super) fn find(text: &str) -> Option<Self> {
        text.contains(SEPARATORS).then(|| Self {
            original: text.chars().collect(),
            with_line_feeds: text.replace(SEPARATORS, "\n"),
        })
    }

    pub(super) fn text_with_line_feeds(&self) -> &str {
        &self.with_line_feeds
    }

    /// The true value of the scalar that was parsed as `parsed` from these characters, if that differs.
    pub(super) fn restore(&self, parsed: &str, style: ScalarStyle, span: Range<usize>) -> Option<String> {
        if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
            let source = self.with_white_space_around(span)?;
            return has_separator(source).then(|| restore_block(parsed, source));
        }
        let source = self.original.get(span).filter(|source| has_separator(source))?;
        match (style, source) {
            (ScalarStyle::Plain, _) => {
                restore_flow(source, |piece| parse_quoted('\'', &piece.replace('\'', "''")))
            }
            (_, [quote, inside @ .., _]) => restore_flow(inside, |piece| parse_quoted(*quote, piece)),
            _ => None,
        }
    }

    fn with_white_space_around(&self, span: Range<usize>) -> Option<&[char]> {
        let before = self
            .original
            .get(..span.start)?
            .iter()
            .rev()
            .take_while(|character| is_blank(**character))
            .count();
        let after =
            self.original.get(span.end..)?.iter().take_while(|character| is_blank(**character)).count();
        self.original.get(span.start - before..span.end + after)
    }
}

fn parse_quoted(quote: char, inside: &str) -> Option<String> {
    let text = format!("{quote}{inside}{quote}");
    Parser::new_from_str(&text).map_while(Result::ok).find_map(|(event, _)| match event {
        Event::Scalar(value, ..) => Some(value.into_owned()),
        _ => None,
    })
}

/// Parses the pieces between the separators one by one.
fn restore_flow(source: &[char], parse: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut value = String::new();
    let mut piece = String::new();
    for run in runs(source) {
        if has_separator(run) {
            value += &parse(&std::mem::take(&mut piece))?;
            value += &folded(run);
        } else {
            piece.extend(run);
        }
    }
    Some(value + &parse(&piece)?)
}

/// A block has the same words as its source, so the white space between them can be paired up.
fn restore_block(parsed: &str, source: &[char]) -> String {
    let parsed: Vec<_> = parsed.chars().collect();
    let mut source_runs = runs(source);
    if !parsed.first().copied().is_some_and(is_blank) {
        source_runs.next();
    }
    let mut value = String::new();
    let run_count = runs(&parsed).count();
    for (index, run) in runs(&parsed).enumerate() {
        let written = source_runs.next().unwrap_or_default();
        if !has_separator(written) {
            value.extend(run);
            continue;
        }
        // The first break ends the block's header.
        let written_breaks = breaks(written).split_off(usize::from(index == 0));
        let is_last = index + 1 == run_count;
        if breaks(run).len() < written_breaks.len() && !is_last && index > 0 {
            value += &folded(written);
            continue;
        }
        let mut written_breaks = written_breaks.into_iter();
        let restored = |character: &char| {
            if *character == '\n' { written_breaks.next().unwrap_or('\n') } else { *character }
        };
        value.extend(run.iter().map(restored));
    }
    value
}
