//! Every text in an event that could hold a user's data. Each struct is taken apart whole, so a new field cannot be missed.

use fencecheck_case::{Judgement, Objection, Outranked};

use crate::*;

/// Something whose free text can be rewritten. The names of objects, files and users are no free text.
pub trait Texts {
    /// Puts each text through `new`.
    fn rewrite(&mut self, new: &dyn Fn(&str) -> String);
}

impl Texts for String {
    fn rewrite(&mut self, new: &dyn Fn(&str) -> String) {
        *self = new(self);
    }
}

impl<T: Texts> Texts for Vec<T> {
    fn rewrite(&mut self, new: &dyn Fn(&str) -> String) {
        self.iter_mut().for_each(|item| item.rewrite(new));
    }
}

impl<T: Texts> Texts for Option<T> {
    fn rewrite(&mut self, new: &dyn Fn(&str) -> String) {
        self.iter_mut().for_each(|item| item.rewrite(new));
    }
}

/// For each struct: the fields to rewrite, and after `;` those to leave.
macro_rules! texts {
    ($($name:ident { $($text:ident),* ; $($other:ident),* })*) => {$(
        impl Texts for $name {
            fn rewrite(&mut self, new: &dyn Fn(&str) -> String) {
                let Self { $($text,)* $($other: _,)* } = self;
                $($text.rewrite(new);)*
            }
        }
    )*};
}

texts! {
    Place { excerpt; file, line }
    Fault { message, place; kind }
    Observation {
        name, request, expected, actual, answer, warnings, caveats, why, command, place;
        actor, held, mutators, rivals, outcome, kind, is_admin, is_control, is_about_mutation, is_enforcer_fault,
        invalid_field
    }
    StepReport { name, summary, place, actions, error; number, verdict, seconds }
    CoverageReport { validations, conditions, listings; policy, sha256, percent }
    ValidationReport { place; part, has_decided }
    ConditionReport { text, place; part, unseen, set_aside, id }
    TraceReport { clauses, changed, place; policy, binding, params, kind, part, result, is_scope }
    ClauseReport { text, item, values, place; depth, result }
    ValueReport { text, value; }
    PolicyReport { type_warnings, coverage; name, mutating, sha256, exercised, type_check }
    ScenarioReport {
        claim, steps, policies, notes, error;
        name, file, negative_control, verdict, cluster, principals, kept, seconds
    }
    MutantReport { description, place, diff, detail, search; operator, verdict, policy, last_line, is_in_baseline }
    ProbeReport { description, place, detail, command, step; route, verdict, policy, fix, scenario, rbac_only }
    Listing { text; file, first_line }
    Objection { message; policy, enforcer }
    Outranked { objection; verdict }
    Judgement { first, others, outranked; verdict, is_let_by, is_unauthorized, is_made_invalid }
    ImpactReport { judgement, trace, place; kind, namespace, name, actor, verb, could_match, is_on_update, through }
    ChangeReport { request, before, after, detail, command, place; actor, control, old, new }
    MatrixCell { message; actor, verb, object, namespace, verdict, by, is_let_by }
    ImportReport { case, place, detail, repairs; verdict, cause, language, scenario }
    ConvertReport { place, detail; policy, kind, written }
    FindingReport { place, also_at, message, fix, diff, proof, accepted; kind, check, reason, policy, id }
    ProofReport { request, command, step; actor }
    Remarks { notes, made_up, unjudged; }
    NotJudged { why; count }
    EnforcerReport { type_warnings, not_judged; name, kind, side, sha256, type_check, judged }
    Survey { remarks, policies, found; cluster }
}

impl Texts for Search {
    fn rewrite(&mut self, new: &dyn Fn(&str) -> String) {
        match self {
            Self::Step(step) => step.rewrite(new),
            Self::NoCaseFound => {}
        }
    }
}

impl Texts for Surveyed {
    fn rewrite(&mut self, new: &dyn Fn(&str) -> String) {
        match self {
            Self::Impact { impact } => impact.rewrite(new),
            Self::Diff { changes, .. } => changes.rewrite(new),
            Self::Matrix { matrix, .. } => matrix.rewrite(new),
            Self::Import { imported } => imported.rewrite(new),
            Self::Convert { converted } => converted.rewrite(new),
            Self::Review { findings, accepted, .. } => {
                [findings, accepted].into_iter().for_each(|all| all.rewrite(new))
            }
        }
    }
}

impl Texts for Event {
    fn rewrite(&mut self, new: &dyn Fn(&str) -> String) {
        match self {
            Self::Progress(what) => what.rewrite(new),
            Self::Started { scenario, .. } | Self::Finished { scenario, .. } => scenario.rewrite(new),
            Self::Step { step, .. } => step.rewrite(new),
            Self::Mutated { mutants, listings, .. } => {
                mutants.rewrite(new);
                listings.rewrite(new);
            }
            Self::Probed(probes) => probes.rewrite(new),
            Self::Surveyed(survey) => survey.rewrite(new),
            Self::Fault(fault) => fault.rewrite(new),
        }
    }
}
