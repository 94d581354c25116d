//! The engines' objects that have been applied so far. A policy's translation depends on its exceptions, and a
//! constraint's on its template, so each change translates them all again.

use std::collections::HashSet;

use fencecheck_api::{Object, Resource};
use fencecheck_case::{Gap, Rego, Translation, is_enforcer};
use fencecheck_manifest::{Node, Position, Problem};
use itertools::Itertools;
use serde_json::Value;

use crate::document::{Document, Engine, Sort, engine_of};
use crate::native::{Native, Outcome};
use crate::rules::Kinds;
use crate::written::{derived, set};
use crate::{gatekeeper, kyverno, misnamed};

/// How policies are read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// What only audits or warns denies, whatever its kind.
    pub enforces: bool,
    /// A template that has both forms is judged by its Rego. Gatekeeper itself would run the CEL.
    pub prefers_rego: bool,
}

/// What a server has to be sent.
#[derive(Default)]
pub struct Change {
    /// To be stored.
    pub stored: Vec<Node>,
    /// To be deleted.
    pub removed: Vec<Node>,
}

/// What a policy's engine does beyond today's verdicts, such as generating objects. No native policy can.
#[derive(Clone, Debug)]
pub struct Loss {
    /// Such as `Kyverno ClusterPolicy`.
    pub kind: String,
    /// The policy's name.
    pub name: String,
    /// Where it is written.
    pub at: Position,
    /// What is lost, with its line.
    pub words: String,
}

/// What the engines would hold, and what stands for it on the server.
#[derive(Clone, Debug, Default)]
pub struct Store {
    pub(crate) documents: Vec<Document>,
    pub(crate) kinds: Kinds,
    pub(crate) prefers_rego: bool,
    /// The enforcers that were native as they came.
    natives: Vec<Value>,
    translated: Vec<Node>,
    notes: Vec<String>,
    losses: Vec<Loss>,
}

fn key(object: &Value) -> (String, String) {
    (object.kind().into(), object.name().into())
}

fn denying(mut node: Node) -> Node {
    let is_a_binding = Resource::policy_bindings().is_kind_of(&node.json());
    if let Some(actions) =
        node.pointer("/spec/validationActions").filter(|it| is_a_binding && !it.json().texts("").contains(&"Deny"))
    {
        let (actions, mut spec) = (derived(["Deny"], &actions.at), node.get("spec").unwrap_or(&node).clone());
        set(&mut spec, "validationActions", actions);
        set(&mut node, "spec", spec);
    }
    node
}

impl Store {
    /// Some manifests with each policy of an engine in its native form, and the store that holds them.
    pub fn translate(manifests: Vec<Node>, options: Options) -> Result<(Vec<Node>, Self), Problem> {
        let mut store = Self::default();
        Ok((store.apply(manifests, options, &|_| false)?.stored, store))
    }

