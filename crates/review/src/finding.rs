//! What a check finds, and its report.

use fencecheck_events::{FindingKind, FindingReport, Place};
use fencecheck_manifest::Position;
use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::check::Check;
use crate::repair::Repair;
use crate::trial::Proof;
use crate::unit::Unit;

/// How bad a finding is, beside its kind. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Harm {
    EnforcesNothing,
    LetsThrough,
    OfItsKind,
}

pub(crate) struct Finding {
    /// What tells it from the check's other findings, such as a field's name. Those with the same are one.
    pub about: String,
    /// There is at least one.
    pub places: Vec<Position>,
    /// What a baseline knows it by: the text of each line at fault, and each route.
    pub causes: Vec<String>,
    pub message: String,
    pub harm: Harm,
    pub proof: Option<Proof>,
    /// In place of the check's own sentence.
    pub fix: Option<String>,
    /// It has yet to be confirmed.
    pub repair: Option<Repair>,
}

pub(crate) fn text_at(place: &Position) -> String {
    // A part of a translation stands at a line, and covers none of it.
    let rest_of_the_line = || place.source.text[place.range.start..].lines().next().unwrap_or_default();
    let text = if place.range.is_empty() { rest_of_the_line() } else { &place.source.text[place.range.clone()] };
    text.split_whitespace().join(" ")
}

impl Finding {
    pub(crate) fn at(place: Position, message: impl Into<String>) -> Self {
        let (about, proof, fix, repair) = Default::default();
        Self {
            about,
            causes: vec![text_at(&place)],
            places: vec![place],
            message: message.into(),
            harm: Harm::OfItsKind,
            proof,
            fix,
            repair,
        }
    }

    pub(crate) fn about(self, about: &str) -> Self {
        Self { about: about.into(), ..self }
    }

    pub(crate) fn shown_by(self, proof: Proof) -> Self {
        Self { proof: Some(proof), ..self }
    }

    pub(crate) fn rank(&self, check: &Check) -> (Harm, FindingKind) {
        (if check.kind == FindingKind::Hole { Harm::LetsThrough } else { self.harm }, check.kind)
    }

    pub(crate) fn report(&self, check: &Check, unit: &Unit, diff: Option<String>) -> FindingReport {
        let hash = |cause: &String| hex::encode(&Sha256::digest(json!([check.name, cause]).to_string())[..4]);
        let mut lines = self.places.iter().map(Place::from).unique_by(|place| (place.file.clone(), place.line));
        FindingReport {
            kind: check.kind,
            check: check.name,
            reason: check.reason,
            policy: unit.name().into(),
            place: lines.next().unwrap_or_default(),
            also_at: lines.sorted_by_key(|place| place.line).collect(),
            id: self.causes.iter().map(hash).sorted().dedup().join("-"),
            message: self.message.split_whitespace().join(" "),
            fix: self.fix.clone().unwrap_or_else(|| check.fix.into()),
            diff,
            proof: self.proof.as_ref().map(|proof| proof.report(check.name, unit)),
            accepted: None,
        }
    }
}

/// One cause is one finding. The first that shows it speaks for the others, and gains their lines.
pub(crate) fn one_for_each_cause(all: Vec<Finding>) -> Vec<Finding> {
    let mut causes: Vec<Finding> = Vec::new();
    for mut finding in all {
        finding.causes.iter_mut().for_each(|cause| *cause = format!("{} {cause}", finding.about));
        let is_the_same =
            |known: &&mut Finding| known.about == finding.about || known.places.contains(&finding.places[0]);
        match causes.iter_mut().find(is_the_same) {
            Some(known) => {
                known.places.extend(finding.places);
                known.causes.extend(finding.causes);
            }
            None => causes.push(finding),
        }
    }
    causes
}

/// A sentence's first letter.
pub(crate) fn capitalized(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}
