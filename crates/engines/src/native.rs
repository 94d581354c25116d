//! A native policy while it is being put together, and its manifests.

use fencecheck_api::{Object, Resource};
use fencecheck_case::{Gap, Judge, Obstacle, Translation};
use fencecheck_manifest::{Node, Position, Problem, written_range};
use fencecheck_policy::{Expression, NOT_THE_AUTHORS};
use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cel::{Test, all, enclosed, holds};
use crate::document::Document;
use crate::rules::Rules;
use crate::written::{Fields, Hindrance, Obstacled, Translated, derived, list, reworded, set};

/// The server takes 64, and the runner adds some of its own.
const MOST_MATCH_CONDITIONS: usize = 56;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub(crate) const INPUTS: [&str; 5] = ["object", "oldObject", "request", "namespaceObject", "variables"];
pub(crate) const MUTATIONS: [(&str, &str); 2] = [("applyConfiguration", "Object{}"), ("jsonPatch", "[]")];

/// Whether a place in a translation holds what its engine adds to every policy, and the author cannot change.
pub fn is_the_engines_own(manifest: &Node, place: &Position) -> bool {
    place.range.is_empty() && manifest.get("kind").is_some_and(|kind| kind.at == *place)
}

/// An item's expression, which must be in the API server's own CEL and read only `inputs`.
pub(crate) fn expression_of<'a>(item: &'a Node, key: &str, inputs: &[&str]) -> Translated<(&'a Node, Expression)> {
    let missing = || item.at_key(key).problem(format!("`{key}` is missing here, or empty"));
    let (text, scalar) = (item.word(key)?, item.field(key).ok_or_else(missing)?);
    let read = Expression::read(text).map_err(|why| Obstacle::Other.at(&scalar.at, why.to_string()))?;
    if let Some((name, range)) = read.not_in_kubernetes(inputs) {
        let at = scalar.at.source.at(written_range(scalar, &range));
        return Err(
            Obstacle::OwnCel.at(&at, format!("its CEL uses `{name}`, which is not in the CEL that is judged here"))
        );
    }
    Ok((scalar, read))
}

/// A copy of an item with those of its expressions rewritten that it has. `keys[0]` is required.
pub(crate) fn rewritten(
    item: &Node,
    keys: &[&str],
    inputs: &[&str],
    rewrite: &dyn Fn(Expression) -> Translated<String>,
) -> Translated<Node> {
    let mut copy = item.clone();
    for key in keys.iter().filter(|key| **key == keys[0] || item.has(key)) {
        let (scalar, read) = expression_of(item, key, inputs)?;
        set(&mut copy, key, reworded(scalar, rewrite(read)?));
    }
    Ok(copy)
}

pub(crate) fn named(name: &str, expression: String, origin: &Position) -> Node {
    derived(json!({"name": name, "expression": expression}), origin)
}

fn hash(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hex::encode(Sha256::digest(sorted.to_string()))
}

fn text_of<'a>(item: &'a Node, key: &str) -> &'a str {
    item.field(key).and_then(Node::text).unwrap_or_default()
}

/// Makes an item's expression come to `otherwise` unless a test holds. Unlike `||`, this hides no error of the test.
pub(crate) fn guard(item: &mut Node, key: &str, test: &str, otherwise: &str) {
    if let Some(scalar) = item.get(key) {
        let text = format!("!{test} ? {otherwise} : {}", enclosed(text_of(item, key)));
        let guarded = derived(text, &scalar.at);
        set(item, key, guarded);
    }
}

/// Each of some conditions holds.
pub(crate) fn conjunction(conditions: &[Node]) -> Test {
    all(conditions.iter().map(|condition| holds(enclosed(text_of(condition, "expression")))))
}

/// `wanted`, or the first of `wanted2` and so on that no item is called.
pub(crate) fn free_name(wanted: &str, items: &[Node]) -> String {
    let names = [wanted.to_owned()].into_iter().chain((2..).map(|number| format!("{wanted}{number}")));
    names.into_iter().find(|name| items.iter().all(|item| text_of(item, "name") != name)).unwrap_or_default()
}

#[derive(Clone)]
pub(crate) struct Native<'a> {
    pub source: &'a Document,
    /// Empty for the one that takes its source's name.
    pub suffix: &'static str,
    pub judge: Judge,
    /// `matchConstraints`.
    pub constraints: Node,
    /// The other fields of its spec that are no lists, such as `failurePolicy`.
    pub settings: Vec<(&'static str, Node)>,
    pub conditions: Vec<Node>,
    pub variables: Vec<Node>,
    pub validations: Vec<Node>,
    pub audit_annotations: Vec<Node>,
    pub mutations: Vec<Node>,
    /// The binding's `validationActions`.
    pub actions: Node,
    pub param_ref: Option<Node>,
}