    /// The kinds that a server has, and those that some objects define.
    pub fn kinds_served<'a>(served: &[Resource], objects: impl IntoIterator<Item = &'a Value>) -> Vec<Resource> {
        let defined = objects.into_iter().filter(|it| Resource::crds().is_kind_of(it)).flat_map(Resource::defined_by);
        served.iter().cloned().chain(defined).filter(|kind| engine_of(&kind.group).is_some()).collect()
    }

    /// Whether an object is left to the server, as the kinds of its engine are among those `served`.
    pub fn is_served(object: &Value, served: &[Resource]) -> bool {
        let is_a_template = |kind: &Resource| kind.group == "templates.gatekeeper.sh";
        served.iter().any(|kind| {
            kind.is_kind_of(object) || is_a_template(kind) && engine_of(object.group()) == Some(Engine::Gatekeeper)
        })
    }

    /// Takes in the engines' objects, other than those that `is_left_alone`. The rest of the manifests pass through.
    pub fn apply(
        &mut self,
        manifests: Vec<Node>,
        options: Options,
        is_left_alone: &dyn Fn(&Value) -> bool,
    ) -> Result<Change, Problem> {
        let objects = manifests.iter().map(Node::json).collect_vec();
        self.kinds.0.extend(objects.iter().filter(|it| Resource::crds().is_kind_of(it)).flat_map(Resource::defined_by));
        self.natives.extend(objects.iter().filter(|it| is_enforcer(it) && Translation::of(it).is_none()).cloned());
        self.prefers_rego |= options.prefers_rego;
        let (new, others) = self.sort(manifests, options, is_left_alone)?;
        self.documents.retain(|old| new.iter().all(|new| new.identity() != old.identity()));
        let places = new.iter().map(|document| document.node.at.clone()).collect_vec();
        self.documents.extend(new);
        let mut change = self.translate_again(|node| places.contains(&node.at))?;
        change.stored.splice(0..0, others.into_iter().map(|node| if options.enforces { denying(node) } else { node }));
        Ok(change)
    }

    /// Forgets the engines' objects. A template takes its constraints with it.
    pub fn delete(&mut self, manifests: Vec<Node>, is_left_alone: &dyn Fn(&Value) -> bool) -> Result<Change, Problem> {
        let (gone, others) = self.sort(manifests, Options::default(), is_left_alone)?;
        if let Some(unknown) =
            gone.iter().find(|it| self.documents.iter().all(|known| known.identity() != it.identity()))
        {
            return Err(unknown.at_its_name().problem(format!("{} has not been applied", unknown.words())));
        }
        let takes =
            |gone: &Document, old: &Document| gone.identity() == old.identity() || gatekeeper::defines(gone, old);
        self.documents.retain(|old| !gone.iter().any(|gone| takes(gone, old)));
        let mut change = self.translate_again(|_| false)?;
        change.removed.splice(0..0, others);
        Ok(change)
    }

    /// The engines' objects, and those for the server. Kyverno's ConfigMap is both.
    fn sort(
        &self,
        manifests: Vec<Node>,
        options: Options,
        is_left_alone: &dyn Fn(&Value) -> bool,
    ) -> Result<(Vec<Document>, Vec<Node>), Problem> {
        let (mut documents, mut others) = (Vec::new(), Vec::new());
        for node in manifests {
            let object = node.json();
            let is_params = self
                .natives
                .iter()
                .map(|it| &it["spec"]["paramKind"])
                .any(|kind| (kind.group(), kind.kind()) == (object.group(), object.kind()));
            let is_the_servers = engine_of(object.group()).is_none() || is_left_alone(&object) || is_params;
            others.extend(is_the_servers.then(|| node.clone()));
            match Sort::of(&object) {
                sort if is_the_servers && sort != Some(Sort::KyvernoSettings) => {}
                Some(Sort::Suite | Sort::Inert) => {}
                Some(_) if object.name().is_empty() => {
                    return Err(node.at.problem("this object has no `metadata.name` that is text").unquoted());
                }
                Some(sort) => documents.push(Document { node, object, sort, is_enforced: options.enforces }),
                None => {
                    return Err(node.at_key("kind").problem(format!(
                        "{} has no kind {}",
                        object.group(),
                        object.kind()
                    )));
                }
            }
        }
        Ok((documents, others))
    }

    /// Has each policy that only audits or warns deny.
    pub fn enforce(&mut self) -> Result<(), Problem> {
        self.documents.iter_mut().for_each(|document| document.is_enforced = true);
        self.translate_again(|_| false).map(drop)
    }

    /// What stands for the engines' objects when each template that has CEL is judged by that. `None` when it is already.
    pub fn in_cel(&self) -> Result<Option<Vec<Node>>, Problem> {
        if !self.prefers_rego {
            return Ok(None);
        }
        let mut store = Self { prefers_rego: false, ..self.clone() };
        store.translate_again(|_| false)?;
        Ok((store.in_rego() != self.in_rego()).then_some(store.translated))
    }

    pub(crate) fn of_sort(&self, sort: Sort) -> impl Iterator<Item = &Document> {
        self.documents.iter().filter(move |document| document.sort == sort)
    }

    fn outcome_of<'a>(&'a self, document: &'a Document) -> Result<Outcome<'a>, Problem> {
        match engine_of(document.object.group()) {
            Some(Engine::Gatekeeper) => gatekeeper::translate(document, self),
            // Kyverno's ConfigMap is in no group of its own.
            Some(Engine::Kyverno) | None => kyverno::translate(document, self),
        }
    }

    /// Each object that has changed is to be stored, and so is each that `is_wanted`.
    fn translate_again(&mut self, is_wanted: impl Fn(&Node) -> bool) -> Result<Change, Problem> {
        let (mut translated, mut notes, mut losses) = (Vec::new(), Vec::new(), Vec::new());
        let mut owners = self
            .natives
            .iter()
            .filter(|it| !it.kind().ends_with("Binding"))
            .map(|it| (it.name().to_owned(), None))
            .collect_vec();
        for document in &self.documents {
            let outcome = self.outcome_of(document)?;
            notes.extend(misnamed::notes_on(document, self).into_iter().chain(outcome.notes));
            let loss = |words: String| Loss {
                kind: document.kind_words(),
                name: document.name().into(),
                at: document.node.at.clone(),
                words,
            };
            losses.extend(outcome.losses.into_iter().map(loss));
            if !outcome.natives.is_empty() {
                let name = name_for(document, &mut owners);
                notes.extend((name != document.name()).then(|| {
                    format!(
                        "{}: {} is called {name} here, as its name is taken",
                        document.at_its_name(),
                        document.words()
                    )
                }));
                translated.extend(manifests_of(outcome.natives, &name));
            }
        }
        let (before, after) =
            (self.translated.iter().map(Node::json).collect_vec(), translated.iter().map(Node::json).collect_vec());
        let kept: HashSet<_> = after.iter().chain(&self.natives).map(key).collect();
        let removed = self.translated.iter().zip(&before).filter(|(_, object)| !kept.contains(&key(object)));
        let stored = translated.iter().zip(&after).filter(|(node, object)| is_wanted(node) || !before.contains(object));
        let change = Change {
            stored: stored.map(|it| it.0.clone()).collect(),
            removed: removed.map(|it| it.0.clone()).collect(),
        };
        (self.translated, self.notes, self.losses) = (translated, notes, losses);
        Ok(change)
    }

    /// The names of the constraints that OPA judges.
    pub fn in_rego(&self) -> Vec<String> {
        self.translated
            .iter()
            .map(Node::json)
            .filter(|it| Rego::of(it).is_some())
            .map(|it| it.name().into())
            .unique()
            .collect()
    }

    /// What stands for the engines' objects.
    pub fn manifests(&self) -> &[Node] {
        &self.translated
    }

    /// What a report of their verdicts must say: first that the engine was not run.
    pub fn notes(&self) -> Vec<String> {
        let engines = self.documents.iter().filter_map(|document| engine_of(document.object.group())).sorted().dedup();
        let caution = |engine: Engine| {
            let settings = match engine {
                Engine::Kyverno if self.of_sort(Sort::KyvernoSettings).next().is_none() => {
                    ", with none of its resource filters"
                }
                Engine::Kyverno => "",
                Engine::Gatekeeper => ", with its stock webhook's rules",
            };
            format!("{engine} itself was not run: each verdict on its policies is that of a translation{settings}")
        };
        let gaps = self.gaps().into_iter().map(|gap| gap.to_string());
        engines
            .map(caution)
            .chain(gaps)
            .chain(self.losses.iter().map(|loss| loss.words.clone()))
            .chain(self.notes.iter().cloned())
            .unique()
            .collect()
    }

    /// What a conversion loses.
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// What could not be translated.
    pub fn gaps(&self) -> Vec<Gap> {
        self.translated.iter().filter_map(|node| Gap::of(&node.json())).dedup().collect()
    }
}

