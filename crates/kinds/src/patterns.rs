//! Texts that a regular expression matches.

use itertools::Itertools;
use regex_syntax::hir::{Class, Dot, Hir, HirKind, Repetition};

/// The budget of texts for one pattern, and for each part of it.
const MOST_TEXTS: usize = 40;
const MOST_REPEATS: u32 = 300;

/// The plainest match first, and then one for each alternative and each limit of a repeat.
///
/// ```
/// assert_eq!(fencecheck_kinds::matching_texts(r"^(dev|prod)-[a-z]{2}(:\d)?$")[..2], ["dev-aa", "prod-aa"]);
/// assert_eq!(fencecheck_kinds::matching_texts("^hub.example/")[0], "hub.example/");
/// assert!(fencecheck_kinds::matching_texts("(").is_empty());
/// ```
pub fn matching_texts(pattern: &str) -> Vec<String> {
    regex_syntax::parse(pattern).map(|hir| texts(&hir)).unwrap_or_default()
}

fn texts(hir: &Hir) -> Vec<String> {
    let all = match hir.kind() {
        HirKind::Literal(literal) => vec![String::from_utf8_lossy(&literal.0).into_owned()],
        HirKind::Class(Class::Unicode(class)) => {
            let has = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
            let edges = class.iter().flat_map(|range| [range.start(), range.end()]).filter(char::is_ascii_graphic);
            let first = class.iter().next().map(|range| range.start()).filter(|c| *c != '\0');
            ['a', '1', 'A'].into_iter().filter(has).chain(edges).chain(first).map(String::from).collect()
        }
        HirKind::Repetition(repetition) => repeated(repetition),
        HirKind::Capture(capture) => texts(&capture.sub),
        HirKind::Concat(parts) => joined(&parts.iter().map(texts_of_a_part).collect_vec()),
        HirKind::Alternation(choices) => in_turns(choices.iter().map(texts).collect()),
        _ => vec![String::new()],
    };
    all.into_iter().unique().take(MOST_TEXTS).collect()
}

/// A lone `.` is most often a dot that nobody escaped.
fn texts_of_a_part(part: &Hir) -> Vec<String> {
    let dot = (part.kind() == Hir::dot(Dot::AnyCharExceptLF).kind()).then(|| ".".into());
    dot.into_iter().chain(texts(part)).collect()
}

fn repeated(Repetition { min, max, sub, .. }: &Repetition) -> Vec<String> {
    let (usual, most) = (if *max == Some(1) { *min } else { (*min).max(1) }, max.unwrap_or(min + 2));
    let once = texts(sub);
    let times = |count: u32| once.iter().map(|text| text.repeat(count.min(MOST_REPEATS) as usize)).collect();
    in_turns([usual, *min, most].into_iter().unique().map(times).collect())
}

/// Each part varies while the others stay plain.
fn joined(parts: &[Vec<String>]) -> Vec<String> {
    let plain = |parts: &[Vec<String>]| parts.iter().filter_map(|texts| texts.first()).join("");
    let varying = |at: usize| {
        parts[at].iter().map(|text| format!("{}{text}{}", plain(&parts[..at]), plain(&parts[at + 1..]))).collect()
    };
    in_turns((0..parts.len()).map(varying).collect())
}

/// The first of each list, then the second of each, and so on.
fn in_turns(lists: Vec<Vec<String>>) -> Vec<String> {
    let ranked = lists.into_iter().flat_map(|list| list.into_iter().enumerate());
    ranked.sorted_by_key(|(rank, _)| *rank).map(|(_, text)| text).collect()
}
