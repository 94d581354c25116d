//! ValidatingPolicy and MutatingPolicy, with their exceptions.

use fencecheck_api::Object;
use fencecheck_case::Obstacle;
use fencecheck_kinds::WORKLOADS;
use fencecheck_manifest::{Node, Problem};
use fencecheck_policy::{Expression, FieldOf};
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::controllers::{Controllers, PodVariables, goes_on_to, is_moved};
use super::sequence::Variables;
use crate::cel::{Test, enclosed, literal};
use crate::document::{Document, Sort};
use crate::native::{INPUTS, MUTATIONS, Native, Outcome, conjunction, expression_of, free_name, named, rewritten};
use crate::rules::OPERATIONS;
use crate::store::Store;
use crate::written::{Fields, Obstacled, Translated, attempt, derived, list, reworded, set};

const FIELDS: &str = "matchConstraints matchConditions variables failurePolicy evaluation autogen webhookConfiguration";
/// Each list of an exception, with its name in `exceptions`.
const ALLOWANCES: [(&str, &str); 2] = [("images", "allowedImages"), ("allowedValues", "allowedValues")];

struct Translator<'a> {
    document: &'a Document,
    spec: &'a Node,
    exceptions: Vec<&'a Node>,
    controllers: Controllers,
    pods: PodVariables,
    mutates: bool,
    /// Whether each request has an object with `metadata` and `spec`.
    has_a_workload: bool,
}

pub(super) fn translate<'a>(document: &'a Document, store: &'a Store) -> Result<Outcome<'a>, Problem> {
    let (spec, evaluation) = (document.spec()?, &document.object["spec"]["evaluation"]);
    if evaluation["admission"]["enabled"] == false
        || evaluation["mode"].as_str().is_some_and(|mode| mode != "Kubernetes")
    {
        return super::not_in_admission(document);
    }
    let translator = Translator::new(document, store)?;
    let mut outcome = Outcome::from(match attempt(translator.native())? {
        Ok(native) => native,
        Err(why) => {
            let mut matching = Native::new(document, translator.constraints()?);
            let conditions = spec.mappings("matchConditions")?.iter();
            matching.conditions = conditions.filter_map(|condition| translator.condition(condition).ok()).collect();
            let original = json!([spec.json(), translator.exceptions.iter().map(|it| it.json()).collect_vec()]);
            matching.as_stand_in(document.words(), why, translator.mutates, &original)
        }
    });
    if !translator.mutates && spec.word("failurePolicy")? == "Ignore" && spec.has("matchConditions") {
        let note = "an error in a match condition stops the request here, where Kyverno would skip the policy";
        outcome.notes.push(format!("{}: {note}", spec.at_key("failurePolicy")));
    }
    let expiries = translator.exceptions.iter().filter_map(|exception| exception.field("expiresAt"));
    outcome.losses.extend(
        expiries.map(|expiry| {
            format!("{}: this exception is in force today, and never expires in a translation", expiry.at)
        }),
    );
    Ok(outcome)
}

fn exceptions_of<'a>(policy: &Document, store: &'a Store) -> Result<Vec<&'a Node>, Problem> {
    let mut found = Vec::new();
    for exception in store.of_sort(Sort::CelException) {
        let spec = exception.spec()?;
        let names_it = |it: &Node| it.word("name") == Ok(policy.name()) && it.word("kind") == Ok(policy.object.kind());
        let expiry = spec.field("expiresAt").map(|at| {
            at.text().unwrap_or_default().parse::<Timestamp>().map_err(|error| at.at.problem(error.to_string()))
        });
        if spec.mappings("policyRefs")?.iter().any(names_it)
            && expiry.transpose()?.is_none_or(|at| at > Timestamp::now())
        {
            found.push(spec);
        }
    }
    Ok(found)
}

