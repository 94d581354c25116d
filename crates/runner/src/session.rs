//! One pass of one scenario over a cluster that is in a fresh state.

use std::collections::HashMap;

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Request, Resource, Response};
use fencecheck_case::{ActionKind, Answer, Case, Enforcer, Installed, Reach, Reader, Topic};
use fencecheck_cluster::{Annotations, Tools, unique_suffix};
use fencecheck_engines::Store;
use fencecheck_events::Fault;
use fencecheck_identity::User;
use fencecheck_kinds::Schema;
use fencecheck_manifest::Node;
use fencecheck_output::Secrets;
use fencecheck_policy::{BoundPolicy, Detail};
use fencecheck_scenario::{Action, Credential, Operation, Saved, Scenario};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::actors::Actors;
use crate::ask::{self, Consultation, Inquiry};
use crate::copies::Gate;
use crate::coverage::CoverageLog;
use crate::fault::fault_of;
use crate::plane::{Need, OpaProcesses, Plane, StoppedWrite};
use crate::policy_log::PolicyLog;
use crate::scratch::Scratch;
use crate::secrets::names_of;
use crate::sources::Sources;

/// A scenario's principals, files and saved values, on one cluster.
pub struct Session<'a> {
    /// The scenario.
    pub scenario: &'a Scenario,
    /// What the scenario's report must add to its verdicts.
    pub notes: Vec<String>,
    /// Kyverno's and Gatekeeper's objects that it has applied in translation.
    pub engines: Store,
    pub(crate) plane: &'a mut Plane,
    pub(crate) actors: Actors,
    pub(crate) scratch: Scratch,
    pub(crate) secrets: Secrets,
    pub(crate) saved: Saved,
    /// What `apply` last sent for each object, by its path.
    pub(crate) applied: HashMap<String, Value>,
    /// How each write that must be mutated came out, for its control.
    pub(crate) mutated: HashMap<WriteId, Value>,
    pub(crate) lookups: Lookups,
    pub(crate) policies: PolicyLog,
    pub(crate) coverage: CoverageLog,
    pub(crate) sources: Sources,
    pub(crate) inquiry: Inquiry,
    /// A caveat that leaves a claim unproven fails it.
    pub(crate) is_strict: bool,
    has_operator: bool,
}

/// An action's file and offset, with a request's path and the name of its object.
pub(crate) type WriteId = (String, usize, String, String);

/// What dry runs that go side by side have looked up, and none of them can change.
#[derive(Default)]
pub(crate) struct Lookups {
    /// By the path in the scenario, and whether it is read as policies are.
    pub files: HashMap<(String, bool), Vec<Node>>,
    /// By the request's path.
    pub objects: HashMap<String, Option<Value>>,
}

impl<'a> Session<'a> {
    pub(crate) async fn open(
        plane: &'a mut Plane,
        scenario: &'a Scenario,
        tools: &Tools,
        real_tokens: bool,
    ) -> Result<Self> {
        let scratch = Scratch::new(plane.cluster.folder.path().join(unique_suffix()), scenario, tools).await?;
        plane.trust.services =
            scenario.webhooks().filter(|it| it.has_our_certificate()).map(|it| it.serves.clone()).collect();
        plane.switches.covers_webhooks = scenario.actions().map(Action::expectation).any(|expectation| {
            let mut warners = expectation.about(Topic::Warnings).filter_map(|claim| claim.enforcer());
            expectation.file().is_some() || warners.any(|it| it.policy().is_none())
        });
        let has_given = scenario.actions().any(|action| action.kind() == ActionKind::Given);
        plane.switches.covers_webhooks |= has_given;
        let may_see_a_switch = |action: &Action| match &action.operation {
            Operation::Call(call) => call.is_about_validating_policies(),
            operation => operation.kind() == ActionKind::Program,
        };
        plane.switches.covers_the_setup =
            has_given && plane.cluster.is_ours() && !scenario.actions().any(may_see_a_switch);
        plane.traces_conditions = false;
        plane.opa = OpaProcesses::default();
        let mut secrets = Secrets::default();
        let enrolled = Actors::enrol(plane, scenario, real_tokens, &scratch.root, &mut secrets).await;
        let actors = enrolled.map_err(|error| plane.cluster.explain(error))?;
        let mut saved = Saved::default();
        for principal in &scenario.principals {
            let name = &principal.name;
            saved.insert(&format!("{name}.user"), &json!(actors.get(name).user.username), &principal.at);
            if let Credential::StaticToken(token) = &principal.credential {
                saved.insert(&format!("{name}.token"), &json!(token.expose_secret()), &principal.at);
            }
        }
        Ok(Self {
            scenario,
            notes: Vec::new(),
            engines: Store::default(),
            plane,
            actors,
            scratch,
            secrets,
            saved,
            applied: HashMap::new(),
            mutated: HashMap::new(),
            lookups: Lookups::default(),
            policies: PolicyLog::default(),
            coverage: CoverageLog::default(),
            sources: Sources::default(),
            inquiry: Inquiry::default(),
            is_strict: false,
            has_operator: scenario.webhooks().any(|webhook| webhook.actor.is_some()),
        })
    }

