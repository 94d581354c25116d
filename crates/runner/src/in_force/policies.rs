//! Policies, which the server reloads once a second, and the namespaces that they select on.

use anyhow::{Context, Result};
use fencecheck_api::{Object, Poll, Request, Resource, Response};
use serde_json::{Value, json};

use super::{DEADLINE, helper_metadata, unique_name};
use crate::Refusal;
use crate::plane::Plane;

impl Plane {
    /// Creates a policy and a Warn binding that see nothing but a Lease of their own name.
    ///
    /// Leases are the kind that users' admission is least likely to block. The wildcard version spares the controller
    /// manager a type check.
    pub(super) async fn install_helper(&self, name: &str, mut policy: Value, mut binding: Value) -> Result<()> {
        policy["matchConstraints"] = json!({"resourceRules": [{
            "apiGroups": ["coordination.k8s.io"], "apiVersions": ["*"], "resources": ["leases"],
            "operations": ["CREATE"], "resourceNames": [name],
        }]});
        binding["policyName"] = json!(name);
        binding["validationActions"] = json!(["Warn"]);
        for (resource, spec) in [(Resource::policies(), policy), (Resource::policy_bindings(), binding)] {
            let request: Request = resource.create(json!({"metadata": helper_metadata(name), "spec": spec}));
            self.cluster.admin.fetch(&request).await.context("cannot install a helper policy")?;
        }
        Ok(())
    }

    pub(super) async fn remove_helper(&self, name: &str) -> Result<()> {
        for resource in [Resource::policy_bindings(), Resource::policies()] {
            self.cluster.admin.find(&resource.delete("", name)).await?;
        }
        Ok(())
    }

    /// What a helper says about a dry run of its Lease, and the whole answer.
    pub(super) async fn ask_helper(
        &self,
        name: &str,
        namespace: &str,
        annotations: Value,
    ) -> Result<(Vec<String>, Response)> {
        let lease: Value = json!({"metadata": {"name": name, "namespace": namespace, "annotations": annotations}});
        let answer: Response = self.cluster.admin.send(&Resource::leases().create(lease).dry()).await?;
        let warnings = answer.warnings.iter().filter_map(|warning| Refusal::in_warning(warning));
        Ok((warnings.filter(|it| it.binding == name).map(|it| it.message).collect(), answer))
    }

    /// Waits for a reload that began after every change made so far.
    pub(crate) async fn await_reload(&mut self) -> Result<()> {
        self.plant_sentinel().await?;
        self.await_sentinel().await
    }

    pub(super) async fn plant_sentinel(&mut self) -> Result<()> {
        let name: String = unique_name("reload");
        let echo: Value =
            json!({"expression": "false", "messageExpression": "namespaceObject.metadata.resourceVersion"});
        self.install_helper(&name, json!({"validations": [echo]}), json!({})).await?;
        if let Some(old) = self.in_force.sentinel.replace(name) {
            self.remove_helper(&old).await?;
        }
        self.in_force.sentinel_is_newest = true;
        Ok(())
    }

    pub(super) async fn await_sentinel(&mut self) -> Result<()> {
        let name: String = self.in_force.sentinel.clone().unwrap_or_default();
        let poll: Poll = Poll::new("the API server to load its policies", DEADLINE);
        loop {
            let (said, answer) = self.ask_helper(&name, "default", json!({})).await?;
            if !said.is_empty() {
                (self.in_force.reload, self.in_force.lingering, self.in_force.sentinel_is_newest) =
                    (false, false, false);
                return Ok(());
            }
            poll.again().await.with_context(|| format!("a dry run got no warning, but {answer}"))?;
        }
    }

    /// Waits until admission sees each changed namespace as it is stored, where admission would look.
    pub(super) async fn await_namespaces(&mut self) -> Result<()> {
        let all_matter: bool = !self.in_force.installed.policies.is_empty() || self.in_force.reads_namespaces;
        for name in self.in_force.namespaces.clone().into_iter().filter(|name| !name.is_empty()) {
            let poll: Poll = Poll::new(format!("admission to see namespace {name} as it is now"), DEADLINE);
            while let Some(live) = self.cluster.admin.find(&Resource::namespaces().get("", &name)).await? {
                let has_pod_security: bool =
                    live["metadata"]["labels"].to_string().contains("pod-security.kubernetes.io/");
                if has_pod_security {
                    self.in_force.reads_namespaces = true;
                } else if !all_matter {
                    break;
                }
                if self.in_force.sentinel.is_none() {
                    self.await_reload().await?;
                }
                let sentinel: &str = self.in_force.sentinel.as_deref().unwrap_or_default();
                if live.is_terminating() || self.ask_helper(sentinel, &name, json!({})).await?.0 == [live.version()] {
                    break;
                }
                poll.again().await?;
            }
            // One that did not matter is older than any policy that will, and that policy's reload covers it.
            self.in_force.namespaces.remove(&name);
        }
        Ok(())
    }
}
