//! Builds nodes from the YAML parser's events, within the limits on nesting, values and alias expansion.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle};

use crate::allowance::{BYTES_PER_VALUE, MAX_VALUES};
use crate::{Entry, Node, Position, Problem, Shape, Source, scalar};

const MAX_DEPTH: usize = 100;
const MAX_ALIASED_VALUES: usize = 500_000;

/// The documents of a YAML or JSON source, without the empty ones.
pub fn documents(source: &Arc<Source>) -> Result<Vec<Node>, Problem> {
    let mut builder: Builder = Builder::default();
    for part in json_stream(&source.text).unwrap_or_else(|| Vec::from([0..source.text.len(); 1])) {
        // A line that does not parse cannot be told from a Secret's value.
        let hide = |problem: Problem| if source.text.contains("Secret") { problem.unquoted() } else { problem };
        builder.read(source, part).map_err(hide)?;
    }
    source.values.set(builder.values).ok();
    Ok(builder.documents)
}

/// kubectl takes JSON objects one after another, which is not YAML.
fn json_stream(text: &str) -> Option<Vec<Range<usize>>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut parts: Vec<Range<usize>> = Vec::new();
    while let Some(value) = values.next() {
        value.ok()?;
        parts.push(parts.last().map_or(0, |last| last.end)..values.byte_offset());
    }
    Some(parts)
}

/// A finished node, with how many values it holds and how deep they go.
#[derive(Clone)]
struct Sized {
    node: Node,
    weight: usize,
    depth: usize,
}

struct Open {
    collection: Sized,
    anchor: usize,
    key: Option<Node>,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, Sized>,
    aliased: usize,
    values: usize,
}

impl Builder {
    fn read(&mut self, source: &Arc<Source>, part: Range<usize>) -> Result<(), Problem> {
        let offset = |marker: &Marker| (part.start + marker.byte_offset().unwrap_or_default()).min(part.end);
        for event in Parser::new_from_str(&source.text[part.clone()]) {
            let (event, span) = event.map_err(|error| {
                let at: usize = offset(error.marker());
                source.at(at..at).problem(format!("not valid YAML: {}", error.info()))
            })?;
            let at: Position = source.at(offset(&span.start)..offset(&span.end));
            match event {
                Event::Scalar { value: text, style, anchor_id, tag, .. } => {
                    let plain: bool = matches!(style, ScalarStyle::Plain { .. });
                    let tag: Option<&str> = tag.as_ref().map(|tag| tag.suffix());
                    let value = scalar::resolve(&text, plain, tag).map_err(|cause| at.problem(cause))?;
                    let weight: usize = 1 + text.len() / BYTES_PER_VALUE;
                    self.count(weight, &at)?;
                    let node: Node = Node { at, shape: Shape::Scalar { text: text.into(), value, plain } };
                    self.finish(Sized { node, weight, depth: 0 }, anchor_id)?;
                }
                Event::Alias { anchor_id, .. } => {
                    let target =
                        self.anchors.get(&anchor_id).ok_or_else(|| at.problem("this alias refers to itself"))?;
                    let target: Sized = target.clone();
                    self.charge(target.weight, &at)?;
                    self.finish(target, 0)?;
                }
                Event::SequenceStart { anchor_id, .. } => self.start(Shape::List(Vec::new()), at, anchor_id)?,
                Event::MappingStart { anchor_id, .. } => self.start(Shape::Map(Vec::new()), at, anchor_id)?,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let Open { mut collection, anchor, .. } = self.open.pop().expect("the parser balances its events");
                    collection.node.at.range.end = at.range.end;
                    match &mut collection.node.shape {
                        Shape::List(items) => items.shrink_to_fit(),
                        Shape::Map(entries) => entries.shrink_to_fit(),
                        Shape::Scalar { .. } => {}
                    }
                    self.finish(collection, anchor)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, shape: Shape, at: Position, anchor: usize) -> Result<(), Problem> {
        self.check_depth(1, &at)?;
        self.count(1, &at)?;
        self.open.push(Open { collection: Sized { node: Node { at, shape }, weight: 1, depth: 1 }, anchor, key: None });
        Ok(())
    }

    fn check_depth(&self, more: usize, at: &Position) -> Result<(), Problem> {
        if self.open.len() + more > MAX_DEPTH {
            return Err(at.problem(format!("values are nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    fn charge(&mut self, weight: usize, at: &Position) -> Result<(), Problem> {
        self.aliased += weight;
        if self.aliased > MAX_ALIASED_VALUES {
            return Err(at.problem(format!("aliases expand beyond the limit of {MAX_ALIASED_VALUES} values")));
        }
        self.count(weight, at)
    }

    fn count(&mut self, weight: usize, at: &Position) -> Result<(), Problem> {
        self.values += weight;
        if self.values > MAX_VALUES {
            return Err(at.problem(format!("this file is over the limit of {MAX_VALUES} values")).unquoted());
        }
        Ok(())
    }

    fn finish(&mut self, done: Sized, anchor: usize) -> Result<(), Problem> {
        self.check_depth(done.depth, &done.node.at)?;
        if anchor != 0 {
            self.charge(done.weight, &done.node.at)?;
            self.anchors.insert(anchor, done.clone());
        }
        let Some(Open { collection, key, .. }) = self.open.last_mut() else {
            self.documents.extend(Some(done.node).filter(|node| !node.is_null()));
            return Ok(());
        };
        collection.weight += done.weight;
        collection.depth = collection.depth.max(done.depth + 1);
        match (&mut collection.node.shape, key.take()) {
            (Shape::List(items), _) => items.push(done.node),
            (Shape::Map(entries), Some(key)) => add_entry(entries, key, done.node)?,
            _ if done.node.text().is_some() => *key = Some(done.node),
            _ => return Err(done.node.at.problem("a key must be plain text; is this an unrendered {{ template }}?")),
        }
        Ok(())
    }
}

fn add_entry(entries: &mut Vec<Entry>, key: Node, value: Node) -> Result<(), Problem> {
    if !matches!(&key.shape, Shape::Scalar { text, plain: true, .. } if text == "<<") {
        entries.push(Entry { key, value, merged: false });
        return Ok(());
    }
    let maps: Vec<Node> = match value.shape {
        Shape::List(items) => items,
        _ => vec![value],
    };
    // Earlier maps win, so they go in last.
    for map in maps.into_iter().rev() {
        let Shape::Map(more) = map.shape else { return Err(key.at.problem("`<<` merges only mappings")) };
        entries.extend(more.into_iter().map(|entry| Entry { merged: true, ..entry }));
    }
    Ok(())
}
