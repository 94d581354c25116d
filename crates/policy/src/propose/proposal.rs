//! A request that might meet a goal, with all that a policy could read around it.

use std::rc::Rc;

use fencecheck_api::{Object, Resource};
use fencecheck_identity::{ServiceAccount, User};
use fencecheck_kinds::{Edit, Operation, Schema, Target, namespace, tokens};
use itertools::Itertools;
use serde_json::{Value, json};

use super::start::{Form, Start, Surroundings};
use crate::cel::{Input, combined_key};

const NAME: &str = "/metadata/name";
const NAME_LABEL: &str = "/metadata/labels/kubernetes.io~1metadata.name";

thread_local! {
    static REQUEST: Rc<Schema> = {
        let (text, texts) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
        let extra = json!({"type": "object", "additionalProperties": texts});
        let user = json!({"type": "object", "properties": {"username": text, "uid": text, "groups": texts, "extra": extra}});
        Schema::new(json!({"type": "object", "properties": {"name": text, "namespace": text, "userInfo": user}})).into()
    };
    static NAMESPACE: Rc<Schema> = Schema::new(json!({"type": "object", "properties": {"metadata": {}}})).into();
}

/// An edit of one input. The authorizer's pointer is empty, and its value is a check to pass or to fail from now on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    /// Which input.
    pub input: Input,
    /// The edit.
    pub edit: Edit,
}

impl Change {
    fn is_within(&self, other: &Self) -> bool {
        let rest =
            self.edit.pointer.strip_prefix(&other.edit.pointer).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        self.input == other.input && rest.is_some() && (self.input != Input::Authorizer || self.edit == other.edit)
    }
}

/// Changes that only make sense together.
pub(super) type Plan = Vec<Change>;

/// A request, with its caller, its namespace and its params.
#[derive(Clone)]
pub struct Proposal {
    /// What it was made from.
    pub start: Rc<Start>,
    object: Option<Rc<Form>>,
    old: Option<Rc<Form>>,
    params: Vec<Rc<Form>>,
    /// Who sends it.
    pub user: User,
    /// The Namespace that it is in, even for a kind that has none.
    pub namespace: Rc<Value>,
    /// The authorizer checks that its user is to pass.
    pub grants: Vec<Value>,
    request: Rc<Value>,
    /// How it differs from the request that the search for its goal began with.
    pub(super) plans: Vec<Plan>,
}

impl Proposal {
    /// The start itself.
    pub fn new(start: Rc<Start>, surroundings: &Surroundings) -> Self {
        let (form, operation) = (start.form(start.object.clone(), &start.namespace), start.target.operation);
        let known = surroundings.namespaces.iter().find(|known| known.name() == start.namespace);
        let params =
            surroundings.params.iter().map(|params| Form::of(params.object.clone(), params.schema.as_deref()).into());
        let mut proposal = Self {
            object: (operation != Operation::Delete).then(|| Rc::clone(&form)),
            old: matches!(operation, Operation::Update | Operation::Delete).then_some(form),
            params: params.collect(),
            user: start.user.clone(),
            namespace: known.cloned().unwrap_or_else(|| labelled_with_its_name(namespace(&start.namespace))).into(),
            grants: Vec::new(),
            request: Rc::default(),
            plans: Vec::new(),
            start,
        };
        proposal.request = proposal.request().into();
        proposal
    }

    /// An object or the params as they are sent or stored. Null where the request has none.
    pub fn written(&self, input: Input) -> &Value {
        self.form(input).map_or(&Value::Null, |form| &form.written)
    }

    /// The name of the object that it is about.
    pub fn name(&self) -> &str {
        let names = [&self.object, &self.old].into_iter().flatten().map(|form| form.written.name());
        names.chain([self.request.text("/name")]).find(|name| !name.is_empty()).unwrap_or("sample")
    }

    /// How it differs from the request that its search began with.
    pub fn changes(&self) -> Vec<&Change> {
        let all = self.plans.iter().flatten().collect_vec();
        let counts = |(at, change): &(usize, &&Change)| {
            let is_replaced = all[at + 1..]
                .iter()
                .any(|later| change.is_within(later) || later.edit.value.is_some() && later.is_within(change));
            let undoes = change.edit.value.is_none()
                && all[..*at]
                    .iter()
                    .any(|earlier| change.is_within(earlier) && earlier.edit.pointer != change.edit.pointer);
            !is_replaced && !undoes
        };
        all.iter().enumerate().filter(counts).map(|(_, change)| *change).collect()
    }

    /// The same request, for other searches to begin with.
    pub fn as_base(&self) -> Self {
        Self { plans: Vec::new(), ..self.clone() }
    }

    /// The same about an object of another name.
    pub fn renamed(&self, name: &str) -> Option<Self> {
        let mut renamed = self.clone();
        renamed.rename(&name.into())?;
        Some(renamed)
    }

