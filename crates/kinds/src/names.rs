//! The rules for names and labels, so that no request is spent on learning them.

use fencecheck_api::{Object, Resource};
use serde_json::Value;

fn is_a_word(text: &str, is_inner: impl Fn(char) -> bool) -> bool {
    let is_an_end = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63 && text.starts_with(is_an_end) && text.ends_with(is_an_end) && text.chars().all(is_inner)
}

/// Whether a namespace could have this name.
pub fn is_a_dns_label(text: &str) -> bool {
    is_a_word(text, |c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

pub(crate) fn is_a_dns_name(text: &str) -> bool {
    let is_a_part =
        |part: &str| part.as_bytes().chunks(63).all(|chunk| is_a_dns_label(&String::from_utf8_lossy(chunk)));
    text.len() <= 253 && text.split('.').all(is_a_part)
}

fn is_a_label_word(text: &str) -> bool {
    is_a_word(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether a label or an annotation can have its key, and a label its value.
pub(crate) fn is_well_formed(keys: &[String], value: &Value) -> bool {
    let [.., metadata, map, key] = keys else { return true };
    let is_a_key = key
        .split_once('/')
        .map_or(is_a_label_word(key), |(prefix, name)| is_a_dns_name(prefix) && is_a_label_word(name));
    match (metadata.as_str(), map.as_str()) {
        ("metadata", "labels") => is_a_key && (value == "" || is_a_label_word(value.text(""))),
        ("metadata", "annotations") => is_a_key,
        _ => true,
    }
}

/// A CRD's name is its plural and its group, so an edit of one is an edit of the other.
pub(crate) fn align_crd_name(object: &mut Value, edited: &str) {
    if !Resource::crds().is_kind_of(object) {
        return;
    }
    let name = object.name().to_owned();
    if let Some((plural, group)) = name.split_once('.').filter(|_| edited == "/metadata/name") {
        (object["spec"]["names"]["plural"], object["spec"]["group"]) = (plural.into(), group.into());
    }
    object["metadata"]["name"] = format!("{}.{}", object.text("/spec/names/plural"), object.text("/spec/group")).into();
}
