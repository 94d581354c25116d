//! A scenario file as it is written. The comments on fields become the schema's descriptions.

use fencecheck_manifest::Node;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::action::Action;
use crate::principal::PrincipalSpec;

/// A fencecheck scenario, format version 1.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "fencecheck scenario", deny_unknown_fields, extend("patternProperties" = {"^x-": {}}))]
pub(crate) struct ScenarioFile {
    /// The format's version: 1.
    #[schemars(with = "u8", extend("const" = 1))]
    pub version: Node,
    /// The name that reports and filters use. The default is the folder's name.
    pub name: Option<String>,
    /// What the scenario proves, in a sentence.
    pub claim: Option<String>,
    /// Another scenario to run, with these changes.
    #[serde(default)]
    #[schemars(with = "Option<crate::extends::Extension>")]
    pub extends: Option<Node>,
    /// What the API server must be started with.
    #[serde(default)]
    #[schemars(with = "Option<ClusterSpec>")]
    pub cluster: Option<Node>,
    /// Programs to put on PATH from the pinned cache, beside kubectl and estate.
    #[serde(default)]
    #[schemars(with = "Vec<Tool>")]
    pub tools: Vec<Node>,
    /// Who acts, by the names that `as` uses. `admin` is always there.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, PrincipalSpec>")]
    pub principals: IndexMap<String, Node>,
    /// Actions that prepare the cluster and have no verdict line.
    #[serde(default)]
    #[schemars(with = "Vec<Action>")]
    pub setup: Vec<Node>,
    /// The steps, each with one verdict line.
    #[serde(default)]
    #[schemars(with = "Vec<StepSpec>")]
    pub steps: Vec<Node>,
    /// The negative control. Without it, `--break` derives one from the refusals.
    #[serde(default, rename = "break")]
    #[schemars(with = "Option<BreakSpec>")]
    pub control: Option<Node>,
    /// Settings for `fencecheck probe`.
    #[serde(default)]
    #[schemars(with = "Option<ProbeSpec>")]
    pub probe: Option<Node>,
}

/// What the API server must be started with. Such a scenario gets a server of its own.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(crate) struct ClusterSpec {
    /// Flags for kube-apiserver, by name.
    #[schemars(with = "IndexMap<String, Node>")]
    pub api_server_flags: IndexMap<String, String>,
    /// Feature gates for the control plane.
    pub feature_gates: IndexMap<String, bool>,
    /// A static token file to load, relative to the scenario.
    pub token_file: Option<String>,
}

/// A program from the pinned cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    /// kubectl, which every scenario has.
    Kubectl,
    /// estate, which every scenario has.
    Estate,
    /// Helm.
    Helm,
    /// Open Policy Agent.
    Opa,
    /// OpenTofu with the Kubernetes provider.
    #[serde(alias = "opentofu")]
    Tofu,
}

/// One step.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct StepSpec {
    /// What the step shows, as a sentence.
    pub name: String,
    /// A name for `break.after`.
    pub id: Option<String>,
    /// Who acts, unless an action says otherwise.
    #[serde(rename = "as")]
    pub actor: Option<String>,
    /// The actions, in order.
    #[serde(default, rename = "do")]
    #[schemars(with = "Vec<Action>")]
    pub actions: Vec<Node>,
}

/// The negative control.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct BreakSpec {
    /// The id of the last step to run first. Without it, only `setup` runs.
    pub after: Option<String>,
    /// The policies and webhooks to remove. The default is each one that a replayed refusal names.
    #[serde(default)]
    pub remove: Vec<String>,
    /// The steps to run without them.
    #[schemars(with = "Vec<StepSpec>")]
    pub steps: Vec<Node>,
}

/// Settings for `fencecheck probe`.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct ProbeSpec {
    /// Routes that are known to get through.
    #[serde(default)]
    #[schemars(with = "Vec<AcceptedRoute>")]
    pub accept: Vec<Node>,
}

/// A route that is known to get through.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct AcceptedRoute {
    /// The route's name, as `fencecheck probe` prints it.
    pub route: String,
    /// Why that is acceptable.
    pub reason: String,
}
