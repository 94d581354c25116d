//! Gatekeeper: each constraint becomes one enforcer, with its template's code and its own parameters.

mod matching;
mod parameters;
mod template;

use std::path::Path;

use fencecheck_api::Object;
use fencecheck_case::Obstacle;
use fencecheck_manifest::{Node, Problem};
use itertools::Itertools;
use serde_json::json;

use crate::document::{Document, Sort};
use crate::native::{Native, Outcome};
use crate::rules::Rules;
use crate::store::Store;
use crate::written::{Fields, Hindrance, Translated, attempt, derived};
use matching::Match;

const POINTS: [&str; 2] = ["validation.gatekeeper.sh", "*"];
const ACTIONS: [(&str, &str); 3] = [("deny", "Deny"), ("warn", "Warn"), ("dryrun", "Audit")];

/// Whether one document is the template of another.
pub(crate) fn defines(template: &Document, constraint: &Document) -> bool {
    (template.sort, constraint.sort) == (Sort::Template, Sort::Constraint)
        && template.object.text("/spec/crd/spec/names/kind") == constraint.object.kind()
}

pub(crate) fn translate<'a>(document: &'a Document, store: &'a Store) -> Result<Outcome<'a>, Problem> {
    match document.sort {
        Sort::Constraint => constraint(document, store),
        Sort::GatekeeperRewriter => rewriter(document, store),
        Sort::Template if !store.documents.iter().any(|other| defines(document, other)) => Outcome::only_a_note(
            document.at_its_name(),
            format!("{} has no constraint, so it judges nothing", document.words()),
        ),
        _ => Ok(Outcome::default()),
    }
}

fn hindrance(document: &Document, cause: &str) -> Hindrance {
    Hindrance { at: document.at_its_kind().clone(), obstacle: Obstacle::Other, cause: cause.into() }
}

/// Of several templates of one kind, those nearest to the constraint's file.
fn templates_of<'a>(constraint: &Document, store: &'a Store) -> Vec<&'a Document> {
    let nearness = |template: &&Document| {
        let [own, other] = [constraint, template].map(|document| Path::new(&document.node.at.source.name));
        own.iter().zip(other).take_while(|(own, other)| own == other).count()
    };
    let nearest = store.documents.iter().filter(|template| defines(template, constraint)).max_set_by_key(nearness);
    nearest.into_iter().unique_by(|template| &template.object["spec"]).collect()
}

fn constraint<'a>(constraint: &'a Document, store: &'a Store) -> Result<Outcome<'a>, Problem> {
    let empty = derived(json!({}), constraint.at_its_name());
    let spec = constraint.node.mapping("spec")?.unwrap_or(&empty);
    let Some(actions) = actions(spec, constraint)? else {
        let note = format!("{} has no action for Gatekeeper's webhook, so it judges nothing", constraint.words());
        return Outcome::only_a_note(spec.at_key("enforcementAction"), note);
    };
    let (mut outcome, templates) = (Outcome::default(), templates_of(constraint, store));
    let original = json!([spec.json(), templates.iter().map(|it| &it.object["spec"]).collect_vec()]);
    let whole = |native: &Native<'a>, why: Hindrance| native.as_stand_in(constraint.words(), why, false, &original);
    let known = spec.has_only("match parameters enforcementAction scopedEnforcementActions");
    let matching = match attempt(known.and_then(|()| Match::read(spec, store)))? {
        Ok(matching) => matching,
        Err(why) => return Ok(whole(&Native::ruled_by(constraint, &Rules::everything(), &why.at), why).into()),
    };
    if templates.is_empty() {
        let why = hindrance(constraint, "its ConstraintTemplate was not supplied");
        return Ok(whole(&matching.native(constraint, &matching::WRITES), why).into());
    }
    for template in templates {
        let target = template::target(template)?;
        let named = target.words_among("operations", &["CREATE", "UPDATE", "DELETE", "CONNECT", "*"])?;
        let is_all = named.is_empty() || named == ["*"];
        let (sent, unsent): (Vec<&str>, Vec<&str>) = if is_all {
            (matching::WRITES.into(), Vec::new())
        } else {
            named.iter().partition(|it| matching::WRITES.contains(it))
        };
        if !sent.is_empty() {
            let native = Native { actions: actions.clone(), ..matching.native(constraint, &sent) };
            let coded = attempt(template::add_code(native.clone(), template, store, &mut outcome.notes))?;
            outcome.natives.push(coded.unwrap_or_else(|why| whole(&native, why)));
        }
        if !unsent.is_empty() {
            let cause = "only a changed webhook is sent that operation";
            let why = Hindrance { at: target.at_key("operations").clone(), ..hindrance(constraint, cause) };
            let part = format!("{} under {}", unsent.join(" and "), constraint.words());
            outcome.natives.push(matching.native(constraint, &unsent).as_stand_in(part, why, false, &original));
        }
        outcome.natives.extend(matching.unlabelling(constraint, &original)?.filter(|_| sent.contains(&"UPDATE")));
    }
    Ok(outcome)
}

/// The binding's actions. `None` when the constraint is off at the webhook.
fn actions(spec: &Node, constraint: &Document) -> Result<Option<Node>, Problem> {
    let own = spec.one_of("enforcementAction", &["deny", "warn", "dryrun", "scoped"])?;
    let mut words = Vec::from_iter((own != "scoped").then_some(if own.is_empty() { "deny" } else { own }));
    for scoped in spec.mappings("scopedEnforcementActions")?.iter().filter(|_| own == "scoped") {
        let points: Vec<&str> = scoped.mappings("enforcementPoints")?.iter().map(|it| it.word("name")).try_collect()?;
        if points.iter().any(|point| POINTS.contains(point)) {
            words.push(scoped.one_of("action", &ACTIONS.map(|(word, _)| word))?);
        }
    }
    let mut actions = ACTIONS.iter().filter(|(word, _)| words.contains(word)).map(|(_, action)| *action).collect_vec();
    if constraint.is_enforced || actions.contains(&"Deny") {
        actions = vec!["Deny"];
    }
    Ok((!actions.is_empty()).then(|| derived(actions, spec.at_key("enforcementAction"))))
}

/// A mutator or an ExpansionTemplate, of which only the kinds are read.
fn rewriter<'a>(document: &'a Document, store: &'a Store) -> Result<Outcome<'a>, Problem> {
    let (spec, mutates) = (document.spec()?, document.object.group() == "mutations.gatekeeper.sh");
    let read = || -> Translated<Match<'_>> {
        let own = if mutates { Match::read(spec, store)? } else { Match::of_everything(spec, store)? };
        Ok(own.applied_to(spec.mappings("applyTo")?)?)
    };
    let native = match attempt(read())? {
        Ok(matching) => matching.native(document, &matching::WRITES),
        Err(why) => Native::ruled_by(document, &Rules::everything(), &why.at),
    };
    let cause = if mutates { "it is one of Gatekeeper's mutators" } else { "it is one of Gatekeeper's expansions" };
    Ok(native.as_stand_in(document.words(), hindrance(document, cause), mutates, &spec.json()).into())
}
