//! The changes that `mutate` makes to one expression. Each replaces one range and leaves every other character alone.
//!
//! Accept files and baselines name a mutant by its description, so those words never change.

use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use super::layout::Written;
use super::parse::parse;
use super::tree::{Binary, Expr, Macro, Op};

/// A longer list is sampled at its ends and its middle.
const LONGEST_WHOLE_LIST: usize = 6;
const LONGEST_QUOTE: usize = 60;
/// A description quotes so many words from a sign on, and for an operator some before it.
const WORDS_AFTER: usize = 6;
const WORDS_BEFORE: usize = 3;

/// A kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named as the manual names it")]
pub enum Operator {
    ReplaceExpression,
    ReplaceOperand,
    DropListItem,
    DropNot,
    SwapLogical,
    SwapEquality,
    SwapComparison,
    SwapQuantifier,
    SwapObject,
    ChangeValue,
}

impl Operator {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReplaceExpression => "replace-expression",
            Self::ReplaceOperand => "replace-operand",
            Self::DropListItem => "drop-list-item",
            Self::DropNot => "drop-not",
            Self::SwapLogical => "swap-logical",
            Self::SwapEquality => "swap-equality",
            Self::SwapComparison => "swap-comparison",
            Self::SwapQuantifier => "swap-quantifier",
            Self::SwapObject => "swap-object",
            Self::ChangeValue => "change-value",
        }
    }
}

/// One change to an expression's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// Its kind.
    pub operator: Operator,
    /// The bytes that it replaces.
    pub range: Range<usize>,
    /// What it puts there.
    pub replacement: &'static str,
    /// It in words.
    pub description: String,
}

impl Edit {
    /// The changed text.
    pub fn apply(&self, text: &str) -> String {
        format!("{}{}{}", &text[..self.range.start], self.replacement, &text[self.range.end..])
    }
}

/// The edits of a condition. One that cannot be read is only replaced whole.
pub fn edits(text: &str) -> Vec<Edit> {
    let whole = |range| constants(Operator::ReplaceExpression, text, range, "the expression");
    let Ok(tree) = parse(text, "", false) else { return whole(0..text.len()) };
    let all = whole(tree.outer.clone()).into_iter().chain(Finder::new(&tree.written).inner_edits(&tree));
    all.unique_by(|edit| edit.apply(text)).collect()
}

/// The edits of an expression that makes a patch. It is no condition, and the values that it writes matter too.
pub fn patch_edits(text: &str) -> Vec<Edit> {
    let Ok(tree) = parse(text, "", false) else { return Vec::new() };
    let finder = Finder::new(&tree.written);
    let values = tree.nodes().into_iter().filter_map(|node| finder.changed_value(node));
    edits(text).into_iter().filter(|edit| edit.operator != Operator::ReplaceExpression).chain(values).collect()
}

fn constants(operator: Operator, text: &str, range: Range<usize>, what: &str) -> Vec<Edit> {
    let edit = |replacement: &'static str| {
        let description = format!("replace {what} with {replacement}");
        Edit { operator, range: range.clone(), replacement, description }
    };
    ["true", "false"].into_iter().filter(|constant| text[range.clone()] != **constant).map(edit).collect()
}

struct Finder<'a> {
    text: &'a str,
    words: Vec<Range<usize>>,
}

impl<'a> Finder<'a> {
    fn new(written: &'a Written) -> Self {
        Self { text: &written.text, words: written.words(0..written.text.len()).collect() }
    }

    fn inner_edits(&self, tree: &Expr) -> Vec<Edit> {
        let mut all = Vec::new();
        self.add_cuts(tree, &mut all);
        let swaps = tree.nodes().into_iter().flat_map(|node| self.swaps(node));
        all.into_iter().chain(swaps.sorted_by_key(|edit| edit.range.start)).collect()
    }

