//! Probes the search's own refusals, one for each reason.

use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Object, PatchType, Resource};
use fencecheck_case::{Case, Expectation, Ruling};
use fencecheck_explore::Judged;
use fencecheck_kinds::{Operation, pod_spec_pointer, sample};
use fencecheck_policy::Input;
use fencecheck_probe::{ADMINS_PRIVILEGES, Attempt, Contrast, Probed, Prober, Refused, harmless_change};
use fencecheck_scenario::ADMIN;
use itertools::Itertools;

use crate::review::{Review, is_a, is_allowed, is_refused};
use crate::trial::Trial;

/// The budget of refusals that differ in their reasons. What it cuts off is reported.
const MOST_REFUSALS: usize = 120;

/// One refusal, and what came of its routes.
pub(crate) struct Refusal {
    pub judged: Judged,
    /// As it was probed, perhaps by a user with more rights.
    pub trial: Trial,
    pub probed: Probed,
}

pub(crate) type Probes = Vec<Refusal>;

impl Refusal {
    pub(crate) fn trial_of(&self, attempt: &Attempt) -> Trial {
        let mut trial = self.trial.sending(attempt.request.clone());
        trial.given.extend(attempt.stored.clone());
        trial
    }

    /// Whether it was for what is in the object, and not for its labels or its owners.
    pub(crate) fn is_about_content(&self) -> bool {
        self.probed.contrast.as_ref().is_some_and(|contrast| contrast.is_about_content)
    }

    /// The shrunk request where there is one.
    pub(crate) fn words(&self) -> String {
        match &self.probed.contrast {
            Some(Contrast { offence, .. }) if is_a(Operation::Create, &self.judged) => {
                format!("{} {}", self.judged.case.subject(), offence.iter().join(", "))
            }
            _ => self.judged.case.words(),
        }
    }
}

/// Refusals with the same reasons have the same routes, whichever workload shows them.
fn reasons(judged: &Judged) -> impl Eq + std::hash::Hash + use<> {
    let target = &judged.case.target;
    let is_a_template = pod_spec_pointer(&sample(&target.kind)).is_some() && !target.kind.is(&Resource::pods());
    let why = judged.trace.iter().flat_map(|(bound, trace)| trace.why(bound, true).into_iter().take(1));
    let marks = why.flat_map(|verdict| verdict.reasons).map(|reason| (reason.location, reason.mark)).collect_vec();
    // Rego has no trace, and only its words tell its reasons apart.
    let said = judged
        .judgement
        .first
        .enforcer
        .as_ref()
        .filter(|it| it.policy().is_none())
        .map(|_| judged.judgement.first.message.clone());
    ((!is_a_template).then(|| target.kind.full_name()), target.subresource.clone(), target.operation, marks, said)
}

impl Review<'_, '_> {
    pub(crate) async fn probes(&mut self) -> Result<Rc<Probes>> {
        if self.probes.is_none() {
            let mut probes = self.probe_each().await?;
            self.close_with_companions(&mut probes).await?;
            self.probes = Some(probes.into());
        }
        Ok(self.probes.clone().unwrap_or_default())
    }

    /// An update shows nothing that its create does not, unless the policy can tell the two apart.
    fn adds_nothing(&self, judged: &Judged) -> bool {
        let is_blind = !self.reads.caller() && !self.compares_with_the_old();
        let is_its_create = |other: &Judged| {
            is_a(Operation::Create, other) && is_refused(other) && message_and_kind(other) == message_and_kind(judged)
        };
        is_a(Operation::Update, judged) && is_blind && self.judged.iter().any(is_its_create)
    }

    /// Where a policy guards who may touch an object, every way to touch it is a route.
    async fn harmless_updates(&mut self, refused: &[Judged]) -> Result<Vec<Judged>> {
        let whole = refused.iter().filter(|it| is_a(Operation::Create, it) || is_a(Operation::Delete, it));
        let guarded = whole
            .filter(|it| self.reads.caller() && self.takes(&it.case.target.kind.full_name(), &[Operation::Update]));
        let mut updates = Vec::new();
        for mut judged in guarded.unique_by(|it| it.case.target.kind.full_name()).cloned().collect_vec() {
            let case = &mut judged.case;
            let Some(stored) = case.stored.clone().or(case.request.body.clone()) else { continue };
            case.request =
                case.target.kind.patch(stored.namespace(), stored.name(), PatchType::Merge, harmless_change());
            (case.target.operation, case.stored) = (Operation::Update, Some(stored));
            let trial = self.as_a_writer(Trial::from(&judged.case)).await?;
            judged.judgement = self.judge(&trial).await?;
            updates.extend(is_refused(&judged).then_some(judged));
        }
        Ok(updates)
    }

