//! Keeps tokens, keys and Secret values out of everything that is reported.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fencecheck_api::Object;
use fencecheck_manifest::{Node, Source, read_objects};
use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value};

use crate::Observation;

const HIDDEN: &str = "(hidden)";
/// Hiding every "1" or "no" would make a report unreadable and protect nothing.
const SHORTEST: usize = 4;

/// A JSON Web Token, a PEM private key, and one of those in base64 as a kubeconfig holds it.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern: &str = r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+|(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)|LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJ|FQyBQUkl)[A-Za-z0-9+/=]*";
    Regex::new(pattern).expect("the pattern is fixed")
});

#[derive(Default)]
pub(crate) struct Secrets(BTreeSet<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST {
            let in_json: String = Value::from(secret).to_string();
            self.0.extend([secret.into(), in_json[1..in_json.len() - 1].into(), BASE64_STANDARD.encode(secret)]);
        }
    }

    /// Learns the values in a Secret, a patch of one or a list of them.
    pub(crate) fn add_values_of(&mut self, body: &Value) {
        let operations = body.as_array().into_iter().flatten().filter(|it| !it.text("/path").starts_with("/metadata"));
        for field in [&body["data"], &body["stringData"]].into_iter().chain(operations.map(|it| &it["value"])) {
            let values = field.as_object().into_iter().flat_map(Map::values).chain([field]);
            for value in values.filter_map(Value::as_str) {
                self.add(value);
                self.add(&String::from_utf8_lossy(&BASE64_STANDARD.decode(value).unwrap_or_default()));
            }
        }
        body["items"].as_array().into_iter().flatten().for_each(|item| self.add_values_of(item));
    }

    /// Learns the values of any Secrets in what a program read or printed.
    pub(crate) fn add_manifests_in(&mut self, text: &str) {
        if text.contains("Secret") {
            let objects: Vec<Node> = read_objects(&Source::new("", text)).unwrap_or_default();
            objects.iter().map(Node::json).filter(|it| it.kind() == "Secret").for_each(|it| self.add_values_of(&it));
        }
    }

    /// Learns the values in `kubectl create secret --from-literal`.
    pub(crate) fn add_literals_in(&mut self, arguments: &[String]) {
        for (before, word) in arguments.iter().tuple_windows().filter(|_| arguments.iter().any(|it| it == "secret")) {
            let pair: Option<&str> =
                word.strip_prefix("--from-literal=").or((before == "--from-literal").then_some(word));
            self.add(pair.and_then(|it| it.split_once('=')).unwrap_or_default().1);
        }
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        let longest_first =
            self.0.iter().filter(|secret| text.contains(*secret)).sorted_by_key(|it| std::cmp::Reverse(it.len()));
        longest_first
            .fold(CREDENTIAL.replace_all(text, HIDDEN).into_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    pub(crate) fn hide_in(&self, it: &mut Observation) {
        let texts =
            [&mut it.request, &mut it.expected, &mut it.actual, &mut it.answer, &mut it.command, &mut it.place.excerpt];
        texts.into_iter().chain(&mut it.warnings).chain(&mut it.name).for_each(|text| *text = self.hide(text));
    }
}
