//! When the server's answer here may not be the answer on the user's cluster.

use std::fmt;

use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Bound, Enforcer, Gap, Part, Passage, Reach, Rego};
use fencecheck_policy::Input;
use serde_json::Value;

use crate::engines::engine_behind;

/// Fields that the server sets, and that can differ between a create and an update.
const SET_BY_THE_SERVER: [&str; 4] = ["resourceVersion", "generation", "creationTimestamp", "managedFields"];

/// Some of what a Pod gets from its PriorityClass and its RuntimeClass.
#[derive(Clone, Copy, Default)]
pub(crate) struct FromClasses {
    pub priority: bool,
    pub overhead: bool,
    /// Tolerations and a node selector.
    pub scheduling: bool,
}

impl FromClasses {
    fn overlaps(self, other: Self) -> bool {
        self.priority && other.priority || self.overhead && other.overhead || self.scheduling && other.scheduling
    }
}

/// What is not known about one request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unknowns {
    /// Its namespace was made up.
    pub namespace_labels: bool,
    /// There may be params that nobody supplied.
    pub params: bool,
    /// What its Pod gets from classes that were made up.
    pub class: FromClasses,
    /// The log does not give its object's status.
    pub status: bool,
    /// The log has only its user's name.
    pub groups: bool,
    /// Its user was authorized by something that is not here.
    pub authority: bool,
    /// What is stored may not be the object that it met.
    pub old_object: bool,
    /// It is a patch of that object, so the result is no surer.
    pub new_object: bool,
    /// The object depends on how an earlier patch is read.
    pub reading: bool,
    /// No process was started for the webhooks on a Service.
    pub webhook_process: bool,
}

/// Why one enforcer's part in an answer cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    NamespaceLabels,
    Params,
    DryRun,
    Collection,
    OldObject,
    Reading,
    Class,
    Status,
    Groups,
    Authority,
    NoProcess,
    Untranslated,
}

impl Doubt {
    /// Whether a refusal cannot be trusted either. Under the other doubts, one still shows a way to be stopped.
    pub(crate) fn covers_a_no(self) -> bool {
        matches!(self, Self::Reading | Self::Class | Self::Status | Self::Groups | Self::Authority | Self::NoProcess)
    }

    /// The message of an untested request.
    pub(crate) fn explain(self, enforcer: &Enforcer, request: &Request) -> String {
        let fix = match self {
            Self::NamespaceLabels => {
                format!("; add the Namespace {} to the manifests, or use --from-context", request.namespace)
            }
            Self::Class => "; add the class to the manifests, or use --from-context".into(),
            Self::Params => "; put them beside the policy, or use --from-context".into(),
            Self::Authority => "; supply that user's RBAC".into(),
            Self::NoProcess => "; name a scenario whose setup starts it".into(),
            _ => String::new(),
        };
        format!("{enforcer}: {self}{fix}")
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NamespaceLabels => "it depends on the labels of a namespace that was made up",
            Self::Params => "its params were not supplied",
            Self::DryRun => "it reads `dryRun`, and this was a dry run",
            Self::Collection => "the objects that this delete of a collection met are not known",
            Self::OldObject => "the object as it was before this write is not known",
            Self::Reading => "the object depends on an earlier patch, whose type the log does not give",
            Self::Class => "it reads what a Pod gets from a class that was made up",
            Self::Status => "it reads the object's status, which the log does not give",
            Self::Groups => "it reads the user's groups or extras, which the log does not give",
            Self::Authority => "it asks the authorizer about a user whose access is not in the RBAC that was supplied",
            Self::NoProcess => "no process serves it",
            Self::Untranslated => "it was not translated",
        })
    }
}

/// What one enforcer could read. Finding that out takes a pass over its expressions, so it is done once.
pub(crate) struct Reads {
    namespace_labels: bool,
    dry_run: bool,
    pub class: FromClasses,
    pub status: bool,
    old_object: bool,
    groups: bool,
    pub authorizer: bool,
    /// Anything that tells an update from a create.
    pub operation: bool,
    is_on_a_service: bool,
    is_a_stand_in: bool,
}

impl Reads {
    /// `webhook` is null for a policy.
    pub(crate) fn of(bound: &Bound, webhook: &Value) -> Self {
        let reads = fencecheck_policy::Reads::of(&bound.policy);
        let rego = Rego::of(&bound.policy);
        let in_rego = |text: &str| rego.as_ref().is_some_and(|rego| rego.mentions(text));
        let names = |field: &str| reads.names(field) || in_rego(field);
        let old_object = bound.is_webhook() || reads.may_read(Input::OldObject, &[]);
        // Both engines are known to judge a dry run as they judge a write.
        let has_code_for_dry_runs =
            webhook["sideEffects"] == "NoneOnDryRun" && engine_behind(&bound.enforcer).is_none();
        Self {
            namespace_labels: takes_a_namespace(bound)
                || in_rego("namespaceObject")
                || ["labels", "annotations"].iter().any(|map| reads.may_read(Input::Namespace, &["metadata", map])),
            dry_run: has_code_for_dry_runs || reads.dry_run() || in_rego("dryRun"),
            class: FromClasses {
                priority: names("priority") || names("preemptionPolicy"),
                overhead: names("overhead"),
                scheduling: names("tolerations") || names("nodeSelector"),
            },
            status: names("status"),
            old_object,
            groups: ["groups", "extra", "uid"].iter().any(|it| reads.may_read(Input::Request, &["userInfo", it]))
                || reads.authorizer()
                || in_rego("userInfo"),
            authorizer: reads.authorizer(),
            operation: old_object
                || ["operation", "options"].iter().any(|it| reads.may_read(Input::Request, &[it]))
                || SET_BY_THE_SERVER.into_iter().any(names),
            is_on_a_service: webhook["clientConfig"]["service"].is_object() && rego.is_none(),
            is_a_stand_in: Gap::of(&bound.policy).is_some(),
        }
    }
}