/// Autogen is on for one rule that names Pods and nothing else.
fn controllers_of(spec: &Value) -> Controllers {
    let (constraints, chosen) = (&spec["matchConstraints"], &spec["autogen"]["podControllers"]["controllers"]);
    let [rule] = constraints.list("/resourceRules") else { return Controllers::default() };
    let selector = &constraints["objectSelector"];
    let is_narrowed = [&rule["resourceNames"], &constraints["excludeResourceRules"], &selector["matchExpressions"]]
        .iter()
        .any(|it| !it.list("").is_empty())
        || selector["matchLabels"].as_object().is_some_and(|labels| !labels.is_empty());
    let is_for_pods = [("/apiGroups", ""), ("/apiVersions", "v1"), ("/resources", "pods")]
        .iter()
        .all(|(key, word)| rule.texts(key) == [*word]);
    Controllers::chosen(|kind| {
        let is_chosen = chosen.is_null() || chosen.texts("").contains(&kind.plural.as_str());
        is_for_pods && !is_narrowed && is_chosen && kind.kind != "ReplicationController"
    })
}

fn takes_only_workloads(rule: &Value) -> bool {
    let is_a_workload = |resource: &&str| {
        *resource == "pods/ephemeralcontainers"
            || WORKLOADS.iter().any(|(name, _)| name.split('.').next() == Some(resource))
    };
    rule.texts("/resources").iter().all(is_a_workload)
        && rule.texts("/operations").iter().all(|it| OPERATIONS[..2].contains(it))
}

impl<'a> Translator<'a> {
    fn new(document: &'a Document, store: &'a Store) -> Result<Self, Problem> {
        let (spec, written) = (document.spec()?, &document.object["spec"]);
        Ok(Self {
            document,
            spec,
            exceptions: exceptions_of(document, store)?,
            controllers: controllers_of(written),
            pods: PodVariables::beside(spec.mappings("variables")?),
            mutates: document.object.kind().ends_with("MutatingPolicy"),
            has_a_workload: written.list("/matchConstraints/resourceRules").iter().all(takes_only_workloads),
        })
    }

    fn constraints(&self) -> Result<Node, Problem> {
        let mut constraints = self.spec.required("matchConstraints")?.clone();
        let mut rules = constraints.mappings("resourceRules")?.to_vec();
        let first = rules.first().ok_or_else(|| constraints.at.problem("`resourceRules` is missing here, or empty"))?;
        let named = first.words_among("operations", &[&OPERATIONS[..], &["*"]].concat())?;
        let operations = if named == ["*"] { OPERATIONS[..3].to_vec() } else { named };
        let more = derived(self.controllers.rules(&operations).json(), self.document.at_its_kind());
        rules.extend_from_slice(more.items());
        let rules = list(rules, constraints.at_key("resourceRules"));
        set(&mut constraints, "resourceRules", rules);
        Ok(constraints)
    }