    async fn probe_each(&mut self) -> Result<Probes> {
        let refused = self.judged.iter().filter(|judged| is_refused(judged) && !self.adds_nothing(judged));
        let mut refused = refused.unique_by(|judged| reasons(judged)).cloned().collect_vec();
        refused.extend(self.harmless_updates(&refused).await?);
        if refused.len() > MOST_REFUSALS {
            self.leave_unjudged(format!(
                "{} refusals were not probed, as the budget ran out",
                refused.split_off(MOST_REFUSALS).len()
            ));
        }
        let mut prober = Prober::default();
        let allowed = self.judged.iter().filter(|judged| is_allowed(judged) && is_a(Operation::Create, judged));
        (prober.allowed, prober.may_leave_objects) =
            (allowed.filter_map(|it| it.case.request.body.clone()).collect(), true);
        let mut probes = Vec::new();
        for judged in refused {
            probes.extend(self.probe(&mut prober, judged).await?);
        }
        for kind in prober.unstored.iter().map(Resource::full_name).unique() {
            if !self.takes(&kind, &[Operation::Update]) {
                self.leave_unjudged(format!("it matches no UPDATE of {kind}, and none could be stored to try one on"));
            }
        }
        Ok(probes)
    }

    /// A caller whom the policy names has the rights that come with it. Any other has those of an ordinary writer.
    async fn caller_for(&mut self, judged: &Judged) -> Result<(Trial, Vec<&'static str>)> {
        let (own, named) =
            (Trial::from(&judged.case), self.reads.compared_with(Input::Request, &["userInfo", "username"]));
        let Some(user) = &own.user else { return Ok((own, self.privileges())) };
        if named.contains(&user.username.as_str()) {
            return Ok((own, Vec::new()));
        }
        let writer = self.as_a_writer(own.clone()).await?;
        // The policy may ask the authorizer for one of those rights.
        let is_still_refused = self.ask(&writer).await?.judgement.verdict == Ruling::Refused;
        Ok((if is_still_refused { writer } else { own }, self.privileges()))
    }

    /// The routes that take more than the `edit` role has. A guarded label is worth knowing about even so.
    fn privileges(&self) -> Vec<&'static str> {
        let labels = self.reads.label_keys(&[Input::Object, Input::OldObject]);
        let guards = self.reads.caller() || self.compares_with_the_old() && !labels.is_empty();
        ADMINS_PRIVILEGES.into_iter().filter(|route| !(guards && *route == "status-labels")).collect()
    }

    /// A selector reads the old object too, but judges nothing.
    pub(crate) fn compares_with_the_old(&self) -> bool {
        self.bound.iter().any(|bound| bound.reads().may_read(Input::OldObject, &[]))
    }

    async fn probe(&mut self, prober: &mut Prober, judged: Judged) -> Result<Option<Refusal>> {
        let (trial, left_out) = self.caller_for(&judged).await?;
        if self.ask(&trial).await?.judgement.verdict != Ruling::Refused {
            self.leave_unjudged(format!("{} was refused only once, so it was not probed", judged.case.words()));
            return Ok(None);
        }
        tracing::debug!(case = judged.case.words(), "probing a refusal");
        let session = &mut *self.surveyor.session;
        let user = trial.user.clone().unwrap_or_else(|| session.user_of(ADMIN).clone());
        let case =
            Case { actor: ADMIN.into(), user, request: trial.request.rehearsal(), expectation: Expectation::allowed() };
        let enforcer = self.unit.enforcer();
        let refused = Refused { case: &case, enforcer, is_admin: trial.user.is_none(), left_out: &left_out };
        let Some(probed) = prober.probe(session, &refused).await? else { return Ok(None) };
        let has_a_twin = prober.allowed.iter().any(|object| judged.case.target.kind.is_kind_of(object));
        if is_a(Operation::Create, &judged) && probed.contrast.is_none() && has_a_twin && !self.reads.caller() {
            self.leave_unjudged(format!(
                "no allowed object is like {}, so few of its routes were tried",
                judged.case.words()
            ));
        }
        Ok(Some(Refusal { judged, trial, probed }))
    }
}

fn message_and_kind(judged: &Judged) -> (&str, &str) {
    (&judged.judgement.first.message, &judged.case.target.kind.plural)
}
