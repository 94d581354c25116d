//! The policies of a search, with their params and their variants.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Object, selects};
use fencecheck_case::{Bound, as_new};
use fencecheck_kinds::is_custom_group;
use fencecheck_output::make_up_secrets;
use fencecheck_policy::{BoundPolicy, Input, Params, Reads};
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::{Value, json};

/// Another form of an installed policy, to tell from it.
#[derive(Clone, PartialEq)]
pub struct Variant {
    /// The name of the installed one.
    pub of: String,
    /// The policy.
    pub policy: Value,
    /// Its bindings.
    pub bindings: Vec<Value>,
    /// The objects that it has in place of the server's of the same names, such as params.
    pub objects: Vec<Value>,
}

/// One binding of a variant, beside the installed one that it stands for.
pub(crate) struct Rival {
    pub variant: usize,
    pub own: usize,
    pub policy: BoundPolicy,
}

#[derive(Default)]
pub(crate) struct Subjects {
    /// Each installed enforcer, once for each binding.
    pub all: Vec<BoundPolicy>,
    /// The places of those that the search is about.
    pub searched: Vec<usize>,
    /// Those of them that are searched only for their scope, since another binding shows the rest.
    pub repeats: Vec<usize>,
    pub rivals: Vec<Rival>,
    pub params: Vec<Params>,
    /// For each params: whether they are looked for in the request's own namespace.
    pub are_local: Vec<bool>,
}

fn is_selected(binding: &Value, params: &Value) -> bool {
    let reference = &binding["spec"]["paramRef"];
    let is_there = reference["namespace"]
        .as_str()
        .is_none_or(|home| home.is_empty() || params.namespace().is_empty() || home == params.namespace());
    is_there
        && reference["name"]
            .as_str()
            .map_or_else(|| selects(&reference["selector"], params), |name| name == params.name())
}

impl Subjects {
    /// `made_up` are the params that the search may change.
    pub(crate) async fn read(session: &Session<'_>, names: &[String], made_up: &[Value]) -> Result<Self> {
        let (mut subjects, installed) = (Self::default(), session.installed().bound());
        subjects.slot(Value::Null, false);
        for Bound { policy, binding, .. } in &installed {
            let Some(binding) = binding else { continue };
            let slot = subjects.params_of(session, policy, binding, made_up).await?;
            subjects.searched.extend(names.iter().any(|name| name == policy.name()).then_some(subjects.all.len()));
            subjects.all.push(BoundPolicy::with_params(policy, binding, slot));
        }
        subjects.free(session, |params| made_up.contains(params)).await?;
        Ok(subjects)
    }

    /// Of the bindings under which a policy validates alike, one that denies stands for the others.
    pub(crate) fn find_repeats(&mut self) {
        let denies = |at: &usize| self.all[*at].binding.texts("/spec/validationActions").contains(&"Deny");
        let ranked = self.searched.iter().copied().sorted_by_key(|at| !denies(at)).collect_vec();
        let is_a_repeat = |(rank, at): &(usize, &usize)| {
            ranked[..*rank].iter().any(|first| self.all[**at].validates_like(&self.all[*first]))
        };
        self.repeats = ranked.iter().enumerate().filter(is_a_repeat).map(|(_, at)| *at).collect();
    }

    /// A binding that has selected no request stands for none. Returns the repeats that this sets free.
    pub(crate) fn release_repeats(&mut self, in_force: &HashSet<usize>) -> Vec<usize> {
        let is_shown = |at: &usize| in_force.iter().any(|other| self.all[*at].validates_like(&self.all[*other]));
        let (repeats, released) = self.repeats.iter().copied().partition(is_shown);
        self.repeats = repeats;
        released
    }

    /// Lets the search change some params. False when there are no such.
    async fn free(&mut self, session: &Session<'_>, is_wanted: impl Fn(&Value) -> bool) -> Result<bool> {
        let mut is_any = false;
        for (slot, params) in self
            .params
            .iter_mut()
            .enumerate()
            .filter(|(_, params)| params.schema.is_none() && is_wanted(&params.object))
        {
            let Some(kind) = session.discovery().of(&params.object) else { continue };
            let readers = self.all.iter().filter(|policy| policy.params == slot);
            let read = Reads::together(readers.map(BoundPolicy::reads)).schema_of(&[Input::Params(slot)]);
            params.schema = Some(Rc::new(session.schema_of(kind).await?.with_guesses(&read)));
            is_any = true;
        }
        Ok(is_any)
    }

