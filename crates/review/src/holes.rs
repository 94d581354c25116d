//! Makes findings of the routes that get through.

use anyhow::Result;
use fencecheck_api::Request;
use fencecheck_events::ProbeVerdict;
use fencecheck_kinds::Operation;
use fencecheck_probe::{Attempt, usual_fix};
use itertools::Itertools;

use crate::finding::{Finding, text_at};
use crate::probes::Refusal;
use crate::repair::Repair;
use crate::review::Review;
use crate::trial::Wanted;

/// How a check makes findings of the routes that get through.
pub(crate) struct Routes {
    pub names: &'static [&'static str],
    /// Whether getting through is a flaw of this policy.
    pub counts: fn(&Review<'_, '_>, &Refusal, &Attempt) -> bool,
    /// The list of the rule that is at fault, such as `resources`, unless that has the subresource already.
    pub blames: Option<&'static str>,
    pub repair: fn(&Review<'_, '_>, &Refusal) -> Option<Repair>,
}

impl Routes {
    pub(crate) const fn named(names: &'static [&'static str]) -> Self {
        Self { names, counts: |_, _, _| true, blames: None, repair: |_, _| None }
    }
}

impl Review<'_, '_> {
    pub(crate) async fn holes_along(&mut self, routes: &Routes) -> Result<Vec<Finding>> {
        let (probes, mut holes) = (self.probes().await?, Vec::new());
        for refusal in probes.iter() {
            let through = refusal.probed.tried.iter().filter(|tried| tried.verdict == ProbeVerdict::Through);
            let own = through.map(|tried| &tried.attempt).filter(|attempt| routes.names.contains(&attempt.route));
            holes.extend(
                own.filter(|attempt| (routes.counts)(self, refusal, attempt)).map(|attempt| (refusal, attempt)),
            );
        }
        let mut findings = holes.iter().map(|(refusal, attempt)| self.hole(routes, refusal, attempt)).collect_vec();
        let others = holes.iter().map(|(_, attempt)| attempt.route).unique().skip(1).join(", ");
        if let Some(first) = findings.first_mut().filter(|_| !others.is_empty()) {
            first.message += &format!(" These routes get through too: {others}.");
        }
        Ok(findings)
    }

    fn hole(&self, routes: &Routes, refusal: &Refusal, attempt: &Attempt) -> Finding {
        let (Request { resource, subresource, .. }, refuser) = (&attempt.request, self.refuser_of(&refusal.judged));
        let is_matched = !subresource.is_empty()
            && self.takes(&format!("{}/{subresource}", resource.full_name()), &[Operation::Update]);
        let rule = routes.blames.filter(|_| !is_matched).map(|list| self.rule_for(&refusal.judged.case.target, list));
        let selector =
            matches!(attempt.route, "create-unlabelled" | "create-relabelled").then(|| self.unit.object_selector());
        let message =
            format!("It refuses {}, but not a caller who {} {}.", refusal.words(), attempt.how, refusal.probed.object);
        Finding {
            places: rule.into_iter().chain(selector.flatten()).chain([refuser.clone()]).collect(),
            causes: vec![format!("{} {}", attempt.route, text_at(&refuser))],
            fix: (routes.names.len() > 1).then(|| usual_fix(attempt.route).into()),
            repair: (routes.repair)(self, refusal),
            ..Finding::at(refuser, message).shown_by(refusal.trial_of(attempt).should_be(Wanted::Refused))
        }
    }
}
