//! Keeps a Secret's values out of the output, whatever is wrong with its manifest.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fencecheck_api::Object;
use fencecheck_manifest::{Node, Problem, nearest};
use itertools::Itertools;
use serde_json::Value;

pub(crate) const HIDDEN: &str = "(sensitive value)";
/// A shorter value is hidden only as a word of its own, or a message would be unreadable.
const SHORTEST_ANYWHERE: usize = 4;

#[derive(Clone, Copy)]
enum Holds {
    Text,
    Flag,
    TextMap,
    Texts,
    Metadata,
}

const FIELDS: [(&str, Holds); 7] = [
    ("apiVersion", Holds::Text),
    ("kind", Holds::Text),
    ("metadata", Holds::Metadata),
    ("type", Holds::Text),
    ("immutable", Holds::Flag),
    ("data", Holds::TextMap),
    ("stringData", Holds::TextMap),
];
const METADATA: [(&str, Holds); 7] = [
    ("name", Holds::Text),
    ("generateName", Holds::Text),
    ("namespace", Holds::Text),
    ("labels", Holds::TextMap),
    ("annotations", Holds::TextMap),
    ("finalizers", Holds::Texts),
    ("ownerReferences", Holds::Texts),
];

pub(crate) fn is_secret(object: &Value) -> bool {
    object.kind() == "Secret" && object.group().is_empty()
}

/// The server's complaint about a wrong type or a misplaced key would quote the value, and a plan would show it.
pub(crate) fn check_shape(secret: &Value, written: &Node) -> Result<(), Problem> {
    check_fields(secret, written, &FIELDS)
}

fn check_fields(object: &Value, written: &Node, known: &[(&str, Holds)]) -> Result<(), Problem> {
    for (key, value) in object.as_object().into_iter().flatten() {
        let node = written.get(key).unwrap_or(written);
        let Some((_, holds)) = known.iter().find(|(name, _)| name == key) else {
            // The key itself may be a value that has lost its own.
            let hint = nearest(key, known.iter().map(|(name, _)| *name))
                .map_or("is it indented wrongly?".into(), |it| format!("did you mean `{it}`?"));
            return Err(written.at_key(key).problem(format!("a Secret has no such key here; {hint}")));
        };
        let (at, wanted) = match (holds, value) {
            (Holds::Metadata, _) => {
                check_fields(value, node, &METADATA)?;
                continue;
            }
            (Holds::Text, Value::String(_)) | (Holds::Flag, Value::Bool(_)) => continue,
            (Holds::Texts, Value::Array(items)) if items.iter().all(Value::is_string) => continue,
            (Holds::TextMap, Value::Object(map)) => match map.iter().find(|(_, value)| !value.is_string()) {
                Some((wrong, _)) => (node.at_key(wrong), "must map keys to text; put numbers and booleans in quotes"),
                None => continue,
            },
            (Holds::TextMap, _) => (&node.at, "must map keys to text; is a space missing after a colon?"),
            _ => (&node.at, "has a value of the wrong type"),
        };
        return Err(at.problem(format!("a Secret's `{key}` {wanted}")));
    }
    Ok(())
}

/// `stringData` is never stored, so a key that was applied through it could be neither compared nor removed.
pub(crate) fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(strings)) = secret.as_object_mut().and_then(|map| map.remove("stringData")) else { return };
    let mut data = secret["data"].as_object().cloned().unwrap_or_default();
    data.extend(strings.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value.text("")).into())));
    secret["data"] = data.into();
}

/// A server's words without the values of these Secrets, which a policy or a webhook may have quoted.
pub(crate) fn hide_in(text: &str, secrets: [&Value; 2]) -> String {
    let encoded = secrets
        .iter()
        .filter_map(|secret| secret["data"].as_object())
        .flat_map(|data| data.values())
        .filter_map(Value::as_str);
    let spellings = encoded.flat_map(|encoded| {
        let plain = String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).into_owned();
        let quoted = Value::from(plain.as_str()).to_string();
        [encoded.to_owned(), quoted[1..quoted.len() - 1].to_owned(), plain.trim().to_owned()]
    });
    let longest_first = spellings.filter(|it| !it.is_empty()).sorted_by_key(|it| std::cmp::Reverse(it.len()));
    longest_first.fold(text.into(), |text, value| match value.len() {
        SHORTEST_ANYWHERE.. => text.replace(&value, HIDDEN),
        _ => text
            .split(' ')
            .map(|word| if word.trim_matches(|c: char| !c.is_alphanumeric()) == value { HIDDEN } else { word })
            .join(" "),
    })
}
