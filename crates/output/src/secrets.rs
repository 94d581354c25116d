//! Keeps tokens, keys and Secret values out of text.
//!
//! A Secret's value can be an ordinary word, such as `admin`. That one is hidden in what is said about its own scenario
//! or request, by a [`Secrets`] of that scope. Every other value is also hidden from all that the program prints.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::Value;

/// What stands for a Secret's value in an object that we write.
const MADE_UP: &str = "made-up";
const HIDDEN: &str = "(hidden)";
/// Hiding every "1" or "no" would make a report unreadable and protect nothing.
const SHORTEST: usize = 4;
const SHORTEST_TELLING: usize = 6;
const LONGEST_WORD: usize = 13;
const ESCAPED_IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What the server requires of the Secrets that hold a registry's login.
const EMPTY_LOGIN: &str = r#"{"auths":{}}"#;

/// A JSON Web Token, a PEM private key, and one of those in base64 as a kubeconfig holds it.
/// Every start compiles it, which takes far longer with Unicode's letters.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)|(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)|LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJ|FQyBQUkl)[A-Za-z0-9+/=]*";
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

/// What the program has met so far.
#[derive(Default)]
struct Known {
    /// Those that could not turn up by chance.
    telling: Secrets,
    /// Every value, words too.
    all: Secrets,
    /// Text whose parts are no secret.
    public: String,
}

thread_local! {
    /// The program runs on one thread.
    static KNOWN: RefCell<Known> = RefCell::default();
}

/// The text without any secret that the program has met.
pub fn hide_secrets(text: &str) -> String {
    KNOWN.with_borrow(|known| known.telling.hide(text, &[]))
}

/// The same for each text in a value.
pub fn hide_secrets_in(value: &mut Value) {
    rewrite_texts(value, &hide_secrets);
}

/// What a user has written out here is no secret, although a Secret holds it too, as with a registry's name.
pub fn declare_public(text: &str) {
    KNOWN.with_borrow_mut(|Known { telling, all, public }| {
        [telling, all].into_iter().for_each(|secrets| secrets.values.remove_those_in(text));
        public.extend([text, "\0"]);
    });
}

/// Has [`hide_secrets`] hide the values of a Secret.
pub fn learn_secret(secret: &Value) {
    Secrets::default().add_values_of(secret);
}

/// For a process that serves one run after another.
pub fn forget_secrets() {
    KNOWN.take();
}

/// Gives a Secret made-up values, and takes the known secrets out of any object.
pub fn make_up_secrets(object: &mut Value) {
    if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
        for (field, is_encoded) in [("data", true), ("stringData", false)] {
            for (key, value) in object.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
                let text = if key.starts_with(".docker") { EMPTY_LOGIN } else { MADE_UP };
                *value = if is_encoded { BASE64_STANDARD.encode(text) } else { text.into() }.into();
            }
        }
    }
    let made_up = |text: &str| KNOWN.with_borrow(|known| known.all.hide(text, &[])).replace(HIDDEN, MADE_UP);
    let fields = object.as_object_mut().into_iter().flatten();
    for (_, value) in fields.filter(|(key, _)| !["apiVersion", "kind"].contains(&key.as_str())) {
        rewrite_texts(value, &made_up);
    }
}

fn rewrite_texts(value: &mut Value, new: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = new(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_texts(item, new)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rewrite_texts(field, new)),
        _ => {}
    }
}

/// Whether a text could not turn up by chance, as a word or a name could.
fn is_telling(text: &str) -> bool {
    let is_wordlike = text.chars().all(|c| c.is_ascii_lowercase() || "-_./".contains(c));
    text.len() > LONGEST_WORD || text.len() >= SHORTEST_TELLING && !is_wordlike
}