    fn quote(&self, range: Range<usize>) -> String {
        let text = self.text[range].split_whitespace().join(" ");
        if text.chars().count() > LONGEST_QUOTE { format!("`{text:.LONGEST_QUOTE$}…`") } else { format!("`{text}`") }
    }

    /// The place of the first word that starts at or after a byte.
    fn word_from(&self, byte: usize) -> usize {
        self.words.partition_point(|word| word.start < byte)
    }

    fn word(&self, at: usize) -> &str {
        self.words.get(at).map_or("", |word| &self.text[word.clone()])
    }

    /// The edits that take out an operand or an item.
    fn add_cuts(&self, node: &Expr, all: &mut Vec<Edit>) {
        if node.op == Op::List {
            let last = node.parts.len().saturating_sub(1);
            let is_chosen = |at: usize| node.parts.len() <= LONGEST_WHOLE_LIST || [0, last / 2, last].contains(&at);
            let chosen = node.parts.iter().enumerate().filter(|(at, _)| is_chosen(*at));
            all.extend(chosen.map(|(_, item)| self.dropped_item(item)));
        }
        for part in &node.parts {
            if matches!(node.op, Op::And | Op::Or) {
                let what = self.quote(part.outer.clone());
                all.extend(constants(Operator::ReplaceOperand, self.text, part.outer.clone(), &what));
            }
            self.add_cuts(part, all);
        }
    }

    /// The item's own comma goes with it. A last item may leave one behind, which CEL allows.
    fn dropped_item(&self, item: &Expr) -> Edit {
        let next = self.word_from(item.outer.end);
        let end = if self.word(next) == "," { self.words[next].end } else { item.outer.end };
        let description = format!("drop {} from a list", self.quote(item.outer.clone()));
        Edit { operator: Operator::DropListItem, range: item.outer.start..end, replacement: "", description }
    }

