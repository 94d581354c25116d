//! What an answer amounts to when nothing is claimed of it.

use itertools::Itertools;
use serde::Serialize;

use crate::answer::{Answer, Caveat, Layer, Outcome, Refusal};
use crate::enforcer::Enforcer;

/// What the enforcers made of a request. A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    /// It went through untouched.
    Allowed,
    /// It went through, changed.
    Mutated,
    /// It went through, and an Audit binding recorded it.
    Audited,
    /// It went through with a warning.
    Warned,
    /// No enforcer got to judge it.
    #[default]
    Untested,
    /// An enforcer failed on it.
    Errored,
    /// An enforcer said no.
    Refused,
}

impl Ruling {
    /// Whether the write would be stored.
    pub fn goes_through(self) -> bool {
        self < Self::Untested
    }

    /// Whether an enforcer said no, or failed.
    pub fn is_against(self) -> bool {
        self > Self::Untested
    }
}

/// What one enforcer said.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Objection {
    /// The name of the policy or the webhook. Empty when none spoke.
    pub policy: String,
    /// Its words, or why the request is untested.
    pub message: String,
    /// Which it is.
    #[serde(skip)]
    pub enforcer: Option<Enforcer>,
}

impl Objection {
    fn new(enforcer: Option<&Enforcer>, message: &str) -> Self {
        Self {
            policy: enforcer.map_or("", Enforcer::name).into(),
            message: message.into(),
            enforcer: enforcer.cloned(),
        }
    }
}

/// A warning or an audit record that a graver ruling outranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outranked {
    /// What the ruling would otherwise be.
    pub verdict: Ruling,
    /// Who objected.
    #[serde(flatten)]
    pub objection: Objection,
}

/// A ruling, with who gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Judgement {
    /// The ruling.
    pub verdict: Ruling,
    /// The first, by name, of those who gave it.
    #[serde(flatten)]
    pub first: Objection,
    /// The rest of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Objection>,
    /// The Warn and Audit bindings that objected too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outranked: Vec<Outranked>,
    /// Whether the request went through although an enforcer failed on it.
    #[serde(rename = "letBy", skip_serializing_if = "std::ops::Not::not")]
    pub is_let_by: bool,
    /// Whether the authorizer stopped the request.
    #[serde(skip)]
    pub is_unauthorized: bool,
    /// Whether the error is that a mutating policy left no valid object.
    #[serde(skip)]
    pub is_made_invalid: bool,
}

impl Judgement {
    /// Whether it is untested because a stand-in matched the request.
    pub fn is_untranslated(&self) -> bool {
        self.verdict == Ruling::Untested && self.first.enforcer.is_some()
    }

    /// No enforcer judged the request, for this reason.
    pub fn untested(why: &str) -> Self {
        Self { first: Objection::new(None, why), ..Self::default() }
    }

    /// The same answer always gives the same judgement, whichever of several objectors the server named.
    ///
    /// ```
    /// use fencecheck_case::{Answer, Judgement, Ruling};
    ///
    /// assert_eq!(Judgement::of(&Answer::default()).verdict, Ruling::Allowed);
    /// ```
    pub fn of(answer: &Answer) -> Self {
        // Storage is the first to notice that a name is taken, and it comes after admission.
        let is_taken = answer.outcome.layer() == Some(&Layer::Conflict) && answer.body["reason"] == "AlreadyExists";
        let mut said: Vec<(Ruling, Objection)> = Vec::new();
        let mut add = |verdict: Ruling, statement: &Refusal| {
            let verdict = if statement.layer.is_fault() { Ruling::Errored } else { verdict };
            said.push((verdict, Objection::new(statement.layer.enforcer(), &statement.message)));
        };
        // An error under Warn or Audit is not what stopped a request.
        let counts = |it: &&Refusal| !it.layer.is_fault() || answer.outcome == Outcome::Allowed || is_taken;
        answer.policy_warnings().chain(answer.dropped_warnings()).filter(counts).for_each(|it| add(Ruling::Warned, it));
        answer.audits.iter().filter(counts).for_each(|it| add(Ruling::Audited, it));
        match &answer.outcome {
            Outcome::Refused(named) if named.layer.enforcer().is_some() => {
                let alone =
                    answer.objections.iter().sorted_by_key(|it| &it.binding).unique_by(|it| it.layer.enforcer());
                alone.chain([named]).for_each(|it| add(Ruling::Refused, it));
            }
            outcome if *outcome != Outcome::Allowed && !is_taken => {
                let is_unauthorized = outcome.layer() == Some(&Layer::Rbac);
                return Self { is_unauthorized, ..Self::untested(&format!("{outcome}: {}", answer.text)) };
            }
            _ => {
                said.extend(answer.mutators.iter().map(|it| (Ruling::Mutated, Objection::new(Some(it), ""))));
                said.extend(answer.caveats.iter().filter_map(|caveat| match caveat {
                    Caveat::FailedOpen { enforcer, .. } => {
                        Some((Ruling::Errored, Objection::new(Some(enforcer), &caveat.to_string())))
                    }
                    _ => None,
                }));
            }
        }
        for caveat in &answer.caveats {
            if let Caveat::Untranslated { stand_in, gap } = caveat {
                // Every other enforcer may have judged an object that it would have changed.
                said.retain(|(verdict, _)| !gap.mutates || !verdict.is_against());
                said.push((Ruling::Untested, Objection::new(Some(stand_in), &gap.to_string())));
            }
        }
        let mut judgement = Self::of_all(said);
        judgement.is_let_by = judgement.verdict == Ruling::Errored && (is_taken || answer.outcome == Outcome::Allowed);
        judgement.is_made_invalid = matches!(answer.outcome.layer(), Some(Layer::MadeInvalid(_)));
        judgement
    }

