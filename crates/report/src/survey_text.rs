//! The text report of `impact`, `diff`, `matrix`, `import` and `review`.

use fencecheck_events::{ClusterInfo, EnforcerReport, Remarks, Ruling, Survey, Surveyed};

use crate::explanation::explanation;
use crate::findings::{Grid, Group, Tone, groups, totals};
use crate::layout::{BAD, GOOD, INDENT, UNSURE, indent, line, printable, wrapped};
use crate::provenance::{SHORT_HASH, coverage, made_by, not_judged, title};
use crate::review::finding_text;

const MOST_ROWS: usize = 20;
const MOST_UNJUDGED: usize = 8;
const MOST_WARNINGS: usize = 3;

pub(crate) fn survey_text(survey: &Survey, verbose: bool) -> String {
    let ClusterInfo { kind, version } = &survey.cluster;
    let cluster = if kind.is_empty() { String::new() } else { format!("cluster: {kind}, Kubernetes {version}\n") };
    let mut text = format!("{cluster}{}\n\n", made_by());
    text.extend(Grid::of(&survey.found).map(|grid| grid.text() + "\n"));
    if let Surveyed::Matrix { matrix, .. } = &survey.found {
        for cell in matrix.iter().filter(|it| it.verdict == Ruling::Untested || verbose && !it.message.is_empty()) {
            text += &wrapped("", &format!("{}, {} of {}: {}", cell.actor, cell.verb, cell.subject(), cell.message));
        }
    }
    match &survey.found {
        Surveyed::Impact { impact } if impact.iter().any(|row| row.trace.is_some()) => {
            text.extend(impact.iter().map(|row| explanation(row, row.trace.as_deref().unwrap_or_default())));
        }
        Surveyed::Review { findings, accepted, .. } => {
            text.extend(findings.iter().chain(accepted.iter().filter(|_| verbose)).map(finding_text));
        }
        found => {
            text.extend(groups(found).iter().filter(|it| verbose || it.tone != Tone::Good).map(|it| group(it, verbose)))
        }
    }
    text.extend(survey.policies.iter().map(|it| policy(it, verbose)));
    let Remarks { notes, made_up, .. } = &survey.remarks;
    if !made_up.is_empty() {
        text += &wrapped("", &format!("made up: {}", at_most(made_up, MOST_ROWS, verbose).join("; ")));
    }
    text.extend(at_most(notes, MOST_ROWS, verbose).iter().map(|note| wrapped("", &format!("note: {note}"))));
    text.extend(at_most(&not_judged(survey), MOST_UNJUDGED, verbose).iter().map(|line| wrapped("", line)));
    text.truncate(text.trim_end().len());
    text + "\n\n" + &totals(&survey.found).iter().map(|it| printable(it) + "\n").collect::<String>()
}

fn at_most(all: &[String], most: usize, verbose: bool) -> Vec<String> {
    match all.split_at_checked(most).filter(|(_, rest)| !verbose && !rest.is_empty()) {
        Some((shown, rest)) => [shown, &[format!("and {} more, which --verbose lists", rest.len())]].concat(),
        None => all.to_vec(),
    }
}

fn policy(policy: &EnforcerReport, verbose: bool) -> String {
    let counts =
        wrapped("", &format!("{} (sha256 {:.SHORT_HASH$}): {}", title(policy), policy.sha256, coverage(policy)));
    // The rest of a warning quotes the expression.
    let brief =
        |warning: &String| if verbose { warning } else { warning.lines().next().unwrap_or_default() }.to_owned();
    let warnings: Vec<String> =
        policy.type_warnings.iter().map(|it| format!("type warning at {}", brief(it))).collect();
    counts + &at_most(&warnings, MOST_WARNINGS, verbose).iter().map(|it| indent(it)).collect::<String>()
}

fn group(group: &Group<'_>, verbose: bool) -> String {
    let (word, style) = match group.tone {
        Tone::Bad => (group.word.to_uppercase(), BAD),
        Tone::Good => (group.word.clone(), GOOD),
        _ => (group.word.clone(), UNSURE),
    };
    let shown = if verbose { group.rows.len() } else { MOST_ROWS };
    let mut text = line(&word, style, &group.reason).trim_end().to_owned() + "\n";
    for row in group.rows.iter().take(shown) {
        text += &format!("{INDENT}{}\n", printable(&row.located()));
        text += &indent(&indent(&row.detail));
    }
    text.extend(
        (group.rows.len() > shown)
            .then(|| format!("{INDENT}and {} more, which --verbose lists\n", group.rows.len() - shown)),
    );
    text
}