    fn swaps(&self, node: &Expr) -> Vec<Edit> {
        let between = |operator: Operator, replacement: &'static str| {
            let signs = node.parts[..node.parts.len() - 1].iter().map(|part| self.word_from(part.outer.end));
            signs.map(|sign| self.swap(operator, sign, WORDS_BEFORE, replacement)).collect()
        };
        let first = |operator, replacement| vec![self.swap(operator, self.word_from(node.span.start), 0, replacement)];
        let method = |replacement: &'static str| {
            vec![self.swap(Operator::SwapQuantifier, self.word_from(node.parts[0].outer.end) + 1, 0, replacement)]
        };
        match &node.op {
            Op::And => between(Operator::SwapLogical, "||"),
            Op::Or => between(Operator::SwapLogical, "&&"),
            Op::Binary(Binary::Equal) => between(Operator::SwapEquality, "!="),
            Op::Binary(Binary::NotEqual) => between(Operator::SwapEquality, "=="),
            Op::Binary(Binary::Less) => between(Operator::SwapComparison, "<="),
            Op::Binary(Binary::AtMost) => between(Operator::SwapComparison, "<"),
            Op::Binary(Binary::Greater) => between(Operator::SwapComparison, ">="),
            Op::Binary(Binary::AtLeast) => between(Operator::SwapComparison, ">"),
            Op::Loop { kind: Macro::All, .. } => method("exists"),
            Op::Loop { kind: Macro::Exists, .. } => method("all"),
            Op::Name(name) if name == "object" => first(Operator::SwapObject, "oldObject"),
            Op::Name(name) if name == "oldObject" => first(Operator::SwapObject, "object"),
            Op::Not => first(Operator::DropNot, ""),
            _ => Vec::new(),
        }
    }

    fn swap(&self, operator: Operator, at: usize, words_before: usize, replacement: &'static str) -> Edit {
        let last = self.words.len().min(at + WORDS_AFTER) - 1;
        let context = self.quote(self.words[at.saturating_sub(words_before)].start..self.words[last].end);
        let description = match operator {
            Operator::DropNot => format!("drop the `!` at {context}"),
            _ => format!("swap `{}` for `{replacement}` at {context}", self.word(at)),
        };
        Edit { operator, range: self.words[at].clone(), replacement, description }
    }

    /// Another value for a literal that is a field's whole value.
    fn changed_value(&self, node: &Expr) -> Option<Edit> {
        let replacement = match node.literal()? {
            Value::Bool(true) => "false",
            Value::Bool(false) => "true",
            Value::String(_) => "'mutant'",
            Value::Number(number) if number.as_u64()? == 0 => "1",
            Value::Number(_) => "0",
            _ => return None,
        };
        let at = self.word_from(node.span.start);
        let (field, is_whole) = (self.word(at.checked_sub(2)?), matches!(self.word(at + 1), "," | "}"));
        let description = format!("change {field}: {} to {replacement}", self.word(at));
        let edit = Edit { operator: Operator::ChangeValue, range: node.span.clone(), replacement, description };
        (self.word(at - 1) == ":" && is_whole && !matches!(field, "op" | "path" | "from")).then_some(edit)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn results(source: &str, operator: &str) -> Vec<String> {
        edits(source).iter().filter(|edit| edit.operator.name() == operator).map(|edit| edit.apply(source)).collect()
    }

    #[test]
    fn operands_follow_precedence_and_brackets() {
        assert_eq!(
            results("a || b.all(x, c && d) ? e : f", "replace-operand"),
            [
                "true || b.all(x, c && d) ? e : f",
                "false || b.all(x, c && d) ? e : f",
                "a || true ? e : f",
                "a || false ? e : f",
                "a || b.all(x, true && d) ? e : f",
                "a || b.all(x, false && d) ? e : f",
                "a || b.all(x, c && true) ? e : f",
                "a || b.all(x, c && false) ? e : f",
            ]
        );
        assert_eq!(results("a.?b[?'c'].hasValue() && d", "replace-operand")[0], "true && d");
    }

    #[test]
    fn fields_and_indexes_are_not_mistaken_for_keywords_and_lists() {
        assert_eq!(results("object.object.all == x.?object", "swap-object"), ["oldObject.object.all == x.?object"]);
        assert!(results("x.all == 1", "swap-quantifier").is_empty());
        assert_eq!(results("x.exists(y, y <= 1)", "swap-quantifier"), ["x.all(y, y <= 1)"]);
        assert_eq!(results("a['k'] in ['x', 'y']", "drop-list-item"), ["a['k'] in [ 'y']", "a['k'] in ['x', ]"]);
        assert_eq!(results("[1,2,3,4,5,6,7]", "drop-list-item"), ["[2,3,4,5,6,7]", "[1,2,3,5,6,7]", "[1,2,3,4,5,6,]"]);
        assert_eq!(results("!a != b", "drop-not"), ["a != b"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn nothing_inside_a_string_or_comment_is_changed(inside in r"( && | \|\| |!|==|object|\.all\(|\[1, 2\]|é|//|<){0,8}", form in 0..6usize) {
            let literal = [
                format!("'{inside}'"), format!("\"\\\"{inside}\""), format!("r'{inside}\\'"),
                format!("'''it's {inside}'''"), format!("b\"{inside}\""), format!("x // it's {inside}\n.y"),
            ][form].clone();
            let source = format!("f({literal}) == z");
            let found: Vec<_> = edits(&source).into_iter().filter(|edit| edit.operator != Operator::ReplaceExpression).collect();
            prop_assert_eq!(found.len(), 1);
            prop_assert_eq!(found[0].apply(&source), format!("f({literal}) != z"));
        }

        #[test]
        fn any_text_can_be_mutated(source in r#"[a-c()\[\]{}'"\\&|!?:,.<=é \n/r]{0,30}"#) {
            for edit in edits(&source) {
                prop_assert_ne!(edit.apply(&source), source.clone());
            }
        }
    }
}