    /// The enforcers that are installed now. Each policy among them goes into the report.
    pub async fn list_installed(&mut self) -> Result<&Installed> {
        self.policies.see(self.plane.list_installed().await?);
        Ok(&self.plane.installed)
    }

    /// Before an action. A webhook's process that has a credential may have registered itself since the last.
    pub(crate) fn forget_lookups(&mut self) {
        self.lookups = Lookups::default();
        self.plane.pending.listing |= self.has_operator;
    }

    /// An object as the admin sees it.
    pub(crate) async fn live(&mut self, read: &Request) -> Result<Option<Value>> {
        let path = read.path();
        if !self.lookups.objects.contains_key(&path) {
            self.lookups.objects.insert(path.clone(), self.plane.admin().find(read).await?);
        }
        Ok(self.lookups.objects[&path].clone())
    }

    /// Whether the audit log shows that an enforcer has refused one of the control plane's own writes.
    pub async fn has_refused_a_controller(&mut self, enforcer: &Enforcer) -> Result<bool> {
        Ok(self.stopped_controllers().await?.iter().any(|write| write.refusal.layer.denier() == Some(enforcer)))
    }

    /// Each of the control plane's own writes that an enforcer has stopped so far.
    pub async fn stopped_controllers(&mut self) -> Result<&[StoppedWrite]> {
        self.plane.read_log(drop).await?;
        Ok(self.plane.trail.as_ref().map_or(&[], |trail| &trail.stopped))
    }

    /// Sends a write as the admin, past any policy that is in its way.
    pub async fn write_past_the_enforcers(&mut self, request: &Request) -> Result<Response> {
        self.plane.send_past_the_enforcers(request).await
    }

    /// The admin's connection. What is written through it is neither guarded nor awaited.
    pub fn admin(&self) -> &Api {
        self.plane.admin()
    }

    /// Sends a write as the admin. The next judged request waits until it is in force.
    pub async fn write_as_admin(&mut self, request: &Request) -> Result<Response> {
        self.plane.send_past_lingering(&self.admin().clone(), request).await
    }

    /// What the response to a request that stores nothing shows.
    pub async fn rehearse(&self, api: &Api, request: &Request) -> Result<Answer> {
        self.read(request, api.send(&request.rehearsal()).await?)
    }

    /// A dry run by the admin, once the server is ready for it.
    pub async fn rehearse_as_admin(&mut self, request: &Request) -> Result<Answer> {
        if request.resource.is(&Resource::pods()) {
            self.plane.await_default_account(&request.namespace).await?;
        }
        Ok(Reader(&self.plane.installed).answer(request, self.admin().send(&request.rehearsal()).await?))
    }

    /// From now on the audit log has what these policies' conditions came to, for a request that asks the gate.
    pub async fn trace(&mut self, policies: &[&BoundPolicy], gate: &Gate) -> Result<()> {
        self.plane.trace(policies, Detail::Conditions, Some(gate)).await
    }

    /// The annotations that the audit log has for some responses, by their audit id.
    pub async fn annotations_of(&mut self, responses: &[Response]) -> Result<HashMap<String, Annotations>> {
        self.plane.annotations_of(responses.iter()).await
    }

    /// How far a case gets in a validating policy, through each of its bindings.
    pub async fn reach(&mut self, case: &Case, policy: &str) -> Result<Vec<Reach>> {
        ask::explain(&mut Consultation { plane: self.plane, actors: &self.actors, case }, policy).await
    }

    /// What a response shows. It is an error when the server was unwell.
    pub fn read(&self, request: &Request, response: Response) -> Result<Answer> {
        Ok(ask::read(self.plane, request, response)?.0)
    }

    /// Waits until every change so far is in force.
    pub async fn settle(&mut self) -> Result<()> {
        self.plane.settle(Need::All, false).await
    }

    /// The kinds that the server serves.
    pub fn discovery(&self) -> &Discovery {
        &self.plane.kinds.served
    }

    /// The schema of one of them.
    pub async fn schema_of(&self, kind: &Resource) -> Result<Schema> {
        self.plane.schemas.of(self.admin(), kind).await
    }

    /// The enforcers that the last judged request met.
    pub fn installed(&self) -> &Installed {
        &self.plane.installed
    }

    /// Whom the server sees when a principal acts.
    pub fn user_of(&self, actor: &str) -> &User {
        &self.actors.get(actor).user
    }

    /// The connection that sends a case.
    pub fn connection(&self, case: &Case) -> Api {
        self.actors.connection(case)
    }

    /// Whether a case's actor presents a credential of its own.
    pub fn has_real_credential(&self, case: &Case) -> bool {
        self.actors.get(&case.actor).has_real_credential
    }

    /// The text with every secret of this session hidden, other than where it is a name in the request.
    pub fn hide_secrets(&self, text: &str, request: &Request) -> String {
        self.secrets.hide(text, &names_of(request))
    }

    /// An error as it is reported: with a dead server's log, and without secrets.
    pub fn fault(&self, error: anyhow::Error) -> Fault {
        let fault = fault_of(self.plane.cluster.explain(error));
        Fault { message: self.secrets.hide(&fault.message, &[]), ..fault }
    }
}