    /// Each enforcer counts once, with the gravest thing that it said.
    fn of_all(mut said: Vec<(Ruling, Objection)>) -> Self {
        said.sort_by(|(one, a), (other, b)| other.cmp(one).then(a.policy.cmp(&b.policy)));
        let verdict = said.first().map_or(Ruling::Allowed, |(verdict, _)| *verdict);
        let (gravest, lesser): (Vec<_>, Vec<_>) =
            said.into_iter().unique_by(|(_, it)| it.enforcer.clone()).partition(|(it, _)| *it == verdict);
        let objecting = lesser.into_iter().filter(|(it, _)| matches!(it, Ruling::Audited | Ruling::Warned));
        let outranked = objecting.map(|(verdict, objection)| Outranked { verdict, objection }).collect();
        let mut gravest = gravest.into_iter().map(|(_, objection)| objection);
        Self {
            verdict,
            first: gravest.next().unwrap_or_default(),
            others: gravest.collect(),
            outranked,
            ..Self::default()
        }
    }

    /// Adds the judgement on another request that the same object brings about. The graver one decides.
    pub fn absorb(&mut self, mut other: Self) {
        if other.verdict > self.verdict {
            std::mem::swap(self, &mut other);
        }
        let is_an_objection = matches!(other.verdict, Ruling::Audited | Ruling::Warned);
        let theirs = other.objections().filter(|_| is_an_objection).cloned();
        let theirs = theirs.map(|objection| Outranked { verdict: other.verdict, objection }).collect_vec();
        for one in theirs.into_iter().chain(other.outranked) {
            let named = self.objections().chain(self.outranked.iter().map(|it| &it.objection));
            if !named.map(|it| &it.enforcer).contains(&one.objection.enforcer) {
                self.outranked.push(one);
            }
        }
    }

    /// Whether the write would be stored.
    pub fn goes_through(&self) -> bool {
        self.verdict.goes_through() || self.is_let_by
    }

    /// The same, where the question is who may write, so that RBAC's no is an answer.
    pub fn counting_rbac(mut self) -> Self {
        if self.is_unauthorized {
            (self.verdict, self.first.policy) = (Ruling::Refused, "rbac".into());
        }
        self
    }

    /// Each of those who gave the ruling.
    pub fn objections(&self) -> impl Iterator<Item = &Objection> {
        [&self.first].into_iter().chain(&self.others)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::answer::{Failure, Warning};

    fn no(name: &str) -> Refusal {
        Refusal { binding: name.into(), ..Refusal::by(Layer::Denied(Enforcer::Policy(name.into())), "no") }
    }

    fn error(name: &str) -> Refusal {
        Refusal::by(Layer::Errored(Enforcer::Policy(name.into())), "no such key")
    }

    fn stopped(refusal: Refusal) -> Answer {
        Answer { outcome: Outcome::Refused(refusal), ..Answer::default() }
    }

    #[test]
    fn only_an_enforcer_refuses_and_what_never_reached_one_is_untested() {
        let conflict = |reason| Answer { body: json!({"reason": reason}), ..stopped(Refusal::by(Layer::Conflict, "")) };
        let warning = |policy| Answer { warnings: vec![Warning { text: "w".into(), policy }], ..Answer::default() };
        let open = Caveat::FailedOpen { enforcer: Enforcer::Webhook("hook".into()), cause: String::new() };
        for (answer, verdict, policy) in [
            (stopped(no("b")), Ruling::Refused, "b"),
            (Answer { objections: vec![no("b"), no("a")], ..stopped(no("b")) }, Ruling::Refused, "a"),
            (Answer { objections: vec![error("a"), no("b")], ..stopped(error("a")) }, Ruling::Refused, "b"),
            (stopped(error("a")), Ruling::Errored, "a"),
            (stopped(Refusal::by(Layer::Rbac, "")), Ruling::Untested, ""),
            (stopped(Refusal::by(Layer::Schema, "")), Ruling::Untested, ""),
            (stopped(Refusal::by(Layer::PodSecurity, "")), Ruling::Untested, ""),
            (Answer { outcome: Outcome::Failed(Failure::Status(413)), ..Answer::default() }, Ruling::Untested, ""),
            (conflict("AlreadyExists"), Ruling::Allowed, ""),
            (conflict("Conflict"), Ruling::Untested, ""),
            (warning(None), Ruling::Allowed, ""),
            (warning(Some(no("a"))), Ruling::Warned, "a"),
            (warning(Some(error("a"))), Ruling::Errored, "a"),
            (Answer { audits: vec![no("a")], ..Answer::default() }, Ruling::Audited, "a"),
            (Answer { mutators: vec![Enforcer::Policy("m".into())], ..Answer::default() }, Ruling::Mutated, "m"),
            (Answer { caveats: vec![open], ..Answer::default() }, Ruling::Errored, "hook"),
        ] {
            let judgement = Judgement::of(&answer);
            assert_eq!((judgement.verdict, judgement.first.policy.as_str()), (verdict, policy), "{answer:?}");
        }
    }
}
