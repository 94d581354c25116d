//! Kyverno: each policy becomes one native policy, which also covers what autogen would add.

mod cel_policy;
mod controllers;
mod filters;
mod kind_selector;
mod matching;
mod pattern;
mod rule;
mod rule_policy;
mod scalar;
mod sequence;

use fencecheck_manifest::Problem;

use crate::document::{Document, Sort};
use crate::native::Outcome;
use crate::store::Store;
pub(crate) use rule::{names_with_autogen, shortened};
pub use rule_policy::with_one_rule;

pub(crate) fn translate<'a>(document: &'a Document, store: &'a Store) -> Result<Outcome<'a>, Problem> {
    let mut outcome = match document.sort {
        Sort::CelPolicy => cel_policy::translate(document, store)?,
        Sort::RulePolicy => rule_policy::translate(document, store)?,
        Sort::Background => return not_in_admission(document),
        Sort::KyvernoSettings => Outcome { notes: filters::notes_on(document), ..Outcome::default() },
        _ => Outcome::default(),
    };
    outcome.natives.iter_mut().try_for_each(|native| filters::add(native, store))?;
    Ok(outcome)
}

fn not_in_admission(document: &Document) -> Result<Outcome<'_>, Problem> {
    let loss = format!("{}: {} has no say in admission, and was left out", document.at_its_name(), document.words());
    Ok(Outcome { losses: vec![loss], ..Outcome::default() })
}
