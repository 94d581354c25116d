//! Holds an answer against an expectation.

use fencecheck_api::{Object, Request, Response};
use fencecheck_cluster::AuditEntry;
use fencecheck_scenario::{Expect, Expected, Layer, Named};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::{Outcome, Refusal};

const AUDIT_ANNOTATION: &str = "validation.policy.admission.k8s.io/validation_failure";

/// Everything that an expectation can be about.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Which layer answered.
    pub outcome: Outcome,
    /// The warnings.
    pub warnings: Vec<String>,
    /// What Audit bindings recorded.
    pub(crate) audits: Vec<Refusal>,
    /// The object or list, or what a program printed when that is JSON.
    pub(crate) body: Value,
    /// The server's message, or a program's output.
    pub(crate) text: String,
    /// A program's exit code.
    pub(crate) exit: Option<i32>,
}

impl Answer {
    /// Reads a response.
    pub fn of(request: &Request, response: Response) -> Self {
        let text: String = if response.is_success() { String::new() } else { response.message().into() };
        Self {
            outcome: Outcome::of(request, &response),
            warnings: response.warnings,
            body: response.body,
            text,
            ..Self::default()
        }
    }

    /// Whether a policy answered with a CEL error or a broken configuration, and not with a yes or a no.
    pub fn is_policy_fault(&self) -> bool {
        let reported = self.policy_warnings().chain(self.audits.iter().cloned()).map(|it| it.layer);
        reported
            .chain(self.outcome.layer().cloned())
            .any(|layer| matches!(layer, Layer::Errored(_) | Layer::Misconfigured(_)))
    }

    /// What each Warn binding said.
    pub fn policy_warnings(&self) -> impl Iterator<Item = Refusal> {
        self.warnings.iter().filter_map(|warning| Refusal::in_warning(warning))
    }
}

/// What the Audit bindings recorded about one request.
pub(crate) fn audits_in(entry: &AuditEntry) -> Vec<Refusal> {
    let failures = entry.annotations.get(AUDIT_ANNOTATION).and_then(|text| serde_json::from_str::<Value>(text).ok());
    let refusal = |it: &Value| Refusal::by_policy(it.text("/policy"), it.text("/binding"), it.text("/message"));
    failures.iter().flat_map(|list| list.list("")).map(refusal).collect()
}

/// What had to happen beside what did.
pub(crate) struct Finding {
    pub held: bool,
    pub expected: String,
    pub actual: String,
}

fn finding(held: bool, expected: impl Into<String>, actual: impl Into<String>) -> Finding {
    Finding { held, expected: expected.into(), actual: actual.into() }
}

/// Whether the answer is the one expected.
pub fn holds(expect: &Expect, answer: &Answer) -> bool {
    judge(expect, answer).held
}

/// The first part of the expectation that fails, or else all of them together.
pub(crate) fn judge(expect: &Expect, answer: &Answer) -> Finding {
    let mut parts: Vec<Finding> = vec![outcome(expect, answer)];
    parts.extend(expect.warned.iter().map(|named| warning(named, answer)));
    parts.extend(expect.audited.iter().map(|named| reported("audited", named, &answer.audits)));
    if expect.no_warnings {
        parts.push(finding(
            answer.warnings.is_empty(),
            "no warning",
            answer.warnings.first().map_or("no warning".into(), |it| format!("warned: {it}")),
        ));
    }
    parts.extend(body(expect, &answer.body));
    parts.extend(text(expect, answer));
    if let Some(failed) = parts.iter().position(|part| !part.held) {
        return parts.swap_remove(failed);
    }
    // "Allowed" goes without saying when there is more to say.
    let skip: usize = usize::from(parts.len() > 1 && answer.outcome == Outcome::Allowed && expect.exit.is_none());
    let join = |side: fn(&Finding) -> &str| parts[skip..].iter().map(side).join(", ");
    finding(true, join(|part| &part.expected), join(|part| &part.actual))
}

pub(crate) fn is_expected(expected: &Expected, refusal: &Refusal) -> bool {
    expected.layer == refusal.layer
        && expected.binding.as_ref().is_none_or(|binding| *binding == refusal.binding)
        && says(&refusal.message, &expected.message)
}

/// Programs wrap long lines, and YAML folds them.
fn says(message: &str, part: &str) -> bool {
    message.split_whitespace().join(" ").contains(&part.split_whitespace().join(" "))
}

fn qualified(what: impl ToString, binding: Option<&str>, message: &str) -> String {
    let binding: String = binding.map(|name| format!(" through binding {name}")).unwrap_or_default();
    let message: String = if message.is_empty() { String::new() } else { format!(", saying \"{message}\"") };
    format!("{}{binding}{message}", what.to_string())
}

