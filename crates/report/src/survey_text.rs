//! The text report of `impact`, `diff`, `matrix` and `import`.

use fencecheck_events::{Ruling, Survey, Surveyed};

use crate::findings::{Grid, Group, Tone, groups, totals};
use crate::layout::{BAD, GOOD, INDENT, UNSURE, indent, line, printable, wrapped};

const MOST_ROWS: usize = 20;

pub(crate) fn survey_text(survey: &Survey, verbose: bool) -> String {
    let mut text = format!("cluster: {}, Kubernetes {}\n\n", survey.cluster.kind, survey.cluster.version);
    text.extend(Grid::of(&survey.found).map(|grid| grid.text() + "\n"));
    if let Surveyed::Matrix { matrix, .. } = &survey.found {
        for cell in matrix.iter().filter(|it| it.verdict == Ruling::Untested || verbose && !it.message.is_empty()) {
            text += &wrapped("", &format!("{}, {} of {}: {}", cell.actor, cell.verb, cell.subject(), cell.message));
        }
    }
    text.extend(
        groups(&survey.found).iter().filter(|it| verbose || it.tone != Tone::Good).map(|it| group(it, verbose)),
    );
    text.extend(survey.notes.iter().map(|note| wrapped("", &format!("note: {note}"))));
    text.truncate(text.trim_end().len());
    text + "\n\n" + &totals(&survey.found).iter().map(|it| printable(it) + "\n").collect::<String>()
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
