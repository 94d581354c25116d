//! What an enforcer that stands for another engine's policy says of itself, in an annotation.

use std::fmt;

use fencecheck_api::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// An enforcer that was made from a policy of Kyverno or Gatekeeper.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Translation {
    /// Such as `Kyverno ClusterPolicy`.
    pub kind: String,
    /// The original's name.
    pub name: String,
    /// The name of the first enforcer that was made from it.
    pub policy: String,
    /// Who gives its verdicts.
    pub judge: Judge,
}

/// Who gives a translation's verdicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Judge {
    /// The API server, with a native policy.
    Server,
    /// OPA, behind a webhook.
    Opa(Rego),
    /// Nobody. The policy is a stand-in, which only warns of each request that the original could match.
    Nobody(Gap),
}

/// A part of a policy that could not be translated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// Such as `rule tags of Kyverno ClusterPolicy no-latest`.
    pub part: String,
    /// `FILE:LINE`.
    pub place: String,
    /// What is in the way.
    pub obstacle: Obstacle,
    /// The same in words, such as "it uses `foreach`".
    pub cause: String,
    /// Whether it could change an object, and so what every other policy sees.
    pub mutates: bool,
    /// A hash of the original, so that an edit of it shows.
    pub original: String,
}

/// What keeps a part from being translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    /// CEL that the API server does not have.
    OwnCel,
    /// Kyverno's variables: JMESPath and context.
    Variables,
    /// Anything else.
    Other,
}

/// One constraint, with its template's Rego.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rego {
    /// The template's module.
    pub module: String,
    /// Its libs.
    pub libs: Vec<String>,
    /// `FILE:LINE` of the module.
    pub place: String,
    /// Whether they are Rego v1.
    pub is_v1: bool,
    /// `input.parameters`.
    pub parameters: Value,
    /// What becomes of a violation: `Deny`, `Warn` and `Audit`.
    pub actions: Vec<String>,
    /// The group and the kind of what `data.inventory` holds. `None` when nothing says.
    pub synced: Option<Vec<(String, String)>>,
}

impl Translation {
    /// The annotation that holds it.
    pub const KEY: &str = "fencecheck.invalid/translation";
    /// A constraint's webhook is its name and this. Reports leave it out.
    pub const WEBHOOK_SUFFIX: &str = ".rego.fencecheck.invalid";
    /// The key of the audit annotation that a stand-in or a constraint's webhook writes.
    pub const AUDIT_KEY: &str = "fencecheck-translation";

    /// That of a policy or a webhook configuration.
    pub fn of(object: &Value) -> Option<Self> {
        serde_json::from_str(object["metadata"]["annotations"][Self::KEY].text("")).ok()
    }

    /// What decides an enforcer's verdicts and is not in its spec. Null for one that the server judges alone.
    pub fn hidden_logic(object: &Value) -> Value {
        match Self::of(object).map(|translation| translation.judge) {
            Some(Judge::Opa(rego)) => json!(Rego { place: String::new(), ..rego }),
            Some(Judge::Nobody(gap)) => gap.original.into(),
            _ => Value::Null,
        }
    }
}

impl Gap {
    /// That of a stand-in.
    pub fn of(object: &Value) -> Option<Self> {
        if let Judge::Nobody(gap) = Translation::of(object)?.judge { Some(gap) } else { None }
    }
}

impl Rego {
    /// That of a constraint's webhook configuration.
    pub fn of(object: &Value) -> Option<Self> {
        if let Judge::Opa(rego) = Translation::of(object)?.judge { Some(rego) } else { None }
    }

    /// Whether the module or a lib has this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.libs.iter().chain([&self.module]).any(|source| source.contains(text))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} was not translated, as {}", self.place, self.part, self.cause)
    }
}
