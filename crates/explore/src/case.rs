//! A proposal as a request, with what has to be on the server for it.

use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_case::json_patch_between;
use fencecheck_identity::User;
use fencecheck_kinds::{Edit, Operation, Target, prerequisites, sample};
use fencecheck_policy::{Change, Input, Proposal};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::access::{Right, short_hash};
use crate::subjects::Subjects;

/// A name says so much, and the case itself has the rest.
const CHANGES_IN_A_NAME: usize = 3;

/// A request that the search has sent.
#[derive(Clone)]
pub struct Found {
    /// The same for cases that ask the same of the same state.
    pub key: String,
    /// What it is aimed at.
    pub target: Target,
    /// The request.
    pub request: Request,
    /// Who sends it. The admin where there is none.
    pub user: Option<User>,
    /// The object that it meets.
    pub stored: Option<Value>,
    /// The made-up params that it meets.
    pub params: Vec<Value>,
    /// The namespaces, accounts, classes and roles that have to be there. No other case needs them otherwise.
    pub needs: Vec<Value>,
    /// How it differs from the first request of its target, such as `with hostNetwork true`.
    pub changes: Vec<String>,
    /// The places of the variants that it is the first to tell from the policy.
    pub catches: Vec<usize>,
    /// The value of its `expect`.
    pub expect: Value,
    pub(crate) rights: Vec<Right>,
    /// What the scenario calls its user, if it has them already.
    pub(crate) principal: Option<String>,
}

