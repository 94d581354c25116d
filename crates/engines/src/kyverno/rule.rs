//! One rule of a ClusterPolicy: what it matches, whether it is enforced, and what it checks.

use fencecheck_api::{Object, Resource};
use fencecheck_case::Obstacle;
use fencecheck_kinds::Field;
use fencecheck_manifest::{Node, Problem};
use fencecheck_policy::{Expression, FieldOf};
use itertools::Itertools;
use serde_json::json;

use super::controllers::{Controllers, PodVariables, is_moved};
use super::matching::{Block, Subject, selects_the_namespace};
use super::pattern::{Place, can_be_an_error};
use crate::cel::{Test, all, any, either, fits, fits_any, is_among};
use crate::document::{Document, Sort};
use crate::native::{INPUTS, free_name, rewritten};
use crate::rules::{NAMESPACE, OPERATIONS, Rules};
use crate::store::Store;
use crate::written::{Fields, Obstacled, Translated, derived, reworded, set};

const FIELDS: &str = "name match exclude validate mutate generate verifyImages context preconditions celPreconditions \
                      skipBackgroundRequests reportProperties imageExtractors";
const OF_VALIDATE: &str = "message failureAction failureActionOverrides allowExistingViolations cel pattern anyPattern";
const LONGEST_NAME: usize = 63;

/// A rule's own name, and those of the copies that autogen makes of it.
pub(crate) fn names_with_autogen(rule: &str) -> [String; 3] {
    ["", "autogen-", "autogen-cronjob-"].map(|prefix| format!("{prefix}{rule}"))
}

/// A rule's name as Kyverno cuts it.
pub(crate) fn shortened(name: &str) -> String {
    format!("{name:.LONGEST_NAME$}")
}

pub(super) struct Rule<'a> {
    pub node: &'a Node,
    pub name: &'a str,
    policy: &'a Document,
    store: &'a Store,
    matched: Block<'a>,
    excluded: Block<'a>,
    /// None unless it is a rule for Pods.
    controllers: Controllers,
}

/// What a rule checks.
#[derive(Default)]
pub(super) struct Checks {
    pub preconditions: Vec<Node>,
    pub variables: Vec<Node>,
    pub validations: Vec<Node>,
    pub audit_annotations: Vec<Node>,
}

/// What the rules of one native policy have in common.
pub(super) struct Shared<'a> {
    pub sent: &'a Rules,
    pub pods: &'a PodVariables,
    /// Those of the rules so far.
    pub variables: &'a [Node],
    pub is_enforced: bool,
}

impl<'a> Rule<'a> {
    pub(super) fn read(node: &'a Node, policy: &'a Document, store: &'a Store) -> Result<Self, Problem> {
        node.required("match")?;
        let (matched, excluded) =
            (Block::read(node, "match", &store.kinds)?, Block::read(node, "exclude", &store.kinds)?);
        Ok(Self {
            node,
            name: node.word("name")?,
            policy,
            store,
            matched,
            excluded,
            controllers: Controllers::default(),
        })
    }

    /// One such rule turns autogen off for its whole policy.
    pub(super) fn prevents_autogen(&self) -> bool {
        let mutation = self.node.get("mutate").map(Node::json).unwrap_or_default();
        let patches =
            [&mutation].into_iter().chain(mutation.list("/foreach")).any(|it| !it.text("/patchesJson6902").is_empty());
        let mut entries = self.matched.entries.iter().chain(&self.excluded.entries);
        let is_narrow = entries.any(|entry| {
            ["name", "names", "selector", "annotations"].iter().any(|key| entry.has(key))
                || entry.kinds.len() > 1 && entry.kinds.iter().any(|it| it.kind == "Pod")
        });
        self.node.has("generate") || patches || is_narrow
    }

    /// Kyverno looks for these kinds by their bare names.
    pub(super) fn calls_for_autogen(&self) -> bool {
        let is_a_workload = |kind: &str| fencecheck_kinds::WORKLOADS.iter().any(|(_, known)| *known == kind);
        self.matched
            .kinds()
            .chain(self.excluded.kinds())
            .any(|it| is_a_workload(&it.kind) && it.version == "*" && it.subresource.is_empty())
    }

