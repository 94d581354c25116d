//! Copies of a policy that judge only the requests which ask for them.
//!
//! A request asks by carrying an impersonation extra. That lets many versions of one policy be in force at once, and
//! lets us ask one policy for its opinion when the server has named another.

use anyhow::Result;
use fencecheck_api::{Object, Request, Resource};
use fencecheck_identity::User;
use fencecheck_scenario::Layer;
use serde_json::{Value, json};

use crate::plane::Plane;
use crate::{Answer, Refusal, helper_metadata};

/// The impersonation extra that chooses among the copies of one policy.
pub struct Gate(String);

impl Gate {
    /// A gate of its own for each number.
    pub fn new(number: usize) -> Self {
        Self(format!("fencecheck-copy-{number}"))
    }

    /// `user`, asking for the copy called `name`.
    pub fn ask(&self, user: &User, name: &str) -> User {
        let mut user: User = user.clone();
        user.extra.insert(self.0.clone(), vec![name.into()]);
        user
    }

    /// Makes a policy judge only the requests that ask for `name`, or with `None` only those that ask for no copy.
    pub fn fit(&self, policy: &mut Value, name: Option<&str>) {
        let asks: String = format!("has(request.userInfo.extra) && '{}' in request.userInfo.extra", self.0);
        let expression: String = match name {
            Some(name) => format!("{asks} && request.userInfo.extra['{}'][0] == {}", self.0, Value::from(name)),
            None => format!("!({asks})"),
        };
        let mut conditions: Vec<Value> = policy.list("/spec/matchConditions").to_vec();
        conditions.push(json!({"name": self.0, "expression": expression}));
        policy["spec"]["matchConditions"] = conditions.into();
    }
}

/// A policy or binding with the same spec under another name, marked as the harness's own.
pub fn copy_of(resource: &Resource, original: &Value, name: &str) -> Value {
    json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": helper_metadata(name), "spec": original["spec"]})
}

impl Plane {
    /// What each of a policy's bindings with `action` (Deny or Audit) makes of a request, whatever other policies do.
    ///
    /// The server names only one failed policy, at random, but it delivers every warning. So the request is sent as a
    /// dry run past a copy of the policy that warns.
    pub(crate) async fn opinion_of(
        &mut self,
        policy: &str,
        action: &str,
        request: &Request,
        user: &User,
    ) -> Result<Vec<Refusal>> {
        let gate: Gate = Gate::new(0);
        let installed = &self.in_force.installed;
        let Some(index) = installed.policies.iter().position(|it| it.name() == policy) else { return Ok(Vec::new()) };
        let copy: String = format!("fencecheck-opinion-{}-{index}-{}", self.in_force.epoch, action.to_lowercase());
        let bindings: Vec<Value> =
            installed.bindings_with(action).filter(|it| it.text("/spec/policyName") == policy).cloned().collect();
        if !self.in_force.copies.iter().any(|(_, name)| *name == copy) {
            let mut warner: Value = copy_of(&Resource::policies(), &installed.policies[index], &copy);
            gate.fit(&mut warner, Some(&copy));
            self.add_copy(Resource::policies(), warner).await?;
            for (number, binding) in bindings.iter().enumerate() {
                let mut binding: Value = copy_of(&Resource::policy_bindings(), binding, &format!("{copy}-{number}"));
                binding["spec"]["policyName"] = json!(copy);
                binding["spec"]["validationActions"] = json!(["Warn"]);
                self.add_copy(Resource::policy_bindings(), binding).await?;
            }
            self.await_reload().await?;
        }
        let dry: Request = if request.is_connect() { request.clone() } else { request.clone().dry() };
        let answer: Answer =
            Answer::of(&dry, self.cluster.admin.impersonating(gate.ask(user, &copy)).send(&dry).await?);
        let first_of = |(number, binding): (usize, &Value)| {
            let said: Refusal = answer.policy_warnings().find(|it| it.binding == format!("{copy}-{number}"))?;
            let layer: fn(String) -> Layer =
                if matches!(said.layer, Layer::Policy(_)) { Layer::Policy } else { Layer::Errored };
            Some(Refusal { layer: layer(policy.into()), binding: binding.name().into(), ..said })
        };
        Ok(bindings.iter().enumerate().filter_map(first_of).collect())
    }

    async fn add_copy(&mut self, resource: Resource, object: Value) -> Result<()> {
        self.in_force.copies.push((resource.clone(), object.name().into()));
        self.cluster.admin.fetch(&resource.create(object)).await.map(drop)
    }
}
