//! A mechanical edit of a manifest's text.

use std::ops::Range;
use std::sync::Arc;

use fencecheck_manifest::{Node, Source, extent};
use similar::TextDiff;

/// A longer line may hold other manifests too, such as a Secret.
const LONGEST_LINE: usize = 400;

#[derive(Clone)]
pub(crate) struct Repair {
    pub source: Arc<Source>,
    /// The whole file afterwards.
    pub text: String,
}

impl Repair {
    fn splicing(node: &Node, range: Range<usize>, new: &str) -> Self {
        let (source, mut text) = (Arc::clone(&node.at.source), node.at.source.text.clone());
        text.replace_range(range, new);
        Self { source, text }
    }

    /// Each time that a word is written within a node, other than as part of a longer one.
    pub(crate) fn replacing(node: &Node, old: &str, new: &str) -> Option<Self> {
        let (written, is_in_a_word) =
            (&node.at.source.text[extent(node)], |c: char| c.is_alphanumeric() || "_-".contains(c));
        let is_whole = |at: &usize| {
            !written[..*at].ends_with(is_in_a_word) && !written[at + old.len()..].starts_with(is_in_a_word)
        };
        let mut edited = written.to_owned();
        for at in written.rmatch_indices(old).map(|(at, _)| at).filter(is_whole) {
            edited.replace_range(at..at + old.len(), new);
        }
        (edited != written).then(|| Self::splicing(node, extent(node), &edited))
    }

    /// One more word in a list, written as the last one is.
    pub(crate) fn appending(list: &Node, word: &str) -> Option<Self> {
        let (last, text) = (list.items().last()?, &list.at.source.text);
        let Range { start, end } = extent(last);
        let quote = if text[start..].starts_with('"') { "\"" } else { "" };
        let separator = match text[list.at.range.start..].starts_with('[') {
            true => ", ".into(),
            false => format!("{}\n{}", if text.contains('\r') { "\r" } else { "" }, &text[last.at.line_start()..start]),
        };
        Some(Self::splicing(list, end..end, &format!("{separator}{quote}{word}{quote}")))
    }

    /// A list without one of its words, unless that is its only one.
    pub(crate) fn removing(list: &Node, word: &str) -> Option<Self> {
        let (items, at) = (list.items(), list.items().iter().position(|item| item.text() == Some(word))?);
        let range = match at.checked_sub(1) {
            Some(before) => extent(&items[before]).end..extent(&items[at]).end,
            None => extent(&items[0]).start..extent(items.get(1)?).start,
        };
        (range.start < range.end).then(|| Self::splicing(list, range, ""))
    }

    /// As `patch` takes it.
    pub(crate) fn diff(&self) -> Option<String> {
        let (Source { name, text, .. }, new) = (&*self.source, &self.text);
        let diff = TextDiff::from_lines(text, new).unified_diff().context_radius(1).header(name, name).to_string();
        (text.lines().count() > 1 && diff.lines().all(|line| line.len() <= LONGEST_LINE)).then_some(diff)
    }
}

#[cfg(test)]
mod tests {
    use fencecheck_manifest::documents;

    use super::*;

    #[test]
    fn a_word_is_not_replaced_within_a_longer_one() {
        let root = documents(&Source::new("f", "a: has(s.volume) && s.volumes.all(v, v.subvolume)")).unwrap().remove(0);
        let repair = Repair::replacing(root.get("a").unwrap(), "volume", "volumes").unwrap();
        assert_eq!(repair.text, "a: has(s.volumes) && s.volumes.all(v, v.subvolume)");
    }

    #[test]
    fn a_list_is_edited_in_the_style_that_it_is_written_in() {
        for (text, longer, shorter) in [
            ("a: [x, y] # c\n", "a: [x, y, z] # c\n", "a: [y] # c\n"),
            ("{\"a\": [\"x\", \"y\"]}\n", "{\"a\": [\"x\", \"y\", \"z\"]}\n", "{\"a\": [\"y\"]}\n"),
            (
                "a:\r\n  - x\r\n  - y\r\nb: 1\r\n",
                "a:\r\n  - x\r\n  - y\r\n  - z\r\nb: 1\r\n",
                "a:\r\n  - y\r\nb: 1\r\n",
            ),
        ] {
            let root = documents(&Source::new("f", text)).unwrap().remove(0);
            assert_eq!(Repair::appending(root.get("a").unwrap(), "z").unwrap().text, longer);
            assert_eq!(Repair::removing(root.get("a").unwrap(), "x").unwrap().text, shorter);
        }
    }
}