/// Who has a name. A native policy is nobody here.
type Owner<'a> = Option<([&'a str; 4], Option<&'a str>)>;

/// A policy's own name, unless a policy of another kind or namespace has it, or another of a library's samples.
fn name_for<'a>(document: &'a Document, owners: &mut Vec<(String, Owner<'a>)>) -> String {
    let (name, kind) = (document.name(), document.object.kind().to_lowercase());
    let identity = Some((document.identity(), document.sample()));
    let qualified = document.sample().is_none().then(|| format!("{name}.{}", document.home().unwrap_or(&kind)));
    let names = [name.to_owned()].into_iter().chain(qualified).chain((2..).map(|number| format!("{name}.{number}")));
    let is_free = |name: &String| owners.iter().all(|(taken, owner)| taken != name || *owner == identity);
    let name = names.into_iter().find(is_free).unwrap_or_default();
    owners.push((name.clone(), identity));
    name
}

/// The first takes the name. Two with no suffix share it, which is then an error that names both.
fn manifests_of(natives: Vec<Native<'_>>, name: &str) -> Vec<Node> {
    let suffixes = natives.iter().map(|native| native.suffix).collect_vec();
    let of = |(at, native): (usize, Native<'_>)| match (
        native.suffix,
        suffixes[1.min(at)..at].iter().filter(|it| **it == native.suffix).count(),
    ) {
        (suffix, _) if suffix.is_empty() || at == 0 => native.manifests([name, name]),
        (suffix, 0) => native.manifests([name, &format!("{name}.{suffix}")]),
        (suffix, earlier) => native.manifests([name, &format!("{name}.{suffix}-{}", earlier + 1)]),
    };
    natives.into_iter().enumerate().flat_map(of).collect()
}
