//! The values worth trying in a field, each with a rank. The likeliest have the lowest.

use fencecheck_api::Object;
use itertools::Itertools;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Value, json};

use crate::schema::Holds;
use crate::words::Words;

const MOST_LITERALS: usize = 14;
const LONGEST_TEXT: i64 = 300;
const DIGEST: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

pub(crate) type Ranked = Vec<(usize, Value)>;

/// A short text that a regular expression matches.
pub(crate) fn matching_text(pattern: &str) -> Option<String> {
    fn text(hir: &Hir) -> String {
        match hir.kind() {
            HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into_owned(),
            HirKind::Class(Class::Unicode(class)) => {
                let has = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                ['a', '1', 'A']
                    .into_iter()
                    .find(has)
                    .or(class.iter().next().map(|range| range.start()))
                    .into_iter()
                    .collect()
            }
            HirKind::Repetition(it) => {
                text(&it.sub).repeat(if it.max == Some(1) { it.min } else { it.min.clamp(1, 256) } as usize)
            }
            HirKind::Capture(capture) => text(&capture.sub),
            HirKind::Concat(parts) => parts.iter().map(text).collect(),
            HirKind::Alternation(choices) => choices.first().map(text).unwrap_or_default(),
            _ => String::new(),
        }
    }
    regex_syntax::parse(pattern).ok().map(|hir| text(&hir)).filter(|it| !it.is_empty())
}

/// `names` are the field's own and, for a map's value, its key. `current` is what it holds now.
pub(crate) fn values(holds: &Holds, names: &[&str], current: &Value, words: &Words) -> Ranked {
    let near = names.iter().flat_map(|name| words.near(name)).sorted_by_key(|it| it.0).unique_by(|it| it.1);
    let near = near.filter(|(_, value)| !names.contains(&value.text(""))).collect_vec();
    let numbers = || near.iter().filter_map(|(_, it)| it.as_i64()).take(6).zip(0..);
    let texts = || near.iter().filter_map(|(_, it)| it.as_str()).take(MOST_LITERALS).zip(0..);
    let around = |(number, rank): (i64, usize)| {
        [number, number.saturating_add(1), number.saturating_sub(1)].map(|it| (rank, it))
    };
    let all: Ranked = match holds {
        Holds::Flag => vec![(0, true.into()), (0, false.into())],
        Holds::OneOf(choices) => {
            choices.iter().map(|choice| (usize::from(!words.mentions(choice.text(""))), choice.clone())).collect()
        }
        Holds::Number => {
            numbers().flat_map(around).chain([(1, 1), (1, 0), (2, 1000)]).map(|(rank, it)| (rank, it.into())).collect()
        }
        Holds::NumberOrText => {
            [values(&Holds::Number, names, current, words), texts().map(|(it, rank)| (rank, it.into())).collect()]
                .concat()
        }
        Holds::Quantity => {
            let usual = if names.contains(&"cpu") { "m" } else { "Mi" };
            let written = texts().filter_map(|(text, rank)| {
                let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
                Some(around((number.parse().ok()?, rank / 2)).map(|(rank, it)| (rank, format!("{it}{unit}"))))
            });
            let bare = numbers()
                .flat_map(around)
                .flat_map(|(rank, it)| [(rank + 1, format!("{it}{usual}")), (rank + 1, it.to_string())]);
            let own = [(0, format!("100{usual}")), (2, format!("1{usual}")), (1, format!("900000{usual}"))];
            own.into_iter().chain(written.flatten()).chain(bare).map(|(rank, it)| (rank, it.into())).collect()
        }
        Holds::Text => {
            let is_image = names.contains(&"image");
            let derived = texts().flat_map(|(text, rank)| {
                spellings(text, current.as_str(), is_image).into_iter().map(move |(more, it)| (rank / 2 + more, it))
            });
            let sized = numbers()
                .flat_map(around)
                .filter(|(_, length)| words.mentions("size") && (2..LONGEST_TEXT).contains(length));
            let numeric = numbers()
                .flat_map(around)
                .filter(|_| words.mentions("int"))
                .map(|(rank, it)| (rank + 1, it.to_string()));
            let own: &[&str] = match names[0] {
                "image" => &["other.example/app:1.0", "registry.example.com/app:latest", "registry.example.com/app"],
                "host" | "hosts" => &["app.other.example", "*.example.com"],
                "path" | "mountPath" => &["/other"],
                "externalIPs" | "loadBalancerIP" => &["192.0.2.1"],
                "cidr" | "loadBalancerSourceRanges" => &["192.0.2.0/24"],
                _ => &["other"],
            };
            let all = derived.chain(own.iter().map(|it| (0, it.to_string()))).chain(numeric);
            all.chain(sized.map(|(rank, length)| (rank + 3, "a".repeat(length as usize))))
                .map(|(rank, it)| (rank, it.into()))
                .collect()
        }
        Holds::Fields | Holds::Map(_) => vec![(0, json!({}))],
        Holds::List(item) if **item == Holds::Fields => Vec::new(),
        Holds::List(item) => {
            let (each, kept) =
                (values(item, names, &Value::Null, words), current.as_array().filter(|it| !it.is_empty()));
            let added =
                each.iter().filter_map(|(rank, it)| Some((*rank, [kept?, std::slice::from_ref(it)].concat().into())));
            each.iter().map(|(rank, it)| (*rank, json!([it]))).chain(added).collect()
        }
    };
    all.into_iter()
        .filter(|(_, value)| value != current)
        .sorted_by_key(|it| it.0)
        .unique_by(|it| it.1.clone())
        .collect()
}

