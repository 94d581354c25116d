//! Carries out one action and judges its answers.

mod can;
mod files;
mod manifests;
mod program;
mod reads;
mod type_check;
mod writes;

use anyhow::{Result, bail};
use fencecheck_api::Resource;
use fencecheck_identity::User;
use fencecheck_manifest::Problem;
use fencecheck_scenario::{ADMIN, Action, ActionSpec, Scenario, Verb};
use serde_json::Value;

pub use manifests::declared_objects;

use crate::actors::Actor;
use crate::judge::{Finding, judge};
use crate::{Answer, Hook, Observation, Session, Sort};

const LONGEST_ANSWER_LINES: usize = 30;

/// An action that is being carried out.
#[derive(Clone, Copy)]
pub(crate) struct Doing<'a> {
    pub action: &'a Action,
    pub spec: &'a ActionSpec,
    pub actor: &'a Actor,
}

impl Doing<'_> {
    fn is_admin(&self) -> bool {
        self.action.actor == ADMIN
    }

    /// Whom a command must impersonate to repeat the action.
    fn impersonated(&self) -> Option<&User> {
        Some(&self.actor.user).filter(|_| !self.is_admin())
    }

    fn namespace<'a>(&'a self, own: &'a Option<String>) -> &'a str {
        own.as_deref().or(self.spec.namespace.as_deref()).unwrap_or("default")
    }

    fn subresource<'a>(&'a self, own: &'a Option<String>) -> &'a str {
        own.as_deref().or(self.spec.subresource.as_deref()).unwrap_or_default()
    }
}

impl Session<'_> {
    /// Carries out an action. It has one observation for each object that it is about.
    pub async fn perform(&mut self, action: &Action, hook: &mut impl Hook) -> Result<Vec<Observation>> {
        let mut observations: Vec<Observation> =
            self.dispatch(action, hook).await.map_err(|error| match error.downcast::<Problem>() {
                Ok(problem) => problem.or_at(&action.at).into(),
                Err(other) => other,
            })?;
        observations.iter_mut().for_each(|observation| self.secrets.hide_in(observation));
        Ok(observations)
    }

    async fn dispatch(&mut self, action: &Action, hook: &mut impl Hook) -> Result<Vec<Observation>> {
        let spec: ActionSpec = action.resolve(&self.saved)?;
        let actor: Actor = self.actors[&action.actor].clone();
        let doing: Doing = Doing { action, spec: &spec, actor: &actor };
        let installed: Vec<String> =
            if spec.expect.policies().is_empty() { Vec::new() } else { self.installed_policies().await? };
        if let Some(name) = spec.expect.policies().into_iter().find(|name| !installed.iter().any(|it| it == name)) {
            bail!(Scenario::not_installed(name, installed.iter().map(String::as_str)).or_at(action.at_expectation()));
        }
        if spec.verb().manifests().is_none() {
            self.plane.await_controllers().await?;
        }
        let one: Observation = match spec.verb() {
            Verb::Run(arguments) => self.run_program(doing, arguments, hook).await?,
            Verb::TypeCheck(check) => self.type_check(doing, check).await?,
            verb if verb.is_file_edit() => self.edit_files(doing)?,
            verb if verb.is_read() => self.read(doing).await?,
            _ => {
                let observations: Vec<Observation> = self.write(doing, hook).await?;
                self.plane.anticipate_reload().await?;
                return Ok(observations);
            }
        };
        Ok(vec![one])
    }

    /// The kind and name in `KIND/NAME`.
    async fn locate<'n>(&mut self, object: &'n str) -> Result<(Resource, &'n str)> {
        let (kind, name) = object.split_once('/').unwrap_or((object, ""));
        if name.is_empty() {
            bail!(Problem::new(format!("`{object}` does not name an object")));
        }
        Ok((self.plane.kind_named(kind).await?, name))
    }

    /// Judges an answer, and keeps the values that the action saves from it.
    fn observe(
        &mut self,
        doing: Doing<'_>,
        sort: Sort,
        request: String,
        command: String,
        answer: &Answer,
    ) -> Observation {
        let mut finding: Finding = judge(&doing.spec.expect, answer);
        for (name, pointer) in &doing.spec.save {
            match answer.body.pointer(pointer).filter(|value| !Value::is_null(value)) {
                Some(value) => self.save(name, value),
                None if finding.held => {
                    finding = Finding {
                        held: false,
                        expected: format!("a value at {pointer} to save"),
                        actual: "there is none".into(),
                    };
                }
                None => {}
            }
        }
        let spoke = answer.policy_warnings().map(|it| it.layer).chain(answer.outcome.layer().cloned());
        self.exercised.extend(spoke.filter_map(|layer| layer.policy().map(String::from)));
        let text: String = self.secrets.hide(answer.text.trim_end());
        let lines: Vec<&str> = text.lines().collect();
        Observation {
            actor: doing.action.actor.clone(),
            name: doing.spec.name.clone(),
            request,
            held: finding.held,
            expected: finding.expected,
            actual: finding.actual,
            answer: lines[lines.len().saturating_sub(LONGEST_ANSWER_LINES)..].join("\n"),
            warnings: answer.warnings.clone(),
            command,
            place: (if doing.action.is_case { &doing.action.at } else { doing.action.at_expectation() }).into(),
            outcome: answer.outcome.clone(),
            sort,
            is_control: doing.action.is_control,
            is_policy_fault: answer.is_policy_fault(),
        }
    }
}
