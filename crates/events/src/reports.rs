//! The verdicts on actions, steps and scenarios.

use fencecheck_case::{ActionKind, Layer, Outcome};
use serde::Serialize;

use crate::coverage::CoverageReport;
use crate::fault::{Exit, Fault};
use crate::place::Place;

/// The verdict on a step or a scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It held.
    Ok,
    /// It did not hold.
    Failed,
    /// It was not run.
    #[default]
    Skipped,
    /// Without the policy, the refused writes went through.
    Caught,
    /// Without the policy, a refused write still did not go through.
    Missed,
    /// It could not be judged.
    Error,
}

/// One request or program, and its answer.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Observation {
    /// The principal.
    #[serde(rename = "as")]
    pub actor: String,
    /// The action's or case's own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What was asked, such as `patch configmap shop/settings`.
    pub request: String,
    /// Whether it was as expected.
    pub held: bool,
    /// What had to happen.
    pub expected: String,
    /// What happened.
    pub actual: String,
    /// The server's message, or the end of a program's output.
    pub answer: String,
    /// The warnings that came with it.
    pub warnings: Vec<String>,
    /// What the response does not show, such as a webhook that failed open.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// Why a policy that had to speak did not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub why: Vec<String>,
    /// The policies and webhooks that changed the object.
    #[serde(rename = "mutatedBy", skip_serializing_if = "Vec::is_empty")]
    pub mutators: Vec<fencecheck_case::Enforcer>,
    /// A command that repeats it.
    pub command: String,
    /// Where the expectation is written.
    pub place: Place,
    /// The other enforcers that stop the request too, where a control asked.
    #[serde(skip)]
    pub rivals: Vec<Layer>,
    /// Which layer answered.
    #[serde(skip)]
    pub outcome: Outcome,
    /// What kind of action it was.
    #[serde(skip)]
    pub kind: ActionKind,
    /// Whether the admin acted.
    #[serde(skip)]
    pub is_admin: bool,
    /// Whether the main run expects a refusal or a mutation here.
    #[serde(skip)]
    pub is_control: bool,
    /// Whether it is the second.
    #[serde(skip)]
    pub is_about_mutation: bool,
    /// Whether an enforcer answered with an error, and not with a yes or a no.
    #[serde(skip)]
    pub is_enforcer_fault: bool,
    /// Where the field is written for which the server rejects a manifest.
    #[serde(skip)]
    pub invalid_field: Option<fencecheck_manifest::Position>,
}

impl Verdict {
    /// The verdict on a step, from what was observed in it and whether an error cut it short.
    pub fn of_step(actions: &[Observation], has_error: bool) -> Self {
        match (actions.iter().all(|action| action.held), actions.iter().any(|action| action.is_control)) {
            (false, true) => Self::Missed,
            (false, false) => Self::Failed,
            _ if has_error => Self::Error,
            (true, true) => Self::Caught,
            (true, false) => Self::Ok,
        }
    }
}

/// One step's verdict.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StepReport {
    /// Its place in its list, from 1.
    pub number: usize,
    /// What it shows.
    pub name: String,
    /// The verdict.
    pub verdict: Verdict,
    /// What was observed, in a sentence.
    pub summary: String,
    /// Where it is written.
    pub place: Place,
    /// Each request with its answer.
    pub actions: Vec<Observation>,
    /// Why it could not be judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
    /// How long it took.
    pub seconds: f64,
}

/// Which cluster a scenario ran on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ClusterInfo {
    /// `local`, `kind` or `existing`.
    pub kind: String,
    /// The server's version, empty when it never answered.
    pub version: String,
}

/// A principal as the server saw it.
#[derive(Clone, Debug, Serialize)]
pub struct PrincipalReport {
    /// Its name in the scenario.
    pub name: String,
    /// Its username.
    pub user: String,
    /// Its groups.
    pub groups: Vec<String>,
    /// How it proved that.
    pub credential: String,
}

/// A policy that was installed during a scenario.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyReport {
    /// Its name.
    pub name: String,
    /// Whether it is a MutatingAdmissionPolicy.
    pub mutating: bool,
    /// The SHA-256 of its `spec`, as the server stored it, in compact JSON with sorted keys.
    pub sha256: String,
    /// Whether it was seen to refuse, warn or audit, or to change an object.
    pub exercised: bool,
    /// What the type check came to.
    pub type_check: String,
    /// The type checker's warnings, each with its field.
    pub type_warnings: Vec<String>,
    /// What the scenario's steps showed of it. The JSON report pools this over all scenarios.
    #[serde(skip)]
    pub coverage: Vec<CoverageReport>,
}

/// A cluster that `--keep` left running.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    /// Each principal's name and kubeconfig file.
    pub kubeconfigs: Vec<(String, String)>,
    /// The API server's audit log.
    pub audit_log: String,
    /// The command that removes the cluster.
    pub remove: String,
}

