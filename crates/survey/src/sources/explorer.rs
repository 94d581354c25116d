//! The requests that the search finds for a comparison. Each side is searched with the other as its variant.

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Bound, Installed, Rego};
use fencecheck_events::{Event, Fault, Sink};
use fencecheck_explore::{Aim, Findings, Found, Guess, Needs, Search, Variant, explore, waves};
use fencecheck_identity::User;
use fencecheck_manifest::Node;
use fencecheck_runner::{Pool, Worker};
use itertools::Itertools;
use serde_json::Value;

use crate::policies::{Policies, Staging};
use crate::rego;
use crate::stage::Stage;
use crate::timeline::{Packed, Surroundings, Timeline, Write};

/// What the search of both sides came to.
pub(crate) struct Searched {
    pub timeline: Timeline,
    /// The case of each write.
    pub cases: Vec<Found>,
    pub made_up: Vec<String>,
    /// Each side's own params, again in each namespace that the search made for them.
    pub copies: [Vec<Value>; 2],
    /// Of each side, without its cases.
    pub findings: Vec<Findings>,
}

/// One side as it is written, with all of its bindings.
struct Written {
    enforcers: Vec<Bound>,
    objects: Vec<Value>,
    nodes: Vec<Node>,
}

impl Written {
    fn new(side: &Policies, bindings: &[Value]) -> Self {
        let objects = [&side.objects[..], bindings].concat();
        Self { enforcers: Installed::declared_in(objects.iter().cloned()).bound(), objects, nodes: side.nodes.clone() }
    }

    fn names(&self) -> Vec<&str> {
        self.enforcers.iter().map(|bound| bound.policy.name()).unique().collect()
    }

    fn params_of(&self, policy: &Value) -> Vec<Value> {
        self.objects.iter().filter(|object| object.kind() == policy["spec"]["paramKind"].kind()).cloned().collect()
    }

    /// An enforcer, with its bindings and its params.
    fn form_of(&self, name: &str) -> Option<Variant> {
        let own = self.enforcers.iter().filter(|bound| bound.policy.name() == name).collect_vec();
        let (policy, bindings) = (own.first()?.policy.clone(), own.iter().filter_map(|bound| bound.binding.clone()));
        Some(Variant { of: name.into(), objects: self.params_of(&policy), policy, bindings: bindings.collect() })
    }

    /// The other side's form of an enforcer: its namesake, or else the only one that has none here.
    fn variant_in(&self, other: &Self, name: &str) -> Option<Variant> {
        let renamed = || other.names().into_iter().filter(|theirs| !self.names().contains(theirs)).exactly_one().ok();
        let mut variant = other.form_of(name).or_else(|| other.form_of(renamed()?))?;
        variant.objects.retain(|params| !self.objects.contains(params));
        Some(Variant { of: name.into(), ..variant })
    }

    /// Rego cannot be a variant to tell a policy from. Its own mutants stand for the ways in which the two may differ.
    fn mutants_of(&self, name: &str) -> Vec<Variant> {
        let installed = Installed::declared_in(self.objects.iter().cloned());
        let policy =
            self.nodes.iter().filter(|node| installed.policy(name) == Some(&node.json())).cloned().collect_vec();
        let shifted = self.form_of(name).into_iter().flat_map(|form| rego::with_each_limit_moved(&form));
        fencecheck_mutate::variants(&installed, &policy).into_iter().chain(shifted).collect()
    }

    /// `in_rego` names those whose edit is not in what the search can read.
    fn search(&self, other: &Self, needs: &Needs, in_rego: &[String]) -> Search {
        let is_changed = |name: &&str| self.form_of(name) != other.form_of(name);
        let disputed = self.objects.iter().filter(|object| !other.objects.contains(object));
        let disputed =
            disputed.chain(other.objects.iter().filter(|object| !self.objects.contains(object))).collect_vec();
        let namespaces = disputed.iter().filter(|object| Resource::namespaces().is_kind_of(object));
        let namespaces = namespaces.map(|namespace| namespace.name().to_owned()).unique().collect_vec();
        let users = self.users_under(other, &disputed);
        // A difference can come from a namespace or a role too, and then it could show in any policy.
        let is_edited = |name: &&str| is_changed(name) || in_rego.iter().any(|edited| edited == name);
        let changed = self.names().into_iter().filter(is_edited).collect_vec();
        let is_all =
            !namespaces.is_empty() || !users.is_empty() || changed.is_empty() && !other.names().iter().any(is_changed);
        let variants_of = |name: &&str| match self.variant_in(other, name) {
            Some(variant) if Rego::of(&variant.policy).is_none() && in_rego.iter().all(|edited| edited != name) => {
                vec![variant]
            }
            None if in_rego.is_empty() => Vec::new(),
            _ => self.mutants_of(name),
        };
        let variants = changed.iter().flat_map(variants_of).collect();
        let policies = if is_all { self.names() } else { changed }.into_iter().map(String::from).collect();
        Search {
            aim: Aim::Comparison,
            policies,
            variants,
            seeds: Vec::new(),
            made_up: needs.params.clone(),
            namespaces,
            users,
        }
    }

    fn copies_like(&self, copied: &[&Value]) -> Vec<Value> {
        let own_form = |copy: &&Value| {
            let mut own = self
                .objects
                .iter()
                .find(|object| (object.kind(), object.name()) == (copy.kind(), copy.name()))?
                .clone();
            own["metadata"]["namespace"] = copy.namespace().into();
            Some(own)
        };
        copied.iter().filter_map(own_form).unique().collect()
    }