/// The texts that a literal may stand for: itself, a match of it, or the beginning or the end of one.
fn spellings(literal: &str, current: Option<&str>, is_image: bool) -> Vec<(usize, String)> {
    let is_pattern =
        literal.len() > 1 && literal.contains(['^', '$', '\\', '[', '(', '|', '+']) || literal.contains(".*");
    let text = if is_pattern { matching_text(literal).unwrap_or_default() } else { literal.into() };
    let (is_end, is_start) = (text.starts_with([':', '@', '.', '-']), text.ends_with(['/', '.', '-', ':']));
    let mut all = Vec::new();
    if is_image {
        let repository = current.unwrap_or_default().split([':', '@']).next().unwrap_or_default();
        match () {
            () if text.ends_with("sha256:") => all.push((0, format!("{repository}@sha256:{DIGEST}"))),
            () if text.starts_with([':', '@']) => all.push((0, format!("{repository}{text}"))),
            () if is_start => all.push((0, format!("{text}app:1.0"))),
            () if text.contains(['.', '/']) => all.extend([(0, format!("{text}/app:1.0")), (1, text)]),
            () => all.extend([(1, format!("{repository}:{text}")), (1, format!("{text}:1.0")), (2, text)]),
        }
    } else if is_start && text.len() > 1 {
        all.extend([(0, format!("{text}sample")), (1, text)]);
    } else if is_end {
        all.push((0, format!("{}{text}", if text.starts_with('.') { "app" } else { current.unwrap_or("app") })));
    } else {
        all.extend(text.contains('.').then(|| (2, format!("app.{}", text.trim_start_matches("*.")))));
        all.push((0, text));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_gives_a_text_that_it_matches() {
        assert_eq!(matching_text(r"^(dev|prod)-[a-z]+\.corp(:\d{2,4})?$").unwrap(), "dev-a.corp");
        assert_eq!(matching_text("("), None);
    }

    #[test]
    fn a_limit_is_tried_on_both_sides() {
        let policy = json!({"spec": {"validations": [{"expression": "object.spec.replicas <= 5"}]}});
        let tried = values(&Holds::Number, &["replicas"], &Value::Null, &Words::of([&policy], &[]));
        assert_eq!(tried[..3].iter().map(|it| &it.1).collect_vec(), [5, 6, 4]);
    }
}
