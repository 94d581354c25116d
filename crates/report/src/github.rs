//! Annotations for GitHub Actions, which put each failure on its line in a pull request.

use fencecheck_events::{MutantVerdict, Place, ProbeVerdict};

use crate::Run;
use crate::details::{failure, mutant_detail, probe_detail};
use crate::findings::{Row, Tone, groups};

fn escape(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn annotation(path: &dyn Fn(&str) -> String, place: Option<&Place>, title: &str, message: &str) -> String {
    let property = |text: &str| escape(text).replace(':', "%3A").replace(',', "%2C");
    let at: String =
        place.map(|place| format!("file={},line={},", property(&path(&place.file)), place.line)).unwrap_or_default();
    format!("::error {at}title={}::{}\n", property(title), escape(message))
}

/// One workflow command for each thing that went wrong.
pub fn annotations(run: &Run) -> String {
    annotations_within(run, &str::to_owned)
}

/// The same, where `path` gives each file's path in the repository.
pub fn annotations_within(run: &Run, path: &dyn Fn(&str) -> String) -> String {
    let annotation = |place: Option<&Place>, title: &str, message: &str| annotation(path, place, title, message);
    let mut text: String = String::new();
    for scenario in run.scenarios() {
        for step in &scenario.steps {
            let title: String = format!("{}: {}", scenario.name, step.name);
            text.extend(
                step.actions.iter().filter(|it| !it.held).map(|it| annotation(Some(&it.place), &title, &failure(it))),
            );
            text.extend(
                step.error.iter().map(|it| annotation(it.place.as_ref().or(Some(&step.place)), &title, &it.message)),
            );
        }
        text.extend(scenario.error.iter().map(|it| annotation(it.place.as_ref(), &scenario.name, &it.message)));
    }
    let missed = run.mutants.iter().flatten().filter(|it| it.verdict == Some(MutantVerdict::Missed));
    text.extend(
        missed.map(|it| annotation(Some(&it.place), &format!("Untested: {}", it.description), &mutant_detail(it))),
    );
    for probe in run.probes.iter().flatten().filter(|it| it.verdict.is_against()) {
        let what = if probe.verdict == ProbeVerdict::Through { "Gets through" } else { "Makes the policy err" };
        text += &annotation(Some(&probe.place), &format!("{what}: {}", probe.description), &probe_detail(probe));
    }
    for group in run.survey.iter().flat_map(|it| groups(&it.found)).filter(|it| it.tone == Tone::Bad) {
        let message = |row: &Row| format!("{}\n{}", group.reason, row.detail).trim().to_owned();
        text.extend(
            group
                .rows
                .iter()
                .map(|row| annotation(row.place, &format!("{}: {}", group.word, row.subject), &message(row))),
        );
    }
    text.extend(run.faults.iter().map(|it| annotation(it.place.as_ref(), "fencecheck", &it.message)));
    text
}
