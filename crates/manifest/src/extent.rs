//! Which characters of its file a node is written in.

use std::ops::Range;

use crate::node::{Node, Shape};

/// The text of a node. A block's own position runs on to whatever follows it, comments included.
pub fn extent(node: &Node) -> Range<usize> {
    let Range { start, end } = node.at.range.clone();
    let text: &str = &node.at.source.text;
    let last: Option<&Node> = match &node.shape {
        _ if start == end || text[start..].starts_with(['[', '{']) => None,
        Shape::List(items) => items.last(),
        Shape::Map(entries) => entries.last().map(|entry| &entry.value),
        Shape::Scalar { .. } => None,
    };
    // An alias stands at its anchor, and a part of a translation at its origin. Either may be anywhere.
    let last: Option<&Node> = last.filter(|last| last.at.source == node.at.source && !last.at.range.is_empty());
    let end: usize = last.map(|last| extent(last).end).filter(|inner| (start + 1..=end).contains(inner)).unwrap_or(end);
    start..start + text[start..end].trim_end().len()
}

/// Where a range of a scalar's value was written. Folding, indentation and quoting only ever add characters.
pub fn written_range(scalar: &Node, within: &Range<usize>) -> Range<usize> {
    let whole: Range<usize> = extent(scalar);
    let mut written = scalar.at.source.text[whole.clone()].char_indices();
    let mut found: Option<Range<usize>> = None;
    for (at, wanted) in
        scalar.text().unwrap_or_default().char_indices().filter(|(at, c)| *at < within.end && !c.is_whitespace())
    {
        let Some((offset, _)) = written.find(|(_, c)| *c == wanted) else { return whole };
        if at >= within.start {
            let start: usize = whole.start + offset;
            found = Some(found.map_or(start, |it| it.start)..start + wanted.len_utf8());
        }
    }
    found.unwrap_or(whole)
}
