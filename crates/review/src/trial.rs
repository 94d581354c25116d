//! A request with what it needs on the server, and the same as a step to paste.

use fencecheck_api::Request;
use fencecheck_events::ProofReport;
use fencecheck_explore::{Found, principal};
use fencecheck_identity::User;
use fencecheck_probe::action_for;
use fencecheck_runner::{describe, kubectl_command};
use fencecheck_scenario::ADMIN;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::unit::Unit;

const CALLER: &str = "caller";

#[derive(Clone)]
pub(crate) struct Trial {
    /// The namespaces, accounts and roles that it needs, which stay on the server.
    pub needs: Vec<Value>,
    /// What has to be stored just so.
    pub given: Vec<Value>,
    /// The admin where there is none.
    pub user: Option<User>,
    pub request: Request,
}

/// What a mended policy would do with a trial.
#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    Refused,
    Allowed,
    Idempotent,
    /// The controller gets there first, so the step only waits for the object.
    MadeByItsController,
    /// Either answer without an error. The step expects the one that the error did not give.
    Judged {
        was_let_by: bool,
    },
}

pub(crate) struct Proof {
    pub trial: Trial,
    pub wanted: Wanted,
    /// A real write by the admin, which comes before the trial's own.
    pub first: Option<Request>,
}

impl From<&Found> for Trial {
    fn from(case: &Found) -> Self {
        let (needs, given) = (case.needs.clone(), case.given().cloned().collect());
        Self { needs, given, user: case.user.clone(), request: case.request.clone() }
    }
}

impl Trial {
    pub(crate) fn sending(&self, request: Request) -> Self {
        Self { request, ..self.clone() }
    }

    pub(crate) fn should_be(self, wanted: Wanted) -> Proof {
        Proof { trial: self, wanted, first: None }
    }
}

impl Proof {
    pub(crate) fn report(&self, check: &str, unit: &Unit) -> ProofReport {
        let (Trial { user, request, .. }, rehearsal) = (&self.trial, self.trial.request.rehearsal());
        ProofReport {
            request: describe(request),
            actor: user.as_ref().map_or(ADMIN, |user| &user.username).into(),
            command: kubectl_command(&rehearsal, user.as_ref()),
            step: self.step(check, unit),
        }
    }

    fn action(&self, policy: &str) -> Value {
        let Trial { user, request, .. } = &self.trial;
        let mut action = action_for(&request.rehearsal());
        user.iter().for_each(|_| action["as"] = CALLER.into());
        action["expect"] = match self.wanted {
            Wanted::Refused | Wanted::Judged { was_let_by: true } => json!({"refused": {"policy": policy}}),
            Wanted::Allowed | Wanted::Judged { was_let_by: false } => "allowed".into(),
            Wanted::Idempotent => json!({"idempotent": true}),
            Wanted::MadeByItsController => {
                let object = format!("{}/{}", request.resource.plural, request.object_name());
                return json!({"get": object, "namespace": request.namespace, "eventually": "10s"});
            }
        };
        action
    }

    /// Each action is one line of JSON, which is YAML too.
    fn step(&self, check: &str, unit: &Unit) -> String {
        let (Trial { needs, given, user, .. }, action) = (&self.trial, self.action(unit.name()));
        let caller = user.as_ref().filter(|_| action["as"] == CALLER);
        let comments = [
            caller.map(|user| format!("Under `principals`: {CALLER}: {}", principal(user))),
            matches!(self.wanted, Wanted::Judged { .. })
                .then(|| "Change `expect` if you mean the other answer.".into()),
            unit.is_not_yet_enforced().then(|| "This is for when a binding denies.".into()),
        ];
        let stored = needs.iter().chain(given).unique().collect_vec();
        let giving = (!stored.is_empty()).then(|| json!({"given": stored}));
        let actions = giving.into_iter().chain(self.first.iter().map(action_for)).chain([action]);
        let head = format!("- name: {}\n  do:\n", json!(format!("{check} in {}", unit.name())));
        let lines = comments.into_iter().flatten().map(|comment| format!("# {comment}\n"));
        lines.chain([head]).chain(actions.map(|action| format!("    - {action}\n"))).collect()
    }
}
