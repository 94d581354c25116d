//! A policy's expressions, parsed and resolved.

use std::cell::RefCell;
use std::collections::HashMap;

use fencecheck_api::Object;
use itertools::Itertools;
use serde_json::Value;

use crate::cel::{Tree, Unreadable, combined_key, parse};
use crate::logic::unfolded;
use crate::resolve::Names;

/// What an expression is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    MatchCondition,
    Variable,
    Validation,
    Mutation,
    Message,
    AuditAnnotation,
}

/// One expression of a policy.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub role: Role,
    /// Such as `validations[0]`.
    pub name: String,
    pub pointer: String,
    pub tree: Result<Tree, Unreadable>,
    /// The same with its variables written out, if it is a test.
    pub logic: Option<Tree>,
}

impl Part {
    fn new(role: Role, name: String, pointer: String, text: &str, names: &Names) -> Self {
        let tree = parse(text, &pointer, false).and_then(|tree| names.resolve(&tree));
        let is_a_test = matches!(role, Role::MatchCondition | Role::Validation);
        Self { logic: tree.as_ref().ok().filter(|_| is_a_test).map(unfolded), role, name, pointer, tree }
    }
}

/// A validating or a mutating policy. A webhook is one with no more than match conditions.
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) parts: Vec<Part>,
}

/// Each list of a spec, with where its items have an expression. Variables come before what may use them.
const PLACES: [(&str, &str, Role); 7] = [
    ("matchConditions", "expression", Role::MatchCondition),
    ("variables", "expression", Role::Variable),
    ("validations", "expression", Role::Validation),
    ("validations", "messageExpression", Role::Message),
    ("auditAnnotations", "valueExpression", Role::AuditAnnotation),
    ("mutations", "jsonPatch/expression", Role::Mutation),
    ("mutations", "applyConfiguration/expression", Role::Mutation),
];

/// The text of every expression of a policy.
pub fn expressions(policy: &Value) -> impl Iterator<Item = &str> {
    let of_list = |(list, field, _): &(&str, &'static str, Role)| {
        policy["spec"][list].list("").iter().map(|item| item.text(&format!("/{field}"))).collect_vec()
    };
    PLACES.iter().flat_map(of_list).filter(|text| !text.trim().is_empty())
}

impl Policy {
    /// Never fails: an expression that cannot be read is kept with the reason.
    pub fn read(policy: &Value) -> Self {
        Self::with_params(policy, 0)
    }

    pub(crate) fn with_params(policy: &Value, params: usize) -> Self {
        thread_local! {
            /// A policy's mutants share all of its parts but one.
            static KNOWN: RefCell<HashMap<u64, Part>> = RefCell::default();
        }
        let (mut names, mut parts) = (Names::new(params), Vec::new());
        let meanings = combined_key((params, &policy["spec"]["variables"]));
        for (list, field, role) in PLACES {
            for (at, item) in policy["spec"][list].list("").iter().enumerate() {
                let pointer = format!("/spec/{list}/{at}/{field}");
                let Some(text) = Some(policy.text(&pointer)).filter(|text| !text.trim().is_empty()) else { continue };
                let name = format!("{list}[{}]", item["name"].as_str().map_or(at.to_string(), String::from));
                let key = combined_key((meanings, &name, &pointer, text));
                let anew = || Part::new(role, name, pointer, text, &names);
                let part = KNOWN.with_borrow_mut(|known| known.entry(key).or_insert_with(anew).clone());
                if let (Role::Variable, Ok(tree)) = (role, &part.tree) {
                    names.variables.insert(item.text("/name").into(), tree.clone());
                }
                parts.push(part);
            }
        }
        Self { parts }
    }

    pub(crate) fn parts_with(&self, role: Role) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.role == role)
    }
}
