//! Which scenarios can be on one control plane at one time, and meet just what each would meet alone.

use std::collections::{BTreeSet, HashSet};

use fencecheck_api::{Object, Resource};
use fencecheck_case::{ActionKind, BindingAction, Installed, is_enforcer};
use fencecheck_engines::Store;
use fencecheck_identity::ServiceAccount;
use fencecheck_manifest::{Allowance, Node};
use fencecheck_scenario::{ADMIN, Action, Credential, Found, Manifests, Origin, Scenario, Sending};
use itertools::Itertools;
use serde_json::Value;

use crate::copies::may_drop_warnings;
use crate::param_kinds;
use crate::worker::has_a_plain_server;

/// A scenario whose setup ends by installing validating policies, and whose steps are all dry runs.
pub(super) struct Tenant<'s> {
    pub scenario: &'s Scenario,
    /// What each action of its setup sends.
    pub setup: Vec<Vec<Node>>,
    pub installed: Installed,
    /// The custom kinds of its params. No other tenant has them, or may ask about them.
    pub own_kinds: BTreeSet<Resource>,
    surroundings: Surroundings,
}

/// All else that a setup stores. Tenants share it, so it must be the same for each.
#[derive(PartialEq)]
struct Surroundings {
    accounts: BTreeSet<ServiceAccount>,
    /// Each with the place of its action in the setup.
    objects: Vec<(usize, Value)>,
}

/// The part of a control plane that an object of a setup goes into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Share {
    Common,
    /// A param of a custom kind, or its CRD.
    Params,
    Enforcer,
}

fn share_of(object: &Value, own_kinds: &BTreeSet<Resource>) -> Share {
    let is_own = |kind: &Resource| {
        kind.is_kind_of(object) || Resource::crds().is_kind_of(object) && object.name() == kind.full_name()
    };
    match () {
        () if is_enforcer(object) => Share::Enforcer,
        () if own_kinds.iter().any(is_own) => Share::Params,
        () => Share::Common,
    }
}

fn is_a_plain_apply(action: &Action, manifests: &Manifests) -> bool {
    action.actor == ADMIN
        && !action.dry_run
        && action.save.is_empty()
        && action.expectation().is_only_allowed()
        && manifests.sending == Sending::Apply
        && manifests.overrides.is_empty()
        && manifests.namespace.is_none()
        && manifests.subresource.is_empty()
}

/// What an action of a setup sends, where that can be told without a server.
fn applied_by(action: &Action, scenario: &Scenario, engines: &mut Store) -> Option<Vec<Node>> {
    let manifests = action.operation.manifests().filter(|manifests| is_a_plain_apply(action, manifests))?;
    let mut nodes = Vec::new();
    for origin in &manifests.origins {
        let found = match origin {
            Origin::Inline(inline) => vec![Found::Objects(inline.clone())],
            Origin::Path(path) => manifests.found_at(&scenario.folder, path, &mut Allowance::default()).ok()?,
            Origin::Command(_) => return None,
        };
        for found in found {
            match found {
                Found::Objects(read) => nodes.extend(read),
                Found::LeftOut(_) => {}
                Found::Kustomization(_) => return None,
            }
        }
    }
    let change = engines.apply(manifests.substituted(nodes).ok()?, manifests.options(), &|_| false).ok()?;
    change.removed.is_empty().then_some(change.stored)
}

/// No controller makes anything of these, so no policy has a controller's write to judge.
fn is_inert(object: &Value, crds: &[Resource]) -> bool {
    let built_in = [Resource::namespaces(), Resource::config_maps(), Resource::service_accounts()];
    let has_no_webhook = Resource::crds().is_kind_of(object) && object["spec"]["conversion"]["webhook"].is_null();
    let is_ownerless = object.list("/metadata/ownerReferences").is_empty();
    let is_of_such_a_kind = built_in.iter().chain(crds).any(|kind| kind.is_kind_of(object));
    is_ownerless && (is_of_such_a_kind || has_no_webhook || object.group() == Resource::roles().group)
}