    fn native(&self) -> Translated<Native<'a>> {
        let (document, spec) = (self.document, self.spec);
        if document.object.kind().ends_with("ImageValidatingPolicy") {
            return Err(Obstacle::Other.at(document.at_its_kind(), "it checks images"));
        }
        let own = if self.mutates {
            "mutations reinvocationPolicy targetMatchConstraints"
        } else {
            "validations validationActions auditAnnotations"
        };
        spec.has_only(&format!("{FIELDS} {own}"))?;
        let mut native = Native::new(document, self.constraints()?);
        native.conditions = spec.mappings("matchConditions")?.iter().map(|it| self.condition(it)).try_collect()?;
        native.variables = self.each("variables", &["expression"])?;
        if self.mutates {
            self.add_mutations(&mut native)?
        } else {
            self.add_validations(&mut native)?
        }
        self.add_exceptions(&mut native)?;
        let items =
            [&native.variables, &native.validations, &native.audit_annotations].into_iter().flatten().collect_vec();
        let pods = self.pods.used_by(&items, &self.controllers, document.at_its_kind());
        native.variables.splice(0..0, pods);
        Ok(native)
    }

    fn inputs(&self) -> Vec<&str> {
        [&INPUTS[..], &["exceptions"]].concat()
    }

    fn allowance_name(&self, list: &str) -> String {
        free_name(list, self.spec.mappings("variables").unwrap_or_default())
    }

    /// `pod` names the Pod of `object` or `oldObject`, where autogen moves this field.
    fn rewrite(&self, expression: &Expression, pod: &dyn Fn(&FieldOf<'_>) -> Option<String>) -> String {
        let text = expression.replacing(|field| match field.name {
            "exceptions" => Some(format!("variables.{}", self.allowance_name(field.field))),
            _ if self.controllers.are_none() || !is_moved(&field) => None,
            _ => pod(&field).map(|pod| format!("{pod}.{}", field.field)),
        });
        // Kyverno's `orValue` also takes the place of an error.
        let pods = ["object".into(), self.pods.of("object")];
        let is_there = |path: &str| {
            self.has_a_workload
                && pods
                    .iter()
                    .cartesian_product(["spec", "metadata"])
                    .any(|(pod, field)| path == format!("{pod}.{field}"))
        };
        Expression::read(&text).map_or(text, |read| read.with_optional_paths(is_there))
    }

    fn is_moved_here(&self, field: &FieldOf<'_>) -> bool {
        let is_of_a_template = field.field == "spec" || goes_on_to(field, "labels") || goes_on_to(field, "annotations");
        if self.mutates { is_of_a_template } else { !goes_on_to(field, "namespace") }
    }

    fn condition(&self, condition: &Node) -> Translated<Node> {
        let pod = |field: &FieldOf<'_>| {
            self.is_moved_here(field).then(|| format!("({})", self.controllers.pod_in(field.name)))
        };
        rewritten(condition, &["expression"], &self.inputs(), &|read| Ok(self.rewrite(&read, &pod)))
    }

    /// Autogen leaves the variables of a MutatingPolicy as they are.
    fn each(&self, list: &str, keys: &[&str]) -> Translated<Vec<Node>> {
        let pod = |field: &FieldOf<'_>| (!self.mutates && self.is_moved_here(field)).then(|| self.pods.of(field.name));
        let items = self.spec.mappings(list)?.iter();
        items.map(|item| rewritten(item, keys, &self.inputs(), &|read| Ok(self.rewrite(&read, &pod)))).collect()
    }

    /// An error in a validation refuses, whatever `failurePolicy` says.
    fn add_validations(&self, native: &mut Native<'_>) -> Translated<()> {
        native.validations = self.each("validations", &["expression", "messageExpression"])?;
        native.audit_annotations = self.each("auditAnnotations", &["valueExpression"])?;
        if native.validations.is_empty() {
            return Err(self.spec.at_key("validations").problem("this policy has no `validations`").into());
        }
        for (at, validation) in native
            .validations
            .iter_mut()
            .enumerate()
            .filter(|(_, it)| !it.has("message") && !it.has("messageExpression"))
        {
            let message = derived(format!("CEL expression validation failed at index {at}"), &validation.at);
            set(validation, "message", message);
        }
        self.spec.one_of("failurePolicy", &["Fail", "Ignore"])?;
        let actions = self.spec.words_among("validationActions", &["Deny", "Warn", "Audit"])?;
        let denies = actions.is_empty() || actions.contains(&"Deny") || self.document.is_enforced;
        native.actions = derived(if denies { vec!["Deny"] } else { actions }, self.spec.at_key("validationActions"));
        Ok(())
    }

    fn add_mutations(&self, native: &mut Native<'_>) -> Translated<()> {
        let evaluation = &self.document.object["spec"]["evaluation"];
        if self.spec.has("targetMatchConstraints") {
            return Err(Obstacle::Other.at(self.spec.at_key("targetMatchConstraints"), "it mutates other objects"));
        } else if evaluation["useServerSideApply"] == true {
            return Err(Obstacle::Other.at(self.spec.at_key("evaluation"), "it uses `useServerSideApply`"));
        } else if !self.spec.has("mutations") {
            return Err(self.spec.at_key("mutations").problem("this policy has no `mutations`").into());
        }
        let setting = |key: &'static str, default: &str| {
            (key, self.spec.field(key).cloned().unwrap_or_else(|| derived(default, self.document.at_its_kind())))
        };
        native.settings = vec![setting("failurePolicy", "Fail"), setting("reinvocationPolicy", "Never")];
        let mutations: Vec<Node> = self.spec.mappings("mutations")?.iter().map(|it| self.mutation(it)).try_collect()?;
        let variables = Variables(&native.variables);
        native.mutations = variables.in_turn(&mutations)?;
        for condition in &mut native.conditions {
            let too_long =
                || Obstacle::Other.at(&condition.at, "a condition is too long with its variables written out");
            let inlined = variables.inlined_in(condition.word("expression")?).ok_or_else(too_long)?;
            let reads_both = Expression::read(&inlined).is_ok_and(|it| it.uses("namespaceObject") && it.uses("object"));
            if reads_both && native.mutations.len() > 1 {
                return Err(Obstacle::Other
                    .at(&condition.at, "one condition of several mutations reads both the object and its namespace"));
            }
            let inlined = reworded(condition.get("expression").unwrap_or(condition), inlined);
            set(condition, "expression", inlined);
        }
        Ok(())
    }

    /// Autogen rewrites an apply configuration, and leaves a JSON patch as it is.
    fn mutation(&self, mutation: &Node) -> Translated<Node> {
        let mut copy = mutation.clone();
        for (key, _) in MUTATIONS {
            let Some(patch) = mutation.mapping(key)? else { continue };
            let rewrite = |read: Expression| {
                let text = self.rewrite(&read, &|_| None);
                let moved = |template: &str| {
                    Expression::read(&text).map(|it| enclosed(&it.applied_at(template))).unwrap_or_default()
                };
                Ok(if key == "jsonPatch" || self.controllers.are_none() {
                    text.clone()
                } else {
                    self.controllers.by_kind(enclosed(&text), moved)
                })
            };
            set(&mut copy, key, rewritten(patch, &["expression"], &self.inputs(), &rewrite)?);
        }
        Ok(copy)
    }

    /// An exception applies when all of its conditions hold, of the object itself and not of its template.
    fn add_exceptions(&self, native: &mut Native<'_>) -> Translated<()> {
        let mut partial: Vec<(&Node, Test)> = Vec::new();
        for exception in &self.exceptions {
            exception.has_only("policyRefs matchConditions images allowedValues reportResult expiresAt")?;
            let condition = |item: &Node| {
                expression_of(item, "expression", &INPUTS[..4])?;
                rewritten(item, &["expression"], &INPUTS, &|read| Ok(self.rewrite(&read, &|_| None)))
            };
            let conditions: Vec<Node> = exception.mappings("matchConditions")?.iter().map(condition).try_collect()?;
            if ALLOWANCES.iter().any(|(list, _)| exception.has(list)) {
                partial.push((exception, conjunction(&conditions)));
            } else {
                native.require("no-exception", &!conjunction(&conditions), exception.at_key("matchConditions"));
            }
        }
        for (list, name) in ALLOWANCES.into_iter().filter(|(_, name)| self.spec.mentions(name)) {
            let given = partial.iter().filter(|(exception, _)| exception.has(list));
            let of = |(exception, applies): &(&Node, Test)| {
                Ok(format!("({} ? {} : [])", applies.text(), literal(&exception.words(list)?.into())))
            };
            let lists: Vec<String> = given.map(of).collect::<Result<_, Problem>>()?;
            let joined = if lists.is_empty() { "[]".into() } else { lists.join(" +\n") };
            let at = partial.first().map_or(self.document.at_its_kind(), |(exception, _)| exception.at_key(list));
            native.variables.insert(0, named(&self.allowance_name(name), joined, at));
        }
        Ok(())
    }
}
