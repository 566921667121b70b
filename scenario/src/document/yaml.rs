//! Reading YAML into a JSON tree, within limits, with the line of each key.
//!
//! `granit_parser` turns the text into events with their places. This file builds the tree from them: it types
//! the scalars as `serde_yaml` does, expands aliases and applies `<<` merges.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, options};
use serde_json::{Map, Value, json};

/// The deepest that lists and sections, or the parts of a dotted key, may go.
pub const MAX_NESTING: usize = 64;
pub const TOO_DEEP: &str = "lists and sections are nested more than 64 deep; close them";
/// The most memory, roughly, that a document may take once its aliases are expanded.
const MAX_BYTES: usize = 64 << 20;
const TOO_LARGE: &str = "its values and aliases expand to more than the limit of 64 MiB; repeat less";
/// What a key or value counts towards that limit, beyond its text.
const NODE_BYTES: usize = 2 * size_of::<Value>();

/// Where a key or an item of a list stands, and likewise everything inside it.
#[derive(Debug, Default)]
pub struct Lines {
    pub line: u64,
    /// Whether nothing at all is written after the key, which YAML reads as null.
    pub is_blank: bool,
    /// By key, or by the number of an item.
    pub inner: HashMap<String, Lines>,
}

/// Parses one document. On failure, gives the line and what is wrong.
pub fn parse(text: &str) -> Result<(Value, Lines), (u64, String)> {
    // YAML 1.1 ends a line with these too, and word processors write them.
    let mut text = text.replace(['\u{85}', '\u{2028}', '\u{2029}'], "\n");
    // Each repair starts the parser again, so a longer text is allowed fewer.
    let mut repairs = 0..MAX_BYTES / 8 / text.len().max(1);
    loop {
        match TreeBuilder::build(&text) {
            Err(error) if repairs.next().is_some() && repair(&mut text, &error) => {}
            outcome => return outcome.map_err(|error| describe(&error, &text)),
        }
    }
}

/// A parser with the options that make it agree with libyaml, which most programs that write YAML use.
fn parser(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    let options = options! {
        emit_anchor_events: true,
        block_scalar_eof_without_line_feed: true,
        bom_inside_document_as_content: true,
    };
    Parser::new_from_str_with_options(text, options)
}

/// Mends the two slips that libyaml tolerates and YAML 1.2 does not: a comment with no space before it, and a
/// line inside brackets that is indented with a tab. Returns whether `error` was one of them.
fn repair(text: &mut String, error: &ScanError) -> bool {
    let before = error.marker().byte_offset().and_then(|offset| text.get(..offset)).unwrap_or_default();
    let (start, end) = (before.trim_end_matches([' ', '\t']).len(), before.len());
    let is_unclosed = |error: ScanError| matches!(error.kind(), ErrorKind::UnclosedFlowCollection { .. });
    let is_slip = match error.kind() {
        ErrorKind::CommentNotSeparated => true,
        ErrorKind::TabInBlockIndentation => {
            parser(&before[..start]).find_map(Result::err).is_some_and(is_unclosed)
        }
        _ => false,
    };
    is_slip.then(|| text.replace_range(start..end, " ")).is_some()
}

fn describe(error: &ScanError, text: &str) -> (u64, String) {
    let line = error.marker().line() as u64;
    // A tab after a plain scalar is reported at the start of that scalar.
    let is_suspect = |number| number == line || number > line && *error.kind() == ErrorKind::TabInPlainScalar;
    let tabbed = hopsim_files::numbered_lines(text)
        .find(|&(number, written)| is_suspect(number) && written.trim_start_matches(' ').starts_with('\t'));
    match (error.kind(), tabbed) {
        (ErrorKind::Custom(problem), _) => (line, problem.clone()),
        (ErrorKind::RecursionLimitExceeded, _) => (line, TOO_DEEP.to_owned()),
        (_, Some((line, _))) => (line, "a tab indents this line; YAML allows only spaces".to_owned()),
        _ => (line, format!("invalid YAML: {}, at column {}", error.info(), error.marker().col() + 1)),
    }
}