/// Whether a gate keeps a policy to its own scenario's requests, and the policy cannot notice that.
fn can_be_gated(policy: &Value, installed: &Installed, own_kinds: &BTreeSet<Resource>) -> bool {
    let params = &policy["spec"]["paramKind"];
    let has_known_params = params.group().is_empty() || own_kinds.iter().any(|kind| kind.is_kind_of(params));
    let warns = installed.bindings_of(policy.name()).any(|binding| BindingAction::Warn.is_in(binding));
    // The witness of such a policy judges every request.
    has_known_params && !(warns && may_drop_warnings(policy))
}

impl<'s> Tenant<'s> {
    pub(super) fn of(scenario: &'s Scenario) -> Option<Self> {
        let stores_nothing = |action: &Action| action.kind() == ActionKind::Write && action.is_independent();
        let is_plain = has_a_plain_server(scenario)
            && scenario.principals.iter().all(|principal| matches!(principal.credential, Credential::Impersonate))
            && scenario.steps.iter().flat_map(|step| &step.actions).all(stores_nothing);
        if !is_plain {
            return None;
        }
        let (mut engines, own_kinds) = (Store::default(), param_kinds::of(scenario));
        let setup = scenario.setup.iter().map(|action| applied_by(action, scenario, &mut engines));
        let setup = setup.collect::<Option<Vec<_>>>()?;
        let objects = setup.iter().enumerate().flat_map(|(at, nodes)| nodes.iter().map(move |node| (at, node.json())));
        let (enforcers, mut others): (Vec<_>, Vec<_>) = objects.partition(|(_, object)| is_enforcer(object));
        // Alone, a policy would judge what a later action stores.
        let comes_last = others.last().is_none_or(|(last, _)| enforcers.iter().all(|(at, _)| at >= last));
        let crds = others.iter().flat_map(|(_, object)| Resource::defined_by(object)).collect_vec();
        let is_safe = comes_last && others.iter().all(|(_, object)| is_inert(object, &crds));
        others.retain(|(_, object)| share_of(object, &own_kinds) == Share::Common);
        let accounts = scenario.principals.iter().filter_map(|principal| principal.account.clone()).collect();
        let installed = Installed::declared_in(enforcers.into_iter().map(|(_, enforcer)| enforcer));
        let surroundings = Surroundings { accounts, objects: others };
        Some(Self { scenario, setup, installed, own_kinds, surroundings })
            .filter(|tenant| is_safe && tenant.keeps_to_itself())
    }

    fn keeps_to_itself(&self) -> bool {
        let Self { installed, own_kinds, .. } = self;
        let is_own = |binding: &Value| installed.policy(binding.text("/spec/policyName")).is_some();
        self.objects(Share::Enforcer).count() == installed.policies().len() + installed.bindings().len()
            && self.names().all_unique()
            && !installed.reads().extra()
            && installed.bindings().iter().all(is_own)
            && installed.policies().iter().all(|policy| can_be_gated(policy, installed, own_kinds))
    }

    /// Each with the place of its action in the setup.
    pub(super) fn objects(&self, share: Share) -> impl Iterator<Item = (usize, &Node)> {
        let all = self.setup.iter().enumerate().flat_map(|(at, nodes)| nodes.iter().map(move |node| (at, node)));
        all.filter(move |(_, node)| share_of(&node.json(), &self.own_kinds) == share)
    }

    /// What no other tenant may have too.
    fn names(&self) -> impl Iterator<Item = (&str, String)> {
        let policies = self.installed.policies().iter().map(|policy| ("policy", policy.name().into()));
        let bindings = self.installed.bindings().iter().map(|binding| ("binding", binding.name().into()));
        let kinds = self.own_kinds.iter().map(|kind| ("kind", kind.full_name())).unique();
        policies.chain(bindings).chain(kinds)
    }

