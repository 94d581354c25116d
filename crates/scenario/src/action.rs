//! One checked action, and how it is read.

use std::borrow::Cow;
use std::rc::Rc;
use std::time::Duration;

use fencecheck_case::{ActionKind, Enforcer, Expectation};
use fencecheck_manifest::{Entry, FieldPath, Node, Position, Problems, Shape, decode, known_entries};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::json;

use crate::beside::{Beside, COMMON_KEYS, Span, agreed};
use crate::manifests::Manifests;
use crate::operation::{Operation, Webhook};
use crate::principal::ADMIN;
use crate::saved::Saved;
use crate::verbs::{Key, VERBS};

/// One action.
#[derive(Clone, Debug)]
pub struct Action {
    /// Where it is written.
    pub at: Position,
    /// Who acts.
    pub actor: String,
    /// What it shows, for reports.
    pub name: Option<String>,
    /// What it does, before saved values are filled in.
    pub operation: Operation,
    /// Whether its writes store nothing.
    pub dry_run: bool,
    /// The values to save from its answer.
    pub save: IndexMap<String, FieldPath>,
    /// How long a read may be repeated.
    pub patience: Option<Duration>,
    /// Whether it is one row of a table, whose other rows run even when it fails.
    pub is_case: bool,
    /// Whether the main run expects a refusal or a mutation here, and this copy expects none.
    pub is_control: bool,
    expectation: Expectation,
    pub(crate) node: Rc<Node>,
}

/// An action's keys, sorted into its verbs and the rest.
pub(crate) struct Written<'a> {
    pub verbs: Vec<(&'static Key, &'a Entry)>,
    pub beside: Beside,
    has_unknown_key: bool,
}

impl<'a> Written<'a> {
    pub(crate) fn read(node: &'a Node, problems: &mut Problems) -> Option<Self> {
        let keys = VERBS.iter().flat_map(|verb| verb.takes.iter().copied().chain([verb.name])).chain(COMMON_KEYS);
        let entries = known_entries(node, &keys.collect_vec(), problems);
        node.blank_entries()
            .filter(|blank| entries.iter().any(|known| known.key.at == blank.key.at))
            .for_each(|blank| problems.add(blank.no_value()));
        let verb_of = |entry: &Entry| VERBS.iter().find(|verb| verb.name == entry.name());
        let others = entries.iter().filter(|entry| verb_of(entry).is_none()).map(|entry| (*entry).clone());
        Some(Self {
            beside: decode(&Node { at: node.at.clone(), shape: Shape::Map(others.collect()) }, problems)?,
            // A case takes its table's verb away with `~`.
            verbs: entries
                .iter()
                .filter(|entry| !entry.value.is_null())
                .filter_map(|entry| Some((verb_of(entry)?, *entry)))
                .collect(),
            has_unknown_key: entries.len() != node.entries().len()
                || node.entries().is_empty() && !matches!(node.shape, Shape::Map(_)),
        })
    }
}

/// Passing over a key in silence could turn a dry run into a write.
fn check_keys_go_with(verb: &Key, node: &Node, problems: &mut Problems) {
    let inside_expect = node.get("expect").and_then(|expect| expect.entry("eventually"));
    for entry in node.entries().iter().chain(inside_expect).filter(|entry| !verb.takes.contains(&entry.name())) {
        let takers =
            VERBS.iter().filter(|other| other.takes.contains(&entry.name())).map(|other| other.name).join(", ");
        if !takers.is_empty() {
            problems.add(entry.key.at.problem(format!(
                "`{}` does not go with `{}`, only with {takers}",
                entry.name(),
                verb.name
            )));
        }
    }
}

impl Action {
    /// Reads an action that is neither a table nor a replay. `actor` acts unless it says otherwise.
    pub(crate) fn read(node: Node, actor: &str, problems: &mut Problems) -> Option<Self> {
        let Written { verbs, mut beside, has_unknown_key } = Written::read(&node, problems)?;
        let (verb, operand) = match verbs[..] {
            [only] => only,
            // A misspelt verb has been reported already.
            [] if has_unknown_key => return None,
            [] => {
                let verbs = VERBS.iter().map(|verb| verb.name).join(", ");
                problems.add(node.at.problem(format!("this action does nothing; it needs one of {verbs} or replay")));
                return None;
            }
            [(first, _), (second, entry), ..] => {
                let cause =
                    format!("`{}` and `{}` are two actions; start each with its own `-`", first.name, second.name);
                problems.add(entry.key.at.problem(cause));
                return None;
            }
        };
        check_keys_go_with(verb, &node, problems);
        let places = operand.value.blank_entries().filter(|blank| verb.takes.contains(&blank.name()));
        places.for_each(|blank| problems.add(blank.no_value()));
        let operation = (verb.read)(operand, &beside, problems)?;
        let kind = operation.kind();
        if (kind == ActionKind::Given
            || matches!(operation, Operation::File(_) | Operation::TypeCheck(_) | Operation::Stop(_)))
            && beside.actor.as_ref().is_some_and(|it| it != ADMIN)
        {
            problems.add(
                node.at_key("as").problem(format!("`as` has no effect on `{}`, which no principal sends", verb.name)),
            );
        }

        let mut expectation = Expectation::allowed();
        if let Some(mut expect) = beside.expect.take() {
            let inside = expect.get("eventually").and_then(|span| decode::<Span>(span, problems));
            let eventually = agreed("eventually", inside, &beside.eventually);
            beside.eventually = problems.keep(eventually.map_err(|problem| problem.or_at(&expect.at))).flatten();
            expect.remove("eventually");
            expectation = Expectation::read(&expect, kind, problems);
        }
        if kind == ActionKind::TypeCheck {
            expectation = expectation.forbidding_other_warnings();
        }
        if expectation.refusal().is_some() && !beside.save.is_empty() {
            problems.add(
                node.at_key("save").problem("a refused request has no object to look into; read it back with `get`"),
            );
        }
        Some(Self {
            at: node.at.clone(),
            actor: beside.actor.unwrap_or_else(|| actor.into()),
            name: beside.name,
            operation,
            dry_run: beside.dry_run,
            save: beside.save,
            patience: beside.eventually.map(|span| span.0),
            is_case: false,
            is_control: false,
            expectation,
            node: Rc::new(node),
        })
    }

