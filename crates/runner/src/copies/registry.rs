//! The copies that are on a server. Their words are taken out of every answer before a scenario sees it.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Object, Response};
use fencecheck_case::{Installed, Refusal, fails_open, split_warning};
use fencecheck_identity::User;
use serde_json::Value;

use super::gate::{Gate, add_condition};
use super::{first_failure, opinion, trace};
use crate::helper::{Helper, unique_name};
use crate::plane::failing_closed;

const PREFIX: &str = "fencecheck-copy-";
/// Past this many characters of warnings, the server leaves some out.
const WARNING_BUDGET: usize = 4096;
/// Before it does, it cuts each warning to this many.
const SHORT_WARNING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Says what a binding makes of a request.
    Opinion,
    /// Says which validation is the first to be false, for a policy that fails closed.
    FirstDenial,
    /// Says which validation has an error, where none before it failed.
    FirstError,
    /// The same as an opinion, of every request, for a Warn binding whose own warning may be dropped.
    Witness,
    /// Shows how far a request gets.
    Trace,
}

impl Purpose {
    /// The copy that finds the first failure of a policy, when a claim says that it is a false validation.
    pub(crate) fn for_denial_by(policy: &Value) -> Self {
        if fails_open(policy) { Self::Opinion } else { Self::FirstDenial }
    }
}

/// Whose requests a copy judges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    /// Those that ask for it.
    Askers,
    /// This user's, for a policy that could notice the asking.
    User(String),
    /// All but those that ask for another copy.
    Open,
    Everyone,
}

#[derive(Clone)]
struct Copy {
    helper: Helper,
    policy: Rc<Value>,
    binding: Rc<Value>,
    purpose: Purpose,
    audience: Audience,
}

/// What copies said about one request or program.
#[derive(Default)]
pub(crate) struct Heard {
    said: Vec<(Copy, String)>,
    /// There were so many warnings that some may be missing.
    pub is_cut: bool,
    /// An error may have lost its end, and the copy's own words leave little room for its cause.
    pub lacks_a_cause: bool,
}

impl Heard {
    pub(crate) fn extend(&mut self, more: Self) {
        self.said.extend(more.said);
        self.is_cut |= more.is_cut;
        self.lacks_a_cause |= more.lacks_a_cause;
    }

    /// What the policies would have said, in the order of their validations.
    pub(crate) fn statements(&self, purpose: Purpose) -> impl Iterator<Item = Refusal> {
        let said = self.said.iter().filter(move |(copy, _)| copy.purpose == purpose);
        said.map(|(copy, text)| opinion::read(&copy.policy, copy.binding.name(), text))
    }

    /// Forgets what was said for other bindings. A copy that judges a user's requests outlives its question.
    pub(crate) fn keep_only(&mut self, bindings: &[Value]) {
        self.said.retain(|(copy, _)| bindings.iter().any(|binding| binding.name() == copy.binding.name()));
    }

    /// The failures that the server could quote: for each binding and its params, that of the first validation.
    pub(crate) fn first_failures(&self) -> impl Iterator<Item = Refusal> {
        self.statements(Purpose::FirstDenial).chain(self.first_errors()).chain(self.first_denials_failing_open())
    }

    fn first_errors(&self) -> impl Iterator<Item = Refusal> {
        let errors = || self.said.iter().filter(|(copy, _)| copy.purpose == Purpose::FirstError);
        let firsts = errors().filter(move |(copy, text)| {
            let mut of_its_binding = errors().filter(|(other, _)| other.binding.name() == copy.binding.name());
            !of_its_binding.any(|(_, other)| first_failure::is_hidden_by(&copy.policy, text, other))
        });
        firsts.map(|(copy, text)| first_failure::read_error(&copy.policy, copy.binding.name(), text))
    }

    /// No error counts there, so the order of the warnings shows which denial is first.
    fn first_denials_failing_open(&self) -> impl Iterator<Item = Refusal> {
        let opinions =
            self.said.iter().filter(|(copy, _)| copy.purpose == Purpose::Opinion && fails_open(&copy.policy));
        let mut earlier: Vec<(&str, &str)> = Vec::new();
        opinions.filter_map(move |(copy, text)| {
            let (binding, params) = (copy.binding.name(), opinion::params_of(text));
            // A message that could not be computed does not say whose params made it.
            let could_be_the_same = |other: &str| other == params || other.is_empty() || params.is_empty();
            let is_first = !earlier.iter().any(|(name, other)| *name == binding && could_be_the_same(other));
            earlier.push((binding, params));
            Some(opinion::read(&copy.policy, binding, text)).filter(|it| is_first && !it.layer.is_fault())
        })
    }

    /// The stages of a binding's trace that spoke.
    pub(crate) fn stages(&self, binding: &str) -> Vec<&str> {
        let said =
            self.said.iter().filter(|(copy, _)| copy.purpose == Purpose::Trace && copy.binding.name() == binding);
        said.map(|(_, text)| text.as_str()).collect()
    }
}

#[derive(Default)]
pub(crate) struct Copies(BTreeMap<String, Copy>);

fn mark(purpose: Purpose, binding: &Value) -> String {
    format!("{purpose:?}/{}", binding.name())
}

impl Copies {
    /// `user`, asking for one binding's copies.
    pub(crate) fn asker(user: &User, purpose: Purpose, binding: &Value) -> User {
        Gate::new(0).ask(user, &mark(purpose, binding))
    }