    pub(super) fn can_live_with(&self, other: &Self) -> bool {
        let names: HashSet<_> = self.names().collect();
        self.surroundings == other.surroundings && other.names().all(|name| !names.contains(&name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(name: &str, expression: &str) -> Value {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
            "metadata": {"name": name}, "spec": {"validations": [{"expression": expression}]}})
    }

    fn binding(name: &str, policy: &str) -> Value {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": name}, "spec": {"policyName": policy, "validationActions": ["Deny"]}})
    }

    fn core(kind: &str, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
    }

    fn with_params(name: &str, group: &str) -> Value {
        let mut policy = policy(name, "true");
        policy["spec"]["paramKind"] = json!({"apiVersion": format!("{group}/v1"), "kind": "Limit"});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("limits.{group}")},
            "spec": {"group": group, "names": {"kind": "Limit", "plural": "limits"}, "versions": [{"name": "v1", "served": true}]}});
        json!([crd, {"apiVersion": format!("{group}/v1"), "kind": "Limit", "metadata": {"name": "limit"}}, policy])
    }

    /// A scenario that applies policy `name` and makes one dry run, with some of its keys replaced.
    fn scenario(name: &str, changes: Value) -> Scenario {
        let mut written = json!({"version": 1, "setup": [{"apply": [policy(name, "true"), binding(name, name)]}],
            "steps": [{"name": "s", "do": [{"create": core("ConfigMap", "c"), "dryRun": true}]}]});
        written.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, written.to_string()).unwrap();
        fencecheck_scenario::load(file.path(), file.path()).unwrap()
    }

    fn setup(applied: Value) -> Value {
        json!({"setup": applied.as_array().unwrap().iter().map(|objects| json!({"apply": objects})).collect::<Value>()})
    }

    #[test]
    fn a_scenario_that_could_tell_its_company_stays_alone() {
        let step = |action: Value| json!({"steps": [{"name": "s", "do": [action]}]});
        let mut warner = binding("a", "a");
        warner["spec"]["validationActions"] = json!(["Warn"]);
        assert!(Tenant::of(&scenario("a", json!({}))).is_some());
        for changes in [
            step(json!({"create": core("ConfigMap", "c")})),
            step(json!({"list": {"kind": "validatingadmissionpolicies"}})),
            step(json!({"run": ["kubectl", "version"]})),
            json!({"principals": {"bob": {"serviceAccount": "team/bob", "credential": "token"}}}),
            json!({"cluster": {"featureGates": {"Some": true}}}),
            json!({"setup": [{"create": policy("a", "true")}]}),
            json!({"setup": [{"apply": core("ConfigMap", "c"), "expect": {"fields": {"/data/a": "b"}}}]}),
            setup(json!([policy("a", "true"), core("Namespace", "team")])),
            setup(json!([[core("Service", "web"), policy("a", "true")]])),
            setup(json!([policy("a", "has(request.userInfo.extra)")])),
            setup(json!([policy("a", "true"), policy("a", "false")])),
            setup(json!([[policy("a", "true"), binding("a", "another")]])),
            setup(json!([[policy("a", "true &&\n true"), warner]])),
            setup(json!([with_params("a", "a.example.com")[2]])),
        ] {
            assert!(Tenant::of(&scenario("a", changes.clone())).is_none(), "{changes}");
        }
    }

    #[test]
    fn tenants_have_the_same_surroundings_and_no_name_in_common() {
        let team = |name: &str| setup(json!([[core("Namespace", "team"), policy(name, "true")]]));
        let params = |name: &str, group: &str| setup(json!([with_params(name, group)]));
        for (first, second, can) in [
            (json!({}), json!({}), true),
            (team("a"), team("b"), true),
            (json!({}), params("b", "b.example.com"), true),
            (params("a", "a.example.com"), params("b", "b.example.com"), true),
            (params("a", "a.example.com"), params("b", "a.example.com"), false),
            (team("a"), team("a"), false),
            (team("a"), json!({}), false),
            (json!({}), setup(json!([[policy("b", "true"), binding("a", "b")]])), false),
            (json!({}), json!({"principals": {"bob": {"serviceAccount": "team/bob"}}}), false),
        ] {
            let [a, b] = [scenario("a", first), scenario("b", second.clone())];
            assert_eq!(Tenant::of(&a).unwrap().can_live_with(&Tenant::of(&b).unwrap()), can, "{second}");
        }
    }
}
