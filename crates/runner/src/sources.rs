//! Where the policies and bindings that a scenario installs are written, and their traces with those places.

use std::collections::HashMap;

use fencecheck_api::Object;
use fencecheck_events::{ClauseReport, Listing, Place, TraceReport, ValueReport};
use fencecheck_manifest::{Node, Position, written_range};
use fencecheck_policy::{BoundPolicy, Location, Mark, Reason, Trace, Verdict};
use serde_json::Value;

/// By kind and name, as each was last applied.
#[derive(Default)]
pub(crate) struct Sources(HashMap<(String, String), Node>);

fn result(mark: Mark) -> &'static str {
    match mark {
        Mark::Is(true) => "true",
        Mark::Is(false) => "false",
        Mark::Error => "error",
        Mark::Unknown => "unknown",
    }
}

/// Where a location is in the manifest of its policy or binding.
pub fn position_in(manifest: &Node, Location { pointer, span, .. }: &Location) -> Option<Position> {
    let node = manifest.pointer(pointer)?;
    Some(if span.is_empty() { node.at.clone() } else { node.at.source.at(written_range(node, span)) })
}

impl Sources {
    pub(crate) fn add(&mut self, object: &Value, written: &Node) {
        self.0.insert((object.kind().into(), object.name().into()), written.clone());
    }

    /// A policy that the server has listed does not say what it is.
    fn node(&self, policy: &BoundPolicy, is_binding: bool) -> Option<&Node> {
        let family = if policy.mutates() { "MutatingAdmissionPolicy" } else { "ValidatingAdmissionPolicy" };
        let (suffix, name) = if is_binding { ("Binding", policy.binding.name()) } else { ("", policy.name()) };
        self.0.get(&(format!("{family}{suffix}"), name.into())).filter(|node| !node.at.range.is_empty())
    }

    pub(crate) fn listings(&self, policy: &BoundPolicy) -> Vec<Listing> {
        [false, true].into_iter().filter_map(|is_binding| self.node(policy, is_binding)).map(Listing::from).collect()
    }

    pub(crate) fn place(&self, policy: &BoundPolicy, location: &Location) -> Option<Place> {
        Some(Place::from(&position_in(self.node(policy, location.is_in_binding)?, location)?))
    }

    /// `hides_texts` leaves out the request's values and keys.
    pub(crate) fn reports(&self, policy: &BoundPolicy, trace: &Trace, hides_texts: bool) -> Vec<TraceReport> {
        let clause = |Reason { depth, words, mark, item, values, location }: Reason| ClauseReport {
            depth,
            text: words,
            result: result(mark),
            item,
            values: values.into_iter().map(|(text, value)| ValueReport { text, value }).collect(),
            place: self.place(policy, &location),
        };
        let report = |Verdict { part, is_scope, mark, params, location, reasons }: Verdict| TraceReport {
            policy: policy.name().into(),
            binding: policy.binding.name().into(),
            params,
            part,
            result: result(mark),
            is_scope,
            clauses: reasons.into_iter().map(clause).collect(),
            place: self.place(policy, &location),
            ..TraceReport::default()
        };
        trace.why(policy, hides_texts).into_iter().map(report).collect()
    }
}
