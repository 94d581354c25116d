//! What is done with the misses: the cases that are offered, the baseline and the least score.

use fencecheck_events::{Event, Exit, Fault, MutantReport, MutantVerdict, Score, Search, Sink};
use fencecheck_explore::{Found, steps_for};
use fencecheck_manifest::to_yaml;
use fencecheck_runner::fault_of;
use fencecheck_scenario::Scenario;
use itertools::Itertools;

use crate::append::append_steps;
use crate::baseline;
use crate::mutant::Mutant;
use crate::settings::Settings;

/// Puts each case on its mutant's report, and into the scenario where that is asked for.
pub(crate) fn offer(
    settings: &Settings,
    scenario: &Scenario,
    offers: &[(usize, Option<Found>)],
    reports: &mut [MutantReport],
    sink: Sink<'_>,
) -> Option<Fault> {
    for (id, found) in offers {
        reports[*id].search =
            Some(found.as_ref().map_or(Search::NoCaseFound, |it| Search::Step(to_yaml(&steps_for([it]).into()))));
    }
    let cases = offers.iter().filter_map(|(_, found)| found.as_ref()).unique_by(|it| &it.catches).collect_vec();
    if !settings.writes_cases || cases.is_empty() {
        return None;
    }
    let name = &scenario.at.source.name;
    let written = append_steps(&scenario.inputs[0], name, &steps_for(cases.iter().copied()));
    let added =
        || sink(Event::Progress(format!("added {} case(s) to {name}; read them, and run `mutate` again", cases.len())));
    written.map(|()| added()).map_err(fault_of).err()
}

pub(crate) fn gate(settings: &Settings, mutants: &[Mutant], reports: &[MutantReport], sink: Sink<'_>) -> Vec<Fault> {
    let least = settings.min_score.unwrap_or_default().into();
    let too_low = Score::of(reports).into_iter().filter(|score| score.percent() < least);
    let mut faults = too_low
        .map(|it| {
            Fault::new(
                Exit::Against,
                format!("policy {} scores {}%, under --min-score {least}", it.policy, it.percent()),
            )
        })
        .collect_vec();
    if let Some(path) = &settings.new_baseline {
        let missed = mutants.iter().zip(reports).filter(|(_, report)| report.verdict == Some(MutantVerdict::Missed));
        let missed = missed.map(|(mutant, _)| mutant).collect_vec();
        match baseline::write(path, &missed) {
            Ok(()) => sink(Event::Progress(format!("wrote {} known miss(es) to {}", missed.len(), path.display()))),
            Err(cause) => faults.push(Fault::new(Exit::BadInput, cause)),
        }
    }
    faults
}
