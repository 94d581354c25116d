//! What `impact`, `diff`, `matrix`, `import` and `review` found, as rows that every report can show.

use fencecheck_events::{
    Carrying, ChangeReport, ConvertReport, FindingReport, ImpactReport, ImportReport, Judgement, MatrixCell, Objection,
    Place, Ruling, Surveyed,
};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::review::finding_detail;
use crate::run::word;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Tone {
    /// It fails the run.
    Bad,
    /// It could not be judged.
    Unknown,
    /// It is worth reading.
    Notable,
    Good,
}

pub(crate) struct Row<'a> {
    pub subject: String,
    pub place: Option<&'a Place>,
    pub detail: String,
}

/// Rows that have the same verdict for the same reason.
pub(crate) struct Group<'a> {
    pub tone: Tone,
    pub word: String,
    pub reason: String,
    pub rows: Vec<Row<'a>>,
}

impl Row<'_> {
    /// The subject after its file and line.
    pub(crate) fn located(&self) -> String {
        format!("{}{}", self.place.map(|it| format!("{}:{}  ", it.file, it.line)).unwrap_or_default(), self.subject)
    }
}

type Entry<'a> = ((Tone, String, String), Row<'a>);

/// The gravest first.
pub(crate) fn groups(found: &Surveyed) -> Vec<Group<'_>> {
    let entries: Vec<Entry> = match found {
        Surveyed::Impact { impact } => {
            impact.iter().sorted_by_key(|it| std::cmp::Reverse(it.judgement.verdict)).flat_map(of_impact).collect()
        }
        Surveyed::Diff { changes, .. } => changes.iter().map(of_change).collect(),
        Surveyed::Matrix { differences, .. } => {
            let row = |it: &String| Row { subject: it.clone(), place: None, detail: String::new() };
            differences
                .iter()
                .map(|it| ((Tone::Bad, "differs".into(), "from the saved grid".into()), row(it)))
                .collect()
        }
        Surveyed::Import { imported } => imported.iter().flat_map(of_import).collect(),
        Surveyed::Convert { converted } => converted.iter().map(of_conversion).collect(),
        Surveyed::Review { findings, accepted, .. } => findings.iter().chain(accepted).map(of_finding).collect(),
    };
    let mut groups: IndexMap<_, Vec<Row>> = IndexMap::new();
    entries.into_iter().for_each(|(key, row)| groups.entry(key).or_default().push(row));
    let groups = groups.into_iter().map(|((tone, word, reason), rows)| Group { tone, word, reason, rows });
    groups.sorted_by_key(|it| it.tone).collect()
}

pub(crate) fn reason(objection: &Objection) -> String {
    let who = objection.enforcer.as_ref().map_or_else(|| objection.policy.clone(), ToString::to_string);
    [&who, &objection.message].into_iter().filter(|it| !it.is_empty()).join(": ").split_whitespace().join(" ")
}

pub(crate) fn subject_of(it: &ImpactReport) -> String {
    let name = [&it.namespace, &it.name].into_iter().filter(|it| !it.is_empty()).join("/");
    let mut subject = it.verb.iter().chain([&it.kind, &name]).join(" ");
    subject.extend(
        it.actor
            .iter()
            .map(|actor| format!(", as {actor}"))
            .chain(it.through.iter().map(|kind| format!(", by its {kind}s"))),
    );
    subject.extend(it.is_on_update.then_some(", on update"));
    subject
}

pub(crate) fn of_impact(it: &ImpactReport) -> Vec<Entry<'_>> {
    let tone = match it.judgement.verdict {
        Ruling::Allowed => Tone::Good,
        Ruling::Untested => Tone::Unknown,
        verdict if verdict.is_against() => Tone::Bad,
        _ => Tone::Notable,
    };
    let (subject, detail) = (subject_of(it), it.trace.iter().flatten().join("\n"));
    let row = || Row { subject: subject.clone(), place: it.place.as_ref(), detail: detail.clone() };
    let gravest = it.judgement.objections().map(|objection| (tone, it.judgement.verdict, objection));
    let outranked = it.judgement.outranked.iter().map(|it| (Tone::Notable, it.verdict, &it.objection));
    gravest
        .chain(outranked)
        .map(|(tone, verdict, objection)| ((tone, word(verdict), reason(objection)), row()))
        .collect()
}

