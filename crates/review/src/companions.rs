//! A hole that another policy of the same folder closes is no hole.

use anyhow::Result;
use fencecheck_api::{Object, Request, Resource};
use fencecheck_case::{BindingAction, Ruling, rules_for};
use fencecheck_events::ProbeVerdict;
use fencecheck_kinds::is_custom_group;
use fencecheck_policy::{Input, Reads};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::probes::Refusal;
use crate::review::Review;
use crate::trial::Trial;
use crate::unit::Unit;

fn namespace_selectors<'m>(policy: &'m Value, binding: &'m Value) -> Vec<&'m Value> {
    let both =
        [&policy["spec"]["matchConstraints"], &binding["spec"]["matchResources"]].map(|it| &it["namespaceSelector"]);
    both.into_iter().filter(|selector| selector.as_object().is_some_and(|terms| !terms.is_empty())).collect()
}

fn reads_the_namespace(policy: &Value) -> bool {
    let reads = Reads::of(policy);
    reads.may_read(Input::Namespace, &[]) || reads.may_read(Input::Request, &["namespace"]) || reads.names("namespace")
}

impl Review<'_, '_> {
    /// A route is tried in one namespace, and has to be closed in each that the policy is about.
    fn is_bound_as_widely(&self, companion: &Value, binding: &Value) -> bool {
        let (own, theirs) = (&self.unit.policy.object, namespace_selectors(companion, binding));
        let has_them_too = |binding: &Value| theirs.iter().all(|it| namespace_selectors(own, binding).contains(it));
        let is_as_wide = theirs.is_empty()
            || self.unit.all_bindings().all(|binding| has_them_too(&binding.object)) && !self.unit.bindings.is_empty();
        is_as_wide && (!reads_the_namespace(companion) || reads_the_namespace(own))
    }

    fn closing_bindings<'u>(&self, companion: &'u Unit) -> Vec<&'u Value> {
        let denying =
            companion.bindings.iter().map(|it| &it.object).filter(|binding| BindingAction::Deny.is_in(binding));
        denying.filter(|binding| self.is_bound_as_widely(&companion.policy.object, binding)).collect()
    }

    /// A server takes half a minute to learn of a new kind of params.
    fn can_install(&self, companion: &Unit) -> bool {
        let (theirs, own) =
            (&companion.policy.object["spec"]["paramKind"], &self.unit.policy.object["spec"]["paramKind"]);
        !self.closing_bindings(companion).is_empty() && (!is_custom_group(theirs.group()) || theirs == own)
    }

    /// They only warn, since every warning arrives and only one refusal would. Returns the requests that remove them.
    async fn install(&mut self, companion: &Unit) -> Result<Vec<Request>> {
        let params = companion.beside.iter().filter(|it| it.object.kind() == companion.params_kind());
        for params in params.map(|manifest| &manifest.object) {
            if let Some(kind) = self.surveyor.session.discovery().of(params).cloned() {
                self.surveyor
                    .store(&Resource::namespaces().create(fencecheck_kinds::namespace(params.namespace())))
                    .await?;
                self.surveyor.store(&kind.create(params.clone())).await?;
            }
        }
        let mut creates = vec![Resource::policies().create(companion.policy.object.clone())];
        for binding in self.closing_bindings(companion) {
            let mut warner = binding.clone();
            warner["spec"]["validationActions"] = json!(["Warn"]);
            creates.push(Resource::policy_bindings().create(warner));
        }
        let mut deletes = Vec::new();
        for create in creates {
            let is_stored = self.surveyor.store(&create).await?.is_success();
            deletes.extend(is_stored.then(|| create.resource.delete("", create.object_name())));
        }
        Ok(deletes)
    }

    async fn warners_of(&mut self, trial: &Trial) -> Result<Vec<String>> {
        let judgement = self.ask(trial).await?.judgement;
        let gravest = judgement.objections().filter(|_| judgement.verdict == Ruling::Warned);
        let outranked = judgement.outranked.iter().map(|outranked| &outranked.objection);
        Ok(gravest.chain(outranked).map(|objection| objection.policy.clone()).collect())
    }

    /// A companion that also refuses the allowed object has its own reasons, which a user could meet.
    async fn close_holes_of(&mut self, refusal: &mut Refusal) -> Result<()> {
        let kind = &refusal.judged.case.target.kind;
        let allowed =
            refusal.probed.contrast.as_ref().map(|contrast| refusal.trial.sending(kind.create(contrast.good.clone())));
        let mut unrelated = vec![self.unit.name().to_owned()];
        if let Some(allowed) = &allowed {
            unrelated.extend(self.warners_of(allowed).await?);
        }
        for at in refusal.probed.tried.iter().positions(|tried| tried.verdict == ProbeVerdict::Through).collect_vec() {
            let attempt = &refusal.probed.tried[at].attempt;
            let warners = self.warners_of(&refusal.trial_of(attempt)).await?;
            if let Some(closer) = warners.iter().find(|policy| !unrelated.contains(policy)) {
                self.remarks.notes.push(format!("{} leaves the route {} to {closer}", self.unit.name(), attempt.route));
                refusal.probed.tried[at].verdict = ProbeVerdict::Refused;
            }
        }
        Ok(())
    }

    pub(crate) async fn close_with_companions(&mut self, refusals: &mut [Refusal]) -> Result<()> {
        let tried = refusals.iter().flat_map(|refusal| &refusal.probed.tried);
        let through = tried.filter(|tried| tried.verdict == ProbeVerdict::Through);
        let kinds = through.map(|tried| tried.attempt.request.resource.clone()).collect_vec();
        let could_close = |companion: &&Unit| {
            self.can_install(companion)
                && kinds.iter().any(|kind| rules_for(&companion.policy.object, kind).next().is_some())
        };
        let mut deletes = Vec::new();
        for companion in self.unit.companions.iter().map(|unit| &**unit).filter(could_close).collect_vec() {
            deletes.extend(self.install(companion).await?);
        }
        for refusal in refusals.iter_mut().filter(|_| !deletes.is_empty()) {
            self.close_holes_of(refusal).await?;
        }
        for delete in deletes.iter().rev() {
            self.surveyor.store(delete).await?;
        }
        Ok(())
    }
}
