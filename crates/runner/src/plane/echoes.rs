//! Params, quotas and limit ranges, which admission reads from a cache for each kind.
//!
//! An echo is a helper policy with that kind as its `paramKind`. It also keeps the kind's cache alive: once the last
//! binding with a built-in `paramKind` is gone, the server never updates that cache again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use fencecheck_api::{Api, Object, Poll, Resource};
use fencecheck_case::{Enforcer, Installed, Layer, Reader, lease_rule, split_warning};
use itertools::Itertools;
use serde_json::{Value, json};

use super::kinds::Kinds;
use super::pending::{Pending, Reload};
use crate::helper::{DEADLINE, Helper, unique_name};

/// Kinds that built-in plugins read from the same caches as policies do.
const READ_BY_PLUGINS: [&str; 2] = ["resourcequotas", "limitranges"];

/// Warns about each param that is not stored any more, and about the newest one that is.
const ECHO: &str = "object.metadata.annotations.stored.contains(' ' + params.metadata.resourceVersion + ' ') \
                    && params.metadata.resourceVersion != object.metadata.annotations.newest";

#[derive(Default)]
pub(crate) struct Echoes {
    pub by_kind: BTreeMap<Resource, Helper>,
    /// The `paramKind`s of mutating policies, from before they are stored.
    pub foreseen: Vec<Value>,
    /// Whether the server has looked up any `paramKind`.
    pub has_resolved_a_kind: bool,
}

pub(crate) async fn install_echo(admin: &Api, kind: &Resource) -> Result<Helper> {
    let name = unique_name("params");
    let policy = json!({
        "matchConstraints": lease_rule(&name),
        "paramKind": {"apiVersion": kind.api_version(), "kind": kind.kind},
        "validations": [{"expression": ECHO, "messageExpression": "string(params.metadata.resourceVersion)"}],
    });
    Helper::warner(admin, name, policy, json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}})).await
}

impl Echoes {
    /// Keeps an echo for each of the policies' `paramKind`s.
    pub(super) async fn follow(
        &mut self,
        admin: &Api,
        param_kinds: &[&Value],
        kinds: &Kinds,
        pending: &mut Pending,
    ) -> Result<()> {
        let for_plugins =
            READ_BY_PLUGINS.iter().filter(|kind| pending.written.iter().any(|(written, _)| written == *kind));
        let wanted: BTreeSet<_> = (param_kinds.iter().filter_map(|kind| kinds.served.of(kind)))
            .chain(for_plugins.filter_map(|kind| kinds.served.named(kind)))
            .collect();
        self.has_resolved_a_kind |= !param_kinds.is_empty() || !wanted.is_empty();

        // The server drops and rebuilds a custom kind's cache correctly, and must when the CRD is replaced.
        let is_unused = |kind: &Resource, _: &mut Helper| {
            !wanted.contains(kind) && (kinds.is_custom(kind) || !kinds.served.resources.contains(kind))
        };
        for (_, echo) in self.by_kind.extract_if(.., is_unused).collect_vec() {
            echo.remove(admin).await?;
        }
        for kind in wanted {
            if !self.by_kind.contains_key(kind) {
                self.by_kind.insert(kind.clone(), install_echo(admin, kind).await?);
                // Asking once shows that the server has found the kind, even when no param has been written.
                pending
                    .written
                    .insert((kind.full_name(), if kind.namespaced { "default".into() } else { String::new() }));
                pending.reload = Reload::Due;
            }
        }
        Ok(())
    }

    /// Installing a deleted one again would not do, since its kind's cache may have frozen.
    pub(crate) async fn ensure_all_remain(&self, admin: &Api) -> Result<()> {
        for echo in self.by_kind.values() {
            for kind in &echo.kinds {
                admin.find(&kind.get("", &echo.name)).await?.context("a scenario deleted a helper policy")?;
            }
        }
        Ok(())
    }

    /// Waits until admission sees each param that was written.
    pub(super) async fn await_params(&self, admin: &Api, pending: &mut Pending) -> Result<()> {
        for (kind, echo) in &self.by_kind {
            let full_name = kind.full_name();
            let written = pending.written.extract_if(.., |(name, _)| *name == full_name).collect_vec();
            for (_, namespace) in written.iter().filter(|(_, namespace)| namespace.is_empty() != kind.namespaced) {
                await_echo(admin, kind, &echo.name, namespace).await?;
            }
        }
        Ok(())
    }
}

async fn await_echo(admin: &Api, kind: &Resource, echo: &str, namespace: &str) -> Result<()> {
    let poll = Poll::new(format!("admission to see the current {}", kind.full_name()), DEADLINE);
    let asked_in = if kind.namespaced { namespace } else { "default" };
    loop {
        let listed = admin.find(&kind.list(namespace)).await?;
        let stored = listed.as_ref().map_or(&[][..], |list| list.list("/items"));
        let versions = || stored.iter().map(Object::version);
        let newest = versions().max_by_key(|version| (version.len(), *version));
        let annotations =
            json!({"stored": format!(" {} ", versions().join(" ")), "newest": newest.unwrap_or_default()});
        let lease = json!({"metadata": {"name": echo, "namespace": asked_in, "annotations": annotations}});
        let question = Resource::leases().create(lease).dry();
        let response = admin.send(&question).await?;

        let warnings = response.warnings.iter().filter_map(|warning| split_warning(warning));
        let echoed = warnings.filter(|[policy, ..]| *policy == echo).map(|[.., version]| version);
        let outcome = Reader(&Installed::default()).outcome(&question, &response);
        // A kind whose CRD has gone will never be ready.
        let is_unready =
            listed.is_some() && outcome.layer() == Some(&Layer::Misconfigured(Enforcer::Policy(echo.into())));
        let is_gone = response.code == 404 || response.body.text("/details/causes/0/reason") == "NamespaceTerminating";
        // A quota limits nothing until its controller has filled in the status.
        let is_uncounted = |it: &Value| kind.plural == "resourcequotas" && it["status"]["hard"] != it["spec"]["hard"];
        if is_gone || !is_unready && echoed.eq(newest) && !stored.iter().any(is_uncounted) {
            return Ok(());
        }
        poll.again().await.with_context(|| format!("the last answer was {response}"))?;
    }
}