    /// The same edits of a request for another version of its kind.
    pub fn in_the_version_of(&self, base: &Self, surroundings: &Surroundings) -> Option<Self> {
        let (own, theirs) = (&self.start.target, &base.start.target);
        let is_a_twin = own.kind.version != theirs.kind.version
            && *own == Target { kind: own.kind.clone(), ..theirs.clone() }
            && own.kind.is(&theirs.kind);
        self.plans.iter().try_fold(is_a_twin.then(|| base.clone())?, |proposal, plan| proposal.with(plan, surroundings))
    }

    /// The same from another user.
    pub fn sent_by(&self, user: &User) -> Self {
        let mut resent = Self { user: user.clone(), grants: Vec::new(), ..self.clone() };
        resent.request = resent.request().into();
        resent
    }

    /// Equal for proposals that send the same.
    pub fn key(&self) -> u64 {
        let forms = [&self.object, &self.old].into_iter().flatten().chain(&self.params).map(|form| form.key);
        let (User { username, uid, groups, extra }, Target { kind, subresource, operation }) =
            (&self.user, &self.start.target);
        let request =
            (&kind.plural, &kind.version, subresource, operation, self.name(), (username, uid, groups, extra));
        combined_key((
            forms.collect_vec(),
            request,
            self.namespace.name(),
            &self.namespace["metadata"]["labels"],
            &self.namespace["metadata"]["annotations"],
            &self.grants,
        ))
    }

    fn form(&self, input: Input) -> Option<&Rc<Form>> {
        match input {
            Input::Object => self.object.as_ref(),
            Input::OldObject => self.old.as_ref(),
            Input::Params(at) => self.params.get(at),
            _ => None,
        }
    }

    /// An input as a policy is expected to see it.
    pub(super) fn seen(&self, input: Input) -> &Value {
        match input {
            Input::Request => &self.request,
            Input::Namespace if self.start.target.kind.namespaced => &self.namespace,
            _ => self.form(input).map_or(&Value::Null, |form| &form.seen),
        }
    }

    /// `None` for an input that cannot be changed.
    pub(super) fn schema(&self, input: Input, surroundings: &Surroundings) -> Option<Rc<Schema>> {
        match input {
            _ if self.seen(input).is_null() => None,
            Input::Object | Input::OldObject => Some(Rc::clone(&self.start.schema)),
            Input::Params(at) => surroundings.params.get(at)?.schema.clone(),
            Input::Request => Some(REQUEST.with(Rc::clone)),
            Input::Namespace | Input::Authorizer => Some(NAMESPACE.with(Rc::clone)),
        }
    }

    fn request(&self) -> Value {
        let (target, User { username, uid, groups, extra }) = (&self.start.target, &self.user);
        let Resource { group, version, plural, .. } = &target.kind;
        let resource = json!({"group": group, "version": version, "resource": plural});
        let kind = json!({"group": self.start.object.group(), "version": version, "kind": self.start.object.kind()});
        let mut request = json!({
            "operation": target.operation.name(), "name": self.name(), "dryRun": true, "options": {},
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "userInfo": {"username": username, "groups": groups},
        });
        let namespace = if target.kind.namespaced { self.namespace.name() } else { "" };
        for (key, text) in [
            ("namespace", namespace),
            ("subResource", &target.subresource),
            ("requestSubResource", &target.subresource),
        ] {
            if !text.is_empty() {
                request[key] = text.into();
            }
        }
        if !uid.is_empty() {
            request["userInfo"]["uid"] = uid.as_str().into();
        }
        if !extra.is_empty() {
            request["userInfo"]["extra"] = json!(extra);
        }
        request
    }

    /// `None` when the request cannot be like that.
    pub(super) fn with(&self, plan: &Plan, surroundings: &Surroundings) -> Option<Self> {
        let mut next = self.clone();
        for change in plan {
            next.change(change, surroundings)?;
            if matches!(change.input, Input::Request | Input::Namespace)
                || next.request["name"] != next.name()
                || next.namespace.name() != self.namespace.name()
            {
                next.request = next.request().into();
            }
        }
        next.plans.push(plan.clone());
        Some(next)
    }

    fn change(&mut self, Change { input, edit }: &Change, surroundings: &Surroundings) -> Option<()> {
        let is_a_namespace = self.start.target.kind.is(&Resource::namespaces());
        match (input, edit.pointer.as_str()) {
            (Input::Object | Input::OldObject, NAME) | (Input::Request, "/name") => self.rename(edit.value.as_ref()?),
            (Input::Object | Input::OldObject, NAME_LABEL) if is_a_namespace => self.rename(edit.value.as_ref()?),
            (Input::Object | Input::OldObject, "/metadata/namespace")
            | (Input::Request, "/namespace")
            | (Input::Namespace, NAME | NAME_LABEL) => self.move_to(edit.value.as_ref()?.as_str()?, surroundings),
            (Input::Object | Input::OldObject, _) => {
                let sides = self.start.target.sides_of(&edit.pointer, *input == Input::OldObject)?;
                sides.iter().try_for_each(|is_old| self.edit_object(*is_old, edit).or((sides.len() > 1).then_some(())))
            }
            (Input::Request, _) => self.edit_user(edit),
            (Input::Namespace, _) => self.edit_namespace(edit, surroundings),
            (Input::Authorizer, _) => self.toggle(edit.value.as_ref()?),
            (Input::Params(_), NAME | "/metadata/namespace") => None,
            (Input::Params(at), _) => {
                let (schema, mut draft) = (self.schema(*input, surroundings)?, self.params[*at].draft.clone());
                schema.apply(edit, &mut draft)?;
                self.params[*at] = Form::of(draft, Some(&schema)).into();
                Some(())
            }
        }
    }

