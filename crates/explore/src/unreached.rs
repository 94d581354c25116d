//! What a search did not get to, in words.

use fencecheck_kinds::Schema;
use fencecheck_policy::{BoundPolicy, Coverage, Covered};
use itertools::Itertools;

const LONGEST_CONDITION: usize = 100;

/// Such as ``a request that `has(a.b)` in validations[0] decides by being false``.
pub fn owed(Covered { condition, unseen, .. }: &Covered) -> String {
    let more = if condition.words.chars().count() > LONGEST_CONDITION { "…" } else { "" };
    format!(
        "`{:.LONGEST_CONDITION$}{more}` in {} decides by being {}",
        condition.words,
        condition.part,
        unseen.iter().join(", or by being ")
    )
}

/// What a search does not owe.
#[derive(Default)]
pub struct Excused {
    /// The parts that no request could reach, such as `validations[0]`.
    pub parts: Vec<String>,
    /// Whether that goes for each condition that reads only params.
    pub params: bool,
}

/// A validation that never refuses stands for all of its conditions.
pub fn unreached_in(policy: &BoundPolicy, coverage: &Coverage, schemas: &[Schema], excused: &Excused) -> Vec<String> {
    let name = policy.name();
    let silent = coverage
        .validations(policy)
        .into_iter()
        .filter(|validation| !validation.has_refused)
        .map(|validation| validation.name)
        .collect_vec();
    let is_all_silent = !silent.is_empty() && silent.len() == coverage.validations(policy).len();
    let conditions = coverage.conditions(policy, schemas).into_iter().filter(|_| !is_all_silent);
    let conditions = conditions.filter(|covered| {
        let part = &covered.condition.part;
        let is_excused = excused.parts.contains(part) || excused.params && covered.is_about_params;
        covered.is_owed() && !silent.contains(part) && !is_excused
    });
    let live = silent.iter().filter(|validation| !excused.parts.contains(validation));
    (live.map(|validation| format!("a write that {validation} of {name} refuses")))
        .chain(policy.unreadable().map(|part| format!("a case for each condition of {name} in {part}")))
        .chain(conditions.map(|covered| format!("a request for which {} ({name})", owed(&covered))))
        .collect()
}