    pub(super) fn add_controllers(&mut self, controllers: &Controllers) {
        let has_pods = |block: &Block<'_>| block.kinds().any(|it| it.kind == "Pod");
        if has_pods(&self.matched)
            && (has_pods(&self.excluded) || self.excluded.kinds().next().is_none())
            && !self.name.starts_with("autogen-")
        {
            self.controllers = controllers.clone();
            self.matched = std::mem::take(&mut self.matched).with_controllers(controllers);
            self.excluded = std::mem::take(&mut self.excluded).with_controllers(controllers);
        }
    }

    fn validate(&self) -> Option<&'a Node> {
        self.node.field("validate")
    }

    pub(super) fn cel(&self) -> Option<&'a Node> {
        self.validate()?.field("cel")
    }

    fn has_a_pattern(&self) -> bool {
        self.validate().is_some_and(|validate| validate.has("pattern") || validate.has("anyPattern"))
    }

    pub(super) fn mutates(&self) -> bool {
        self.node.has("mutate") || self.node.has("verifyImages")
    }

    pub(super) fn is_in_admission(&self) -> bool {
        let is_for_others = self.node.field("mutate").is_some_and(|mutate| mutate.has("targets"));
        !self.node.has("generate") && !is_for_others
    }

    /// A pattern has nothing to say about a delete.
    pub(super) fn sent(&self) -> Rules {
        let is_possible = |operation: &&str| *operation != "DELETE" || !self.mutates() && !self.has_a_pattern();
        let rules = self.matched.rules(&OPERATIONS.into_iter().filter(is_possible).collect_vec());
        if self.matched.is_for_any_kind() { Rules::everything() } else { rules }
    }

    pub(super) fn matches(&self, subject: Subject<'_>) -> Translated<Test> {
        Ok(all([self.matched.test(subject)?, !self.excluded.test(subject)?]))
    }

    /// The first override that fits decides, and the rule's own settings come before the policy's.
    pub(super) fn is_enforced(&self) -> Result<Test, Problem> {
        let enforces = |node: &Node, key: &str| {
            Ok::<_, Problem>(
                node.one_of(key, &["Enforce", "Audit", "enforce", "audit"])?.eq_ignore_ascii_case("enforce"),
            )
        };
        let places = [(Some(self.policy.spec()?), "validationFailureAction"), (self.validate(), "failureAction")];
        let mut test = Test::Is(false);
        for (node, key) in places.into_iter().filter_map(|(node, key)| Some((node?, key))) {
            if node.has(key) {
                test = Test::Is(enforces(node, key)?);
            }
            for one in node.mappings(&format!("{key}Overrides"))?.iter().rev() {
                let by_name = one
                    .field("namespaces")
                    .map(|_| one.words("namespaces"))
                    .transpose()?
                    .map(|all| fits_any(NAMESPACE, &all));
                let by_label = one.mapping("namespaceSelector")?.map(selects_the_namespace).transpose()?;
                test = either(all(by_name.into_iter().chain(by_label)), Test::Is(enforces(one, "action")?), test);
            }
        }
        Ok(any([Test::Is(self.policy.is_enforced), test]))
    }

    /// An exception names the rule for Pods and each of its autogen rules apart.
    pub(super) fn is_excepted(&self, subject: Subject<'_>) -> Translated<Test> {
        let own = self.policy.home().into_iter().chain([self.policy.name()]).join("/");
        let mut tests = Vec::new();
        for exception in self.store.of_sort(Sort::RuleException) {
            let spec = exception.spec()?;
            let entries = spec.mappings("exceptions")?.iter().filter(|entry| entry.word("policyName") == Ok(&own));
            let patterns: Vec<&str> = entries.map(|entry| entry.words("ruleNames")).flatten_ok().try_collect()?;
            let is_named =
                |prefix: &str| patterns.iter().any(|it| fits(&shortened(&format!("{prefix}{}", self.name)), it));
            let prefix_of = |kind: &Resource| if kind.kind == "CronJob" { "autogen-cronjob-" } else { "autogen-" };
            let unlike = self.controllers.0.iter().filter(|kind| is_named(prefix_of(kind)) != is_named(""));
            let is_unlike = is_among("request.kind.kind", &unlike.map(|kind| kind.kind.as_str()).collect_vec());
            let is_its_rule = if is_named("") { !is_unlike } else { is_unlike };
            if is_its_rule == Test::Is(false) {
                continue;
            } else if spec.has("conditions") {
                return Err(Obstacle::Variables.at(spec.at_key("conditions"), "an exception to it has `conditions`"));
            }
            spec.has_only("exceptions match background podSecurity conditions")?;
            spec.required("match")?;
            tests.push(all([
                is_its_rule,
                Block::read(spec, "match", &self.store.kinds)?.of_an_exception(spec).test(subject)?,
            ]));
        }
        Ok(any(tests))
    }

    fn require_a_translatable_form(&self) -> Translated<&'a Node> {
        let node = self.node;
        node.has_only(FIELDS)?;
        if let Some(key) = ["mutate", "verifyImages"].into_iter().find(|key| node.has(key)) {
            return Err(Obstacle::Other.at(node.at_key(key), format!("it uses `{key}`")));
        }
        let validate = node.required("validate")?;
        if let Some(key) = ["deny", "foreach", "podSecurity", "manifests", "assert"]
            .into_iter()
            .find(|key| validate.get(key).is_some())
        {
            return Err(Obstacle::Other.at(validate.at_key(key), format!("it uses `{key}`")));
        } else if let Some(key) = ["context", "preconditions"].into_iter().find(|key| node.has(key)) {
            return Err(Obstacle::Variables.at(node.at_key(key), format!("it uses `{key}`")));
        }
        validate.has_only(OF_VALIDATE)?;
        let is_a_pod_or_ours = |kind: &super::kind_selector::KindSelector| {
            kind.is_for_pods() || kind.version == "v1" && kind.known.iter().any(|it| self.controllers.0.contains(it))
        };
        if self.matched.is_for_any_kind() {
            return Err(
                Obstacle::Other.at(node.at_key("match"), "it names no kind, and so sees what other policies ask for")
            );
        } else if !self.controllers.are_none()
            && !self.matched.kinds().chain(self.excluded.kinds()).all(is_a_pod_or_ours)
        {
            return Err(
                Obstacle::Other.at(node.at_key("match"), "autogen would also change it for its kinds other than Pod")
            );
        }
        Ok(validate)
    }

    pub(super) fn checks(&self, shared: &Shared<'_>) -> Translated<Checks> {
        let validate = self.require_a_translatable_form()?;
        let message = validate.field("message").filter(|_| validate.has("message")).cloned();
        let message =
            message.unwrap_or_else(|| derived(format!("rule {} failed", self.name), self.node.at_key("name")));
        let mut checks = match validate.mapping("cel")? {
            Some(cel) => self.of_cel(cel, shared)?,
            None => self.of_a_pattern(validate, shared)?,
        };
        checks
            .validations
            .iter_mut()
            .filter(|it| !it.has("message"))
            .for_each(|it| set(it, "message", message.clone()));
        Ok(checks)
    }

    /// Kyverno leaves parts of the request out. `renames` says that one of the rule's variables gets another name.
    fn require_the_same_inputs(&self, item: &Node, expression: &Expression, renames: bool) -> Translated<()> {
        let has_namespaces = self.matched.kinds().any(|it| it.kind == "Namespace");
        let blank = ["dryRun", "options", "subResource", "requestSubResource"]
            .into_iter()
            .chain(has_namespaces.then_some("namespace"));
        if let Some(field) = blank.into_iter().find(|field| expression.selects("request", field)) {
            return Err(Obstacle::Other.at(&item.at, format!("it reads `request.{field}`, which Kyverno leaves empty")));
        }
        let rest = Expression::read(&expression.replacing(|field| (field.name == "variables").then(|| "0".into())));
        if renames && rest.is_ok_and(|rest| rest.uses("variables")) {
            return Err(Obstacle::Other
                .at(&item.at, "it shares a variable's name with another rule, and does not write `variables.NAME`"));
        }
        Ok(())
    }

    fn of_cel(&self, cel: &Node, shared: &Shared<'_>) -> Translated<Checks> {
        cel.has_only("expressions variables auditAnnotations paramKind paramRef generate")?;
        if !cel.has("expressions") {
            return Err(cel.at_key("expressions").problem("`expressions` is missing here, or empty").into());
        }
        let (own, inputs) = (cel.mappings("variables")?, [&INPUTS[..], &["params", "authorizer"]].concat());
        let is_taken = |name: &str| free_name(name, shared.variables) != name;
        let new_name =
            |name: &str| if is_taken(name) { free_name(name, &[shared.variables, own].concat()) } else { name.into() };
        let each = |items: &[Node], keys: &[&str], pod: &dyn Fn(&str) -> String| -> Translated<Vec<Node>> {
            let replacement = |field: FieldOf<'_>| match field.name {
                "variables" => is_taken(field.field).then(|| format!("variables.{}", new_name(field.field))),
                _ => (is_moved(&field) && !self.controllers.are_none())
                    .then(|| format!("{}.{}", pod(field.name), field.field)),
            };
            let rewrite = |item: &Node, read: Expression| {
                self.require_the_same_inputs(item, &read, own.iter().any(|it| it.word("name").is_ok_and(is_taken)))?;
                Ok(read.replacing(replacement))
            };
            items.iter().map(|item| rewritten(item, keys, &inputs, &|read| rewrite(item, read))).collect()
        };
        let (variable, in_full) =
            (|object: &str| shared.pods.of(object), |object: &str| format!("({})", self.controllers.pod_in(object)));
        let mut variables = each(own, &["expression"], &variable)?;
        for item in &mut variables {
            let name = reworded(item.get("name").unwrap_or(item), new_name(item.word("name")?));
            set(item, "name", name);
        }
        Ok(Checks {
            preconditions: each(self.node.mappings("celPreconditions")?, &["expression"], &in_full)?,
            validations: each(cel.mappings("expressions")?, &["expression", "messageExpression"], &variable)?,
            audit_annotations: each(cel.mappings("auditAnnotations")?, &["valueExpression"], &variable)?,
            variables,
        })
    }

    fn root(&self, object: &str, pods: &PodVariables) -> Place {
        let unknown = Resource::default();
        let kinds = self.matched.kinds().flat_map(|it| {
            if it.known.is_empty() || !it.subresource.is_empty() {
                std::slice::from_ref(&unknown)
            } else {
                &it.known[..]
            }
        });
        if self.controllers.are_none() {
            Place::root(object, Field::root_of(kinds))
        } else {
            Place::root(&pods.of(object), Field::root_of([&Resource::pods()]))
        }
    }

    /// An enforced pattern lets an update by when the old object failed it too.
    fn of_a_pattern(&self, validate: &Node, shared: &Shared<'_>) -> Translated<Checks> {
        let key = if validate.has("anyPattern") && !validate.has("pattern") { "anyPattern" } else { "pattern" };
        let patterns =
            if key == "pattern" { std::slice::from_ref(validate.required(key)?) } else { validate.mappings(key)? };
        let spec = &self.policy.object["spec"];
        let ignores_errors =
            [&spec["failurePolicy"], &spec["webhookConfiguration"]["failurePolicy"]].iter().any(|it| **it == "Ignore");
        if ignores_errors && key == "pattern" && can_be_an_error(&patterns[0]) {
            return Err(Obstacle::Other
                .at(validate.at_key(key), "`failurePolicy: Ignore` lets some mismatches of such a pattern by"));
        }
        let (mut test, mut variables) = (self.root("object", shared.pods).satisfies(patterns)?, Vec::new());
        let action =
            validate.field("failureAction").map_or_else(|| spec["validationFailureAction"].clone(), Node::json);
        // An override does not count here.
        let is_enforced = self.policy.is_enforced || action.text("").eq_ignore_ascii_case("enforce");
        if shared.is_enforced
            && is_enforced
            && validate.flag("allowExistingViolations")? != Some(false)
            && self.sent().has("UPDATE")
        {
            let matched = self.matches(Subject { sent: shared.sent, is_old: true })?;
            let failed = all([
                is_among("request.operation", &["UPDATE"]),
                matched,
                !self.root("oldObject", shared.pods).satisfies(patterns)?,
                !any(["object", "oldObject"]
                    .iter()
                    .filter(|_| key == "pattern")
                    .map(|it| self.root(it, shared.pods).lacks_an_anchor(&patterns[0]))),
            ]);
            if failed != Test::Is(false) {
                let name = free_name("alreadyFailed", shared.variables);
                variables.push(crate::native::named(&name, failed.text(), self.policy.at_its_kind()));
                test = any([test, crate::cel::holds(format!("variables.{name}"))]);
            }
        }
        let validations = vec![derived(json!({"expression": test.text()}), validate.at_key(key))];
        Ok(Checks { variables, validations, ..Checks::default() })
    }
}