impl<'a> Native<'a> {
    pub(crate) fn new(source: &'a Document, constraints: Node) -> Self {
        let (conditions, variables, validations, audit_annotations, mutations) = Default::default();
        Self {
            source,
            suffix: "",
            judge: Judge::Server,
            constraints,
            settings: vec![("failurePolicy", derived("Fail", source.at_its_kind()))],
            actions: derived(["Deny"], source.at_its_kind()),
            param_ref: None,
            conditions,
            variables,
            validations,
            audit_annotations,
            mutations,
        }
    }

    pub(crate) fn ruled_by(source: &'a Document, rules: &Rules, origin: &Position) -> Self {
        Self::new(source, derived(json!({"resourceRules": rules.json()}), origin))
    }

    /// Adds a match condition, unless it always holds.
    pub(crate) fn require(&mut self, name: &str, test: &Test, origin: &Position) {
        self.conditions.extend((*test != Test::Is(true)).then(|| named(name, test.text(), origin)));
    }

    /// One that matches as this does so far, and warns of each such request. `original` is all that its verdicts rest on.
    pub(crate) fn as_stand_in(&self, part: String, why: Hindrance, mutates: bool, original: &Value) -> Self {
        let Hindrance { at, obstacle, cause } = why;
        let gap = Gap { part, place: at.to_string(), obstacle, cause, mutates, original: hash(original) };
        let annotation = json!({"key": Translation::AUDIT_KEY, "valueExpression": "'matched'"});
        Self {
            suffix: "untranslated",
            judge: Judge::Nobody(gap),
            conditions: self.conditions.iter().filter(|it| is_for_the_matcher(it)).cloned().collect(),
            validations: vec![derived(json!({"expression": "false", "message": "it was not translated"}), &at)],
            audit_annotations: vec![derived(annotation, &at)],
            actions: derived(["Warn"], &at),
            ..Self::new(self.source, self.constraints.clone())
        }
    }

    /// What a match condition cannot read is tested in front of each expression instead.
    fn settle_conditions(&mut self) {
        let (mut early, mut late): (Vec<Node>, Vec<Node>) = self.conditions.drain(..).partition(is_for_the_matcher);
        late.extend(early.drain(early.len().min(MOST_MATCH_CONDITIONS)..));
        for mut condition in early {
            let words =
                text_of(&condition, "name").split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
            let name = Some(format!("{:.56}", words.format("-").to_string())).filter(|it| !it.is_empty());
            let name = free_name(name.as_deref().unwrap_or("condition").trim_end_matches('-'), &self.conditions);
            let name = reworded(condition.get("name").unwrap_or(&condition), name);
            set(&mut condition, "name", name);
            self.conditions.push(condition);
        }
        let Some(first) = late.first() else { return };
        let name = free_name("applies", &self.variables);
        self.variables.push(named(&name, conjunction(&late).text(), &first.at));
        let test = format!("variables.{name}");
        self.validations.iter_mut().for_each(|it| guard(it, "expression", &test, "true"));
        self.audit_annotations.iter_mut().for_each(|it| guard(it, "valueExpression", &test, "''"));
        for (mutation, (key, nothing)) in (0..self.mutations.len()).cartesian_product(MUTATIONS) {
            if let Some(mut patch) = self.mutations[mutation].get(key).cloned() {
                guard(&mut patch, "expression", &test, nothing);
                set(&mut self.mutations[mutation], key, patch);
            }
        }
    }

    fn manifest(&self, kind: &str, [policy, name]: [&str; 2]) -> Node {
        let version = if kind.starts_with("Mutating") { "v1beta1" } else { "v1" };
        let head = json!({"apiVersion": format!("{}/{version}", Resource::policies().group), "kind": kind});
        let own = &self.source.object["metadata"];
        let mut metadata = json!({"name": name, "labels": own["labels"], "annotations": own["annotations"]});
        if kind.ends_with("Binding") || !metadata["annotations"].is_object() {
            metadata["annotations"] = json!({});
        }
        let annotations = metadata["annotations"].as_object_mut().expect("it was just made a map");
        annotations.retain(|key, value| key != LAST_APPLIED && value.is_string());
        let translation = Translation {
            kind: self.source.kind_words(),
            name: self.source.name().into(),
            policy: policy.into(),
            judge: self.judge.clone(),
        };
        annotations.insert(Translation::KEY.into(), json!(translation).to_string().into());
        metadata.as_object_mut().expect("it is a map").retain(|_, value| !value.is_null());
        let mut manifest = Node { at: self.source.node.at.clone(), ..derived(head, self.source.at_its_kind()) };
        set(&mut manifest, "metadata", derived(metadata, self.source.at_its_name()));
        manifest
    }

