//! A write that was made elsewhere: the object that it met, and each request that it could have been.

use std::net::IpAddr;

use anyhow::Result;
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_case::{Ruling, comparable, rules_for};
use fencecheck_kinds::prerequisites;
use fencecheck_policy::Reads;
use fencecheck_runner::Reply;
use itertools::Itertools;
use serde_json::{Value, json};

use super::history::{History, Unsure, is_whole};
use super::state::Replay;
use crate::timeline::{Access, FROM_A_CLASS, Old, Packed, Write};

pub(super) const TWO_READINGS: &str = "the log does not say what this patch did, and the verdict depends on that; level RequestResponse would log the result";
/// What a server fills in at a create, and then wants unchanged in each update.
const FILLED_IN: [(&str, &[&str]); 2] = [
    ("pods", &["/spec/priority", "/spec/preemptionPolicy", "/spec/overhead"]),
    (
        "jobs.batch",
        &[
            "/spec/selector",
            "/spec/template/metadata/labels/controller-uid",
            "/spec/template/metadata/labels/batch.kubernetes.io~1controller-uid",
        ],
    ),
];

fn reads_addresses(policy: &Value) -> bool {
    let reads = Reads::of(policy);
    reads.names("clusterIP") || reads.names("clusterIPs")
}

/// The reading of a write that counts.
pub(super) struct Chosen {
    pub reply: Reply,
    /// Another reading could have left another object.
    pub is_forked: bool,
    /// Another reading has another verdict.
    pub is_disputed: bool,
}

/// The write succeeded, so a reading that the server will not even put to admission is not the one. Leaves the
/// chosen one first.
pub(super) fn choose(readings: &mut [Request], mut replies: Vec<Reply>) -> Chosen {
    let possible = replies.iter().positions(|reply| reply.judgement.verdict != Ruling::Untested).collect_vec();
    let is_disputed = !possible.iter().map(|at| replies[*at].judgement.verdict).all_equal();
    let result =
        |at: &usize| replies[*at].judgement.goes_through().then(|| comparable(&replies[*at].body, &Value::Null));
    let is_forked = possible.len() > 1 && !matches!(possible.iter().map(result).all_equal_value(), Ok(Some(_)));
    let first = possible.first().copied().unwrap_or_default();
    readings.swap(0, first);
    Chosen { reply: replies.swap_remove(first), is_forked, is_disputed }
}

impl Replay<'_, '_> {
    /// Each request that a write could be on this server, with its namespace and its old object stored, or why there
    /// is none.
    pub(super) async fn readings(&mut self, write: &Write) -> Result<Result<Vec<Request>, String>> {
        if let Some(flaw) = &write.flaw {
            return Ok(Err(flaw.clone()));
        }
        let wanted = &write.request.resource;
        let Some(kind) = self.stage.kind(wanted).await? else {
            let name = if wanted.plural.is_empty() { &wanted.kind } else { &wanted.plural };
            let version = wanted.api_version();
            return Ok(Err(format!("the server has no {name} in {version}; if that is a custom kind, add its CRD")));
        };
        let mut request = write.request_for(&kind);
        self.stage.supply_namespace(&request.namespace).await?;
        for object in write.given.iter().map(Packed::value) {
            if let Some(status) = self.stage.surveyor.give(&object).await? {
                return Ok(Err(format!("its {} could not be stored: {}", object.kind(), status.text("/message"))));
            }
        }
        if request.name.is_empty() || request.is_connect() {
            self.free_unread_address(&mut request);
            (!write.is_object).then(|| self.free_unread_class(&mut request));
            return Ok(Ok(vec![request]));
        }
        Ok(match self.old_object(write, &request).await? {
            Some(live) => {
                let live = self.with_old_status(write, &kind, live).await?;
                Ok(self.readings_on(write, request, &live))
            }
            None if request.method == Method::Patch(PatchType::Apply) && write.may_create => Ok(vec![request]),
            None => Err("the object as it was before this write is not known".into()),
        })
    }

    /// A Service's address has to be in this server's own range. Where no enforcer can read it, any will do.
    fn free_unread_address(&self, create: &mut Request) {
        let is_fixed = |service: &&mut Value| service.text("/spec/clusterIP").parse::<IpAddr>().is_ok();
        let Some(service) = create.body.as_mut().filter(|_| create.resource.full_name() == "services").filter(is_fixed)
        else {
            return;
        };
        let mut matching =
            self.enforcers.all.iter().filter(|it| rules_for(&it.policy, &create.resource).next().is_some());
        if !matching.any(|it| it.is_webhook() || reads_addresses(&it.policy)) {
            service["spec"]
                .as_object_mut()
                .into_iter()
                .for_each(|spec| spec.retain(|key, _| !key.starts_with("clusterIP")));
        }
    }

    /// A Pod has to agree with its classes, which may have been made up for another Pod.
    fn free_unread_class(&self, create: &mut Request) {
        let pod = create.body.as_mut().filter(|it| Resource::pods().is_kind_of(it));
        let spec = pod.and_then(|pod| pod.get_mut("spec")?.as_object_mut());
        if let Some(spec) =
            spec.filter(|_| !self.enforcers.reads.iter().any(|it| it.class.priority || it.class.overhead))
        {
            spec.retain(|key, _| !FROM_A_CLASS.contains(&key.as_str()));
        }
    }

