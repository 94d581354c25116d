//! Sorts the errors that the search met, for the checks that report them.

use anyhow::Result;
use fencecheck_api::Method;
use fencecheck_case::{Judgement, Ruling};
use fencecheck_events::ProbeVerdict;
use fencecheck_explore::Judged;
use fencecheck_kinds::Operation;
use fencecheck_manifest::Position;
use fencecheck_policy::Input;
use itertools::Itertools;

use crate::finding::{Finding, Harm, capitalized};
use crate::review::Review;
use crate::trial::{Trial, Wanted};

const LONGEST_CAUSE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    AbsentField,
    /// `object` on a delete, or `oldObject` on a create.
    NullObject,
    NoReplicas,
    NoParams,
    Cost,
    InvalidResult,
    Value,
}

/// The server's own words for it, without the expression that it quotes.
pub(crate) fn words_of(judgement: &Judgement) -> String {
    let words = judgement.first.message.rsplit("resulted in error: ").next().unwrap_or_default();
    format!("{:.LONGEST_CAUSE$}", words.split_whitespace().join(" "))
}

fn missing_key(judgement: &Judgement) -> Option<&str> {
    judgement.first.message.rsplit_once("no such key: ")?.1.split_whitespace().next()
}

/// What tells one error from another: the missing key, or the start of the server's words.
fn about(judgement: &Judgement) -> String {
    missing_key(judgement).map_or_else(|| words_of(judgement).split(':').take(1).collect(), String::from)
}

pub(crate) fn is_over_the_cost_limit(judgement: &Judgement) -> bool {
    judgement.verdict == Ruling::Errored
        && ["cost limit exceeded", "cost budget"].iter().any(|it| words_of(judgement).contains(it))
}

fn inputs_of(judged: &Judged) -> Vec<Input> {
    judged.trace.iter().filter_map(|(bound, trace)| trace.failure(bound)).flat_map(|failure| failure.inputs).collect()
}

fn reads_params(judged: &Judged) -> bool {
    inputs_of(judged).iter().any(|input| matches!(input, Input::Params(_)))
}

fn cause_of(judged: &Judged) -> Cause {
    let (Judged { case, judgement, trace }, key) = (judged, missing_key(&judged.judgement));
    let (null, other) = match case.target.operation {
        Operation::Delete => (Some(Input::Object), case.stored.as_ref()),
        Operation::Create => (Some(Input::OldObject), case.request.body.as_ref()),
        _ => (None, None),
    };
    let reads_null = null.is_some_and(|null| inputs_of(judged).contains(&null));
    let has_no_reference = trace.as_ref().is_some_and(|(bound, _)| !bound.binding["spec"]["paramRef"].is_object());
    match key {
        _ if judgement.is_made_invalid => Cause::InvalidResult,
        _ if is_over_the_cost_limit(judgement) => Cause::Cost,
        _ if judgement.first.message.starts_with("failed to configure") || has_no_reference && reads_params(judged) => {
            Cause::NoParams
        }
        Some(key) if reads_null && (inputs_of(judged).len() == 1 || other.is_some_and(|it| it.get(key).is_some())) => {
            Cause::NullObject
        }
        Some("replicas" | "spec") if case.target.subresource == "scale" => Cause::NoReplicas,
        Some(_) => Cause::AbsentField,
        None if ["missing path", "missing key", "missing value"].iter().any(|it| words_of(judgement).contains(it)) => {
            Cause::AbsentField
        }
        None => Cause::Value,
    }
}

/// `what` is the request, in words.
pub(crate) fn error(place: Position, what: &str, trial: Trial, judgement: &Judgement) -> Finding {
    let fate = if judgement.is_let_by { "is let by, unjudged" } else { "is stopped" };
    let message = format!(
        "{} makes the policy err, and {fate}: {}",
        capitalized(what),
        words_of(judgement).trim_end_matches('.')
    );
    let harm = if judgement.is_let_by { Harm::LetsThrough } else { Harm::OfItsKind };
    let wanted = Wanted::Judged { was_let_by: judgement.is_let_by };
    Finding { harm, ..Finding::at(place, message + ".").shown_by(trial.should_be(wanted)) }
}

impl Review<'_, '_> {
    /// Whether the error could be a fault in something that was made up, and not in the policy.
    fn may_be_our_own(&self, judged: &Judged, cause: Cause) -> bool {
        let is_about_the_object = matches!(cause, Cause::AbsentField | Cause::Value | Cause::InvalidResult);
        let is_unchanged = judged.case.params.iter().all(|params| {
            self.needs.params.iter().any(|first| first["data"] == params["data"] && first["spec"] == params["spec"])
        });
        let may_be_the_params =
            !self.needs.params.is_empty() && (!is_unchanged || cause != Cause::AbsentField && reads_params(judged));
        is_about_the_object && (self.is_made_up(&judged.case.target.kind) || may_be_the_params)
    }

    /// The errors with one cause that are the policy's own.
    pub(crate) fn errors(&mut self, cause: Cause) -> Vec<Judged> {
        let all = self
            .judged
            .iter()
            .filter(|judged| judged.judgement.verdict == Ruling::Errored && cause_of(judged) == cause);
        let (doubtful, own): (Vec<_>, Vec<_>) = all.cloned().partition(|judged| self.may_be_our_own(judged, cause));
        if let Some(Judged { case, .. }) = doubtful.first() {
            let kind = &case.target.kind;
            let lack =
                if self.is_made_up(kind) { format!("the CRD of {}", kind.full_name()) } else { "its params".into() };
            self.leave_unjudged(format!(
                "{} makes it err; review a folder that has {lack} too, to learn whether that is its fault",
                case.words()
            ));
        }
        own
    }

    pub(crate) fn error_in(&self, judged: &Judged) -> Finding {
        let Judged { case, judgement, trace } = judged;
        let traced =
            trace.as_ref().and_then(|(bound, trace)| Some(self.unit.position(bound, &trace.failure(bound)?.location)));
        let place = traced.unwrap_or_else(|| self.speaker_of(&judgement.first.message));
        error(place, &case.words(), case.into(), judgement).about(&about(judgement))
    }

    /// A finding for each.
    pub(crate) fn errors_as_findings(&mut self, cause: Cause) -> Vec<Finding> {
        self.errors(cause).iter().map(|judged| self.error_in(judged)).collect()
    }

    /// The same, with what only a probe's route came upon. An error on a delete is met without a probe.
    pub(crate) async fn errors_on_any_route(&mut self, cause: Cause) -> Result<Vec<Finding>> {
        let mut findings = self.errors_as_findings(cause);
        for refusal in self.probes().await?.iter() {
            let errored = refusal.probed.tried.iter().filter(|tried| tried.verdict == ProbeVerdict::Errored);
            for attempt in
                errored.map(|tried| &tried.attempt).filter(|attempt| attempt.request.method != Method::Delete)
            {
                let trial = refusal.trial_of(attempt);
                let judged =
                    Judged { judgement: self.ask(&trial).await?.judgement, trace: None, ..refusal.judged.clone() };
                let is_new = self.judged.iter().all(|known| about(&known.judgement) != about(&judged.judgement));
                if judged.judgement.verdict == Ruling::Errored
                    && cause_of(&judged) == cause
                    && is_new
                    && !self.may_be_our_own(&judged, cause)
                {
                    let what = format!("a caller who {} {}", attempt.how, refusal.probed.object);
                    let place = self.speaker_of(&judged.judgement.first.message);
                    findings.push(error(place, &what, trial, &judged.judgement).about(&about(&judged.judgement)));
                }
            }
        }
        Ok(findings)
    }
}