/// Whether a policy's params are a Namespace.
pub(crate) fn takes_a_namespace(bound: &Bound) -> bool {
    Resource::namespaces().is_kind_of(&bound.policy["spec"]["paramKind"])
}

/// The doubt about one enforcer and binding. `names_it` says that one of its rules names the request's kind and verb.
pub(crate) fn doubt(
    request: &Request,
    passage: &Passage,
    reads: &Reads,
    names_it: bool,
    unknown: Unknowns,
) -> Option<Doubt> {
    let Passage { reach, is_in_scope } = passage;
    let (was_read, stopped_at) = (reach.met_expressions(), reach.part());
    let could_run = was_read && *is_in_scope;
    // An object selector is tried on the old object too.
    let needed_the_old = was_read && reads.old_object || stopped_at == Some(Part::ObjectSelector);
    let doubts = [
        (Doubt::Untranslated, reads.is_a_stand_in && *reach == Reach::Matched),
        (Doubt::NoProcess, unknown.webhook_process && reads.is_on_a_service && *reach == Reach::Matched),
        (Doubt::Authority, unknown.authority && was_read && reads.authorizer),
        (Doubt::Groups, unknown.groups && was_read && reads.groups),
        (Doubt::Class, was_read && unknown.class.overlaps(reads.class)),
        (Doubt::Status, unknown.status && was_read && reads.status),
        (Doubt::Reading, unknown.reading && (was_read && unknown.new_object || needed_the_old)),
        (Doubt::Collection, request.method == Method::Delete && request.name.is_empty() && names_it),
        (Doubt::OldObject, unknown.old_object && needed_the_old || unknown.new_object && was_read),
        (Doubt::DryRun, could_run && reads.dry_run && !request.is_connect()),
        (Doubt::Params, unknown.params && *is_in_scope && matches!(reach, Reach::NoParams(_))),
        (
            Doubt::NamespaceLabels,
            unknown.namespace_labels
                && (*is_in_scope && stopped_at == Some(Part::NamespaceSelector) || could_run && reads.namespace_labels),
        ),
    ];
    doubts.into_iter().find_map(|(doubt, holds)| holds.then_some(doubt))
}

/// Whether a policy that ran through one binding could say something else through another.
pub(crate) fn varies_by_binding(bound: &Bound) -> bool {
    !bound.policy.text("/spec/paramKind/kind").is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_escape_through_something_unknown_is_doubted() {
        let lacking = Unknowns { namespace_labels: true, params: true, ..Unknowns::default() };
        let (known, past) = (Unknowns::default(), Unknowns { old_object: true, groups: true, ..Unknowns::default() });
        let by = |part| Reach::Binding("b".into(), part);
        let unmet = || Reach::Condition("c".into());
        for (expression, reach, is_in_scope, unknown, expected) in [
            ("true", by(Part::NamespaceSelector), true, lacking, Some(Doubt::NamespaceLabels)),
            ("true", by(Part::NamespaceSelector), false, lacking, None),
            ("true", by(Part::NamespaceSelector), true, known, None),
            ("true", Reach::NoParams("b".into()), true, lacking, Some(Doubt::Params)),
            ("true", Reach::Matched, true, lacking, None),
            ("has(namespaceObject.metadata.labels.a)", Reach::Matched, true, lacking, Some(Doubt::NamespaceLabels)),
            ("namespaceObject.metadata.name == 'a'", Reach::Matched, true, lacking, None),
            ("!request.dryRun", unmet(), true, known, Some(Doubt::DryRun)),
            ("!request.dryRun", unmet(), false, known, None),
            ("oldObject == object", Reach::Matched, true, past, Some(Doubt::OldObject)),
            ("true", by(Part::ObjectSelector), false, past, Some(Doubt::OldObject)),
            ("'a' in request.userInfo.groups", unmet(), false, past, Some(Doubt::Groups)),
            ("request.userInfo.username == 'a'", Reach::Matched, true, past, None),
        ] {
            let policy = json!({"spec": {"validations": [{"expression": expression}]}});
            let bound = Bound { enforcer: Enforcer::Policy("p".into()), mutates: false, policy, binding: None };
            let (request, passage) = (Resource::pods().delete("a", "b"), Passage { reach, is_in_scope });
            assert_eq!(
                doubt(&request, &passage, &Reads::of(&bound, &Value::Null), true, unknown),
                expected,
                "{expression} {passage:?}"
            );
        }
    }

    #[test]
    fn a_webhook_with_code_for_dry_runs_is_doubted_unless_its_engine_is_known() {
        for (name, side_effects, is_doubted) in [
            ("a.example.com", "None", false),
            ("a.example.com", "NoneOnDryRun", true),
            ("validate.kyverno.svc", "NoneOnDryRun", false),
        ] {
            let bound =
                Bound { enforcer: Enforcer::Webhook(name.into()), mutates: false, policy: Value::Null, binding: None };
            assert_eq!(Reads::of(&bound, &json!({"sideEffects": side_effects})).dry_run, is_doubted, "{name}");
        }
    }
}