    async fn with_old_status(&mut self, write: &Write, kind: &Resource, live: Value) -> Result<Value> {
        let Some(status) = write.old_status.as_ref().map(Packed::value).filter(Value::is_object) else {
            return Ok(live);
        };
        let stored = self.stage.put_status(kind, &live, &status).await?;
        if stored.is_none() && self.enforcers.reads.iter().any(|reads| reads.status) {
            self.history.unsure.insert(write.key(), Unsure::Stale);
        }
        Ok(stored.unwrap_or(live))
    }

    /// What a write meets here. A stand-in is no evidence of what it met.
    async fn old_object(&mut self, write: &Write, request: &Request) -> Result<Option<Value>> {
        let (kind, read) = (&request.resource, request.resource.get(&request.namespace, &request.name));
        let is_stand_in = write.access == Access::Logged && self.stage.is_stand_in(kind, &read.namespace, &read.name);
        let live = self.stage.surveyor.session.admin().find(&read).await?.filter(|_| !is_stand_in);
        let (None, Old::Known(old) | Old::Guessed(old)) = (&live, &write.old) else { return Ok(live) };
        for needed in prerequisites(&old.value()) {
            self.stage.supply(&needed).await?;
        }
        self.stage.await_caches().await?;
        self.stage.put(&old.value(), is_stand_in).await?;
        match write.old {
            Old::Guessed(_) => self.history.unsure.insert(write.key(), Unsure::Guessed),
            _ => self.history.unsure.remove(&write.key()),
        };
        self.stage.surveyor.session.admin().find(&read).await
    }

    fn readings_on(&self, write: &Write, mut request: Request, live: &Value) -> Vec<Request> {
        let replacing = |mut request: Request| {
            let Some(body) = request.body.as_mut().filter(|body| body["metadata"].is_object()) else { return request };
            keep_what_was_filled_in(&request.resource, body, live);
            // A Scale or a status carries its object's version.
            body["metadata"]["resourceVersion"] = live.version().into();
            if request.method != Method::Replace {
                *body = json!([{"op": "replace", "path": "", "value": body.take()}]);
            }
            request
        };
        if matches!(request.method, Method::Replace | Method::Patch(PatchType::Json)) {
            return vec![replacing(request)];
        }
        let unforced = request.query.iter().filter(|(key, _)| key != "force").cloned().collect_vec();
        let as_a = |method: Method| Request { method, query: unforced.clone(), ..request.clone() };
        let mut readings = write.other_patch_types.iter().map(|other| as_a(Method::Patch(*other))).collect_vec();
        // An apply removes the fields that its manager set earlier and now leaves out. That could be all of them.
        let is_an_apply = request.method == Method::Patch(PatchType::Apply);
        if is_an_apply && write.access == Access::Logged && !self.history.with_managers.contains(&write.key()) {
            let whole = as_a(Method::Patch(PatchType::Json));
            readings.extend(request.subresource.is_empty().then(|| replacing(whole)));
        }
        if self.stage.surveyor.is_custom(&request.resource) {
            readings.retain(|reading| reading.method != Method::Patch(PatchType::Strategic));
            if request.method == Method::Patch(PatchType::Strategic) {
                request.method = Method::Patch(PatchType::Merge);
                readings.clear();
            }
        }
        [request].into_iter().chain(readings).collect()
    }

    /// Stores a write past the enforcers, so that the next one meets the right state.
    pub(super) async fn carry_out(&mut self, write: &Write, request: Option<&Request>, is_forked: bool) -> Result<()> {
        let is_new = |request: &Request| request.method == Method::Create || write.may_create;
        // A Namespace beside the policy counts before one among the objects.
        let overwrites = |request: &Request| !write.is_object || !request.resource.is(&Resource::namespaces());
        let is_stored = match request {
            Some(request) => self.stage.carry_out(request, overwrites(request)).await?,
            None => false,
        };
        let changes_what_is_read = match write.request.subresource.as_str() {
            "status" | "approval" => self.enforcers.reads.iter().any(|reads| reads.status),
            name => ["", "scale", "ephemeralcontainers", "resize", "binding"].contains(&name),
        };
        let (key, History { unsure, with_managers, with_status }) = (write.key(), &mut self.history);
        let is_supplied = |it: &Request| write.is_object && it.body.as_ref().is_some_and(|it| it["status"].is_object());
        if is_stored && request.is_some_and(|it| it.subresource == "status" || is_supplied(it)) {
            with_status.insert(key.clone());
        }
        match request.filter(|_| is_stored) {
            _ if !changes_what_is_read => {}
            None => drop(unsure.insert(key, Unsure::Stale)),
            Some(_) if is_forked => drop(unsure.insert(key, Unsure::Forked)),
            Some(request) if !request.subresource.is_empty() => {}
            Some(request) if is_new(request) && !write.is_object => {
                unsure.remove(&key);
                with_managers.insert(key);
            }
            Some(request) if is_whole(request) => {
                unsure.remove(&key);
                // A result that stands in for its patch has taken fields from their managers.
                if request.method != Method::Replace {
                    with_managers.remove(&key);
                }
            }
            Some(_) => {}
        }
        Ok(())
    }
}

fn keep_what_was_filled_in(kind: &Resource, new: &mut Value, live: &Value) {
    let pointers = FILLED_IN.iter().filter(|(name, _)| *name == kind.full_name()).flat_map(|(_, pointers)| *pointers);
    for (pointer, value) in pointers.filter_map(|pointer| Some((pointer, live.pointer(pointer)?))) {
        let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
        if let Some(Value::Object(fields)) = new.pointer_mut(parent) {
            fields.entry(key.replace("~1", "/")).or_insert_with(|| value.clone());
        }
    }
}
