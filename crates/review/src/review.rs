//! One policy on a server, with what the search has learnt of it. Every check works on this.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Judgement, Ruling, takes};
use fencecheck_events::Remarks;
use fencecheck_explore::{Aim, Excused, Guess, Judged, Needs, Search, explore, unreached_in};
use fencecheck_kinds::{Operation, Schema, Target};
use fencecheck_manifest::{Node, Position};
use fencecheck_policy::{BoundPolicy, Coverage, Mark, Reads};
use fencecheck_probe::{as_a_writer, writers};
use fencecheck_runner::{Question, Reply, Surveyor, describe};
use fencecheck_scenario::ADMIN;
use itertools::Itertools;
use serde_json::Value;

use crate::check::{Check, Looks};
use crate::finding::{Finding, one_for_each_cause};
use crate::probes::Probes;
use crate::trial::{Proof, Trial, Wanted};
use crate::unit::Unit;

const RULES: &str = "/spec/matchConstraints/resourceRules";

pub(crate) struct Review<'s, 'a> {
    pub surveyor: Surveyor<'s, 'a>,
    pub unit: &'s Unit,
    pub needs: &'s Needs,
    /// The policy, once for each binding.
    pub bound: Vec<BoundPolicy>,
    pub reads: Reads,
    /// Each request that it judged, the plainest first.
    pub judged: Rc<[Judged]>,
    pub targets: Rc<[(Target, Schema)]>,
    /// Made when a check first needs them.
    pub probes: Option<Rc<Probes>>,
    /// The parts that a finding has shown to be dead, such as `validations[0]`.
    pub dead_parts: Vec<String>,
    pub remarks: Remarks,
    coverage: BTreeMap<String, Coverage>,
}

pub(crate) fn is_in_scope(judged: &Judged) -> bool {
    judged.trace.as_ref().is_some_and(|(_, trace)| trace.is_in_scope() == Mark::Is(true))
}

/// Whether the policy looked at it, and had nothing against it.
pub(crate) fn is_allowed(judged: &Judged) -> bool {
    is_in_scope(judged) && judged.judgement.verdict.goes_through()
}

pub(crate) fn is_refused(judged: &Judged) -> bool {
    judged.judgement.verdict == Ruling::Refused
}

pub(crate) fn is_a(operation: Operation, judged: &Judged) -> bool {
    judged.case.target.operation == operation && judged.case.target.subresource.is_empty()
}

impl<'s, 'a> Review<'s, 'a> {
    pub(crate) async fn begin(
        mut surveyor: Surveyor<'s, 'a>,
        unit: &'s Unit,
        needs: &'s Needs,
        seeds: &[Value],
    ) -> Result<Self> {
        let (policies, seeds, made_up) =
            (vec![unit.name().into()], [seeds, &unit.seeds].concat(), needs.params.clone());
        let found =
            explore(&mut surveyor, &Search { aim: Aim::Review, policies, seeds, made_up, ..Search::default() }).await?;
        surveyor.stop_tracing().await?;
        let bound = surveyor.bound_policies().await?;
        let unreached = found.unreached.iter().map(|what| format!("{}: the search did not reach {what}", unit.name()));
        let made_up = needs.guesses.iter().map(Guess::to_string).collect();
        let plainness = |judged: &Judged| (judged.case.target.needs_a_stored_object(), judged.case.changes.len());
        let judged = found.judged.into_iter().unique_by(|judged| judged.case.key.clone()).sorted_by_key(plainness);
        Ok(Self {
            reads: Reads::together(bound.iter().map(BoundPolicy::reads_with_scope)),
            remarks: Remarks { unjudged: unreached.collect(), made_up, notes: Vec::new() },
            judged: judged.collect(),
            targets: found.targets.into(),
            coverage: found.coverage,
            probes: None,
            dead_parts: Vec::new(),
            surveyor,
            unit,
            needs,
            bound,
        })
    }

    pub(crate) async fn run(&mut self, check: &Check) -> Result<Vec<Finding>> {
        let mut findings = match &check.looks {
            Looks::Along(routes) => self.holes_along(routes).await?,
            Looks::With(find) => find(self).await?,
        };
        findings.retain(|finding| !finding.places.iter().all(|place| self.unit.is_the_engines_own(place)));
        Ok(one_for_each_cause(findings))
    }