    /// Makes a binding's copies unless they are there. True when it did, and a reload is due.
    pub(crate) async fn ensure(
        &mut self,
        admin: &Api,
        policy: &Value,
        binding: &Value,
        purpose: Purpose,
        audience: &Audience,
    ) -> Result<bool> {
        if self
            .0
            .values()
            .any(|it| it.binding.name() == binding.name() && it.purpose == purpose && it.audience == *audience)
        {
            return Ok(false);
        }
        let specs = match purpose {
            Purpose::Opinion => opinion::specs_by_params,
            Purpose::FirstDenial => first_failure::specs_of_denial,
            Purpose::FirstError => first_failure::specs_of_error,
            Purpose::Witness => opinion::specs,
            Purpose::Trace => trace::specs,
        };
        for (mut spec, bound) in specs(policy, binding) {
            if matches!(purpose, Purpose::Opinion | Purpose::FirstDenial | Purpose::FirstError) {
                opinion::add_annotation_costs(&mut spec, policy);
            }
            self.install(admin, [policy, binding], (spec, bound), purpose, audience).await?;
        }
        Ok(true)
    }

    /// Makes the copy that gives a binding's opinion of every request, with the errors that its policy would ignore.
    pub(crate) async fn hear_always(
        &mut self,
        admin: &Api,
        policy: &Value,
        binding: &Value,
        served: &Discovery,
    ) -> Result<()> {
        for (mut spec, bound) in opinion::specs(policy, binding) {
            let specs = if fails_open(policy) {
                opinion::add_annotation_checks(&mut spec, policy);
                failing_closed(spec, bound, served)
            } else {
                Some((spec, bound))
            };
            if let Some(specs) = specs {
                self.install(admin, [policy, binding], specs, Purpose::Opinion, &Audience::Open).await?;
            }
        }
        Ok(())
    }

    /// The bindings that have such a copy.
    pub(crate) fn always_heard(&self) -> impl Iterator<Item = &Value> {
        self.0.values().filter(|copy| copy.audience == Audience::Open).map(|copy| &*copy.binding)
    }

    async fn install(
        &mut self,
        admin: &Api,
        [policy, binding]: [&Value; 2],
        (mut spec, bound): (Value, Value),
        purpose: Purpose,
        audience: &Audience,
    ) -> Result<()> {
        match audience {
            Audience::Askers => Gate::new(0).fit(&mut spec, Some(&mark(purpose, binding))),
            Audience::User(name) => {
                let expression = format!("request.userInfo.username == {}", Value::from(name.as_str()));
                add_condition(&mut spec, "fencecheck-user", &expression);
            }
            Audience::Open => Gate::new(0).fit_open(&mut spec, &mark(purpose, binding)),
            Audience::Everyone => {}
        }
        let helper = Helper::warner(admin, unique_name("copy"), spec, bound).await?;
        let (policy, binding) = (Rc::new(policy.clone()), Rc::new(binding.clone()));
        self.0.insert(helper.name.clone(), Copy { helper, policy, binding, purpose, audience: audience.clone() });
        Ok(())
    }

    /// Removes the copies of whatever has changed or gone.
    pub(crate) async fn follow(&mut self, admin: &Api, installed: &Installed) -> Result<()> {
        let is_among =
            |all: &[Value], old: &Value| all.iter().any(|it| it.uid() == old.uid() && it["spec"] == old["spec"]);
        let is_outdated = |_: &String, copy: &mut Copy| {
            !is_among(installed.policies(), &copy.policy) || !is_among(installed.bindings(), &copy.binding)
        };
        for (_, copy) in self.0.extract_if(.., is_outdated).collect::<Vec<_>>() {
            copy.helper.remove(admin).await?;
        }
        Ok(())
    }

    /// Whether a warning is a copy's.
    pub(crate) fn sent(warning: &str) -> bool {
        split_warning(warning).is_some_and(|[policy, ..]| policy.starts_with(PREFIX))
    }

    /// Takes the copies' warnings out of a list.
    pub(crate) fn take_from(&self, warnings: &mut Vec<String>) -> Heard {
        let is_cut = warnings.iter().map(|text| text.chars().count()).sum::<usize>() >= WARNING_BUDGET;
        let mut heard = Heard { is_cut, ..Heard::default() };
        for text in warnings.extract_if(.., |text| Self::sent(text)) {
            let Some([name, _, message]) = split_warning(&text) else { continue };
            let Some(copy) = self.0.get(name) else { continue };
            heard.lacks_a_cause |= copy.purpose == Purpose::FirstError && text.chars().count() == SHORT_WARNING;
            heard.said.push((copy.clone(), message.to_owned()));
        }
        heard
    }

    /// The copy of a misconfigured policy is misconfigured too, and the server may name either.
    pub(crate) fn rename_in(&self, text: &str) -> String {
        let named = self.0.iter().filter(|(name, _)| text.contains(PREFIX) && text.contains(*name));
        named.fold(text.into(), |text, (name, copy)| {
            text.replace(&format!("binding '{name}'"), &format!("binding '{}'", copy.binding.name()))
                .replace(name, copy.policy.name())
        })
    }

    /// Leaves a response as it would be with no copies, and returns what they said.
    pub(crate) fn listen(&self, response: &mut Response) -> Heard {
        if !response.is_success()
            && let Some(Value::String(message)) = response.body.get_mut("message")
        {
            *message = self.rename_in(message);
        }
        self.take_from(&mut response.warnings)
    }
}
