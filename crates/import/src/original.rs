//! A suite's policy that is written for Kyverno or Gatekeeper. Its scenario applies it as it is written.

use std::path::PathBuf;

use fencecheck_api::Object;
use fencecheck_case::{Installed, Judge, Obstacle, Rego, Translation};
use fencecheck_engines::{Options, Store};
use fencecheck_events::{Cause, Language};
use fencecheck_manifest::{Node, Problem};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::suite::{Suite, Test};

pub(crate) struct Original {
    /// The policy with its exceptions, or the constraint with its template.
    pub objects: Vec<Value>,
    pub language: Language,
    /// The old tools report a failure whatever the policy does about it, so such a one is applied with `enforce`.
    pub only_audits: bool,
    pub notes: Vec<String>,
}

impl Original {
    /// Whether its code has a word, such as a field's name.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        let has_it = |text: &String| text.split(|c: char| !c.is_ascii_alphanumeric()).contains(&word);
        self.objects.iter().flat_map(|object| code_in(&object["spec"])).any(|text| has_it(&text))
    }

    /// A ValidatingPolicy's tests tell an error from a failure. The others' do not.
    pub(crate) fn counts_errors_as_failures(&self) -> bool {
        !self.objects[0].kind().ends_with("ValidatingPolicy")
    }
}

fn code_in(value: &Value) -> Vec<String> {
    let of_field = |(key, field): (&String, &Value)| match key.as_str() {
        "expression" | "rego" => vec![field.text("").to_owned()],
        "libs" | "pattern" | "anyPattern" | "subjects" => vec![format!("{key} {field}")],
        _ => code_in(field),
    };
    value.as_object().into_iter().flatten().flat_map(of_field).chain(value.list("").iter().flat_map(code_in)).collect()
}

fn language_of(policy: &Value, translated: &Value) -> Language {
    let validate = &policy["spec"]["rules"][0]["validate"];
    match policy.kind().trim_start_matches("Namespaced") {
        _ if Rego::of(translated).is_some() => Language::Rego,
        "MutatingPolicy" => Language::Mutation,
        "ValidatingPolicy" => Language::Cel,
        _ if policy.group() == "constraints.gatekeeper.sh" || validate["cel"].is_object() => Language::Cel,
        _ if validate["pattern"].is_object() || validate["anyPattern"].is_array() => Language::Pattern,
        _ => Language::Other,
    }
}

/// Why no test of a policy can be carried over. `first` is the first manifest of its translation.
fn hindrance(first: Option<&Value>, store: &Store) -> Option<(Cause, String)> {
    match first.and_then(Translation::of).map(|translation| translation.judge) {
        None => Some((
            Cause::NotAdmission,
            store.losses().first().map(|loss| loss.words.clone()).or_else(|| store.notes().pop()).unwrap_or_default(),
        )),
        Some(Judge::Nobody(gap)) => {
            let cause = match gap.obstacle {
                Obstacle::OwnCel => Cause::OwnCel,
                Obstacle::Variables => Cause::Variables,
                Obstacle::Other => Cause::Untranslated,
            };
            Some((cause, gap.to_string()))
        }
        Some(_) => None,
    }
}

impl Suite {
    /// The policy or the constraint is the first of `nodes`. `files` hold those, and nothing else.
    pub(crate) fn of_an_engine(
        tool: &'static str,
        nodes: Vec<Node>,
        files: Option<Vec<PathBuf>>,
        mut tests: Vec<Test>,
    ) -> Result<Self, Problem> {
        let translate = |enforces: bool| Store::translate(nodes.clone(), Options { enforces, ..Options::default() });
        let ((as_written, _), (enforced, store)) = (translate(false)?, translate(true)?);
        let (objects, enforced) =
            (nodes.iter().map(Node::json).collect_vec(), enforced.iter().map(Node::json).collect_vec());
        let language = language_of(&objects[0], enforced.first().unwrap_or(&Value::Null));
        let hindrance = hindrance(enforced.first(), &store);
        for test in &mut tests {
            test.language = Some(language);
            hindrance.iter().for_each(|(cause, why)| test.leave_out(*cause, why));
        }
        let bound = Installed::declared_in(enforced.iter().take(2).cloned())
            .bound()
            .into_iter()
            .next()
            .filter(|_| hindrance.is_none());
        let only_audits = as_written.iter().map(Node::json).ne(enforced);
        Ok(Self {
            tool,
            bindings: vec![
                json!({"spec": {"validationActions": ["Deny"], "paramRef": bound.as_ref().and_then(|it| it.binding.as_ref()).map(|it| &it["spec"]["paramRef"])}}),
            ],
            policy: bound.map(|bound| bound.policy).unwrap_or_default(),
            files,
            around: Vec::new(),
            tests,
            repairs: Vec::from_iter(
                only_audits.then(|| "applied the policy with `enforce`, as it only audits or warns".into()),
            ),
            original: Some(Original {
                objects,
                language,
                only_audits,
                notes: store.notes().into_iter().take(1).collect(),
            }),
        })
    }
}