    pub(crate) fn has_seen_it_work(&self) -> bool {
        self.judged.iter().any(|judged| is_refused(judged) || judged.judgement.verdict == Ruling::Mutated)
    }

    /// Ends the review.
    pub(crate) fn remarks(mut self) -> Remarks {
        let name = self.unit.name();
        let schemas = self.targets.iter().filter(|(target, _)| target.operation != Operation::Connect);
        let schemas = schemas.map(|(_, schema)| schema.clone()).collect_vec();
        let excused = Excused { parts: std::mem::take(&mut self.dead_parts), params: true };
        let coverage = self.coverage.remove(name).unwrap_or_else(Coverage::of_a_test);
        let live = self.bound.iter().filter(|_| !self.targets.is_empty());
        let unreached = live.flat_map(|bound| unreached_in(bound, &coverage, &schemas, &excused));
        self.remarks.unjudged.extend(unreached.map(|what| format!("the search did not reach {what}")).collect_vec());
        if self.unit.mutates() && !self.has_seen_it_work() {
            self.leave_unjudged("the search found no request that it changes");
        }
        if self.unit.is_in_rego() {
            self.add_remarks_on_rego();
        }
        let enforced = format!("no binding of {name} denies yet, so it was reviewed as if each did");
        self.remarks.notes.extend(self.unit.is_not_yet_enforced().then_some(enforced));
        self.remarks
    }

    fn add_remarks_on_rego(&mut self) {
        let how = "the search has no conditions to aim at in Rego, so it started from your objects, the tests beside each constraint, and its template's CEL where there is any";
        self.remarks.notes.push(how.into());
        if !self.has_seen_it_work() {
            self.leave_unjudged(
                "it is in Rego, and no object that was tried violates it; --objects gives one that does",
            );
        }
    }

    pub(crate) fn leave_unjudged(&mut self, what: impl std::fmt::Display) {
        self.remarks.unjudged.push(format!("{}: {what}", self.unit.name()));
    }

    /// Stores what a trial meets. False when the server will not.
    pub(crate) async fn stage(&mut self, Trial { given, request, .. }: &Trial) -> Result<bool> {
        let is_a_create = request.method == Method::Create && request.subresource.is_empty();
        if is_a_create && self.surveyor.has_given(request) {
            self.surveyor.take_away(&request.resource, &request.namespace, request.object_name()).await?;
        }
        for object in given {
            if self.surveyor.give(object).await?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A trial that cannot be staged is untested.
    pub(crate) async fn ask(&mut self, trial: &Trial) -> Result<Reply> {
        if !self.stage(trial).await? {
            return Ok(Reply::default());
        }
        Ok(self.ask_each(trial, vec![trial.request.clone()]).await?.remove(0))
    }

    /// The same, for a request that a check cannot do without.
    pub(crate) async fn judge(&mut self, trial: &Trial) -> Result<Judgement> {
        let judgement = self.ask(trial).await?.judgement;
        if judgement.verdict == Ruling::Untested {
            let why = Some(judgement.first.message.as_str())
                .filter(|why| !why.is_empty())
                .unwrap_or("its object was not stored");
            self.leave_unjudged(format!("the server would not judge `{}`: {why:.200}", describe(&trial.request)));
        }
        Ok(judgement)
    }

    /// Other requests by the user of a trial, to the server as it is.
    pub(crate) async fn ask_each(&mut self, trial: &Trial, requests: Vec<Request>) -> Result<Vec<Reply>> {
        let question = |request: Request| Question { actor: ADMIN.into(), user: trial.user.clone(), request };
        self.surveyor.ask(requests.into_iter().map(question).collect()).await
    }

    /// The same by a user who has every ordinary verb too.
    pub(crate) async fn as_a_writer(&mut self, mut trial: Trial) -> Result<Trial> {
        let Some(user) = &mut trial.user else { return Ok(trial) };
        *user = as_a_writer(user);
        for (_, object) in writers() {
            self.surveyor.give(&object).await?;
            trial.needs.push(object);
        }
        Ok(trial)
    }

    /// Removes the bindings that were made up or corrected. Returns a request that the policy then no longer acts on.
    pub(crate) async fn unbound(&mut self) -> Result<Option<Proof>> {
        let kind = self.kind(&format!("{}Binding", self.unit.policy.object.kind()).to_lowercase());
        for (kind, bound) in kind.iter().cartesian_product(self.bound.clone()) {
            self.surveyor.store(&kind.delete("", bound.binding.name())).await?;
        }
        let Some(trial) = self.judged.iter().find(|judged| is_refused(judged)).map(|judged| Trial::from(&judged.case))
        else {
            return Ok(None);
        };
        Ok(self.ask(&trial).await?.judgement.goes_through().then(|| trial.should_be(Wanted::Refused)))
    }

    pub(crate) fn kind(&self, full_name: &str) -> Option<Resource> {
        self.surveyor.session.discovery().named(full_name).cloned()
    }

    /// Whether a kind's CRD is a stand-in, which takes objects that the real one may not.
    pub(crate) fn is_made_up(&self, kind: &Resource) -> bool {
        self.needs.guesses.contains(&Guess::Crd(kind.full_name()))
    }

    pub(crate) fn rules(&self) -> &'s [Value] {
        self.unit.policy.object.list(RULES)
    }

    /// Whether a rule names a resource, such as `pods/status`, with one of some operations.
    pub(crate) fn takes(&self, resource: &str, operations: &[Operation]) -> bool {
        let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let Some(kind) = self.kind(name) else { return false };
        let mut pairs = self.rules().iter().cartesian_product(operations);
        pairs.any(|(rule, operation)| takes(rule, &kind, subresource, operation.name()))
    }

    /// A list of the rule that takes a target, such as its `operations`.
    pub(crate) fn list_for(&self, Target { kind, subresource, operation }: &Target, list: &str) -> Option<&'s Node> {
        let at = self.rules().iter().position(|rule| takes(rule, kind, subresource, operation.name()))?;
        self.unit.policy.node.pointer(&format!("{RULES}/{at}/{list}"))
    }

