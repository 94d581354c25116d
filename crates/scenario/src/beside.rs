//! The keys that go beside a verb. The comments on fields become the schema's descriptions.

use std::time::Duration;

use fencecheck_case::Expectation;
use fencecheck_manifest::{FieldPath, Node, Problem};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::manifests::{Launch, Overrides};

/// The keys that every verb takes.
pub(crate) const COMMON_KEYS: [&str; 6] = ["id", "name", "as", "expect", "cases", "replay"];

/// One action: exactly one verb, and the keys that go with it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(crate) struct Beside {
    /// Repeats the action with this id.
    pub replay: Option<String>,
    /// A name for `replay`.
    pub id: Option<String>,
    /// What the action or case shows, for reports.
    pub name: Option<String>,
    /// Who acts.
    #[serde(rename = "as")]
    pub actor: Option<String>,
    /// The answer that must come. The default is `allowed`.
    #[schemars(with = "Option<Expectation>")]
    pub expect: Option<Node>,
    /// Variations of this action, each with its own `name`, `set`, `as` and `expect`. They are dry runs by default.
    pub cases: Vec<Node>,
    /// Values to put into the object or patch, by JSON Pointer.
    #[schemars(with = "IndexMap<String, Node>")]
    pub set: IndexMap<FieldPath, Node>,
    /// JSON Pointers of values to take out of the object.
    pub unset: Vec<FieldPath>,
    /// Words to replace in the manifests.
    pub substitute: IndexMap<String, Node>,
    /// Names for values in the answer, by JSON Pointer. Later actions use them as `${name}`.
    pub save: IndexMap<String, FieldPath>,
    /// The namespace. The default is `default`.
    pub namespace: Option<String>,
    /// The subresource to send the request to.
    pub subresource: Option<String>,
    /// Has the server judge the write and store nothing.
    pub dry_run: bool,
    /// Makes `apply` a server-side apply.
    pub server_side: bool,
    /// Makes the policies that `apply` takes deny where they only audit or warn.
    pub enforce: bool,
    /// Has a template that `apply` takes judged by its Rego, although it has CEL too.
    pub rego: bool,
    /// What a delete does with dependents.
    cascade: Option<Cascade>,
    /// Repeats a read until it holds, for at most this long, such as `10s`.
    pub eventually: Option<Span>,
    /// How long a program may take. The default is `2m`.
    pub timeout: Option<Span>,
    /// Environment variables for a program.
    #[schemars(with = "IndexMap<String, Node>")]
    pub env: IndexMap<String, String>,
    /// Text for a program's standard input.
    stdin: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Cascade {
    Background,
    Foreground,
    Orphan,
}

/// A length of time, such as `10s` or `2m`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["string", "number"]))]
pub(crate) struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = humantime::parse_duration(&text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
        parsed.map(Self).map_err(|_| format!("`{text}` is not a length of time; write it like `10s` or `2m`"))
    }
}

/// The value of a key that may be written in two places.
pub(crate) fn agreed<T: PartialEq + Clone>(
    key: &str,
    inner: Option<T>,
    outer: &Option<T>,
) -> Result<Option<T>, Problem> {
    match (inner, outer) {
        (Some(inner), Some(outer)) if inner != *outer => {
            Err(Problem::new(format!("`{key}` is given twice, with different values; keep one")))
        }
        (inner, outer) => Ok(inner.or_else(|| outer.clone())),
    }
}

impl Beside {
    /// A delete's `propagationPolicy`.
    pub(crate) fn propagation(&self) -> &'static str {
        match self.cascade {
            Some(Cascade::Orphan) => "Orphan",
            Some(Cascade::Foreground) => "Foreground",
            Some(Cascade::Background) | None => "Background",
        }
    }

    pub(crate) fn overrides(&self) -> Overrides {
        Overrides { set: self.set.clone(), unset: self.unset.clone() }
    }

    pub(crate) fn launch(&self) -> Launch {
        Launch {
            env: self.env.clone(),
            stdin: self.stdin.clone().unwrap_or_default(),
            timeout: self.timeout.map(|span| span.0),
        }
    }

    /// Fails on the keys that are only for a program, where none is started.
    pub(crate) fn forbid_launch(&self) -> Result<(), Problem> {
        if self.timeout.is_some() || !self.env.is_empty() {
            return Err(Problem::new("`timeout` and `env` are for a `command`, and this action starts none"));
        }
        Ok(())
    }
}