fn outcome(expect: &Expect, answer: &Answer) -> Finding {
    let actual: String = answer.outcome.to_string();
    let exited = |code: Option<i32>| code.map_or("ended by a signal".into(), |code| format!("exit {code}"));
    let Some(expected) = expect.refusal() else {
        return match (expect.exit, &answer.outcome) {
            (Some(code), _) if expect.exit == answer.exit => finding(true, exited(Some(code)), exited(answer.exit)),
            (Some(code), Outcome::Refused(_)) => finding(false, exited(Some(code)), actual),
            (Some(code), _) => finding(false, exited(Some(code)), exited(answer.exit)),
            (None, outcome) => finding(*outcome == Outcome::Allowed, "allowed", actual),
        };
    };
    let wanted: String = qualified(&expected.layer, expected.binding.as_deref(), &expected.message);
    match &answer.outcome {
        Outcome::Refused(refusal) if is_expected(&expected, refusal) => match expect.exit {
            Some(_) if expect.exit != answer.exit => finding(false, exited(expect.exit), exited(answer.exit)),
            _ => finding(true, &wanted, &wanted),
        },
        Outcome::Refused(refusal) if refusal.layer == expected.layer => {
            let binding: Option<&str> = expected.binding.as_ref().map(|_| refusal.binding.as_str());
            finding(false, wanted, qualified(actual, binding, &refusal.message))
        }
        _ => finding(false, wanted, actual),
    }
}

fn warning(named: &Named, answer: &Answer) -> Finding {
    if named.policy.is_some() {
        return reported("warned", named, &answer.policy_warnings().collect::<Vec<Refusal>>());
    }
    let held: bool = answer.warnings.iter().any(|warning| says(warning, &named.message));
    finding(held, qualified("warned", None, &named.message), if held { "warned" } else { "no such warning" })
}

/// A warning or an audit record that only reports a CEL error is not the policy saying no.
fn reported(verb: &str, named: &Named, reports: &[Refusal]) -> Finding {
    let policy: String = named.policy.clone().unwrap_or_default();
    let done: String = format!("{verb} by policy {policy}");
    let wanted: String = qualified(&done, named.binding.as_deref(), &named.message);
    let expected = Expected {
        layer: Layer::Policy(policy.clone()),
        message: named.message.clone(),
        binding: named.binding.clone(),
    };
    if reports.iter().any(|report| is_expected(&expected, report)) {
        return finding(true, wanted, done);
    }
    let actual: String = match reports.iter().find(|report| report.layer.policy() == Some(&policy)) {
        Some(Refusal { layer: Layer::Policy(_), binding, message }) => qualified(done, Some(binding), message),
        Some(report) => format!("{verb} of a CEL error in policy {policy}: {}", report.message),
        None => format!("not {done}"),
    };
    finding(false, wanted, actual)
}

fn body(expect: &Expect, body: &Value) -> Vec<Finding> {
    let found = |pointer: &str| {
        body.pointer(pointer).map_or(format!("{pointer} is absent"), |value| format!("{pointer} is {value}"))
    };
    let count = expect.count.map(|count| {
        let items: &[Value] = body.list("/items");
        let names: String = items.iter().take(5).map(|item| format!(" {}", item.name())).join(",");
        let held: bool = items.len() == count && body["items"].is_array();
        finding(
            held,
            format!("{count} found"),
            format!(
                "{} found{}",
                items.len(),
                if held || names.is_empty() { String::new() } else { format!(":{names}") }
            ),
        )
    });
    let fields = expect.fields.iter().map(|(pointer, wanted)| {
        let wanted: Value = wanted.json();
        let held: bool = body.pointer(pointer) == Some(&wanted);
        // A uid or a resourceVersion differs on every run, and only its sameness is of interest.
        match pointer.as_str() {
            "/metadata/uid" | "/metadata/resourceVersion" if held => {
                let same: String = format!("{pointer} is the same");
                finding(true, &same, &same)
            }
            _ => finding(held, format!("{pointer} is {wanted}"), found(pointer)),
        }
    });
    let absent = expect.absent.iter().map(|pointer| {
        let actual: String = if body.is_object() { found(pointer) } else { "the answer is not a JSON object".into() };
        finding(body.is_object() && body.pointer(pointer).is_none(), format!("{pointer} is absent"), actual)
    });
    count.into_iter().chain(fields).chain(absent).collect()
}

fn text(expect: &Expect, answer: &Answer) -> Vec<Finding> {
    if expect.output.is_empty() && expect.matches.is_none() && expect.not_matches.is_none() {
        return Vec::new();
    }
    let text: String =
        if answer.text.is_empty() && answer.exit.is_none() { answer.body.to_string() } else { answer.text.clone() };
    let find = |pattern: &str| Regex::new(pattern).ok().and_then(|it| it.find(&text)).map(|found| found.as_str());
    let output = expect.output.iter().map(|part| {
        let wanted: String = format!("says \"{part}\"");
        if text.contains(part) { finding(true, &wanted, &wanted) } else { finding(false, wanted, "does not say that") }
    });
    let matches = expect.matches.iter().map(|pattern| {
        let wanted: String = format!("matches {pattern}");
        match find(pattern).map(str::trim) {
            // Anything beyond the pattern's own words could be part of a secret.
            Some(found) if pattern.replace('\\', "").contains(found) => {
                finding(true, wanted, format!("says \"{found}\""))
            }
            Some(_) => finding(true, &wanted, &wanted),
            None => finding(false, wanted, "no match"),
        }
    });
    let not_matches = expect.not_matches.iter().map(|pattern| {
        let wanted: String = format!("has nothing like {pattern}");
        find(pattern)
            .map_or(finding(true, &wanted, &wanted), |found| finding(false, &wanted, format!("has \"{found}\"")))
    });
    output.chain(matches).chain(not_matches).collect()
}
