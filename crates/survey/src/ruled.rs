//! Makes a ruling of the server's reply, with the evidence of what each enforcer did.

use std::rc::Rc;

use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Bound, Judgement, Part, Passage, Reach, Ruling, takes};
use fencecheck_events::TraceReport;
use fencecheck_kinds::WORKLOADS;
use fencecheck_runner::{Reply, Surveyor};
use serde_json::Value;

use crate::doubt::{Doubt, Reads, Unknowns, doubt, varies_by_binding};
use crate::timeline::Packed;

/// What one enforcer did with a request, through one binding. Of several, the later variant counts.
#[derive(Clone, Debug)]
pub(crate) enum Hearing {
    /// It stopped short of the enforcer.
    Stopped(Reach),
    Judged,
    Doubted(Doubt),
}

impl Hearing {
    pub(crate) fn rank(&self) -> u8 {
        match self {
            Self::Stopped(Reach::Constraints(Part::Rules)) => 0,
            Self::Stopped(_) => 1,
            Self::Judged => 2,
            Self::Doubted(_) => 3,
        }
    }
}

/// What came of one judged write.
#[derive(Clone, Default)]
pub(crate) struct Ruled {
    pub judgement: Judgement,
    /// Whether some rule could match it, or what a controller makes of it.
    pub could_match: bool,
    /// It is untested because the server's answer cannot be trusted, and not for want of one.
    pub is_doubted: bool,
    /// Its kind as the server has it, without verbs and subresources.
    pub kind: Option<Resource>,
    /// The kind that earned the ruling, when a controller makes it from the object.
    pub through: Option<String>,
    /// An update of the object earned the ruling.
    pub is_on_update: bool,
    /// The object that would be stored, where an enforcer can change it.
    pub result: Option<Packed>,
    /// One for each enforcer and binding, until it has been tallied.
    pub hearings: Vec<Hearing>,
    /// Why, where that was asked.
    pub explanation: Vec<TraceReport>,
}

impl Ruled {
    /// Whether it is untested, and that matters.
    pub(crate) fn is_a_gap(&self) -> bool {
        self.judgement.verdict == Ruling::Untested && self.could_match
    }

    /// Takes the verdict away. What judged it no longer counts.
    pub(crate) fn doubt(&mut self, why: &str) {
        (self.judgement, self.is_doubted) = (Judgement::untested(why), true);
        let judged = self.hearings.iter_mut().filter(|hearing| matches!(hearing, Hearing::Judged));
        judged.for_each(|hearing| *hearing = Hearing::Stopped(Reach::NotAdmitted));
    }

    /// Adds another request that the same object brings about. True when that one decides the verdict.
    pub(crate) fn absorb(&mut self, other: Self) -> bool {
        for (own, theirs) in self.hearings.iter_mut().zip(other.hearings).filter(|(own, it)| it.rank() > own.rank()) {
            *own = theirs;
        }
        let decides = other.judgement.verdict > self.judgement.verdict;
        if decides {
            self.is_doubted = other.is_doubted;
            self.could_match |= other.could_match;
        }
        self.absorb_explanation(other.explanation, decides);
        self.judgement.absorb(other.judgement);
        decides
    }

    /// A policy that has not looked at this request is explained by the other, if it has looked at that.
    fn absorb_explanation(&mut self, other: Vec<TraceReport>, decides: bool) {
        let has_looked = |traces: &[TraceReport], policy: &str| {
            traces.iter().any(|trace| trace.policy == policy && !trace.is_out_of_scope())
        };
        let counts = |policy: &&str| has_looked(&other, policy) && (decides || !has_looked(&self.explanation, policy));
        let replaced: Vec<&str> = other.iter().map(|trace| trace.policy.as_str()).filter(counts).collect();
        self.explanation.retain(|trace| !replaced.contains(&trace.policy.as_str()));
        self.explanation.extend(other.iter().filter(|trace| replaced.contains(&trace.policy.as_str())).cloned());
    }
}

