//! How many requests each enforcer judged, and what kept it from the others.

use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::{Bound, Gap, Part, Reach, Ruling, Translation};
use fencecheck_events::{EnforcerReport, NotJudged, Remarks};
use fencecheck_runner::{Surveyor, hash};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use crate::ruled::{Hearing, Ruled};

#[derive(Default)]
struct Count {
    judged: usize,
    not_judged: IndexMap<String, usize>,
}

/// By the place of each enforcer's first binding.
#[derive(Default)]
pub(crate) struct Tally(IndexMap<usize, Count>);

fn why(reach: &Reach) -> String {
    let left_out = |part: &Part, whose: &str| match part {
        Part::Rules => format!("no rule of {whose} matches"),
        part => format!("left out by the {} of {whose}", part.key()),
    };
    match reach {
        Reach::Unbound => "no binding names it".into(),
        Reach::Constraints(Part::Rules) => "no rule matches".into(),
        Reach::Constraints(part) => format!("left out by its {}", part.key()),
        Reach::Binding(name, part) => left_out(part, &format!("binding {name}")),
        Reach::NoParams(name) => format!("binding {name} finds no params"),
        Reach::Condition(name) => format!("match condition {name} is false"),
        Reach::ConditionError | Reach::ValidationError => "it made an error".into(),
        _ => "the request did not get to it".into(),
    }
}

/// The places of each enforcer's bindings.
fn by_enforcer(all: &[Bound]) -> Vec<Vec<usize>> {
    let groups = (0..all.len()).chunk_by(|at| (&all[*at].enforcer, all[*at].mutates));
    groups.into_iter().map(|(_, places)| places.collect()).collect()
}

impl Tally {
    /// Counts some rulings, and takes their hearings.
    pub(crate) fn add<'r>(&mut self, all: &[Bound], rulings: impl IntoIterator<Item = &'r mut Ruled>) {
        let enforcers = by_enforcer(all);
        for hearings in rulings.into_iter().map(|ruled| std::mem::take(&mut ruled.hearings)) {
            for places in &enforcers {
                let count = self.0.entry(places[0]).or_default();
                let why = match places.iter().rev().map(|at| &hearings[*at]).max_by_key(|hearing| hearing.rank()) {
                    Some(Hearing::Stopped(reach)) => why(reach),
                    Some(Hearing::Doubted(doubt)) => doubt.to_string(),
                    Some(Hearing::Judged) | None => {
                        count.judged += 1;
                        continue;
                    }
                };
                *count.not_judged.entry(why).or_default() += 1;
            }
        }
    }

    /// Each enforcer's counts, with its hash and its type check.
    pub(crate) async fn reports(mut self, surveyor: &mut Surveyor<'_, '_>) -> Result<Vec<EnforcerReport>> {
        let (all, mut reports) = (surveyor.enforcers.clone(), Vec::new());
        for at in by_enforcer(&all).into_iter().map(|places| places[0]) {
            let (bound, count) = (&all[at], self.0.swap_remove(&at).unwrap_or_default());
            let is_checked = !bound.mutates && !bound.is_webhook() && Gap::of(&bound.policy).is_none();
            let (type_check, type_warnings) =
                if is_checked { surveyor.type_check(&bound.policy).await? } else { Default::default() };
            let mut webhooks = surveyor.session.installed().specs_of(&bound.enforcer).filter(|_| bound.is_webhook());
            let mut spec = webhooks.next().unwrap_or(&bound.policy["spec"]).clone();
            // Each run has an authority of its own.
            spec.pointer_mut("/clientConfig/caBundle").map(Value::take);
            let noun = if bound.is_webhook() { "webhook" } else { "policy" };
            let kind = if bound.mutates { format!("mutating {noun}") } else { noun.into() };
            if let logic @ (Value::Object(_) | Value::String(_)) = Translation::hidden_logic(&bound.policy) {
                spec["logic"] = logic;
            }
            reports.push(EnforcerReport {
                name: bound.policy.name().into(),
                kind: Translation::of(&bound.policy).map_or(kind, |translation| translation.kind),
                side: None,
                sha256: hash(&spec),
                type_check,
                type_warnings,
                judged: count.judged,
                not_judged: count.not_judged.into_iter().map(|(why, count)| NotJudged { count, why }).collect(),
            });
        }
        Ok(reports)
    }
}

/// One report for each enforcer and side, from those of several replays.
pub(crate) fn merged(reports: impl IntoIterator<Item = EnforcerReport>) -> Vec<EnforcerReport> {
    let mut all: IndexMap<_, EnforcerReport> = IndexMap::new();
    for report in reports {
        let blank = || EnforcerReport { judged: 0, not_judged: Vec::new(), ..report.clone() };
        let sum = all.entry((report.name.clone(), report.kind.clone(), report.side)).or_insert_with(blank);
        sum.judged += report.judged;
        for more in report.not_judged {
            match sum.not_judged.iter_mut().find(|known| known.why == more.why) {
                Some(known) => known.count += more.count,
                None => sum.not_judged.push(more),
            }
        }
    }
    all.into_values().sorted_by(|a, b| a.name.cmp(&b.name)).collect()
}

/// Whether no enforcer judged anything. To fail on a request is not to judge it.
pub(crate) fn has_judged_nothing<'r>(reports: &[EnforcerReport], rulings: impl IntoIterator<Item = &'r Ruled>) -> bool {
    reports.iter().all(|report| report.judged == 0)
        && rulings.into_iter().all(|it| it.judgement.verdict != Ruling::Refused)
}

/// Says what keeps a run from passing. `gaps` is how many requests went untested although a rule could match them.
pub(crate) fn name_gaps(remarks: &mut Remarks, gaps: usize, has_judged_nothing: bool) {
    if gaps > 0 {
        remarks.unjudged.push(format!("{gaps} request(s) that a rule could match went untested"));
    } else if has_judged_nothing {
        remarks.unjudged.push("no policy or webhook judged any request, so this shows nothing".into());
    }
}
