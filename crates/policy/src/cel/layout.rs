//! What the tree leaves out of an expression's text: parentheses, comments and white space.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\w+|`[^`]*`|&&|\|\||[=!<>]=|\S").expect("the pattern is fixed"));

/// An expression's text.
#[derive(Debug, Default)]
pub(crate) struct Written {
    /// Where it stands in its policy or binding, as a JSON Pointer.
    pub pointer: String,
    pub is_in_binding: bool,
    pub text: String,
    /// The same bytes, with `_` for those of each string and a space for those of each comment.
    code: String,
}

impl Written {
    /// `strings` are the spans of the text's string literals.
    pub(crate) fn new(pointer: &str, is_in_binding: bool, text: &str, strings: &[Range<usize>]) -> Self {
        let mut code = text.to_owned();
        strings.iter().for_each(|span| code.replace_range(span.clone(), &"_".repeat(span.len())));
        let without_comment = |line: &str| match line.split_once("//") {
            Some((kept, comment)) => format!("{kept}  {}", " ".repeat(comment.len())),
            None => line.into(),
        };
        let code = code.split_inclusive('\n').map(without_comment).collect();
        Self { pointer: pointer.into(), is_in_binding, text: text.into(), code }
    }

    /// A span with the parentheses that enclose just it. The one at `limit` belongs to a call.
    pub(super) fn with_parentheses(&self, span: Range<usize>, limit: usize) -> Range<usize> {
        let mut outer = span;
        while let Some(before) = self.code[..outer.start].trim_end().strip_suffix('(')
            && let Some(after) = self.code[outer.end..limit].trim_start().strip_prefix(')')
        {
            outer = before.len()..limit - after.len();
        }
        outer
    }

    /// The span of each name, literal and sign in a range.
    pub(super) fn words(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        WORD.find_iter(&self.code[range.clone()]).map(move |word| range.start + word.start()..range.start + word.end())
    }

    /// A range of the text with no comment, line break or tab in it.
    pub(crate) fn one_line(&self, range: Range<usize>) -> String {
        let (mut line, mut end) = (String::new(), None);
        for word in self.words(range) {
            if end.replace(word.end).is_some_and(|end| end < word.start) {
                line.push(' ');
            }
            line += &without_breaks(&self.text[word]);
        }
        line
    }
}

/// Only a string can have a line break in it.
fn without_breaks(word: &str) -> String {
    if !word.contains(char::is_control) {
        return word.into();
    }
    let (prefix, quoted) = word.split_at(word.find(['\'', '"']).unwrap_or_default());
    if !prefix.contains(['r', 'R']) {
        return word.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t");
    }
    let quotes = if quoted.starts_with("'''") || quoted.starts_with("\"\"\"") { 3 } else { 1 };
    format!("{}{}", prefix.replace(['r', 'R'], ""), Value::from(&quoted[quotes..quoted.len() - quotes]))
}