/// The operation that admission sees.
pub(crate) fn operation(request: &Request) -> &'static str {
    match request.method {
        _ if request.is_connect() => "CONNECT",
        Method::Create | Method::Get => "CREATE",
        Method::Replace | Method::Patch(_) => "UPDATE",
        Method::Delete => "DELETE",
    }
}

fn rules(bound: &Bound) -> &[Value] {
    bound.policy.list("/spec/matchConstraints/resourceRules")
}

/// Whether one of an enforcer's rules names an operation on a kind or one of its subresources.
pub(crate) fn names(bound: &Bound, kind: &Resource, subresource: &str, operation: &str) -> bool {
    // No enforcer ever sees a policy or its binding.
    let is_exempt = kind.is_enforcer() && kind.plural.contains("admissionpolic");
    !is_exempt && bound.binding.is_some() && rules(bound).iter().any(|rule| takes(rule, kind, subresource, operation))
}

/// Whether one of them names the create or the update of a kind.
pub(crate) fn names_a_write(bound: &Bound, kind: &Resource) -> bool {
    ["CREATE", "UPDATE"].iter().any(|operation| names(bound, kind, "", operation))
}

/// The kinds that controllers make from a kind, at any depth.
fn descendants(kind: &Resource) -> Vec<Resource> {
    let below: &[&str] = match kind.full_name().as_str() {
        "deployments.apps" => &["replicasets.apps", "pods"],
        "cronjobs.batch" => &["jobs.batch", "pods"],
        "statefulsets.apps" | "daemonsets.apps" => &["controllerrevisions.apps", "pods"],
        "pods" => &[],
        name if WORKLOADS.iter().any(|(workload, _)| *workload == name) => &["pods"],
        _ => return Vec::new(),
    };
    let resource = |name: &&str| {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        Resource { plural: plural.into(), group: group.into(), ..Resource::default() }
    };
    below.iter().chain(&["persistentvolumeclaims"]).map(resource).collect()
}

/// The enforcers of one control plane.
pub(crate) struct Enforcers {
    pub all: Rc<[Bound]>,
    pub reads: Vec<Reads>,
    /// Whether the scenario starts any webhook's process.
    has_processes: bool,
}

impl Enforcers {
    /// The surveyor must have begun.
    pub(crate) fn of(surveyor: &Surveyor<'_, '_>) -> Self {
        let reads = |bound: &Bound| {
            let mut webhooks = surveyor.session.installed().specs_of(&bound.enforcer).filter(|_| bound.is_webhook());
            Reads::of(bound, webhooks.next().unwrap_or(&Value::Null))
        };
        Self {
            all: Rc::clone(&surveyor.enforcers),
            reads: surveyor.enforcers.iter().map(reads).collect(),
            has_processes: surveyor.session.scenario.webhooks().next().is_some(),
        }
    }

    /// Whether a rule names a request.
    pub(crate) fn could_match(bound: &Bound, request: &Request) -> bool {
        names(bound, &request.resource, &request.subresource, operation(request))
    }

    /// Whether a rule names what an object that has to live goes through: its create, its updates, and its offspring.
    pub(crate) fn could_match_object(bound: &Bound, kind: &Resource) -> bool {
        descendants(kind).iter().chain([kind]).any(|kind| names_a_write(bound, kind))
    }

    /// The kinds that a rule could mean by one whose plural name is not known, since its CRD is missing.
    pub(crate) fn guesses(&self, kind: &Resource) -> Vec<Resource> {
        let lower = kind.kind.to_lowercase();
        let stem: String = lower.chars().take(lower.len().saturating_sub(2).max(3)).collect();
        let named = self.all.iter().flat_map(rules).flat_map(|rule| rule.texts("/resources"));
        let may_be = |plural: &&str| plural.contains(&stem) || !plural.ends_with('s');
        let plurals = named.filter_map(|resource| resource.split('/').next()).filter(may_be);
        plurals.chain([lower.as_str()]).map(|plural| Resource { plural: plural.into(), ..kind.clone() }).collect()
    }