fn of_change(it: &ChangeReport) -> Entry<'_> {
    let said = |it: &Judgement| match reason(&it.first) {
        reason if reason.is_empty() => word(it.verdict),
        reason => format!("{}{} {reason}", word(it.verdict), if it.first.policy.is_empty() { ":" } else { " by" }),
    };
    let (word, reason) = match () {
        () if it.is_newly_allowed() && it.new == Ruling::Allowed => {
            ("newly allowed", format!("was {}", said(&it.before)))
        }
        () if it.is_newly_allowed() => ("newly allowed", format!("is {}; was {}", said(&it.after), said(&it.before))),
        () if it.old == Ruling::Allowed && it.new == Ruling::Refused => {
            ("newly refused", format!("by {}", reason(&it.after.first)))
        }
        () if it.old == it.new => ("changed", format!("is {}, to another result", said(&it.after))),
        () => ("changed", format!("is {}; was {}", said(&it.after), said(&it.before))),
    };
    let row = Row {
        subject: format!("{}, as {}", it.request, it.actor),
        place: it.place.as_ref(),
        detail: it.detail.clone(),
    };
    ((Tone::Bad, word.into(), reason), row)
}

fn of_import(it: &ImportReport) -> Vec<Entry<'_>> {
    let row = |detail: &str| Row { subject: it.case.clone(), place: Some(&it.place), detail: detail.into() };
    let cause = it.cause.map(|cause| format!("as {cause}"));
    let own = match it.verdict {
        Carrying::Carried => (Tone::Good, "carried".into(), format!("into {}", it.scenario)),
        Carrying::Disagrees => (Tone::Bad, "disagrees".into(), cause.unwrap_or_else(|| format!("in {}", it.scenario))),
        Carrying::NotCarried => (Tone::Bad, "not carried".into(), cause.unwrap_or_default()),
    };
    let repairs = it.repairs.iter().map(|repair| ((Tone::Notable, "repaired".into(), repair.clone()), row("")));
    [(own, row(&it.detail))].into_iter().chain(repairs).collect()
}

fn of_conversion(it: &ConvertReport) -> Entry<'_> {
    let (tone, word) = if it.written.is_some() { (Tone::Good, "converted") } else { (Tone::Unknown, "not converted") };
    let row = Row { subject: format!("{} {}", it.kind, it.policy), place: Some(&it.place), detail: it.detail.clone() };
    ((tone, word.into(), it.written.iter().map(|file| format!("into {file}")).collect()), row)
}

fn of_finding(finding: &FindingReport) -> Entry<'_> {
    let (tone, word) =
        if finding.accepted.is_some() { (Tone::Notable, "accepted".into()) } else { (Tone::Bad, word(finding.kind)) };
    let subject = format!("{} in {}", finding.check, finding.policy);
    (
        (tone, word, finding.message.clone()),
        Row { subject, place: Some(&finding.place), detail: finding_detail(finding) },
    )
}

