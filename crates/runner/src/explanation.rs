//! Why one policy answered a request as it did, with what was changed before the policy saw it.

use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Difference, Part, Reach, comparable, differences};
use fencecheck_events::TraceReport;
use fencecheck_kinds::tokens;
use fencecheck_policy::{BoundPolicy, Heard, Input, Trace};
use itertools::Itertools;
use serde_json::Value;

use crate::sources::Sources;

const LONGEST_VALUE: usize = 100;

/// One request at each stage of admission.
pub(crate) struct Seen<'a> {
    pub request: &'a Request,
    /// The result with no enforcer, and with only those that mutate.
    pub defaulted: &'a Value,
    pub mutated: &'a Value,
    pub before_mutation: &'a Heard,
    pub after_mutation: &'a Heard,
}

impl Seen<'_> {
    pub(crate) fn reports(&self, policy: &BoundPolicy, reach: &Reach, sources: &Sources) -> Vec<TraceReport> {
        let has_secrets =
            self.request.resource.is(&Resource::secrets()) || policy.policy["spec"]["paramKind"].kind() == "Secret";
        let traces = Trace::read(policy, if policy.mutates() { self.before_mutation } else { self.after_mutation });
        let mut reports = traces.iter().flat_map(|trace| sources.reports(policy, trace, has_secrets)).collect_vec();
        if let Some(last) = reports.last_mut() {
            last.changed = self.changes(policy, has_secrets);
        } else if let Some(part) = untraced(reach) {
            let (name, binding) = (policy.name().into(), policy.binding.name().into());
            reports.push(TraceReport {
                policy: name,
                binding,
                part: part.into(),
                result: "false",
                is_scope: true,
                ..TraceReport::default()
            });
        }
        reports.iter_mut().for_each(|report| report.kind.clone_from(&self.request.resource.kind));
        reports
    }

    fn changes(&self, policy: &BoundPolicy, hides_values: bool) -> Vec<String> {
        let is_whole = matches!(self.request.method, Method::Create | Method::Replace);
        let Some(sent) = self.request.body.as_ref().filter(|sent| is_whole && sent.kind() == self.defaulted.kind())
        else {
            return Vec::new();
        };
        let [written, defaulted, mutated] = [sent, self.defaulted, self.mutated].map(|object| comparable(object, sent));
        let by_mutation = if policy.mutates() || mutated.kind() != sent.kind() {
            Vec::new()
        } else {
            differences(&defaulted, &mutated)
        };
        let all = differences(&written, &defaulted)
            .into_iter()
            .map(|change| ("the server", change))
            .chain(by_mutation.into_iter().map(|change| ("a mutation", change)));
        let reads = policy.reads_with_scope();
        let is_read = |change: &Difference| {
            reads.may_read(Input::Object, &tokens(&change.path).iter().map(String::as_str).collect_vec())
        };
        let words = |(who, Difference { path, second, .. }): (&str, Difference)| match second {
            None => format!("{who} removed {path} before the policy saw it"),
            Some(_) if hides_values => format!("{who} set {path} before the policy saw it"),
            Some(value) => {
                format!("{who} set {path} to {:.LONGEST_VALUE$} before the policy saw it", value.to_string())
            }
        };
        all.filter(|(_, change)| is_read(change)).map(words).collect()
    }
}

/// The part that kept a request from every copy.
fn untraced(reach: &Reach) -> Option<&'static str> {
    match reach {
        Reach::Constraints(Part::Rules) => Some("resourceRules"),
        Reach::NoParams(_) => Some("paramRef"),
        other => other.part().map(Part::key),
    }
}
