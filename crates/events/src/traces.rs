//! Why a policy answered as it did. The serialized forms are part of the JSON report.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use crate::place::Place;

/// A longer expression pushes its result to the right, out of line with the others.
const WIDEST_COLUMN: usize = 72;
const LONGEST_EXPRESSION: usize = 160;

/// What one part of a policy made of one request.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TraceReport {
    /// The policy's or the webhook's name.
    pub policy: String,
    /// Its binding's. Empty for a webhook.
    pub binding: String,
    /// The name of the params. Empty where there are none.
    pub params: String,
    /// The kind that the request was for.
    pub kind: String,
    /// Such as `validations[0]` or `namespaceSelector`.
    pub part: String,
    /// `true`, `false`, `error` or `unknown`.
    pub result: &'static str,
    /// Whether the part only chooses which requests the policy looks at.
    #[serde(rename = "scope")]
    pub is_scope: bool,
    /// The expressions that decided, each above its own parts.
    pub clauses: Vec<ClauseReport>,
    /// Each field that the policy reads and that a default or a mutation changed.
    pub changed: Vec<String>,
    /// Where the part is written.
    #[serde(flatten)]
    pub place: Option<Place>,
}

/// One expression, rule or selector term.
#[derive(Clone, Debug, Serialize)]
pub struct ClauseReport {
    /// How many others it is a part of.
    pub depth: usize,
    /// As it is written.
    pub text: String,
    /// `true`, `false`, `error` or `unknown`.
    pub result: &'static str,
    /// The item that the clauses under it are about.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub item: String,
    /// What it read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<ValueReport>,
    /// Where it is written.
    #[serde(flatten)]
    pub place: Option<Place>,
}

/// One operand.
#[derive(Clone, Debug, Serialize)]
pub struct ValueReport {
    /// As it is written.
    pub text: String,
    /// As the server prints it.
    pub value: String,
}

impl TraceReport {
    /// Such as `tidy validations[0]`.
    pub fn title(&self) -> String {
        let params = if self.params.is_empty() { String::new() } else { format!(", with params {}", self.params) };
        format!("{} {}{params}", self.policy, self.part)
    }

    /// Whether the part kept the request from the policy.
    pub fn is_out_of_scope(&self) -> bool {
        self.is_scope && self.result == "false"
    }

    /// Such as `policy.yaml:10`.
    pub fn file_and_line(&self) -> String {
        self.place.as_ref().map(|place| format!("{}:{}", place.file, place.line)).unwrap_or_default()
    }

    /// Its clauses, with their results in a column, and then what was changed.
    pub fn lines(&self) -> Vec<String> {
        let text = |clause: &ClauseReport| {
            let more = if clause.text.chars().count() > LONGEST_EXPRESSION { "…" } else { "" };
            format!("{}{:.LONGEST_EXPRESSION$}{more}", "  ".repeat(clause.depth), clause.text)
        };
        let widths = self.clauses.iter().map(|clause| text(clause).chars().count());
        let width = widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or_default();
        let line = |clause: &ClauseReport| {
            let result = if clause.item.is_empty() {
                clause.result.into()
            } else {
                format!("{} at {}", clause.result, clause.item)
            };
            let values =
                clause.values.iter().map(|operand| format!("{} is {}", operand.text, operand.value)).join("; ");
            format!("{:width$}  {result:7}  {values}", text(clause)).trim_end().to_owned()
        };
        self.clauses.iter().map(line).chain(self.changed.iter().map(|change| format!("note: {change}"))).collect()
    }
}

/// The title, the result and the place, and under those the lines.
impl fmt::Display for TraceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = if self.result == "error" { "fails".into() } else { format!("is {}", self.result) };
        let head = format!("{} {result}  {}", self.title(), self.file_and_line());
        write!(f, "{}", [head.trim_end().to_owned()].into_iter().chain(self.lines()).join("\n  "))
    }
}