/// The closing lines.
pub(crate) fn totals(found: &Surveyed) -> Vec<String> {
    let tally = |words: Vec<String>| {
        words.into_iter().sorted().dedup_with_count().map(|(count, word)| format!("{count} {word}")).join(", ")
    };
    match found {
        Surveyed::Impact { impact } if impact.is_empty() => {
            vec!["There is no object that these policies could match.".into()]
        }
        Surveyed::Impact { impact } => {
            let stopped =
                impact.iter().filter(|it| it.judgement.verdict.is_against()).filter_map(|it| it.actor.as_ref());
            let stopped =
                stopped.sorted().dedup_with_count().map(|(count, actor)| format!("{actor} ({count})")).join(", ");
            let what = if impact.iter().any(|it| it.verb.is_some()) { "writes" } else { "objects" };
            let all = format!("{what}: {}", tally(impact.iter().map(|it| word(it.judgement.verdict)).collect()));
            (!stopped.is_empty()).then(|| format!("would be stopped: {stopped}")).into_iter().chain([all]).collect()
        }
        Surveyed::Diff { changes, tried, untested } => {
            let more = if *untested > 0 { format!(" Another {untested} could not be judged.") } else { String::new() };
            let newly = changes.iter().filter(|it| it.is_newly_allowed()).count();
            vec![match changes.len() {
                0 => format!("No difference was found in the {tried} requests tried. Others may still differ.{more}"),
                count => {
                    format!("{count} changed answer(s), {newly} newly allowed, in the {tried} requests tried.{more}")
                }
            }]
        }
        Surveyed::Matrix { matrix, .. } => {
            vec![format!("cells: {}", tally(matrix.iter().map(|it| word(it.verdict)).collect()))]
        }
        Surveyed::Review { findings, accepted, reviewed } => {
            let kinds =
                findings.iter().map(|finding| word(finding.kind)).chain(accepted.iter().map(|_| "accepted".into()));
            let found = Some(tally(kinds.collect())).filter(|found| !found.is_empty()).unwrap_or_else(|| "none".into());
            vec![format!("findings: {found}, in {reviewed} {}", if *reviewed == 1 { "policy" } else { "policies" })]
        }
        Surveyed::Convert { converted } => {
            converted.iter().flat_map(|it| &it.written).unique().map(|file| format!("Wrote {file}")).collect()
        }
        Surveyed::Import { imported } => {
            let written = imported
                .iter()
                .map(|it| &it.scenario)
                .filter(|it| !it.is_empty())
                .unique()
                .map(|it| format!("Wrote {it}"));
            written
                .chain([format!(
                    "cases: {}",
                    tally(imported.iter().map(|it| word(it.verdict).replace('-', " ")).collect())
                )])
                .collect()
        }
    }
}

/// A matrix with a row for each object and verb, and a column for each principal.
pub(crate) struct Grid<'a> {
    pub principals: Vec<&'a str>,
    pub rows: Vec<(String, &'a str, Vec<&'a MatrixCell>)>,
}

impl<'a> Grid<'a> {
    pub(crate) fn of(found: &'a Surveyed) -> Option<Self> {
        let Surveyed::Matrix { matrix, .. } = found else { return None };
        let principals = matrix.iter().map(|it| it.actor.as_str()).unique().collect_vec();
        let rows = matrix
            .chunks(principals.len().max(1))
            .map(|row| (row[0].subject(), row[0].verb.as_str(), row.iter().collect()));
        Some(Self { rows: rows.collect(), principals })
    }

    /// As aligned text.
    pub(crate) fn text(&self) -> String {
        let head = ["", ""].into_iter().chain(self.principals.iter().copied()).map(String::from).collect_vec();
        let row = |(at, (object, verb, cells)): (usize, &(String, &str, Vec<&MatrixCell>))| {
            let object = if at > 0 && self.rows[at - 1].0 == *object { "" } else { object };
            [object.to_owned(), verb.to_string()].into_iter().chain(cells.iter().map(|it| it.answer())).collect_vec()
        };
        let lines = [head].into_iter().chain(self.rows.iter().enumerate().map(row)).collect_vec();
        let widths = (0..lines[0].len())
            .map(|at| lines.iter().map(|it| it[at].chars().count()).max().unwrap_or_default())
            .collect_vec();
        let line =
            |cells: &Vec<String>| cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).join("  ");
        lines.iter().map(|it| crate::layout::printable(line(it).trim_end()) + "\n").collect()
    }
}
