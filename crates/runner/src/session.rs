//! One pass of one scenario over a cluster that is in a fresh state.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
use fencecheck_api::{Api, Discovery, Object, Request, Resource, Response};
use fencecheck_cluster::{AuditEntry, AuditLog, unique_suffix};
use fencecheck_identity::User;
use fencecheck_manifest::{Node, Problem};
use fencecheck_scenario::{Action, Layer, Scenario};
use indexmap::IndexMap;
use serde_json::Value;

use crate::actors::Actor;
use crate::in_force::Need;
use crate::judge::audits_in;
use crate::plane::Plane;
use crate::policy_notes::TypeChecks;
use crate::scratch::Scratch;
use crate::secrets::Secrets;
use crate::{Environment, Fault, Hook, Observation, Refusal, reset};

/// A scenario's principals, files and saved values, on one cluster.
pub struct Session<'a> {
    pub(crate) plane: &'a mut Plane,
    /// The scenario.
    pub scenario: &'a Scenario,
    pub(crate) actors: IndexMap<String, Actor>,
    pub(crate) scratch: Scratch,
    pub(crate) secrets: Secrets,
    pub(crate) saved: Vec<(String, Node)>,
    /// What `apply` last sent for each object, by its path.
    pub(crate) applied: HashMap<String, Value>,
    /// Each policy that has been installed, as it last was.
    pub(crate) policies: IndexMap<String, Value>,
    /// The policies that were seen to refuse, warn or audit.
    pub(crate) exercised: BTreeSet<String>,
    pub(crate) type_checks: TypeChecks,
    pub(crate) in_setup: bool,
    /// What a hook has to add to the scenario's report.
    pub notes: Vec<String>,
    log: Option<AuditLog>,
    refused_controllers: BTreeSet<String>,
}

impl<'a> Session<'a> {
    pub(crate) async fn open(plane: &'a mut Plane, scenario: &'a Scenario, environment: &Environment) -> Result<Self> {
        let root = plane.cluster.folder.path().join(unique_suffix());
        let mut session: Self = Self {
            log: plane.cluster.audit_log()?,
            scratch: Scratch::new(root, scenario, &environment.tools).await?,
            plane,
            scenario,
            actors: IndexMap::new(),
            secrets: Secrets::default(),
            saved: Vec::new(),
            applied: HashMap::new(),
            policies: IndexMap::new(),
            exercised: BTreeSet::new(),
            type_checks: TypeChecks::default(),
            in_setup: false,
            notes: Vec::new(),
            refused_controllers: BTreeSet::new(),
        };
        match session.enrol(environment).await {
            Ok(()) => Ok(session),
            Err(error) => Err(session.plane.cluster.explain(error)),
        }
    }

    /// Runs the setup, and returns the first thing in it that went wrong.
    pub async fn try_setup(&mut self, hook: &mut impl Hook) -> Result<Option<(&'a Action, Observation)>> {
        self.in_setup = true;
        for action in &self.scenario.setup {
            if let Some(failed) = self.perform(action, hook).await?.into_iter().find(|it| !it.held) {
                return Ok(Some((action, failed)));
            }
        }
        self.in_setup = false;
        Ok(None)
    }

    /// Runs the setup. Anything that goes wrong in it is bad input.
    pub async fn setup(&mut self, hook: &mut impl Hook) -> Result<()> {
        let Some((action, failed)) = self.try_setup(hook).await? else { return Ok(()) };
        let cause: String = format!("setup failed at {}: {}\n{}", failed.request, failed.actual, failed.answer);
        bail!(Problem::new(cause.trim_end()).or_at(&action.at))
    }

    pub(crate) fn save(&mut self, name: &str, value: &Value) {
        let word: String = format!("${{{name}}}");
        self.saved.retain(|(saved, _)| *saved != word);
        self.saved.push((word, Node::from_json(value, &self.scenario.at)));
    }

    /// Keeps track of the policies that are installed now, and returns their names.
    pub(crate) async fn installed_policies(&mut self) -> Result<Vec<String>> {
        let policies: &[Value] = &self.plane.list_installed().await?.policies;
        self.policies.extend(policies.iter().map(|policy| (policy.name().to_owned(), policy.clone())));
        Ok(policies.iter().map(|policy| policy.name().to_owned()).collect())
    }

    /// The requests that the audit log has gained, other than the control plane's own. `None` when there is no log.
    pub(crate) async fn read_log(&mut self) -> Result<Option<Vec<AuditEntry>>> {
        let Some(log) = &mut self.log else { return Ok(None) };
        let mut entries: Vec<AuditEntry> = Vec::new();
        log.read(|entry| {
            self.exercised.extend(audits_in(&entry).iter().filter_map(|audit| audit.layer.policy()).map(String::from));
            if !reset::is_control_plane(&entry) {
                entries.push(entry);
            } else if let Some(Refusal { layer: Layer::Policy(policy), .. }) =
                Refusal::in_text(entry.response_status.text("/message"))
            {
                self.refused_controllers.insert(policy);
            }
        })
        .await?;
        Ok(Some(entries))
    }

    /// Whether the audit log shows that a policy has refused one of the control plane's own writes.
    pub async fn has_refused_a_controller(&mut self, policy: &str) -> Result<bool> {
        self.read_log().await?;
        Ok(self.refused_controllers.contains(policy))
    }

    /// The admin's connection. What is written through it is neither guarded nor awaited.
    pub fn admin(&self) -> &Api {
        &self.plane.cluster.admin
    }

    /// Sends a write as the admin. The next judged request waits until it is in force.
    pub async fn write_as_admin(&mut self, request: &Request) -> Result<Response> {
        self.plane.send_past_lingering(&self.admin().clone(), request).await
    }

    /// Waits until every change so far is in force.
    pub async fn settle(&mut self) -> Result<()> {
        self.plane.settle(Need::All, false).await
    }

    /// The kinds that the server serves.
    pub fn discovery(&self) -> &Discovery {
        &self.plane.discovery
    }

    /// A policy and its bindings, as they are installed.
    pub fn policy_parts(&self, name: &str) -> Vec<(Resource, Value)> {
        let installed = &self.plane.in_force.installed;
        let policies =
            installed.policies.iter().filter(|it| it.name() == name).map(|it| (Resource::policies(), it.clone()));
        let bindings = installed.bindings.iter().filter(|it| it.text("/spec/policyName") == name);
        policies.chain(bindings.map(|it| (Resource::policy_bindings(), it.clone()))).collect()
    }

    /// The connection of an action's actor, when that actor is the one whom admission saw.
    pub fn connection_of(&self, action: &Action, user: &User) -> Api {
        let actor: &Actor = &self.actors[&action.actor];
        if actor.user.username == user.username { actor.api.clone() } else { self.admin().impersonating(user.clone()) }
    }

    /// Whether an action's actor presents a credential of its own.
    pub fn has_real_credential(&self, action: &Action) -> bool {
        action.actor != fencecheck_scenario::ADMIN && self.actors[&action.actor].credential != "impersonate"
    }

    /// The text with every secret of this session hidden.
    pub fn hide_secrets(&self, text: &str) -> String {
        self.secrets.hide(text)
    }

    /// An error as it is reported: with a dead server's log, and without secrets.
    pub fn fault(&self, error: anyhow::Error) -> Fault {
        let fault: Fault = Fault::from(&self.plane.cluster.explain(error));
        Fault { message: self.secrets.hide(&fault.message), ..fault }
    }
}
