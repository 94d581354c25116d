//! What `impact` found, with a row for each object, for the reader who owns it and not the policy.

use fencecheck_events::{Ruling, Surveyed};
use itertools::Itertools;

use crate::findings::{Row, Tone, of_impact};

/// An object or a past write, with all that the policies have to say about it.
pub(crate) struct Workload<'a> {
    pub row: Row<'a>,
    /// Each verdict with its reason, the gravest first.
    pub verdicts: Vec<(Tone, String, String)>,
}

/// By namespace and name. Those that are simply allowed are left out.
pub(crate) fn workloads(found: &Surveyed) -> Vec<Workload<'_>> {
    let Surveyed::Impact { impact } = found else { return Vec::new() };
    let affected = impact.iter().filter(|object| object.judgement.verdict != Ruling::Allowed);
    let sorted = affected.sorted_by_key(|object| (&object.namespace, &object.name, &object.kind));
    let workload = |object| {
        let (verdicts, mut rows): (Vec<_>, Vec<_>) = of_impact(object).into_iter().unzip();
        Some(Workload { row: rows.pop()?, verdicts })
    };
    sorted.filter_map(workload).collect()
}