/// The ways in which a secret could be written.
fn spellings(secret: &str) -> Vec<String> {
    let is_ours = |own: &str| secret == own || secret == BASE64_STANDARD.encode(own);
    if secret.len() < SHORTEST || is_ours(MADE_UP) || is_ours(EMPTY_LOGIN) {
        return Vec::new();
    }
    let in_json = Value::from(secret).to_string();
    let on_one_line = secret.split_whitespace().join(" ");
    let in_a_url = utf8_percent_encode(secret, ESCAPED_IN_A_URL).to_string();
    vec![secret.into(), on_one_line, in_a_url, in_json[1..in_json.len() - 1].into(), BASE64_STANDARD.encode(secret)]
}

/// Texts by their first bytes, so that thousands are looked for as fast as one.
#[derive(Default)]
struct Needles(HashMap<[u8; SHORTEST], BTreeSet<String>>);

impl Needles {
    fn add(&mut self, text: &str) {
        if let Some(start) = text.as_bytes().first_chunk() {
            self.0.entry(*start).or_default().insert(text.into());
        }
    }

    fn remove_those_in(&mut self, text: &str) {
        self.0.values_mut().for_each(|needles| needles.retain(|needle| !text.contains(needle)));
    }

    fn places(&self, text: &str) -> Vec<Range<usize>> {
        let bytes = if self.0.is_empty() { &[] } else { text.as_bytes() };
        let starts = bytes.windows(SHORTEST).enumerate().filter_map(|(at, start)| Some((at, self.0.get(start)?)));
        let candidates = starts.flat_map(|(at, needles)| needles.iter().map(move |needle| (at, needle)));
        let found = candidates.filter(|(at, needle)| bytes[*at..].starts_with(needle.as_bytes()));
        found.map(|(at, needle)| at..at + needle.len()).collect()
    }
}

/// The secrets of one scenario or one request.
#[derive(Default)]
pub struct Secrets {
    /// Hidden wherever they are.
    credentials: Needles,
    /// The values of Secrets. They are hidden except in a name.
    values: Needles,
}