    /// Those to whom a disputed role or binding gives anything.
    fn users_under(&self, other: &Self, disputed: &[&Value]) -> Vec<User> {
        let is_disputed = |binding: &&Value| {
            let is_its_role = |role: &&Value| {
                (role.kind(), role.name()) == (binding["roleRef"].kind(), binding.text("/roleRef/name"))
            };
            disputed.contains(binding) || disputed.iter().any(is_its_role)
        };
        let bindings =
            self.objects.iter().chain(&other.objects).filter(|object| object.group() == Resource::roles().group);
        let users_of = |binding: &Value| {
            binding.list("/subjects").iter().map(|subject| user_for(subject, binding.namespace())).collect_vec()
        };
        bindings
            .filter(is_disputed)
            .flat_map(users_of)
            .unique_by(|user| (user.username.clone(), user.groups.clone()))
            .collect()
    }
}

/// Someone whom an RBAC subject stands for.
fn user_for(subject: &Value, home: &str) -> User {
    let name = subject.text("/name");
    match subject.kind() {
        "ServiceAccount" => {
            User::named(&format!("system:serviceaccount:{}:{name}", subject["namespace"].as_str().unwrap_or(home)))
        }
        "Group" => User::new("a-member", [name]).authenticated(),
        _ => User::named(name),
    }
}

fn needs_of(sides: &[Written; 2]) -> Needs {
    let [old, new] = sides.each_ref().map(|side| Needs::of(&side.objects));
    // What one side lacks and the other has is the difference itself.
    let is_missing = |object: &Value| {
        !sides
            .iter()
            .flat_map(|side| &side.objects)
            .any(|given| is_the_same(given, object) && !Resource::crds().is_kind_of(given))
    };
    let joined = |old: Vec<Value>, new: Vec<Value>| {
        let only_new =
            new.into_iter().filter(|object| !old.iter().any(|earlier| is_the_same(earlier, object))).collect_vec();
        old.into_iter().chain(only_new).filter(is_missing).collect_vec()
    };
    let (before, params) = (joined(old.before, new.before), joined(old.params, new.params));
    let counts =
        |guess: &Guess| matches!(guess, Guess::Crd(_)) || matches!(guess, Guess::Params(_)) && !params.is_empty();
    let guesses = old.guesses.into_iter().chain(new.guesses).filter(counts).unique().collect();
    Needs { before, params, guesses, ..Needs::default() }
}

fn is_the_same(one: &Value, other: &Value) -> bool {
    (one.kind(), one.namespace(), one.name()) == (other.kind(), other.namespace(), other.name())
}

async fn search_side(
    worker: &mut Worker,
    staging: &Staging,
    scenery: &[Value],
    search: &Search,
    sink: Sink<'_>,
) -> Result<Findings, Fault> {
    if search.policies.is_empty() {
        return Ok(Findings::default());
    }
    let mut session = worker.session(&staging.scenario, sink).await?;
    let found = async { explore(&mut Stage::set(&mut session, staging, scenery).await?.surveyor, search).await };
    found.await.map_err(|error| session.fault(error))
}

fn write_of(case: &Found) -> Write {
    Write { given: case.given().map(Packed::new).collect(), ..Write::new(case.request.clone(), case.user.clone()) }
}

/// `bindings` are those that each side lacks.
pub(crate) async fn search(
    pool: &mut Pool,
    sides: [&Policies; 2],
    bindings: &[Vec<Value>; 2],
    in_rego: &[String],
    sink: Sink<'_>,
) -> Result<Searched> {
    let written = [0, 1].map(|at| Written::new(sides[at], &bindings[at]));
    let needs = needs_of(&written);
    let mut scenery = [&needs.before[..], &needs.params].concat();
    let searches = [0, 1].map(|at| written[at].search(&written[1 - at], &needs, in_rego));
    let stagings: Vec<_> = (0..2).map(|at| sides[at].staging(&bindings[at], &scenery)).try_collect()?;
    sink(Event::Progress("searching for a difference".into()));
    let jobs = stagings.iter().map(|staging| &staging.scenario).zip(0..).collect();
    let work = async |worker: &mut _, _: &_, at: usize| {
        search_side(worker, &stagings[at], &scenery, &searches[at], sink).await
    };
    let mut findings: Vec<Findings> = pool.run(jobs, work).await.into_iter().try_collect()?;

    let cases = findings.iter_mut().flat_map(|side| std::mem::take(&mut side.cases)).unique_by(|case| case.key.clone());
    // A create comes before any object of its name is stored.
    let cases = cases.sorted_by_key(|case| case.stored.is_some()).collect_vec();
    let (creates, others) = cases.split_at(cases.partition_point(|case| case.stored.is_none()));
    let in_waves = |cases: &[Found]| {
        let places = waves(&cases.iter().collect_vec()).into_iter();
        places.map(|wave| wave.into_iter().map(|at| cases[at].clone()).collect_vec()).collect_vec()
    };
    let all = [in_waves(creates), in_waves(others)].concat();
    let is_params =
        |object: &&Value| sides.iter().any(|side| side.takes_as_param(object)) && !object.namespace().is_empty();
    let (copied, others): (Vec<_>, Vec<_>) = cases.iter().flat_map(|case| &case.needs).unique().partition(is_params);
    scenery.extend(others.into_iter().cloned());
    let waves = all.iter().map(|wave| wave.iter().map(write_of).collect()).collect();
    let rights = findings.iter().flat_map(|side| side.made_up.iter().cloned());
    let made_up =
        needs.guesses.iter().map(Guess::to_string).chain(rights).unique().map(|what| format!("{what}, for the search"));
    Ok(Searched {
        timeline: Timeline { scenery, waves, surroundings: Surroundings::Whole, ..Timeline::default() },
        cases: all.concat(),
        made_up: made_up.collect(),
        copies: written.each_ref().map(|side| side.copies_like(&copied)),
        findings,
    })
}