    /// Where that list has the target's own word, or else where it begins.
    pub(crate) fn rule_for(&self, target: &Target, list: &str) -> Position {
        let words = self.list_for(target, list).map_or(&[][..], Node::items);
        let own =
            words.iter().find(|word| [Some(target.operation.name()), Some(&target.kind.plural)].contains(&word.text()));
        own.or(words.first()).map_or_else(|| self.unit.policy.at_its_name(), |word| word.at.clone())
    }

    /// The validation that refused a request.
    pub(crate) fn refuser_of(&self, judged: &Judged) -> Position {
        let blamed = judged.trace.as_ref().and_then(|(bound, trace)| {
            Some(self.unit.position(bound, &trace.why(bound, true).into_iter().next()?.location))
        });
        blamed.unwrap_or_else(|| self.unit.policy.at_its_name())
    }

    /// The expression behind the words of a refusal or of an error, for a request that was not traced.
    pub(crate) fn speaker_of(&self, message: &str) -> Position {
        let policy = &self.unit.policy;
        let places = [
            ("validations", "expression"),
            ("matchConditions", "expression"),
            ("mutations", "jsonPatch/expression"),
            ("mutations", "applyConfiguration/expression"),
        ];
        let all = places.into_iter().flat_map(|(list, field)| {
            (0..policy.object["spec"][list].list("").len()).map(move |at| (format!("/spec/{list}/{at}"), field))
        });
        let all = all.filter(|(item, field)| policy.node.pointer(&format!("{item}/{field}")).is_some()).collect_vec();
        let says_it = |(item, field): &&(String, &str)| {
            let (own, expression) =
                (policy.object.text(&format!("{item}/message")), policy.object.text(&format!("{item}/{field}")));
            own.trim() == message || message.contains(expression.trim())
        };
        let at = |(item, field): &(String, &str)| policy.at(&format!("{item}/{field}"));
        let alike = || {
            let twin =
                self.judged.iter().find(|judged| judged.trace.is_some() && judged.judgement.first.message == message);
            twin.filter(|judged| is_refused(judged)).map(|judged| self.refuser_of(judged))
        };
        all.iter()
            .find(says_it)
            .map(at)
            .or_else(alike)
            .or_else(|| all.first().map(at))
            .unwrap_or_else(|| policy.at_its_name())
    }
}