fn placed(mut object: Value, kind: &Resource, namespace: &str) -> Value {
    if kind.namespaced {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

fn connect(request: Request, options: &Value) -> Request {
    let flags = ["stdin", "tty"].into_iter().filter(|flag| options[flag] == true).map(|flag| (flag, "true"));
    let output = matches!(request.subresource.as_str(), "exec" | "attach").then_some(("stdout", "true"));
    let command = options.texts("/command").into_iter().map(|word| ("command", word));
    let query = output.into_iter().chain([("container", options.text("/container"))]).chain(flags).chain(command);
    let method = if request.subresource == "proxy" { Method::Get } else { Method::Create };
    query.fold(Request { method, ..request }, |request, (key, value)| request.with_query(key, value))
}

fn request(proposal: &Proposal) -> Request {
    let Target { kind, subresource, operation } = &proposal.start.target;
    let (namespace, object) = (proposal.namespace.name(), proposal.written(Input::Object));
    let on_it = |method: Method| kind.request(method, namespace, proposal.name()).with_subresource(subresource);
    let request = match operation {
        Operation::Create if subresource.is_empty() => kind.create(placed(object.clone(), kind, namespace)),
        Operation::Create => on_it(Method::Create).with_body(placed(object.clone(), kind, namespace)),
        Operation::Update => on_it(Method::Patch(PatchType::Json))
            .with_body(json_patch_between(proposal.written(Input::OldObject), object)),
        Operation::Delete => return kind.delete(namespace, proposal.name()),
        Operation::Connect => return connect(on_it(Method::Create), object),
    };
    request.with_query("fieldValidation", "Strict")
}

fn stored(proposal: &Proposal) -> Option<Value> {
    let (target, old) = (
        Some(&proposal.start.target).filter(|target| target.needs_a_stored_object())?,
        proposal.written(Input::OldObject),
    );
    let mut object = old.clone();
    if target.own_kind().is_some() {
        object = sample(&target.kind);
        object["metadata"]["name"] = proposal.name().into();
        old["spec"].get("replicas").into_iter().for_each(|replicas| object["spec"]["replicas"] = replicas.clone());
    }
    Some(placed(object, &target.kind, proposal.namespace.name()))
}

fn words_of(change: &Change, proposal: &Proposal, all: &[&Change]) -> Option<String> {
    let Change { input, edit } = change;
    let is_on_both = |other: Input| all.iter().any(|twin| twin.input == other && twin.edit == *edit);
    let relative =
        |prefix: &str| Edit { pointer: edit.pointer.trim_start_matches(prefix).into(), value: edit.value.clone() };
    Some(match (input, proposal.start.target.operation) {
        (Input::Authorizer, _) => {
            let check = edit.value.as_ref()?;
            let may = if proposal.grants.contains(check) { "may" } else { "may not" };
            format!(
                "by one who {may} {}",
                Right::to_pass(check, &proposal.start.target, proposal.namespace.name()).words()
            )
        }
        (Input::Request, _) if edit.pointer == "/userInfo/username" => format!("as {}", proposal.user.username),
        (Input::Request, _) if edit.pointer.starts_with("/userInfo") => format!("by a user {}", relative("/userInfo")),
        (Input::Namespace, _) if edit.pointer.ends_with("name") => {
            format!("in namespace {}", proposal.namespace.name())
        }
        (Input::Namespace, _) => format!("in a namespace {edit}"),
        (Input::Params(_), _) => {
            format!("under {} {} {edit}", proposal.written(*input).kind(), proposal.written(*input).name())
        }
        (Input::OldObject, Operation::Update) if is_on_both(Input::Object) => return None,
        (Input::OldObject, Operation::Update) => format!("stored {edit}"),
        (Input::Object, Operation::Update) if is_on_both(Input::OldObject) => format!("stored and left {edit}"),
        _ => edit.to_string(),
    })
}

/// The same about a stored object whose name follows from its content, so that several can be stored at once.
pub(crate) fn with_a_name_of_its_own(proposal: &Proposal) -> Option<Proposal> {
    let hash = short_hash(&stored(proposal)?);
    proposal.renamed(&match proposal.name().split_once('.') {
        Some((first, rest)) => format!("{first:.40}-{hash}.{rest}"),
        None => format!("{:.40}-{hash}", proposal.name()),
    })
}

impl Found {
    /// `proposal` is `proposed` with the name that it is sent under.
    pub(crate) fn of(proposed: &Proposal, proposal: &Proposal, subjects: &Subjects) -> Self {
        let (target, all) = (proposed.start.target.clone(), proposed.changes());
        let changes = all.iter().filter_map(|change| words_of(change, proposed, &all)).unique().collect();
        let rights =
            proposal.grants.iter().map(|check| Right::to_pass(check, &target, proposal.namespace.name())).collect_vec();
        let mut user = Some(proposal.user.clone()).filter(|user| !user.username.is_empty());
        user.iter_mut().for_each(|user| user.groups.extend(rights.iter().map(|right| right.holder().to_owned())));
        let (request, stored) = (request(proposal), stored(proposal));
        let pods = request.body.iter().chain(&stored).filter(|object| Resource::pods().is_kind_of(object));
        let mut namespace = Some((*proposal.namespace).clone())
            .filter(|namespace| target.kind.namespaced && namespace.uid().is_empty());
        namespace.iter_mut().for_each(without_name_label);
        let needs = namespace
            .into_iter()
            .chain(local_params(proposal, subjects))
            .chain(pods.flat_map(prerequisites))
            .unique()
            .collect();
        let params = made_up_params(proposal, subjects);
        let Request { method, query, body, .. } = &request;
        Self {
            key: json!([format!("{method:?} {user:?}"), request.path(), query, body, stored, params]).to_string(),
            target,
            request,
            user,
            stored,
            params,
            needs,
            changes,
            catches: Vec::new(),
            expect: Value::Null,
            rights,
            principal: None,
        }
    }

    /// Such as `an update of a Pod`.
    pub fn subject(&self) -> String {
        let Target { kind, subresource, operation } = &self.target;
        let article = if kind.kind.starts_with(['A', 'E', 'I', 'O', 'U']) { "an" } else { "a" };
        match (operation, subresource.as_str()) {
            (Operation::Create, "") => format!("{article} {}", kind.kind),
            (Operation::Update, "") => format!("an update of {article} {}", kind.kind),
            (Operation::Delete, _) => format!("a delete of {article} {}", kind.kind),
            (_, name) => format!("{article} {}'s {name}", kind.kind),
        }
    }

    /// Such as `a Pod with hostNetwork true`.
    pub fn words(&self) -> String {
        let subject = self.subject();
        let more = self
            .changes
            .len()
            .checked_sub(CHANGES_IN_A_NAME)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        format!("{subject} {}", self.changes.iter().take(CHANGES_IN_A_NAME).chain(&more).join(", ")).trim_end().into()
    }

    /// What has to be stored just so. Another case may need something else under the same name.
    pub fn given(&self) -> impl Iterator<Item = &Value> {
        self.params.iter().chain(&self.stored)
    }
}

/// The same for each form of one object.
pub(crate) fn identity(object: &Value) -> String {
    format!("{} {} {} {}", object.group(), object.kind(), object.namespace(), object.name())
}

fn without_name_label(namespace: &mut Value) {
    if let Some(metadata) = namespace["metadata"].as_object_mut() {
        metadata
            .get_mut("labels")
            .and_then(Value::as_object_mut)
            .map(|labels| labels.shift_remove("kubernetes.io/metadata.name"));
        metadata.retain(|_, value| *value != json!({}));
    }
}

fn made_up_params(proposal: &Proposal, subjects: &Subjects) -> Vec<Value> {
    let made_up = subjects.params.iter().positions(|params| params.schema.is_some());
    let placed = |slot: usize| {
        let mut params = proposal.written(Input::Params(slot)).clone();
        if subjects.are_local[slot] {
            params["metadata"]["namespace"] = proposal.namespace.name().into();
        }
        params
    };
    made_up.map(placed).collect()
}

/// A binding that looks for its params in the request's own namespace gets a copy of them there.
fn local_params(proposal: &Proposal, subjects: &Subjects) -> Vec<Value> {
    let home = proposal.namespace.name();
    let local = subjects
        .params
        .iter()
        .zip(&subjects.are_local)
        .filter(|(params, is_local)| **is_local && params.schema.is_none());
    let elsewhere = local
        .map(|(params, _)| &params.object)
        .filter(|object| proposal.start.target.kind.namespaced && object.namespace() != home);
    let copy = |object: &Value| {
        let mut copy = object.clone();
        copy["metadata"]["namespace"] = home.into();
        copy
    };
    elsewhere.filter(|_| proposal.namespace.uid().is_empty()).map(copy).unique_by(identity).collect()
}
