//! What a reader needs in order to act on a failure. Every report words it the same.

use fencecheck_events::{MutantReport, Observation, Place, ProbeReport, Search};

use crate::layout::{INDENT, indent, quote};

fn source_line(place: &Place) -> String {
    format!("{}:{}\n{:>5} | {}", place.file, place.line, place.line, place.excerpt)
}

/// The line, expected beside actual, the server's words and the command to repeat it.
pub(crate) fn failure(action: &Observation) -> String {
    let warnings: String = action.warnings.iter().map(|warning| quote(&format!("Warning: {warning}"))).collect();
    let why: String =
        action.why.iter().map(|why| format!("why:      {}\n", why.replace('\n', "\n          "))).collect();
    let caveats: String = action.caveats.iter().map(|caveat| format!("note:     {caveat}\n")).collect();
    let repeat: String =
        if action.command.is_empty() { String::new() } else { format!("repeat:   {}", action.command) };
    format!(
        "{}\nrequest:  {}, as {}\nexpected: {}\nactual:   {}\n{why}{caveats}{}{warnings}{repeat}",
        source_line(&action.place),
        action.request,
        action.actor,
        action.expected,
        action.actual,
        quote(&action.answer)
    )
}

pub(crate) fn mutant_detail(mutant: &MutantReport) -> String {
    let offer = match &mutant.search {
        Some(Search::Step(step)) => format!("\nThis step catches it, and --write adds it:\n{}", indent(step)),
        Some(Search::NoCaseFound) => "\nThe search found no case that catches it. There may still be one.".into(),
        None => String::new(),
    };
    format!("{}\n{}{offer}", mutant.diff, mutant.detail)
}

pub(crate) fn probe_detail(probe: &ProbeReport) -> String {
    format!(
        "policy: {}\nfix:    {}\nfrom:   {}:{}\nrepeat: {}\nstep to add:\n{}or, if it is a known limit, add to the scenario's probe.accept:\n{INDENT}- {{ route: {}, reason: WHY }}",
        probe.policy,
        probe.fix,
        probe.place.file,
        probe.place.line,
        probe.command,
        indent(&probe.step),
        probe.route
    )
}
