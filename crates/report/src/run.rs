//! Everything that a run's events add up to. Serialized, it is the JSON report.

use std::collections::BTreeMap;

use fencecheck_events::{
    CoverageReport, Event, Exit, Fault, Listing, MutantReport, MutantVerdict, ProbeReport, ScenarioReport, Score,
    Survey, coverage_in,
};
use itertools::Itertools;
use serde_json::{Value, json};

/// A whole run.
#[derive(Debug, Default)]
pub struct Run {
    scenarios: BTreeMap<usize, ScenarioReport>,
    pub(crate) mutants: Option<Vec<MutantReport>>,
    pub(crate) allows_misses: bool,
    pub(crate) listings: Vec<Listing>,
    pub(crate) probes: Option<Vec<ProbeReport>>,
    pub(crate) survey: Option<Survey>,
    pub(crate) faults: Vec<Fault>,
}

impl Run {
    /// Those of its survey and of its scenarios, each once.
    pub(crate) fn notes(&self) -> impl Iterator<Item = &String> {
        let of_a_survey = self.survey.iter().flat_map(|survey| &survey.remarks.notes);
        of_a_survey.chain(self.scenarios().flat_map(|scenario| &scenario.notes)).unique()
    }

    /// Takes in an event.
    pub fn record(&mut self, event: Event) {
        match event {
            Event::Finished { job, scenario } => drop(self.scenarios.insert(job, *scenario)),
            Event::Mutated { mutants, listings, allows_misses } => {
                self.allows_misses = allows_misses;
                self.mutants.get_or_insert_default().extend(mutants);
                self.listings = listings;
            }
            Event::Probed(probes) => self.probes.get_or_insert_default().extend(probes),
            Event::Surveyed(survey) => self.survey = Some(*survey),
            Event::Fault(fault) => self.faults.push(fault),
            Event::Progress(_) | Event::Started { .. } | Event::Step { .. } => {}
        }
    }

    /// The scenarios that have ended, in the order in which they were chosen.
    pub fn scenarios(&self) -> impl Iterator<Item = &ScenarioReport> {
        self.scenarios.values()
    }

    pub(crate) fn coverage(&self) -> Vec<CoverageReport> {
        coverage_in(self.scenarios())
    }

    /// How the run ends.
    pub fn exit(&self) -> Exit {
        let missed: bool = self.mutants.iter().flatten().any(|it| it.verdict == Some(MutantVerdict::Missed));
        let through: bool = self.probes.iter().flatten().any(|it| it.verdict.is_against());
        let exits = self.scenarios().map(ScenarioReport::exit).chain(self.faults.iter().map(|fault| fault.kind));
        let exits = exits.chain(self.survey.iter().map(|it| it.found.exit()));
        exits.chain((missed && !self.allows_misses || through).then_some(Exit::Against)).max().unwrap_or_default()
    }

    /// Whether something that mattered was not judged, with or without `--allow-untested`.
    pub(crate) fn has_unjudged(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| !survey.remarks.unjudged.is_empty())
    }

    /// The JSON report.
    pub fn json(&self) -> Value {
        let mut document: Value = json!({
            "version": 1,
            "exitCode": self.exit().code(),
            "scenarios": self.scenarios().collect::<Vec<&ScenarioReport>>(),
            "errors": self.faults,
        });
        if let Some(mutants) = &self.mutants {
            document["mutants"] = json!(mutants);
            document["scores"] = json!(Score::of(mutants));
        }
        if let Some(coverage) = Some(self.coverage()).filter(|all| !all.is_empty()) {
            document["coverage"] = json!(coverage);
        }
        if let Some(probes) = &self.probes {
            document["probes"] = json!(probes);
        }
        for (key, value) in json!(self.survey).as_object_mut().into_iter().flatten() {
            document[key] = value.take();
        }
        document
    }
}

/// The word that JSON uses for a verdict.
pub(crate) fn word(verdict: impl serde::Serialize) -> String {
    json!(verdict).as_str().unwrap_or("listed").into()
}