    /// The policy and its binding, or for Rego a webhook configuration. The names are the whole policy's, and its own.
    pub(crate) fn manifests(mut self, names @ [_, name]: [&str; 2]) -> Vec<Node> {
        self.settle_conditions();
        if let Judge::Nobody(gap) = &mut self.judge {
            // Its namespace and the engine's settings are not in the original's spec, and move its scope too.
            gap.original = hash(&json!([
                gap.original,
                self.constraints.json(),
                self.conditions.iter().map(Node::json).collect_vec()
            ]));
        }
        if matches!(self.judge, Judge::Opa(_)) {
            return vec![self.webhook_configuration(names)];
        }
        let (at, mutates) = (self.source.at_its_name(), !self.mutations.is_empty());
        let kind = if mutates { "MutatingAdmissionPolicy" } else { "ValidatingAdmissionPolicy" };
        let (mut policy, mut binding) = (self.manifest(kind, names), self.manifest(&format!("{kind}Binding"), names));
        let mut spec = derived(json!({}), at);
        self.settings.into_iter().for_each(|(key, value)| set(&mut spec, key, value));
        set(&mut spec, "matchConstraints", self.constraints);
        let lists = [
            ("matchConditions", self.conditions),
            ("variables", self.variables),
            ("validations", self.validations.into_iter().map(with_a_plain_message).collect()),
            ("auditAnnotations", self.audit_annotations),
            ("mutations", self.mutations),
        ];
        for (key, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            set(&mut spec, key, list(items, at));
        }
        mark_the_engines_own(&mut policy, &spec);
        set(&mut policy, "spec", spec);
        let mut spec = derived(json!({"policyName": name}), at);
        if !mutates {
            set(&mut spec, "validationActions", self.actions);
        }
        self.param_ref.into_iter().for_each(|reference| set(&mut spec, "paramRef", reference));
        set(&mut binding, "spec", spec);
        vec![policy, binding]
    }

    /// An error of the Rego stops a request only where a violation would.
    fn webhook_configuration(self, names @ [_, name]: [&str; 2]) -> Node {
        let service = format!("opa-{:.16}", hex::encode(Sha256::digest(name)));
        let denies = self.actions.json().texts("").contains(&"Deny");
        let webhook = json!({
            "name": format!("{name}{}", Translation::WEBHOOK_SUFFIX),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": if denies { "Fail" } else { "Ignore" },
            "clientConfig": {"service": {"namespace": "fencecheck", "name": service}},
        });
        let (at, mut configuration) =
            (self.source.at_its_name(), self.manifest("ValidatingWebhookConfiguration", names));
        let mut webhook = derived(webhook, at);
        for entry in self.constraints.entries() {
            set(
                &mut webhook,
                if entry.name() == "resourceRules" { "rules" } else { entry.name() },
                entry.value.clone(),
            );
        }
        set(&mut webhook, "matchConditions", list(self.conditions, at));
        set(&mut configuration, "webhooks", list(vec![webhook], at));
        configuration
    }
}

/// The pointers of the parts below one that the engine adds. Of a rule that was made from a kind, only that is the author's.
fn engines_own(policy: &Node, part: &Node, pointer: &str) -> Vec<String> {
    let is_implied = pointer.ends_with("/operations")
        || pointer.contains("/resources/") && part.text().is_some_and(|it| it.contains('/'));
    let is_whole = part.scalars().all(|scalar| is_the_engines_own(policy, &scalar.at));
    if is_whole || is_implied && part.at.range.is_empty() {
        return vec![pointer.into()];
    }
    let fields = part.entries().iter().map(|entry| (entry.name().to_owned(), &entry.value));
    let items = part.items().iter().enumerate().map(|(at, item)| (at.to_string(), item));
    fields.chain(items).flat_map(|(key, inner)| engines_own(policy, inner, &format!("{pointer}/{key}"))).collect()
}

fn mark_the_engines_own(policy: &mut Node, spec: &Node) {
    let Some(written) = policy.get("metadata") else { return };
    let mut metadata = written.json();
    metadata["annotations"][NOT_THE_AUTHORS] = engines_own(policy, spec, "/spec").join(" ").into();
    let metadata = derived(metadata, &written.at);
    set(policy, "metadata", metadata);
}

/// The server gives a match condition no variables, and no namespace.
fn is_for_the_matcher(condition: &Node) -> bool {
    !Expression::read(text_of(condition, "expression"))
        .is_ok_and(|it| it.uses("variables") || it.uses("namespaceObject"))
}

/// The server takes no line break in a message.
fn with_a_plain_message(mut validation: Node) -> Node {
    let text = text_of(&validation, "message").lines().map(str::trim).filter(|line| !line.is_empty()).join(" ");
    match validation.get("message").filter(|_| !text.is_empty()).map(|message| reworded(message, text)) {
        Some(message) => set(&mut validation, "message", message),
        None => validation.remove("message"),
    }
    validation
}

/// What one document has become.
#[derive(Default)]
pub(crate) struct Outcome<'a> {
    pub natives: Vec<Native<'a>>,
    pub notes: Vec<String>,
    /// What the engine does beyond today's verdicts, and no native policy can.
    pub losses: Vec<String>,
}

impl<'a> From<Native<'a>> for Outcome<'a> {
    fn from(native: Native<'a>) -> Self {
        Self { natives: vec![native], ..Self::default() }
    }
}

impl Outcome<'_> {
    pub(crate) fn only_a_note(at: &Position, note: String) -> Result<Self, Problem> {
        Ok(Self { notes: vec![format!("{at}: {note}")], ..Self::default() })
    }
}