    fn edit_object(&mut self, is_old: bool, edit: &Edit) -> Option<()> {
        let form = if is_old { self.old.as_mut()? } else { self.object.as_mut()? };
        let mut draft = form.draft.clone();
        self.start.schema.apply(edit, &mut draft)?;
        *form = self.start.form(draft, self.namespace.name());
        Some(())
    }

    fn rename(&mut self, name: &Value) -> Option<()> {
        self.start.target.kind_takes_name(name.as_str()?).then_some(())?;
        if self.start.target.operation == Operation::Connect {
            Rc::make_mut(&mut self.request)["name"] = name.clone();
            return Some(());
        }
        let edit = Edit { pointer: NAME.into(), value: Some(name.clone()) };
        [false, true].map(|is_old| self.edit_object(is_old, &edit)).into_iter().flatten().next()
    }

    fn settle_in(&mut self, namespace: Value) {
        self.namespace = labelled_with_its_name(namespace).into();
        for form in [&mut self.object, &mut self.old].into_iter().flatten() {
            *form = self.start.form(form.draft.clone(), self.namespace.name());
        }
    }

    /// A new one, with the same labels and annotations.
    fn namespace_like_its_own(&self, name: &str) -> Value {
        let mut like = namespace(name);
        for (map, entries) in ["labels", "annotations"].map(|map| (map, &self.namespace["metadata"][map])) {
            if entries.is_object() {
                like["metadata"][map] = entries.clone();
            }
        }
        like
    }

    fn move_to(&mut self, name: &str, surroundings: &Surroundings) -> Option<()> {
        (self.start.target.kind.namespaced && fencecheck_kinds::is_a_dns_label(name)).then_some(())?;
        let renamed = self.namespace_like_its_own(name);
        self.settle_in(surroundings.namespaces.iter().find(|known| known.name() == name).cloned().unwrap_or(renamed));
        Some(())
    }

    /// A namespace that is there keeps its labels, so other labels take a new one.
    fn edit_namespace(&mut self, edit: &Edit, surroundings: &Surroundings) -> Option<()> {
        matches!(tokens(&edit.pointer).get(1)?.as_str(), "labels" | "annotations").then_some(())?;
        let mut namespace = self.namespace_like_its_own(self.namespace.name());
        self.schema(Input::Namespace, surroundings)?.apply(edit, &mut namespace)?;
        if namespace.name().starts_with("sample-")
            || surroundings.namespaces.iter().any(|known| known.name() == namespace.name())
        {
            namespace["metadata"]["name"] = "".into();
            namespace = labelled_with_its_name(namespace);
            namespace["metadata"]["name"] = format!("sample-{:04x}", combined_key(&namespace) & 0xffff).into();
        }
        self.settle_in(namespace);
        Some(())
    }

    fn edit_user(&mut self, edit: &Edit) -> Option<()> {
        (!self.start.is_user_fixed).then_some(())?;
        let mut request = (*self.request).clone();
        REQUEST.with(|schema| schema.apply(edit, &mut request))?;
        let (info, of_account) = (&request["userInfo"], |name: &str| {
            ServiceAccount::from_username(name).map(|account| account.user().groups)
        });
        let (before, after) =
            [self.user.username.as_str(), info.text("/username")].map(of_account).map(Option::unwrap_or_default).into();
        let own = info.texts("/groups").into_iter().map(String::from).filter(|group| !before.contains(group));
        let mut user = User::new(info.text("/username"), own.chain(after).unique()).authenticated();
        user.uid = info.text("/uid").into();
        user.extra = serde_json::from_value(info["extra"].clone()).unwrap_or_default();
        // Impersonation has no header for an empty list.
        user.extra.retain(|_, values| !values.is_empty());
        let texts = [&user.username]
            .into_iter()
            .chain(&user.groups)
            .chain(user.extra.keys())
            .chain(user.extra.values().flatten());
        let fits_a_header = |text: &String| {
            !text.is_empty() && text.trim() == text && text.chars().all(|c| c == ' ' || c.is_ascii_graphic())
        };
        texts.into_iter().all(fits_a_header).then_some(())?;
        self.user = user;
        Some(())
    }

    fn toggle(&mut self, check: &Value) -> Option<()> {
        (!self.start.is_user_fixed).then_some(())?;
        if self.grants.extract_if(.., |grant| grant == check).count() == 0 {
            self.grants.push(check.clone());
        }
        Some(())
    }
}

fn labelled_with_its_name(mut namespace: Value) -> Value {
    namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] = namespace.name().into();
    namespace
}
