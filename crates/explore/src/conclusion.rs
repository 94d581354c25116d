//! What is done with the cases once they are found.

use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::comparable;
use fencecheck_identity::User;
use fencecheck_kinds::Operation;
use fencecheck_policy::{BoundPolicy, Coverage, Proposal};
use itertools::Itertools;
use serde_json::Value;

use crate::access::Right;
use crate::aim::{Aim, Findings};
use crate::case::Found;
use crate::expectation::expectation;
use crate::searcher::Searcher;
use crate::unreached::{Excused, unreached_in};

impl Searcher<'_, '_, '_> {
    /// Adds what only both sides' own answers can judge: the neighbours under a mutator or a webhook, and other places.
    pub(crate) fn look_around(&mut self, namespaces: &[String], users: &[User]) {
        let unjudging = self.subjects.searched().filter(|policy| policy.policy.list("/spec/validations").is_empty());
        let neighbours =
            unjudging.cartesian_product(&self.bases).flat_map(|(policy, base)| self.solver.neighbours(policy, base));
        let moved = self
            .kept
            .iter()
            .cartesian_product(namespaces)
            .filter_map(|(proposal, name)| self.solver.moved(proposal, name));
        let resent = self.kept.iter().cartesian_product(users).map(|(proposal, user)| proposal.sent_by(user));
        // The model knows of no conversion, so the edits that were tried in one version are tried in each other.
        let converted = self
            .kept
            .iter()
            .cartesian_product(&self.bases)
            .filter_map(|(proposal, base)| proposal.in_the_version_of(base, &self.solver.surroundings));
        let all = self
            .bases
            .iter()
            .cloned()
            .chain(neighbours)
            .chain(converted)
            .chain(moved)
            .chain(resent)
            .unique_by(Proposal::key);
        let cases = all.map(|proposal| self.case_of(&proposal)).collect_vec();
        self.findings.cases.extend(cases);
    }

    /// Adds to the newest cases what takes further requests.
    pub(crate) async fn complete_the_claims(&mut self) -> Result<()> {
        let mut cases = self.findings.cases.split_off(self.completed);
        if self.reads.authorizer() {
            self.confirm(&mut cases).await?;
        }
        for case in
            cases.iter_mut().filter(|case| case.expect["mutated"].is_object() && !case.target.needs_a_stored_object())
        {
            self.claim_idempotence(case).await?;
        }
        self.findings.cases.append(&mut cases);
        self.completed = self.findings.cases.len();
        Ok(())
    }

    pub(crate) fn conclude(mut self) -> Findings {
        let mut cases = std::mem::take(&mut self.findings.cases);
        for case in cases.iter_mut().chain(self.findings.judged.iter_mut().map(|judged| &mut judged.case)) {
            let session = &self.stage.surveyor.session;
            let mut principals = session.scenario.principals.iter().map(|principal| &principal.name);
            case.principal = principals.find(|name| case.user.as_ref() == Some(session.user_of(name))).cloned();
            let name = case.user.as_ref().map_or("", |user| &user.username);
            // A policy could ask about any right of the user's.
            let is_its_own = |right: &&Right| {
                right.holder() == name && (self.reads.authorizer() || **right == Right::to_send(name, &case.target))
            };
            case.rights.extend(self.stage.made_up.iter().filter(is_its_own).cloned().collect_vec());
            case.needs.extend(case.rights.iter().flat_map(Right::objects).collect_vec());
        }
        let rights =
            cases.iter().flat_map(|case| &case.rights).unique().into_group_map_by(|right| right.holder_words());
        let rights = rights.into_iter().sorted_by(|one, other| one.0.cmp(&other.0));
        self.findings.made_up = rights
            .map(|(holder, rights)| {
                format!("the right of {holder} to {}", rights.iter().map(|right| right.words()).join(", "))
            })
            .collect();
        self.name_unreached(&cases);
        Findings { cases, ..self.findings }
    }

    /// A right that was made up later may have changed an answer.
    async fn confirm(&mut self, cases: &mut Vec<Found>) -> Result<()> {
        let answers = self.stage.ask(&cases.iter().collect_vec()).await?;
        let mutators = self.subjects.searched().filter(|policy| policy.mutates()).map(BoundPolicy::name).collect_vec();
        let mut again =
            answers.iter().map(|answered| expectation(self.stage.surveyor.session.installed(), answered, &mutators));
        cases.retain_mut(|case| again.next().flatten().map(|expect| case.expect = expect).is_some());
        Ok(())
    }

    async fn claim_idempotence(&mut self, case: &mut Found) -> Result<()> {
        let first = self.stage.ask(&[case]).await?.remove(0).reply;
        let second = self.stage.second_pass(case, &first.body).await?;
        let sent = case.request.body.as_ref().unwrap_or(&Value::Null);
        if second.judgement.verdict.goes_through() && comparable(&first.body, sent) == comparable(&second.body, sent) {
            case.expect["idempotent"] = true.into();
        } else if self.failing.insert((first.judgement.first.policy.clone(), "idempotence".into())) {
            self.findings.faults.push(format!(
                "{} does not leave its own result alone, for {}",
                first.judgement.first.policy,
                case.words()
            ));
        }
        Ok(())
    }

    fn name_unreached(&mut self, cases: &[Found]) {
        let judged = cases.iter().chain(self.findings.judged.iter().map(|judged| &judged.case));
        let unjudged = self.objections.iter().filter(|(target, _)| judged.clone().all(|case| case.target != **target));
        let unjudged = unjudged.map(|(target, why)| format!("any {target}, as the server says: {why:.300}"));
        self.findings.unreached.extend(unjudged.collect_vec());
        let schemas = self
            .bases
            .iter()
            .filter(|base| base.start.target.operation != Operation::Connect)
            .map(|base| (*base.start.schema).clone())
            .collect_vec();
        for policy in self.subjects.searched() {
            let coverage = self.findings.coverage.entry(policy.name().into()).or_insert_with(Coverage::of_a_test);
            if self.aim != Aim::Review {
                self.findings.unreached.extend(unreached_in(policy, coverage, &schemas, &Excused::default()));
            }
        }
        self.findings.unreached = std::mem::take(&mut self.findings.unreached).into_iter().unique().collect();
    }
}
