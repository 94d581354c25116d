//! The Markdown report, for a pull request or a step summary. Every text that is not ours is set as code.

use std::fmt::Write;

use fencecheck_events::{Exit, MutantVerdict, Score};
use fencecheck_output::FileKind;
use itertools::Itertools;

use crate::Run;
use crate::details::{failure, probe_detail};
use crate::findings::{Grid, Tone, groups, totals};
use crate::layout::printable;
use crate::provenance::{evidence, made_by};
use crate::run::word;

/// GitHub takes a comment of 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 30;

/// The file that `--markdown` writes.
pub const MARKDOWN: FileKind = FileKind {
    name: "Markdown report of fencecheck",
    recognises: |text| HEADLINES.iter().any(|it| text.lines().next() == Some(&format!("## fencecheck {it}"))),
};
const HEADLINES: [&str; 5] =
    ["passed", "passed what it judged", "found something", "could not finish", "could not judge everything"];

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let text = printable(text).split_whitespace().join(" ");
    let (fence, space) = (fence(&text, 1), if text.contains('`') { " " } else { "" });
    if text.is_empty() { text } else { format!("{fence}{space}{text}{space}{fence}") }
}

fn block(text: &str, margin: &str) -> String {
    let fence = fence(text, 3);
    let lines = [format!("{fence}text")].into_iter().chain(text.lines().map(printable)).chain([fence]);
    if text.is_empty() { String::new() } else { lines.map(|line| format!("{margin}{line}\n")).collect() }
}

/// The report as Markdown.
pub fn markdown(run: &Run) -> String {
    let [passed, passed_in_part, found, unfinished, unjudged] = HEADLINES;
    let headline = match run.exit() {
        Exit::Held if run.has_unjudged() => passed_in_part,
        Exit::Held => passed,
        Exit::Against => found,
        Exit::CouldNotTest if run.survey.is_some() => unjudged,
        Exit::BadInput | Exit::CouldNotTest => unfinished,
    };
    let mut parts = vec![format!("## fencecheck {headline}\n"), format!("Made by {}.\n", made_by())];
    parts.extend(run.faults.iter().map(|it| block(&it.message, "")));
    let first = parts.len();
    if let Some(survey) = &run.survey {
        parts.push(totals(&survey.found).iter().map(|it| format!("- {}\n", code(it))).collect());
        for group in groups(&survey.found)
            .iter()
            .filter(|it| it.tone != Tone::Good || it.rows.iter().any(|row| !row.detail.is_empty()))
        {
            let mut part = format!("**{}** {}\n\n", group.word, code(&group.reason));
            part.extend(
                group
                    .rows
                    .iter()
                    .take(MOST_ROWS)
                    .map(|row| format!("- {}\n{}", code(&row.located()), block(&row.detail, "  "))),
            );
            part.extend(
                (group.rows.len() > MOST_ROWS).then(|| format!("- and {} more\n", group.rows.len() - MOST_ROWS)),
            );
            parts.push(part);
        }
        parts.extend(Grid::of(&survey.found).map(|grid| block(&grid.text(), "")));
        parts.extend(evidence(survey).iter().map(|line| format!("- {}\n", code(line))));
    }
    // A report that is cut short still has the first, which says what was not run.
    let mut notes = run.notes().map(|note| format!("Note: {}\n", code(note)));
    parts.splice(first..first, notes.next());
    parts.extend(notes);
    for scenario in run.scenarios().sorted_by_key(|it| it.exit() == Exit::Held) {
        let control = if scenario.negative_control { ", negative control" } else { "" };
        let mut part = format!("- **{}** {}{control}\n", word(scenario.verdict), code(&scenario.name));
        for step in &scenario.steps {
            let failures = step
                .actions
                .iter()
                .filter(|it| !it.held)
                .map(failure)
                .chain(step.error.iter().map(|it| it.message.clone()));
            for detail in failures {
                write!(part, "  - step {}: {}\n{}", step.number, code(&step.name), block(&detail, "    ")).ok();
            }
        }
        parts.push(part + &scenario.error.as_ref().map(|it| block(&it.message, "  ")).unwrap_or_default());
    }
    let policies = run.scenarios().flat_map(|it| &it.policies).unique_by(|it| (&it.name, &it.sha256));
    let hashes: String =
        policies.map(|it| format!("- {}\n", code(&format!("policy {} (sha256 {})", it.name, it.sha256)))).collect();
    parts
        .extend(run.coverage().iter().map(|it| format!("- **{}%** coverage of {}\n", it.percent, code(&it.summary()))));
    let mutants = run.mutants.as_deref().unwrap_or_default();
    parts.extend(
        Score::of(mutants)
            .iter()
            .map(|it| format!("- **{}%** of the viable mutants of {} were caught\n", it.percent(), code(&it.policy))),
    );
    for it in mutants.iter().filter(|it| it.verdict == Some(MutantVerdict::Missed)) {
        parts.push(format!(
            "- **missed** {}\n",
            code(&format!("{}:{} {}", it.place.file, it.place.line, it.description))
        ));
    }
    for it in run.probes.iter().flatten().filter(|it| it.verdict.is_against()) {
        parts.push(format!("- **{}** {}\n{}", word(it.verdict), code(&it.description), block(&probe_detail(it), "  ")));
    }
    parts.extend((!hashes.is_empty()).then(|| format!("Policies:\n\n{hashes}")));
    let mut bytes = 0;
    let fitting = parts.iter().take_while(|part| {
        bytes += part.len();
        bytes < MOST_BYTES
    });
    let text = fitting.collect_vec().into_iter().join("\n");
    if bytes < MOST_BYTES {
        text
    } else {
        text + "\nThe rest is too long to show here. The HTML and JSON reports have it.\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_leave_its_code_span_or_its_block() {
        assert_eq!(code("a `` b\n# <img> @all"), "``` a `` b # <img> @all ```");
        assert_eq!(block("x\n```\n# y", "  "), "  ````text\n  x\n  ```\n  # y\n  ````\n");
    }
}
