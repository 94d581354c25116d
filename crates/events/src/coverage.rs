//! Which parts of a policy a run has seen to decide an answer. The serialized forms are part of the JSON report.

use itertools::Itertools;
use serde::Serialize;

use crate::findings::Listing;
use crate::place::Place;

/// The coverage of one validating policy.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CoverageReport {
    /// Its name.
    pub policy: String,
    /// The SHA-256 of its spec.
    pub sha256: String,
    /// The share of its validations and conditions that lack nothing, rounded down.
    pub percent: usize,
    /// Each validation.
    pub validations: Vec<ValidationReport>,
    /// Each condition.
    pub conditions: Vec<ConditionReport>,
    /// The source of the policy and its bindings.
    #[serde(skip)]
    pub listings: Vec<Listing>,
}

/// One validation.
#[derive(Clone, Debug, Serialize)]
pub struct ValidationReport {
    /// Such as `validations[0]`.
    pub part: String,
    /// Whether it was the first to fail for some request.
    #[serde(rename = "decided")]
    pub has_decided: bool,
    /// Where it is written.
    #[serde(flatten)]
    pub place: Option<Place>,
}

/// One leaf of a policy's logic.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConditionReport {
    /// The first part that depends on it.
    pub part: String,
    /// As it is written.
    pub text: String,
    /// The values with which it has not been seen to decide.
    pub unseen: Vec<bool>,
    /// Why no request could show more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<&'static str>,
    /// Where it is written.
    #[serde(flatten)]
    pub place: Option<Place>,
    /// The same in each run of one policy.
    #[serde(skip)]
    pub id: u64,
}

impl ConditionReport {
    /// Whether a test still owes it a request.
    pub fn is_open(&self) -> bool {
        !self.unseen.is_empty() && self.set_aside.is_none()
    }

    /// Such as `` `has(a.b)` as false ``.
    pub fn owed(&self) -> String {
        format!("`{}` as {}", self.text, self.unseen.iter().join(" or as "))
    }
}

impl CoverageReport {
    /// One for each form of each policy, with all that any of the runs has seen.
    pub fn pooled<'a>(runs: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for run in runs {
            match all.iter_mut().find(|known| (&known.policy, &known.sha256) == (&run.policy, &run.sha256)) {
                Some(known) => known.absorb(run),
                None => all.push(run.clone()),
            }
        }
        for report in &mut all {
            let (seen, total) = [report.validations_seen(), report.conditions_seen()]
                .into_iter()
                .fold((0, 0), |sum, (seen, all)| (sum.0 + seen, sum.1 + all));
            report.percent = (100 * seen).checked_div(total).unwrap_or_default();
        }
        all
    }

    fn absorb(&mut self, other: &Self) {
        self.validations
            .iter_mut()
            .zip(&other.validations)
            .for_each(|(own, theirs)| own.has_decided |= theirs.has_decided);
        for theirs in &other.conditions {
            match self.conditions.iter_mut().find(|own| own.id == theirs.id) {
                Some(own) => own.unseen.retain(|value| theirs.unseen.contains(value)),
                None => self.conditions.push(theirs.clone()),
            }
        }
        self.conditions
            .iter_mut()
            .filter(|condition| condition.unseen.is_empty())
            .for_each(|condition| condition.set_aside = None);
        self.listings = self
            .listings
            .iter()
            .chain(&other.listings)
            .unique_by(|listing| (&listing.file, listing.first_line))
            .cloned()
            .collect();
    }

    /// How many validations have decided, and how many there are.
    pub fn validations_seen(&self) -> (usize, usize) {
        (self.validations.iter().filter(|validation| validation.has_decided).count(), self.validations.len())
    }

    /// The same of the conditions that are not set aside.
    pub fn conditions_seen(&self) -> (usize, usize) {
        let counting = self.conditions.iter().filter(|condition| condition.set_aside.is_none());
        (counting.clone().filter(|condition| condition.unseen.is_empty()).count(), counting.count())
    }

    /// Such as `policy tidy: 1 of 2 validations and 3 of 5 conditions decided; validations[1] never did`.
    pub fn summary(&self) -> String {
        let ((refusing, validations), (deciding, conditions)) = (self.validations_seen(), self.conditions_seen());
        let silent = self
            .validations
            .iter()
            .filter(|validation| !validation.has_decided)
            .map(|validation| &validation.part)
            .join(", ");
        let silent = if silent.is_empty() { silent } else { format!("; {silent} never did") };
        format!(
            "policy {}: {refusing} of {validations} validations and {deciding} of {conditions} conditions decided{silent}",
            self.policy
        )
    }
}