/// One scenario's verdicts on one cluster.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScenarioReport {
    /// Its name.
    pub name: String,
    /// What it proves.
    pub claim: String,
    /// Its file.
    pub file: String,
    /// Whether this is its negative control.
    pub negative_control: bool,
    /// The verdict.
    pub verdict: Verdict,
    /// Where it ran.
    pub cluster: ClusterInfo,
    /// Who acted.
    pub principals: Vec<PrincipalReport>,
    /// The steps.
    pub steps: Vec<StepReport>,
    /// The policies that were installed.
    pub policies: Vec<PolicyReport>,
    /// What a reader should know, whatever the verdict.
    pub notes: Vec<String>,
    /// What went wrong outside any step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
    /// The cluster, when it was left running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    /// How long it took.
    pub seconds: f64,
}

impl ScenarioReport {
    /// What it makes of the exit code.
    pub fn exit(&self) -> Exit {
        let against = self.steps.iter().filter(|step| matches!(step.verdict, Verdict::Failed | Verdict::Missed));
        let faults = self.steps.iter().flat_map(|step| &step.error).chain(&self.error);
        against.map(|_| Exit::Against).chain(faults.map(|fault| fault.kind)).max().unwrap_or_default()
    }

    /// The verdict that its steps and its error add up to.
    pub fn folded_verdict(&self) -> Verdict {
        let has = |verdict: Verdict| self.steps.iter().any(|step| step.verdict == verdict);
        match self.exit() {
            Exit::BadInput | Exit::CouldNotTest => Verdict::Error,
            Exit::Against if has(Verdict::Missed) => Verdict::Missed,
            Exit::Against => Verdict::Failed,
            Exit::Held if has(Verdict::Caught) => Verdict::Caught,
            Exit::Held if self.negative_control => Verdict::Skipped,
            Exit::Held => Verdict::Ok,
        }
    }
}

/// The coverage of each policy over some scenarios.
pub fn coverage_in<'a>(scenarios: impl IntoIterator<Item = &'a ScenarioReport>) -> Vec<CoverageReport> {
    CoverageReport::pooled(
        scenarios.into_iter().flat_map(|scenario| &scenario.policies).flat_map(|policy| &policy.coverage),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use Exit::{Against, BadInput, CouldNotTest, Held};
    use Verdict::{Caught, Error, Failed, Missed, Skipped};

    #[test]
    fn a_steps_verdict_follows_from_its_observations() {
        let (holds, fails, caught, missed) = ((true, false), (false, false), (true, true), (false, true));
        for (actions, has_error, verdict) in [
            (vec![holds, holds], false, Verdict::Ok),
            (vec![holds, fails], false, Failed),
            (vec![holds], true, Error),
            (vec![fails], true, Failed),
            (vec![caught, holds], false, Caught),
            (vec![caught], true, Error),
            (vec![caught, fails], false, Missed),
            (vec![missed, caught], false, Missed),
        ] {
            let seen: Vec<_> = actions
                .iter()
                .map(|&(held, is_control)| Observation { held, is_control, ..Observation::default() })
                .collect();
            assert_eq!(Verdict::of_step(&seen, has_error), verdict, "{actions:?} {has_error}");
        }
    }

    #[test]
    fn bad_input_outranks_a_verdict_and_a_verdict_outranks_a_failure_to_test() {
        for (steps, faults, is_control, exit, verdict) in [
            (vec![Verdict::Ok], vec![], false, Held, Verdict::Ok),
            (vec![Verdict::Ok], vec![], true, Held, Skipped),
            (vec![Verdict::Ok, Caught], vec![], true, Held, Caught),
            (vec![Caught, Missed], vec![], true, Against, Missed),
            (vec![Failed, Skipped], vec![], false, Against, Failed),
            (vec![Verdict::Ok], vec![CouldNotTest], false, CouldNotTest, Error),
            (vec![Failed], vec![CouldNotTest], false, Against, Failed),
            (vec![Failed], vec![BadInput, CouldNotTest], false, BadInput, Error),
        ] {
            let errors = faults.iter().map(|kind| StepReport {
                verdict: Error,
                error: Some(Fault::new(*kind, "")),
                ..StepReport::default()
            });
            let all = steps.iter().map(|&verdict| StepReport { verdict, ..StepReport::default() }).chain(errors);
            let report =
                ScenarioReport { steps: all.collect(), negative_control: is_control, ..ScenarioReport::default() };
            assert_eq!((report.exit(), report.folded_verdict()), (exit, verdict), "{steps:?} {faults:?}");
        }
        assert_eq!([Held, Against, BadInput, CouldNotTest].map(Exit::code), [0, 1, 2, 3]);
    }
}