/// The value of a scalar. `tag` is the name in a standard tag such as `!!int`, or empty for an untagged plain
/// scalar, whose type follows from its spelling.
fn scalar(text: &str, tag: &str) -> Result<Value, String> {
    Ok(match (tag, text, text.parse::<serde_yaml::Number>()) {
        ("" | "null", "null" | "Null" | "NULL" | "~", _) => Value::Null,
        ("" | "bool", "true" | "True" | "TRUE", _) => json!(true),
        ("" | "bool", "false" | "False" | "FALSE", _) => json!(false),
        ("" | "float", _, Ok(number)) if !number.is_finite() => {
            return Err("a number must be finite; write `unlimited` for a rate or size".to_owned());
        }
        ("float", _, Ok(number)) => json!(number.as_f64()),
        ("" | "int", _, Ok(number)) if tag.is_empty() || !number.is_f64() => json!(number),
        ("null" | "bool" | "int" | "float", ..) => {
            return Err(format!("`{text}` is no {tag}; remove the tag"));
        }
        _ => json!(text),
    })
}

/// Builds the tree. An alias is expanded by going through the events of its anchor again.
#[derive(Default)]
struct TreeBuilder<'a> {
    /// The events that make up the nodes.
    events: Vec<(Event<'a>, Span)>,
    /// By the number of an anchor: the index of its node's first event.
    anchors: HashMap<usize, usize>,
    /// The keys and item numbers that lead to the node being built.
    path: Vec<String>,
    bytes: usize,
}

impl<'a> TreeBuilder<'a> {
    fn build(text: &'a str) -> Result<(Value, Lines), ScanError> {
        let (mut builder, mut names) = (TreeBuilder::default(), HashSet::new());
        for event in parser(text) {
            let (event, span) = event?;
            let refuse = |problem: &str| Err(ScanError::new(span.start, problem));
            match event {
                Event::DocumentStart { .. } if !builder.events.is_empty() => {
                    return refuse("a second document starts here; remove the `---`, or split the file");
                }
                Event::Anchor { name, .. } if !names.insert(name.to_string()) => {
                    return refuse(&format!("the anchor `&{name}` is given twice; rename one"));
                }
                Event::Anchor { anchor_id, .. } => {
                    _ = builder.anchors.insert(anchor_id, builder.events.len() - 1)
                }
                // A node has at most two events.
                _ if builder.events.len() / 2 * NODE_BYTES > MAX_BYTES => return refuse(TOO_LARGE),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => builder.events.push((event, span)),
                _ => builder.events.extend(event.is_node().then_some((event, span))),
            }
        }
        if builder.events.is_empty() { Ok(Default::default()) } else { builder.node(&mut 0) }
    }

    /// The index of the event that stands at `index`, or that an alias there refers to.
    fn resolve(&self, index: usize) -> usize {
        self.events[index].0.alias_id().and_then(|anchor| self.anchors.get(&anchor).copied()).unwrap_or(index)
    }

    /// A problem with the node being built, whose event stands at `index`.
    fn invalid(&self, index: usize, problem: &str) -> ScanError {
        let key = if self.path.is_empty() { String::new() } else { self.path.join(".") + ": " };
        ScanError::new(self.events[index].1.start, format!("invalid YAML: {key}{problem}"))
    }

    /// Counts the node at `index` towards the limits, and returns its line.
    fn count(&mut self, index: usize) -> Result<u64, ScanError> {
        let start = self.events[index].1.start;
        self.bytes +=
            NODE_BYTES + self.events[self.resolve(index)].0.scalar().map_or(0, |(text, _)| text.len());
        match (self.bytes > MAX_BYTES, self.path.len() > MAX_NESTING) {
            (false, false) => Ok(start.line() as u64),
            (is_large, _) => Err(ScanError::new(start, if is_large { TOO_LARGE } else { TOO_DEEP })),
        }
    }