/// The values in a Secret, a patch of one or a list of them, as they are written and decoded.
fn values_in(body: &Value) -> Vec<String> {
    // A controller puts these two beside a ServiceAccount's token, and everyone may know them.
    let is_public =
        |key: &str| body["type"] == "kubernetes.io/service-account-token" && matches!(key, "namespace" | "ca.crt");
    let is_metadata = |operation: &Value| operation["path"].as_str().is_some_and(|it| it.starts_with("/metadata"));
    let operations = body.as_array().into_iter().flatten().filter(|operation| !is_metadata(operation));
    let mut values = Vec::new();
    for field in [&body["data"], &body["stringData"]].into_iter().chain(operations.map(|it| &it["value"])) {
        let inner = field.as_object().into_iter().flatten().filter(|(key, _)| !is_public(key)).map(|(_, value)| value);
        for value in inner.chain([field]) {
            values.extend(value.as_number().map(ToString::to_string));
            values.extend(value.as_str().map(String::from));
            let decoded = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            values.extend(decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        }
    }
    values.into_iter().chain(body["items"].as_array().into_iter().flatten().flat_map(values_in)).collect()
}

impl Secrets {
    /// Those of one Secret alone. Nothing else learns them, as a cluster can have thousands.
    pub fn only_of<'a>(bodies: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut own = Self::default();
        bodies.into_iter().flat_map(values_in).flat_map(|value| spellings(&value)).for_each(|it| own.values.add(&it));
        own
    }

    /// Learns a token or a key.
    pub fn add_credential(&mut self, secret: &str) {
        for spelling in spellings(secret) {
            self.credentials.add(&spelling);
            KNOWN.with_borrow_mut(|known| {
                known.all.credentials.add(&spelling);
                is_telling(&spelling).then(|| known.telling.credentials.add(&spelling));
            });
        }
    }

    /// Learns one value of a Secret.
    pub fn add_value(&mut self, value: &str) {
        for spelling in spellings(value) {
            self.values.add(&spelling);
            KNOWN.with_borrow_mut(|known| {
                if !known.public.contains(&spelling) {
                    known.all.values.add(&spelling);
                    is_telling(&spelling).then(|| known.telling.values.add(&spelling));
                }
            });
        }
    }

    /// Learns the values in a Secret, a patch of one or a list of them.
    pub fn add_values_of(&mut self, body: &Value) {
        values_in(body).iter().for_each(|value| self.add_value(value));
    }

    /// `names` are phrases that name the objects which the text is about.
    pub fn hide(&self, text: &str, names: &[String]) -> String {
        let mut secret = self.values.places(text);
        if !secret.is_empty() {
            let given = names.iter().flat_map(|name| text.match_indices(name)).map(|(at, name)| at..at + name.len());
            let naming = given.chain(NAMING.find_iter(text).map(|found| found.range())).collect_vec();
            secret.retain(|value| !naming.iter().any(|name| name.start <= value.start && value.end <= name.end));
        }
        secret.extend(self.credentials.places(text));
        secret.extend(CREDENTIAL.find_iter(text).map(|found| found.range()));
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
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_everywhere_but_in_a_name() {
        let mut secrets = Secrets::default();
        secrets.add_values_of(&json!({"stringData": {"user": "postgres", "password": "postgres-4711"}}));
        secrets.add_credential("shop-token");
        secrets.add_value("p@ss-w0rd!");
        let names = ["configmap postgres/postgres".into(), "configmap/postgres".into()];
        for (text, shown) in [
            ("get configmap postgres/postgres", "get configmap postgres/postgres"),
            (r#"services "postgres" not found"#, r#"services "postgres" not found"#),
            (r#"/data/user is "postgres""#, r#"/data/user is "(hidden)""#),
            ("cG9zdGdyZXM= and postgres-4711", "(hidden) and (hidden)"),
            ("pg://u:p%40ss-w0rd%21@db", "pg://u:(hidden)@db"),
            ("configmap/postgres-4711", "configmap/(hidden)"),
            (r#"User "shop-token" cannot get"#, r#"User "(hidden)" cannot get"#),
        ] {
            assert_eq!(secrets.hide(text, &names), shown);
        }
        assert_eq!(hide_secrets("postgres, cG9zdGdyZXM=, postgres-4711"), "postgres, (hidden), (hidden)");
    }

    #[test]
    fn made_up_values_are_valid_and_are_no_secret() {
        let data = json!({".dockerconfigjson": "e30=", "pin": "MTIzNA=="});
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "data": data, "stringData": {"a": "hunter2\n"}});
        learn_secret(&secret);
        let mut pod = json!({"env": ["x:hunter2@db"]});
        [&mut secret, &mut pod].into_iter().for_each(make_up_secrets);
        assert_eq!(secret["data"], json!({".dockerconfigjson": "eyJhdXRocyI6e319", "pin": "bWFkZS11cA=="}));
        assert_eq!((&secret["stringData"]["a"], &pod["env"][0]), (&json!(MADE_UP), &json!("x:made-up@db")));
        learn_secret(&secret);
        assert_eq!(hide_secrets(&secret.to_string()), secret.to_string());
    }

    #[test]
    fn a_word_is_made_up_too_and_what_is_public_stays() {
        let secret =
            json!({"stringData": {"password": "swordfish", "group": "apps", "server": "registry.example.com"}});
        learn_secret(&secret);
        declare_public("image.startsWith('registry.example.com/')");
        learn_secret(&secret);
        let mut object = json!({"apiVersion": "apps/v1", "url": "u:swordfish@registry.example.com"});
        make_up_secrets(&mut object);
        assert_eq!(object, json!({"apiVersion": "apps/v1", "url": "u:made-up@registry.example.com"}));
        assert_eq!(hide_secrets("registry.example.com"), "registry.example.com");
    }
}
