//! What a program's output and the audit log together say about it.

use std::fs;
use std::path::Path;

use fencecheck_api::Object;
use fencecheck_case::{Expected, Failure, Layer, Outcome, Reader};
use fencecheck_cluster::AuditEntry;
use itertools::Itertools;

/// Enough of a denial to tell it from another, and little enough that no program cuts it.
const QUOTED_CHARS: usize = 60;
/// The subcommands of kubectl, helm, tofu and estate that only read, and those that write.
const READING: &str = "get describe logs list ls top events wait explain plan status history holders can-i";
const WRITING: &str = "apply create replace patch label annotate edit delete scale autoscale set rollout expose run taint \
                       cordon uncordon drain exec attach cp debug certificate diff install upgrade uninstall rollback \
                       destroy import grant revoke live-mv release";

/// A failed request that a program passed on.
pub(super) struct Denial<'e> {
    pub outcome: Outcome,
    pub entry: Option<&'e AuditEntry>,
}

/// With an audit log, a refused write must be in the log as well as in the output, so a program cannot earn a pass by
/// printing the words. Reads are not logged, so theirs are taken from the output alone.
pub(super) fn denials<'e>(reader: Reader<'_>, output: &str, entries: Option<&'e [AuditEntry]>) -> Vec<Denial<'e>> {
    let squeezed = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).collect::<String>();
    let printed = squeezed(output);
    let logged = entries.into_iter().flatten().filter(|entry| entry.code() >= 400).filter_map(|entry| {
        let (outcome, message) =
            (reader.status(entry.code(), &entry.response_status), entry.response_status.text("/message"));
        let own_words = squeezed(match outcome.refusal() {
            Some(refusal) if refusal.layer != Layer::Schema => &refusal.message,
            _ => message.split_once(": ").map_or(message, |(_, rest)| rest),
        });
        let is_passed_on = printed.contains(&own_words[..own_words.len().min(QUOTED_CHARS)]);
        is_passed_on.then_some(Denial { outcome, entry: Some(entry) })
    });
    // OpenTofu wraps a message over lines, with a bar before each, and a CEL error quotes its expression line by line.
    let unwrapped =
        |lines: &[&str]| lines.iter().flat_map(|it| it.split_whitespace()).filter(|it| *it != "│").join(" ");
    let lines = output.lines().collect_vec();
    let messages = lines.chunk_by(|_, next| reader.in_text(next).is_none()).chain([&lines[..]]);
    let needs_no_log = |outcome: &Outcome| {
        entries.is_none()
            || outcome.refusal().is_some_and(|it| {
                matches!(it.layer, Layer::NotFound | Layer::Conflict) || Reader::refused_read(it).is_some()
            })
    };
    let in_output = messages.filter_map(|lines| reader.in_text(&unwrapped(lines))).filter(needs_no_log);
    logged.chain(in_output.map(|outcome| Denial { outcome, entry: None })).collect()
}

/// A program that was to write, and was refused a read, has had no write judged.
pub(super) fn unless_stopped_at_read<'e>(
    denial: Denial<'e>,
    only_reads: bool,
    expected: Option<&Expected>,
) -> Denial<'e> {
    let Some(Expected { layer: Layer::Rbac, message, .. }) = expected else { return denial };
    match denial.outcome.refusal().and_then(Reader::refused_read) {
        Some(verb) if denial.entry.is_none() && !only_reads && !message.contains(&format!("cannot {verb}")) => {
            Denial { outcome: Outcome::Failed(Failure::StoppedAtRead), entry: None }
        }
        _ => denial,
    }
}

/// Whether a command, or the shell script that it names, is known to only read.
pub(super) fn only_reads(arguments: &[String], folder: &Path) -> bool {
    let scripts = arguments
        .iter()
        .take(2)
        .filter(|word| word.ends_with(".sh"))
        .filter_map(|name| fs::read_to_string(folder.join(name)).ok());
    let text = arguments.iter().cloned().chain(scripts).join(" ");
    let has_one_of = |known: &str| {
        text.split(|c: char| c.is_whitespace() || ";|&()".contains(c)).any(|word| known.split(' ').contains(word))
    };
    has_one_of(READING) && !has_one_of(WRITING)
}