    /// Builds the node whose first event is at `next`, and moves `next` past its last.
    fn node(&mut self, next: &mut usize) -> Result<(Value, Lines), ScanError> {
        let (first, mut lines) =
            (self.resolve(*next), Lines { line: self.count(*next)?, ..Lines::default() });
        let (event, mut end) = (&self.events[first].0, first + 1);
        let value = match (event.tag(), event.scalar()) {
            (Some(tag), _) if tag.handle() == "!" || tag.parts() == ("", "!") => {
                return Err(self.invalid(first, "a `!` tag is not allowed; remove it"));
            }
            (tag, Some((text, style))) => {
                lines.is_blank =
                    matches!(style, ScalarStyle::Plain { implicit: true, .. }) && event.anchor_id().is_none();
                let untagged = if matches!(style, ScalarStyle::Plain { .. }) { "" } else { "str" };
                let tag = tag.map_or(untagged, |tag| tag.core_suffix().unwrap_or("str"));
                scalar(text, tag).map_err(|problem| self.invalid(first, &problem))?
            }
            _ if matches!(event, Event::SequenceStart { .. }) => self.list(&mut end, &mut lines)?,
            _ => self.map(&mut end, &mut lines)?,
        };
        // An alias is one event, however long its anchor's node is.
        *next = if first == *next { end } else { *next + 1 };
        Ok((value, lines))
    }

    /// Builds the node at `next` as the key or item `name` of `parent`.
    fn child(&mut self, next: &mut usize, name: String, parent: &mut Lines) -> Result<Value, ScanError> {
        self.path.push(name);
        let (value, lines) = self.node(next)?;
        parent.inner.extend(self.path.pop().map(|name| (name, lines)));
        Ok(value)
    }

    /// Builds the items from `next` on, and moves `next` past the end of the list.
    fn list(&mut self, next: &mut usize, lines: &mut Lines) -> Result<Value, ScanError> {
        let mut items = Vec::new();
        while self.events[*next].0.is_node() {
            items.push(self.child(next, items.len().to_string(), lines)?);
        }
        *next += 1;
        Ok(Value::Array(items))
    }

    /// Builds the entries from `next` on, and moves `next` past the end of the map.
    fn map(&mut self, next: &mut usize, lines: &mut Lines) -> Result<Value, ScanError> {
        let (mut map, start) = (Map::new(), *next);
        while self.events[*next].0.is_node() {
            let line = self.count(*next)?;
            let key = match self.events[self.resolve(*next)].0.scalar() {
                Some((key, _)) if !map.contains_key(key) => key.to_owned(),
                Some((key, _)) => {
                    return Err(self.invalid(*next, &format!("`{key}` is given twice; remove one")));
                }
                None => return Err(self.invalid(*next, "a list or map cannot be a key; write a name")),
            };
            *next += 1;
            map.insert(key.clone(), self.child(next, key.clone(), lines)?);
            lines.inner.entry(key).and_modify(|own| own.line = line);
        }
        *next += 1;
        let Some((merged, mut merged_lines)) = map.shift_remove("<<").zip(lines.inner.remove("<<")) else {
            return Ok(Value::Object(map));
        };
        let items = (0..).map_while(|item| merged_lines.inner.remove(&format!("{item}")));
        let defaults = match merged {
            Value::Array(maps) => maps.into_iter().zip(items).collect(),
            one => vec![(one, merged_lines)],
        };
        // The map's own keys win, and then those of the earlier maps.
        for (values, places) in defaults {
            let Value::Object(values) = values else {
                return Err(self.invalid(start, "`<<` merges maps only"));
            };
            values.into_iter().for_each(|(key, value)| _ = map.entry(key).or_insert(value));
            places.inner.into_iter().for_each(|(key, own)| _ = lines.inner.entry(key).or_insert(own));
        }
        Ok(Value::Object(map))
    }
}
