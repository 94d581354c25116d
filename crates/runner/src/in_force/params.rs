//! Params, quotas and limit ranges, which admission reads from a cache for each kind.
//!
//! An echo is a helper policy with that kind as its `paramKind`. It also keeps the kind's cache alive: once the last
//! binding with a built-in `paramKind` is gone, the server never updates that cache again.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use fencecheck_api::{Object, Poll, Resource};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{DEADLINE, unique_name};
use crate::plane::Plane;

/// Kinds that built-in plugins read from the same caches as policies do.
const READ_BY_PLUGINS: [&str; 2] = ["resourcequotas", "limitranges"];

/// Warns about each param that is not stored any more, and about the newest one that is.
const ECHO: &str = "object.metadata.annotations.stored.contains(' ' + params.metadata.resourceVersion + ' ') \
                    && params.metadata.resourceVersion != object.metadata.annotations.newest";

impl Plane {
    pub(super) async fn install_echoes(&mut self) -> Result<()> {
        let state = &self.in_force;
        let policies = state.installed.policies.iter().filter(|policy| !self.was_there_before(policy));
        let param_kinds: Vec<&Value> =
            policies.map(|policy| &policy["spec"]["paramKind"]).filter(|it| it.is_object()).collect();
        let for_plugins =
            READ_BY_PLUGINS.iter().filter(|kind| state.written.iter().any(|(written, _)| written == *kind));
        let wanted: BTreeSet<Resource> = (param_kinds.iter().filter_map(|kind| self.discovery.of(kind)))
            .chain(for_plugins.filter_map(|kind| self.discovery.named(kind)))
            .cloned()
            .collect();
        self.in_force.resolved_a_param_kind |= !param_kinds.is_empty() || !wanted.is_empty();

        // The server drops and rebuilds a custom kind's cache correctly, and must when the CRD is replaced.
        let is_custom =
            |kind: &Resource| self.custom_kinds.contains(&kind.full_name()) || !self.discovery.resources.contains(kind);
        let unused: Vec<Resource> =
            self.in_force.echoes.keys().filter(|it| !wanted.contains(it) && is_custom(it)).cloned().collect();
        for name in unused.iter().filter_map(|kind| self.in_force.echoes.remove(kind)).collect::<Vec<String>>() {
            self.remove_helper(&name).await?;
        }
        for kind in wanted {
            if !self.in_force.echoes.contains_key(&kind) {
                let name: String = self.install_echo(&kind).await?;
                // Asking once shows that the server has found the kind, even when no param has been written.
                self.in_force
                    .written
                    .insert((kind.full_name(), if kind.namespaced { "default".into() } else { String::new() }));
                self.in_force.echoes.insert(kind, name);
                (self.in_force.reload, self.in_force.sentinel_is_newest) = (true, false);
            }
        }
        Ok(())
    }

    async fn install_echo(&self, kind: &Resource) -> Result<String> {
        let name: String = unique_name("params");
        let policy: Value = json!({
            "paramKind": {"apiVersion": kind.api_version(), "kind": kind.kind},
            "validations": [{"expression": ECHO, "messageExpression": "string(params.metadata.resourceVersion)"}],
        });
        self.install_helper(&name, policy, json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}}))
            .await?;
        Ok(name)
    }

    /// Installing a deleted one again would not do, since its kind's cache may have frozen.
    pub(crate) async fn ensure_echoes_remain(&self) -> Result<()> {
        for name in self.in_force.echoes.values() {
            for kind in [Resource::policies(), Resource::policy_bindings()] {
                self.cluster.admin.find(&kind.get("", name)).await?.context("a scenario deleted a helper policy")?;
            }
        }
        Ok(())
    }

    /// Has the server look up a `paramKind`, which makes it remember every kind that it serves at this moment.
    pub(crate) async fn resolve_param_kind(&mut self, kind: &Resource) -> Result<()> {
        let name: String = self.install_echo(kind).await?;
        self.await_reload().await?;
        self.in_force.resolved_a_param_kind = true;
        self.remove_helper(&name).await
    }

    pub(super) async fn await_params(&mut self) -> Result<()> {
        for (kind, echo) in self.in_force.echoes.clone() {
            let full_name: String = kind.full_name();
            let written: Vec<(String, String)> =
                self.in_force.written.extract_if(.., |(name, _)| *name == full_name).collect();
            for (_, namespace) in written.iter().filter(|(_, namespace)| namespace.is_empty() != kind.namespaced) {
                self.await_echo(&kind, &echo, namespace).await?;
            }
        }
        Ok(())
    }

    async fn await_echo(&self, kind: &Resource, echo: &str, namespace: &str) -> Result<()> {
        let poll: Poll = Poll::new(format!("admission to see the current {}", kind.full_name()), DEADLINE);
        let asked_in: &str = if kind.namespaced { namespace } else { "default" };
        loop {
            let stored: Vec<Value> = self.cluster.admin.list(&kind.list(namespace)).await?;
            let versions = || stored.iter().map(Object::version);
            let newest: Option<&str> = versions().max_by_key(|version| (version.len(), *version));
            let question: Value =
                json!({"stored": format!(" {} ", versions().join(" ")), "newest": newest.unwrap_or_default()});
            let (said, answer) = self.ask_helper(echo, asked_in, question).await?;
            let is_gone: bool = answer.code == 404 || answer.message().contains("is being terminated");
            let is_unready: bool = answer.message().contains(echo) && answer.message().contains("failed to configure");
            // A quota limits nothing until its controller has filled in the status.
            let is_uncounted =
                |it: &Value| kind.plural == "resourcequotas" && it["status"]["hard"] != it["spec"]["hard"];
            if is_gone || !is_unready && said.iter().eq(newest) && !stored.iter().any(is_uncounted) {
                return Ok(());
            }
            poll.again().await.with_context(|| format!("the last answer was {answer}"))?;
        }
    }
}