    /// The same action with each `${name}` that has a value filled in.
    pub fn resolve(&self, saved: &Saved) -> Result<Cow<'_, Self>, Problems> {
        let Some(node) = saved.fill_in_but(&self.node, self.given_names()) else { return Ok(Cow::Borrowed(self)) };
        let mut problems = Problems::default();
        let filled = Self::read(node, &self.actor, &mut problems);
        let Self { name, operation, save, expectation, .. } = problems.or(filled)?;
        Ok(Cow::Owned(Self { name, operation, save, expectation, ..self.clone() }))
    }

    /// The `${name}`s that the runner fills in for it, whatever has been saved.
    pub(crate) fn given_names(&self) -> &'static [&'static str] {
        if self.operation.webhook().is_some() { &Webhook::GIVEN } else { &[] }
    }

    /// What its answer holds.
    pub fn kind(&self) -> ActionKind {
        self.operation.kind()
    }

    /// What must be true of each of its answers.
    pub fn expectation(&self) -> Expectation {
        if self.is_control { self.expectation.for_control() } else { self.expectation.clone() }
    }

    /// The enforcer that must refuse it in the main run.
    pub fn refuser(&self) -> Option<Enforcer> {
        self.expectation.control()
    }

    /// The enforcer that must change its object in the main run.
    pub fn mutator(&self) -> Option<Enforcer> {
        self.expectation.mutator()
    }

    /// The enforcer that its negative control takes away.
    pub fn controlled_by(&self) -> Option<Enforcer> {
        self.refuser().or_else(|| self.mutator())
    }

    /// The same action for when its enforcer is gone.
    pub fn as_control(&self) -> Self {
        Self { is_control: true, ..self.clone() }
    }

    /// The same action as the main run has it.
    pub fn as_claim(&self) -> Self {
        Self { is_control: false, ..self.clone() }
    }

    /// The same action, storing nothing if it is a request.
    pub fn as_dry_run(&self) -> Self {
        Self { dry_run: self.kind() == ActionKind::Write, save: IndexMap::new(), ..self.clone() }
    }

    /// Where its expectation is written.
    pub fn at_expectation(&self) -> &Position {
        self.node.entry("expect").filter(|_| !self.is_control).map_or(&self.at, |entry| &entry.key.at)
    }

    /// Whether the admin changes what is installed by it, so that an engine's objects in it are translated.
    pub fn installs_policies(&self) -> bool {
        let is_given = self.operation.manifests().is_none_or(|manifests| manifests.sending == crate::Sending::Given);
        self.actor == crate::ADMIN && !self.dry_run && !is_given && self.expectation().refusal().is_none()
    }

    /// Whether it starts a program, for its own sake or for manifests.
    pub fn starts_a_program(&self) -> bool {
        matches!(self.operation, Operation::Run(_) | Operation::Start(_))
            || self.operation.manifests().is_some_and(Manifests::has_command)
    }

    /// Whether a file in the scratch copy may be different after it.
    pub fn may_change_files(&self) -> bool {
        self.starts_a_program() || self.kind() == ActionKind::File
    }

    /// Whether nothing that comes after it depends on it, so that it can be sent beside its neighbours.
    pub fn is_independent(&self) -> bool {
        self.dry_run && self.save.is_empty() && !self.starts_a_program()
    }
}

impl JsonSchema for Action {
    fn schema_name() -> Cow<'static, str> {
        "Action".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Beside::json_schema(generator).to_value();
        schema["properties"]["cases"]["items"] = generator.subschema_for::<Self>().into();
        for verb in VERBS {
            let mut operand = (verb.schema)(generator);
            let description = operand.remove("description");
            schema["properties"][verb.name] = json!({"description": description, "anyOf": [operand, {"type": "null"}]});
        }
        schema.try_into().expect("it is still an object")
    }
}
