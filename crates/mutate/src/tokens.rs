//! Splits CEL into tokens, only so that strings and comments are never mistaken for code. The server does all judging.

use std::ops::Range;

const PAIRS: [&str; 6] = ["&&", "||", "==", "!=", "<=", ">="];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Token<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
}

impl Token<'_> {
    /// Whether a value can end with it, which makes a following `[` an index and not a list.
    pub(crate) fn ends_a_value(&self) -> bool {
        self.text != "in" && self.text.ends_with(|c: char| is_word(c) || ")]}'\"`".contains(c))
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(crate) fn tokens(source: &str) -> Vec<Token<'_>> {
    let mut found: Vec<Token> = Vec::new();
    let mut at: usize = 0;
    while let Some(first) = source[at..].chars().next() {
        let rest: &str = &source[at..];
        let word: usize = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
        let prefix: String = rest[..word].to_ascii_lowercase();
        let is_string: bool =
            matches!(prefix.as_str(), "" | "r" | "b" | "rb" | "br") && rest[word..].starts_with(['\'', '"', '`']);
        let length: usize = match first {
            _ if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
            _ if is_string => word + string_length(&rest[word..], prefix.contains('r')),
            _ if word > 0 => word,
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => 2,
            _ => first.len_utf8(),
        };
        if !first.is_whitespace() && !rest.starts_with("//") {
            found.push(Token { text: &rest[..length], range: at..at + length });
        }
        at += length;
    }
    found
}

fn string_length(text: &str, is_raw: bool) -> usize {
    let quote: &str = if text.starts_with("'''") || text.starts_with("\"\"\"") { &text[..3] } else { &text[..1] };
    let mut chars = text.char_indices().skip(quote.len());
    while let Some((at, c)) = chars.next() {
        if text[at..].starts_with(quote) {
            return at + quote.len();
        }
        if c == '\\' && !is_raw {
            chars.next();
        }
    }
    text.len()
}