    /// All but those that mean something to the server too.
    pub(crate) async fn free_the_params(&mut self, session: &Session<'_>) -> Result<bool> {
        self.free(session, |params| params.kind() == "ConfigMap" || is_custom_group(params.group())).await
    }

    fn slot(&mut self, object: Value, is_local: bool) -> usize {
        self.params.iter().position(|params| params.object == object).unwrap_or_else(|| {
            self.params.push(Params { object, schema: None });
            self.are_local.push(is_local);
            self.params.len() - 1
        })
    }

    /// `preferred` count before what the server has.
    async fn params_of(
        &mut self,
        session: &Session<'_>,
        policy: &Value,
        binding: &Value,
        preferred: &[Value],
    ) -> Result<usize> {
        let (wanted, reference) = (&policy["spec"]["paramKind"], &binding["spec"]["paramRef"]);
        let Some(kind) = session.discovery().of(wanted).filter(|_| reference.is_object()) else { return Ok(0) };
        let stored = session.admin().list_if_served(&kind.list("")).await?;
        let all = preferred.iter().filter(|object| kind.is_kind_of(object)).chain(&stored);
        let Some(mut params) = all.into_iter().find(|params| is_selected(binding, params)).cloned() else {
            return Ok(0);
        };
        // Their values end up in cases, which are printed and written to files.
        if !preferred.contains(&params) || !params.uid().is_empty() {
            (params["apiVersion"], params["kind"]) = (wanted["apiVersion"].clone(), wanted["kind"].clone());
            let status = params.get("status").cloned();
            params = as_new(&params, &Value::Null);
            status.into_iter().for_each(|status| params["status"] = status);
            make_up_secrets(&mut params);
        }
        Ok(self.slot(params, kind.namespaced && reference.text("/namespace").is_empty()))
    }

    pub(crate) async fn add_variants(&mut self, session: &Session<'_>, variants: &[Variant]) -> Result<()> {
        for (at, variant) in variants.iter().enumerate() {
            let own = self.searched.iter().copied().filter(|own| self.all[*own].name() == variant.of).collect_vec();
            let is_paired = |binding: &Value| own.iter().any(|own| self.all[*own].binding.name() == binding.name());
            let mut spare = variant.bindings.iter().filter(|binding| !is_paired(binding)).collect_vec().into_iter();
            for own in own {
                let namesake = variant.bindings.iter().find(|binding| binding.name() == self.all[own].binding.name());
                let policy = self.rival(session, own, variant, namesake.or_else(|| spare.next())).await?;
                let adds_nothing = policy.means_the_same_as(&self.all[own])
                    || self.repeats.contains(&own) && policy.has_the_scope_of(&self.all[own]);
                self.rivals.extend((!adds_nothing).then_some(Rival { variant: at, own, policy }));
            }
        }
        Ok(())
    }

    async fn rival(
        &mut self,
        session: &Session<'_>,
        own: usize,
        variant: &Variant,
        binding: Option<&Value>,
    ) -> Result<BoundPolicy> {
        let own = self.all[own].clone();
        let Some(binding) = binding else {
            let mut idle = (*own.policy).clone();
            idle["spec"]["matchConditions"] = json!([{"name": "unbound", "expression": "false"}]);
            return Ok(BoundPolicy::with_params(&idle, &own.binding, own.params));
        };
        let wanted = |policy: &Value, binding: &Value| {
            [policy["spec"]["paramKind"].clone(), binding["spec"]["paramRef"].clone()]
        };
        let has_the_same =
            variant.objects.is_empty() && wanted(&variant.policy, binding) == wanted(&own.policy, &own.binding);
        let slot = if has_the_same {
            own.params
        } else {
            self.params_of(session, &variant.policy, binding, &variant.objects).await?
        };
        Ok(BoundPolicy::with_params(&variant.policy, binding, slot))
    }

    pub(crate) fn searched(&self) -> impl Iterator<Item = &BoundPolicy> {
        self.searched.iter().map(|at| &self.all[*at])
    }

    /// Those that could refuse a request for which another is wanted to decide.
    pub(crate) fn others(&self, own: usize) -> Vec<&BoundPolicy> {
        self.all.iter().enumerate().filter(|(at, _)| *at != own).map(|(_, policy)| policy).collect()
    }

    /// What they and their rivals read between them.
    pub(crate) fn reads(&self) -> Reads {
        let rivals = self.rivals.iter().map(|rival| &rival.policy).filter(|_| self.rivals.len() <= self.searched.len());
        Reads::together(self.all.iter().chain(rivals).map(BoundPolicy::reads_with_scope))
    }
}
