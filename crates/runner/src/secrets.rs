//! Keeps tokens, keys and Secret values out of everything that is reported.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fencecheck_api::{Object, Request};
use fencecheck_events::Observation;
use fencecheck_manifest::{Node, Source, read_objects};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

const HIDDEN: &str = "(hidden)";
/// Hiding every "1" or "no" would make a report unreadable and protect nothing.
const SHORTEST: usize = 4;

/// A JSON Web Token, a PEM private key, and one of those in base64 as a kubeconfig holds it.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+|(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)|LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJ|FQyBQUkl)[A-Za-z0-9+/=]*";
    Regex::new(pattern).expect("the pattern is fixed")
});

/// Where the server's words and ours name an object, a namespace, a user or an enforcer.
static NAMING: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = [
        r#"[\w.]+ "[\w.:-]+" (?:not found|is forbidden|is invalid|already exists)"#,
        r#"(?:namespace|User|webhook|resource) "[\w.:@/-]+""#,
        r"(?:ValidatingAdmissionPolicy|binding) '[\w.-]+'",
        r"by (?:policy|webhook) [\w.-]+",
        r"--(?:namespace|as|as-group)=[\w.:@-]+",
    ];
    Regex::new(&phrases.join("|")).expect("the pattern is fixed")
});

/// What a request's object is called.
pub(crate) struct Names {
    kind: String,
    plural: String,
    namespace: String,
    name: String,
}

impl From<&Request> for Names {
    fn from(request: &Request) -> Self {
        let (kind, plural) = (request.resource.kind.to_lowercase(), request.resource.plural.clone());
        Self { kind, plural, namespace: request.namespace.clone(), name: request.object_name().into() }
    }
}

impl Names {
    fn phrases(&self) -> [String; 9] {
        let Self { kind, plural, namespace, name } = self;
        [
            format!("{kind} {namespace}/{name}"),
            format!("{kind} {name}"),
            format!("{kind}/{name}"),
            format!("{plural}/{name}"),
            format!("{plural} in {namespace}"),
            format!("/namespaces/{namespace}/"),
            format!("namespace: {namespace}"),
            format!(r#""name":"{name}""#),
            format!(r#""namespace":"{namespace}""#),
        ]
    }
}

#[derive(Default)]
pub(crate) struct Secrets {
    /// Hidden wherever they are.
    credentials: BTreeSet<String>,
    /// The values of Secrets, which can be ordinary words. They are hidden except in a name.
    values: BTreeSet<String>,
}

/// The ways in which a secret could be written.
fn spellings(secret: &str) -> Vec<String> {
    if secret.len() < SHORTEST {
        return Vec::new();
    }
    let in_json = Value::from(secret).to_string();
    vec![secret.into(), in_json[1..in_json.len() - 1].into(), BASE64_STANDARD.encode(secret)]
}

fn places<'a>(text: &'a str, parts: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = Range<usize>> {
    parts.into_iter().flat_map(|part| text.match_indices(part.as_str())).map(|(at, part)| at..at + part.len())
}

impl Secrets {
    pub(crate) fn add_credential(&mut self, secret: &str) {
        self.credentials.extend(spellings(secret));
    }

    fn add(&mut self, value: &str) {
        self.values.extend(spellings(value));
    }

    /// Learns the values in a Secret, a patch of one or a list of them.
    pub(crate) fn add_values_of(&mut self, body: &Value) {
        // A controller puts these two beside a ServiceAccount's token, and everyone may know them.
        let is_public =
            |key: &str| body["type"] == "kubernetes.io/service-account-token" && matches!(key, "namespace" | "ca.crt");
        let operations = body.list("").iter().filter(|it| !it.text("/path").starts_with("/metadata"));
        for field in [&body["data"], &body["stringData"]].into_iter().chain(operations.map(|it| &it["value"])) {
            let values =
                field.as_object().into_iter().flatten().filter(|(key, _)| !is_public(key)).map(|(_, value)| value);
            for value in values.chain([field]).filter_map(Value::as_str) {
                self.add(value);
                self.add(&String::from_utf8_lossy(&BASE64_STANDARD.decode(value).unwrap_or_default()));
            }
        }
        body.list("/items").iter().for_each(|item| self.add_values_of(item));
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
            let pair = word.strip_prefix("--from-literal=").or((before == "--from-literal").then_some(word));
            self.add(pair.and_then(|it| it.split_once('=')).unwrap_or_default().1);
        }
    }

    /// `names` are those of the objects that the text is about.
    pub(crate) fn hide(&self, text: &str, names: &[Names]) -> String {
        let mut secret = places(text, &self.values).collect_vec();
        if !secret.is_empty() {
            let phrases = names.iter().flat_map(Names::phrases).collect_vec();
            let naming = places(text, &phrases).chain(NAMING.find_iter(text).map(|found| found.range())).collect_vec();
            secret.retain(|value| !naming.iter().any(|name| name.start <= value.start && value.end <= name.end));
        }
        secret.extend(places(text, &self.credentials).chain(CREDENTIAL.find_iter(text).map(|found| found.range())));
        let (mut shown, mut done) = (String::new(), 0);
        for range in secret.into_iter().sorted_by_key(|range| range.start) {
            if range.start >= done {
                shown += &text[done..range.start];
                shown += HIDDEN;
            }
            done = done.max(range.end);
        }
        shown + &text[done..]
    }

    pub(crate) fn hide_in(&self, seen: &mut Observation, names: &[Names]) {
        let Observation { request, expected, actual, answer, command, place, warnings, caveats, why, name, .. } = seen;
        let texts = [request, expected, actual, answer, command, &mut place.excerpt].into_iter();
        texts.chain(warnings).chain(caveats).chain(why).chain(name).for_each(|text| *text = self.hide(text, names));
    }
}

#[cfg(test)]
mod tests {
    use fencecheck_api::Resource;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_everywhere_but_in_a_name() {
        let mut secrets = Secrets::default();
        secrets.add_values_of(&json!({"stringData": {"user": "postgres", "password": "postgres-4711"}}));
        secrets.add_credential("shop-token");
        let names = [(&Resource::config_maps().get("postgres", "postgres")).into()];
        for (text, shown) in [
            ("get configmap postgres/postgres", "get configmap postgres/postgres"),
            (r#"services "postgres" not found"#, r#"services "postgres" not found"#),
            (r#"/data/user is "postgres""#, r#"/data/user is "(hidden)""#),
            ("cG9zdGdyZXM= and postgres-4711", "(hidden) and (hidden)"),
            ("configmap/postgres-4711", "configmap/(hidden)"),
            (r#"User "shop-token" cannot get"#, r#"User "(hidden)" cannot get"#),
        ] {
            assert_eq!(secrets.hide(text, &names), shown);
        }
    }
}
