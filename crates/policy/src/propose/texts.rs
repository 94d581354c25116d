//! Texts that meet, or narrowly miss, a prefix, a suffix, a part or a pattern.

use fencecheck_kinds::matching_texts;
use itertools::Itertools;

const DIGEST: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// A part that ends in a separator needs something after it.
fn ended(text: String) -> String {
    match text.chars().last() {
        _ if text.ends_with("sha256:") => text + DIGEST,
        Some(last) if !last.is_alphanumeric() => text + "sample",
        _ => text,
    }
}

fn begun(text: String) -> String {
    if text.starts_with(|first: char| !first.is_alphanumeric() && first != '/' && first != '*') {
        format!("sample{text}")
    } else {
        text
    }
}

/// `current` is what the field holds now. Other conditions may depend on it, so some texts keep it.
pub(super) fn meeting(function: &str, part: &str, current: &str) -> Vec<String> {
    let separator = part.chars().next().filter(|first| !first.is_alphanumeric());
    let stem = separator.and_then(|sign| current.rsplit_once(sign)).map_or(current, |(stem, _)| stem);
    let rest = current.split_once('/').map_or(current, |(_, rest)| rest);
    // A prefix that stops short of its slash is most likely meant to have one.
    let slash = if current.contains('/') && part.ends_with(char::is_alphanumeric) { "/" } else { "" };
    let before = [
        ended(format!("{part}{slash}{rest}")),
        ended(part.into()),
        format!("{part}{current}"),
        format!("{part}/{rest}"),
        part.into(),
    ];
    let after = [begun(format!("{stem}{part}")), begun(format!("{current}{part}")), begun(part.into()), part.into()];
    let all = match function {
        "startsWith" => before.to_vec(),
        "endsWith" => after.to_vec(),
        "contains" => after.into_iter().map(ended).chain(before).chain([format!("other{part}other")]).collect(),
        _ => {
            let matches = matching_texts(part);
            let longer =
                matches.iter().flat_map(|text| [ended(format!("{text}{rest}")), ended(begun(format!("{stem}{text}")))]);
            matches.iter().cloned().map(ended).interleave(longer).chain(matches.iter().cloned()).collect()
        }
    };
    all.into_iter().unique().collect()
}

/// Texts that are close to `current`, and may no longer have the part.
pub(super) fn missing(part: &str, current: &str) -> Vec<String> {
    let edited = current.replace(part, if part.ends_with('/') { "other.example/" } else { "other" });
    let without = current.replace(part, "");
    let changed_case = if current.to_uppercase() == current { current.to_lowercase() } else { current.to_uppercase() };
    vec![
        edited,
        without,
        format!("other{current}"),
        format!("{current}other"),
        format!("{current}.x_"),
        changed_case,
        "0".into(),
        String::new(),
    ]
}

/// The same text, cut or padded.
pub(super) fn of_length(current: &str, length: usize) -> String {
    let kept: String = current.chars().take(length).collect();
    let kept = kept.trim_end_matches(|last: char| !last.is_alphanumeric());
    format!("{kept}{}", "a".repeat(length - kept.chars().count()))
}
