//! Lets a dry run of ours go past chosen enforcers, which is how it is learnt what each of them does to a write.
//!
//! Nothing in a response or the audit log says which mutating policy changed an object, or which webhook warned. So each
//! gets one more match condition, which is true unless an impersonation extra names it.

use std::collections::BTreeMap;

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Object, Resource};
use fencecheck_case::{Enforcer, failing_mutator};
use fencecheck_identity::User;
use serde_json::{Value, json};

use super::failing_closed;
use crate::copies::{Gate, add_condition, remove_condition};
use crate::helper::{Helper, unique_name};

const SWITCH: &str = "fencecheck-off";
const MOST_CONDITIONS: usize = 64;
/// No mutant has this gate.
const STRICT_GATE: usize = usize::MAX;

#[derive(Default)]
pub(crate) struct Switches {
    /// Whether webhooks get a switch too.
    pub covers_webhooks: bool,
    /// Whether a validating policy of the setup gets one as it is stored, which saves a reload when it is in the way.
    pub covers_the_setup: bool,
    /// The enforcers that have one, by their mechanism's place.
    pub(super) fitted: BTreeMap<usize, Vec<Enforcer>>,
    /// Copies of the mutating policies that ignore their errors, which do not. Each has its policy's name.
    strict_copies: Vec<(String, Helper)>,
}

pub(super) fn fit(spec: &mut Value, enforcer: &Enforcer) {
    let (extra, name) = ("request.userInfo.extra", Value::from(enforcer.to_string()));
    if !spec.list("/matchConditions").iter().any(|condition| condition["name"] == SWITCH) {
        add_condition(
            spec,
            SWITCH,
            &format!("!(has({extra}) && '{SWITCH}' in {extra} && {name} in {extra}['{SWITCH}'])"),
        );
    }
}

fn resource_lists(spec: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    let rules = spec.pointer_mut("/matchConstraints/resourceRules").and_then(Value::as_array_mut);
    rules.into_iter().flatten().filter_map(|rule| rule.get_mut("resources")?.as_array_mut())
}

/// Admission reads `pods/` as `pods`. The type checker passes over it, and can spend seconds on one policy.
pub fn spare_the_type_checker(spec: &mut Value) {
    // The server rejects `pods/` beside `pods/*`.
    for resources in resource_lists(spec).filter(|all| !all.iter().any(|it| it.text("").contains('*'))) {
        let plain = resources.iter_mut().filter(|it| !it.text("").contains('/'));
        plain.for_each(|it| *it = format!("{}/", it.text("")).into());
    }
}

/// Makes an object, or a list of them, read as its author wrote it.
pub(crate) fn hide_switches(object: &mut Value) {
    resource_lists(object).flatten().for_each(|it| *it = it.text("").trim_end_matches('/').into());
    remove_condition(object, SWITCH);
    for key in ["spec", "webhooks", "items"] {
        match object.get_mut(key) {
            Some(Value::Array(items)) => items.iter_mut().for_each(hide_switches),
            Some(spec) => hide_switches(spec),
            None => {}
        }
    }
}

impl Switches {
    /// Gives a validating policy's manifest its switch, where it has room for one.
    pub(crate) fn fit_manifest(&self, object: &mut Value) {
        let has_room = object.list("/spec/matchConditions").len() < MOST_CONDITIONS;
        if self.covers_the_setup && Resource::policies().is_kind_of(object) && has_room {
            let policy = Enforcer::Policy(object.name().into());
            fit(&mut object["spec"], &policy);
        }
    }

    /// The enforcers that a dry run can go past.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Enforcer> {
        self.fitted.values().flatten()
    }

    /// `user`, going past these enforcers. The extra is there even for none, so that only the enforcers differ.
    pub(crate) fn past<'a>(user: &User, off: impl IntoIterator<Item = &'a Enforcer>) -> User {
        let mut user = user.clone();
        user.extra.insert(SWITCH.into(), off.into_iter().map(Enforcer::to_string).chain(["nothing".into()]).collect());
        user
    }

    /// `user`, meeting the strict copies of a policy in its place.
    pub(crate) fn strictly(user: &User, policy: &Enforcer) -> User {
        Gate::new(STRICT_GATE).ask(&Self::past(user, [policy]), policy.name())
    }

    pub(crate) fn is_copy_of(&self, copy: &Enforcer, policy: &Enforcer) -> bool {
        self.strict_copies.iter().any(|(original, helper)| original == policy.name() && helper.name == copy.name())
    }

    /// `user`, asking whether a binding's rules and selectors take the request in. Its copy fails when they do.
    pub(crate) fn tracing(user: &User, binding: &Value) -> User {
        Gate::new(STRICT_GATE).ask(user, &format!("binding {}", binding.name()))
    }

    /// Makes the copies anew. A binding whose params cannot be looked for gets only the copy that has none.
    pub(super) async fn copy_lenient_policies(
        &mut self,
        admin: &Api,
        kinds: &[Resource],
        bindings: Vec<(&Value, &Value)>,
        served: &Discovery,
    ) -> Result<()> {
        for (_, old) in std::mem::take(&mut self.strict_copies) {
            old.remove(admin).await?;
        }
        for (policy, binding) in bindings {
            let mut copies = Vec::new();
            let strict = failing_closed(policy["spec"].clone(), binding["spec"].clone(), served);
            copies.extend(strict.map(|(spec, bound)| (policy.name().to_owned(), spec, bound)));
            if policy["spec"]["paramKind"].is_object() {
                let matching = json!({"matchResources": binding["spec"]["matchResources"]});
                copies.push((
                    format!("binding {}", binding.name()),
                    failing_mutator(&policy["spec"]["matchConstraints"]),
                    matching,
                ));
            }
            for (mark, mut spec, mut binding) in copies {
                let name = unique_name("strict");
                spec["failurePolicy"] = "Fail".into();
                Gate::new(STRICT_GATE).fit(&mut spec, Some(&mark));
                binding["policyName"] = json!(name);
                let objects = kinds.iter().cloned().zip([spec, binding].map(|spec| json!({"spec": spec})));
                self.strict_copies.push((policy.name().into(), Helper::install(admin, name, objects.collect()).await?));
            }
        }
        Ok(())
    }
}