    /// The ruling on a write that no enforcer got to see.
    pub(crate) fn untested(&self, judgement: Judgement, could_match: impl Fn(&Bound) -> bool) -> Ruled {
        let stopped = |bound: &Bound| match () {
            () if bound.binding.is_none() => Reach::Unbound,
            () if could_match(bound) => Reach::NotAdmitted,
            () => Reach::Constraints(Part::Rules),
        };
        let hearings = self.all.iter().map(|bound| Hearing::Stopped(stopped(bound))).collect();
        Ruled { judgement, could_match: self.all.iter().any(could_match), hearings, ..Ruled::default() }
    }

    pub(crate) fn rule_on(&self, request: &Request, reply: &Reply, unknown: Unknowns) -> Ruled {
        let judgement = reply.judgement.clone();
        let is_untranslated = judgement.is_untranslated();
        if judgement.verdict == Ruling::Untested && !is_untranslated {
            return self.untested(judgement, |bound| Self::could_match(bound, request));
        }
        let unknown = Unknowns { webhook_process: !self.has_processes, ..unknown };
        let hearings: Vec<_> = (0..self.all.len()).map(|at| self.hearing(at, request, reply, unknown)).collect();
        let mut doubts = self.all.iter().zip(&hearings).filter_map(|(bound, hearing)| match hearing {
            Hearing::Doubted(doubt) => Some((&bound.enforcer, *doubt)),
            _ => None,
        });
        let deciding = if judgement.verdict.is_against() {
            // A no stands as long as one of those who gave it is beyond doubt.
            let of_objector = |name: &str| doubts.clone().find(|(it, doubt)| it.name() == name && doubt.covers_a_no());
            let all: Option<Vec<_>> = judgement.objections().map(|objection| of_objector(&objection.policy)).collect();
            all.and_then(|all| all.first().copied())
        } else {
            doubts.next()
        };
        let why = deciding.filter(|_| !is_untranslated).map(|(enforcer, doubt)| doubt.explain(enforcer, request));
        let is_doubted = why.is_some() || is_untranslated;
        let judgement = why.map_or(judgement, |why| Judgement::untested(&why));
        Ruled {
            judgement,
            could_match: true,
            is_doubted,
            hearings,
            explanation: reply.explanation.clone(),
            ..Ruled::default()
        }
    }

    fn hearing(&self, at: usize, request: &Request, reply: &Reply, unknown: Unknowns) -> Hearing {
        let (bound, passage, judgement) = (&self.all[at], &reply.passages[at], &reply.judgement);
        let has_spoken = judgement.objections().any(|it| it.enforcer.as_ref() == Some(&bound.enforcer));
        // A mutating webhook that cannot be called stops the request before any tracer.
        let was_called = has_spoken && bound.is_webhook() && passage.reach == Reach::NotAdmitted;
        let called = Passage { reach: Reach::Matched, is_in_scope: true };
        let passage = if was_called { &called } else { passage };
        let passed_elsewhere = || {
            let ran = |(other, it): (&Bound, &Passage)| other.enforcer == bound.enforcer && it.reach == Reach::Matched;
            !has_spoken && !varies_by_binding(bound) && self.all.iter().zip(&reply.passages).any(ran)
        };
        match doubt(request, passage, &self.reads[at], Self::could_match(bound, request), unknown) {
            Some(Doubt::NamespaceLabels) if passage.reach.part().is_some() && passed_elsewhere() => Hearing::Judged,
            Some(doubt) if doubt.covers_a_no() || !has_spoken || !judgement.verdict.is_against() => {
                Hearing::Doubted(doubt)
            }
            _ if passage.reach != Reach::Matched => Hearing::Stopped(passage.reach.clone()),
            _ if has_spoken && judgement.verdict == Ruling::Errored => Hearing::Stopped(Reach::ValidationError),
            _ => Hearing::Judged,
        }
    }
}
