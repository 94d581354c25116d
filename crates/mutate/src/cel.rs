//! The changes that can be made to one CEL expression. Each replaces one range and leaves every other character alone.

use std::ops::Range;

use itertools::Itertools;

use fencecheck_case::cel::{Token, tokens};

/// A longer list is sampled at its ends and its middle.
const LONGEST_WHOLE_LIST: usize = 6;
const LONGEST_QUOTE: usize = 60;

const SWAPS: [(&str, &str, &str); 6] = [
    ("&&", "||", "swap-logical"),
    ("==", "!=", "swap-equality"),
    ("<", "<=", "swap-comparison"),
    (">", ">=", "swap-comparison"),
    ("all", "exists", "swap-quantifier"),
    ("object", "oldObject", "swap-object"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edit {
    pub operator: &'static str,
    pub range: Range<usize>,
    pub replacement: &'static str,
    pub description: String,
}

impl Edit {
    pub(crate) fn apply(&self, source: &str) -> String {
        format!("{}{}{}", &source[..self.range.start], self.replacement, &source[self.range.end..])
    }
}

pub(crate) fn edits(source: &str) -> Vec<Edit> {
    let all: Vec<Token> = tokens(source);
    let mut finder: Finder = Finder { source, edits: Vec::new() };
    finder.constants("replace-expression", &all, "the expression");
    finder.walk(&all);
    finder.single_tokens(&all);
    finder.edits.into_iter().unique_by(|edit| edit.apply(source)).collect()
}

/// The edits of an expression that makes a patch. It is no condition, and the values that it writes matter too.
pub(crate) fn patch_edits(source: &str) -> Vec<Edit> {
    let mut all = edits(source);
    all.retain(|edit| edit.operator != "replace-expression");
    let words = tokens(source);
    for (at, (key, colon, value)) in words.iter().tuple_windows().enumerate() {
        let is_whole = words.get(at + 3).is_some_and(|next| matches!(next.text, "," | "}"));
        let replacement = match value.text {
            "true" => "false",
            "false" => "true",
            "0" => "1",
            text if text.ends_with(['\'', '"']) => "'mutant'",
            text if text.parse::<u64>().is_ok() => "0",
            _ => continue,
        };
        if colon.text == ":" && is_whole && !matches!(key.text, "op" | "path" | "from") {
            let description = format!("change {}: {} to {replacement}", key.text, value.text);
            all.push(Edit { operator: "change-value", range: value.range.clone(), replacement, description });
        }
    }
    all
}

struct Finder<'a> {
    source: &'a str,
    edits: Vec<Edit>,
}

fn span(tokens: &[Token<'_>]) -> Range<usize> {
    tokens.first().zip(tokens.last()).map_or(0..0, |(first, last)| first.range.start..last.range.end)
}

/// Each token's index, with the depth of the brackets around it.
fn depths<'t>(tokens: &'t [Token<'_>]) -> impl Iterator<Item = (usize, i32)> + 't {
    tokens.iter().enumerate().scan(0, |depth, (at, token)| {
        *depth -= i32::from(matches!(token.text, ")" | "]" | "}"));
        let here: i32 = *depth;
        *depth += i32::from(matches!(token.text, "(" | "[" | "{"));
        Some((at, here))
    })
}

/// Cuts at the separators that are in no bracket. The `?` of `.?field` and `[?key]` separates nothing.
fn split<'t, 'a>(tokens: &'t [Token<'a>], separators: &[&str]) -> Vec<&'t [Token<'a>]> {
    let separates = |at: usize| {
        separators.contains(&tokens[at].text) && (tokens[at].text != "?" || at > 0 && tokens[at - 1].ends_a_value())
    };
    let cuts: Vec<usize> =
        depths(tokens).filter(|(at, depth)| *depth == 0 && separates(*at)).map(|(at, _)| at).collect();
    let starts = [0].into_iter().chain(cuts.iter().map(|cut| cut + 1));
    starts.zip(cuts.iter().copied().chain([tokens.len()])).map(|(start, end)| &tokens[start..end]).collect()
}

impl Finder<'_> {
    fn quote(&self, tokens: &[Token<'_>]) -> String {
        let text: String = self.source[span(tokens)].split_whitespace().join(" ");
        if text.chars().count() > LONGEST_QUOTE { format!("`{text:.LONGEST_QUOTE$}…`") } else { format!("`{text}`") }
    }

    fn constants(&mut self, operator: &'static str, tokens: &[Token<'_>], what: &str) {
        for replacement in
            ["true", "false"].into_iter().filter(|it| !tokens.is_empty() && self.source[span(tokens)] != **it)
        {
            self.edits.push(Edit {
                operator,
                range: span(tokens),
                replacement,
                description: format!("replace {what} with {replacement}"),
            });
        }
    }

    fn walk(&mut self, tokens: &[Token<'_>]) {
        for separators in [&[",", "?", ":"][..], &["||"], &["&&"]] {
            let parts: Vec<&[Token]> = split(tokens, separators);
            if parts.len() > 1 {
                for part in parts {
                    if separators.len() == 1 {
                        self.constants("replace-operand", part, &self.quote(part));
                    }
                    self.walk(part);
                }
                return;
            }
        }
        let outermost: Vec<usize> = depths(tokens).filter(|(_, depth)| *depth == 0).map(|(at, _)| at).collect();
        for (open, close) in outermost.into_iter().tuple_windows().filter(|(open, close)| open + 1 < *close) {
            if tokens[open].text == "[" && (open == 0 || !tokens[open - 1].ends_a_value()) {
                self.list_items(&tokens[open + 1..close]);
            }
            self.walk(&tokens[open + 1..close]);
        }
    }

    fn list_items(&mut self, inside: &[Token<'_>]) {
        let items: Vec<&[Token]> = split(inside, &[","]).into_iter().filter(|item| !item.is_empty()).collect();
        let last: usize = items.len().saturating_sub(1);
        let is_chosen = |at: usize| items.len() <= LONGEST_WHOLE_LIST || [0, last / 2, last].contains(&at);
        for (at, item) in items.iter().enumerate().filter(|(at, _)| is_chosen(*at)) {
            // The item's own comma goes with it. A last item may leave one behind, which CEL allows.
            let comma: Option<&Token> = inside.iter().find(|token| token.range.start >= span(item).end);
            let range: Range<usize> = span(item).start..comma.map_or(span(item).end, |comma| comma.range.end);
            let description: String = format!("drop {} from a list", self.quote(items[at]));
            self.edits.push(Edit { operator: "drop-list-item", range, replacement: "", description });
        }
    }

    fn single_tokens(&mut self, tokens: &[Token<'_>]) {
        for (at, token) in tokens.iter().enumerate() {
            let before = |back: usize| at.checked_sub(back).map_or("", |at| tokens[at].text);
            let is_field: bool = before(1) == "." || before(1) == "?" && before(2) == ".";
            let is_call: bool = is_field && tokens.get(at + 1).is_some_and(|next| next.text == "(");
            let from: usize = if is_field || token.text.starts_with(char::is_alphabetic) || token.text == "!" {
                at
            } else {
                at.saturating_sub(3)
            };
            let context: String = self.quote(&tokens[from..tokens.len().min(at + 6)]);
            if token.text == "!" {
                let description: String = format!("drop the `!` at {context}");
                self.edits.push(Edit {
                    operator: "drop-not",
                    range: token.range.clone(),
                    replacement: "",
                    description,
                });
            }
            for (a, b, operator) in SWAPS {
                let applies: bool = match operator {
                    "swap-quantifier" => is_call,
                    "swap-object" => !is_field,
                    _ => true,
                };
                if let Some((_, replacement)) =
                    [(a, b), (b, a)].into_iter().find(|(old, _)| applies && *old == token.text)
                {
                    let description: String = format!("swap `{}` for `{replacement}` at {context}", token.text);
                    self.edits.push(Edit { operator, range: token.range.clone(), replacement, description });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn results(source: &str, operator: &str) -> Vec<String> {
        edits(source).iter().filter(|edit| edit.operator == operator).map(|edit| edit.apply(source)).collect()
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
            let found: Vec<_> = edits(&source).into_iter().filter(|edit| edit.operator != "replace-expression").collect();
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
