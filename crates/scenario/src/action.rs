//! Actions as they are written. The comments on fields become the schema's descriptions.

use std::time::Duration;

use fencecheck_manifest::Node;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Expect;
use crate::expect::ExpectForm;

/// One action: exactly one verb, and the keys that go with it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "Action", deny_unknown_fields)]
pub struct ActionSpec {
    /// Creates or updates objects: a file, a folder, an inline object, `{command: [...]}`, or a list of those.
    apply: Option<Node>,
    /// Creates objects, given as for `apply`.
    create: Option<Node>,
    /// Replaces objects, given as for `apply`, or `{object}` with `set` to change the live one.
    replace: Option<Node>,
    /// Deletes `{object, namespace}`, or objects given as for `apply`.
    delete: Option<Node>,
    /// Deletes every object of a kind that a selector matches.
    delete_collection: Option<Collection>,
    /// Patches one object.
    patch: Option<Patch>,
    /// Sets or removes labels on one object.
    label: Option<Label>,
    /// Reads one object.
    get: Option<TargetForm>,
    /// Lists a kind.
    list: Option<Collection>,
    /// Asks the authorizer what the actor may do.
    can: Option<Can>,
    /// Sends a CONNECT request, such as exec, as far as admission.
    connect: Option<Connect>,
    /// Reads the server's type check of a policy.
    type_check: Option<TypeCheckForm>,
    /// Starts a program, from a list of arguments, with the actor's kubeconfig.
    #[schemars(with = "Option<Vec<Node>>")]
    run: Option<Vec<String>>,
    /// Writes a file in the scratch copy.
    write: Option<Write>,
    /// Replaces text in a file in the scratch copy.
    edit: Option<Edit>,
    /// Moves a file in the scratch copy.
    #[serde(rename = "move")]
    move_file: Option<Move>,
    /// Removes a file from the scratch copy.
    remove: Option<String>,
    /// Repeats the action with this id.
    pub(crate) replay: Option<String>,

    /// A name for `replay`.
    pub id: Option<String>,
    /// What the action or case shows, for reports.
    pub name: Option<String>,
    /// Who acts.
    #[serde(rename = "as")]
    pub actor: Option<String>,
    /// The answer that must come. The default is `allowed`.
    #[schemars(with = "ExpectForm")]
    pub expect: Expect,
    /// Variations of this action, each with its own `name`, `set`, `as` and `expect`. They are dry runs by default.
    #[schemars(with = "Vec<ActionSpec>")]
    pub(crate) cases: Vec<Node>,
    /// Values to put into the object or patch, by JSON Pointer.
    pub set: IndexMap<String, Node>,
    /// JSON Pointers of values to take out of the object.
    pub unset: Vec<String>,
    /// Words to replace in the manifests.
    pub substitute: IndexMap<String, Node>,
    /// Names for values in the answer, by JSON Pointer. Later actions use them as `${name}`.
    pub save: IndexMap<String, String>,
    /// The namespace of objects that name none. The default is `default`.
    pub namespace: Option<String>,
    /// The subresource to send the request to.
    pub subresource: Option<String>,
    /// Has the server judge the write and store nothing.
    pub dry_run: bool,
    /// Makes `apply` a server-side apply.
    pub server_side: bool,
    /// What a delete does with dependents.
    cascade: Option<Cascade>,
    /// Repeats a read until it holds, for at most this long, such as `10s`.
    eventually: Option<Span>,
    /// How long a program may take. The default is `2m`.
    pub timeout: Option<Span>,
    /// Environment variables for a program.
    #[schemars(with = "IndexMap<String, Node>")]
    pub env: IndexMap<String, String>,
    /// Text for a program's standard input.
    pub stdin: Option<String>,
}

/// What an action does.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant is the field of `ActionSpec` with the same name")]
pub enum Verb<'a> {
    Apply(&'a Node),
    Create(&'a Node),
    Replace(&'a Node),
    Delete(&'a Node),
    DeleteCollection(&'a Collection),
    Patch(&'a Patch),
    Label(&'a Label),
    Get(&'a Target),
    List(&'a Collection),
    Can(&'a Can),
    Connect(&'a Connect),
    TypeCheck(&'a TypeCheck),
    Run(&'a [String]),
    Write(&'a Write),
    Edit(&'a Edit),
    Move(&'a Move),
    Remove(&'a str),
}

impl ActionSpec {
    /// Each verb that is present, with its key.
    pub(crate) fn verbs(&self) -> Vec<(&'static str, Verb<'_>)> {
        let all = [
            ("apply", self.apply.as_ref().map(Verb::Apply)),
            ("create", self.create.as_ref().map(Verb::Create)),
            ("replace", self.replace.as_ref().map(Verb::Replace)),
            ("delete", self.delete.as_ref().map(Verb::Delete)),
            ("deleteCollection", self.delete_collection.as_ref().map(Verb::DeleteCollection)),
            ("patch", self.patch.as_ref().map(Verb::Patch)),
            ("label", self.label.as_ref().map(Verb::Label)),
            ("get", self.get.as_ref().map(|form| Verb::Get(&form.0))),
            ("list", self.list.as_ref().map(Verb::List)),
            ("can", self.can.as_ref().map(Verb::Can)),
            ("connect", self.connect.as_ref().map(Verb::Connect)),
            ("typeCheck", self.type_check.as_ref().map(|form| Verb::TypeCheck(&form.0))),
            ("run", self.run.as_deref().map(Verb::Run)),
            ("write", self.write.as_ref().map(Verb::Write)),
            ("edit", self.edit.as_ref().map(Verb::Edit)),
            ("move", self.move_file.as_ref().map(Verb::Move)),
            ("remove", self.remove.as_deref().map(Verb::Remove)),
        ];
        all.into_iter().filter_map(|(key, verb)| Some((key, verb?))).collect()
    }

    /// What the action does. Only for an action of a loaded scenario, which has exactly one verb.
    pub fn verb(&self) -> Verb<'_> {
        self.verbs()[0].1
    }

    /// How long a read may be repeated.
    pub fn patience(&self) -> Option<Duration> {
        self.eventually.or(self.expect.eventually).map(|span| span.0)
    }

    /// A delete's `propagationPolicy`.
    pub fn propagation(&self) -> &'static str {
        match self.cascade {
            Some(Cascade::Orphan) => "Orphan",
            Some(Cascade::Foreground) => "Foreground",
            Some(Cascade::Background) | None => "Background",
        }
    }
}

impl<'a> Verb<'a> {
    /// Whether it only looks.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Get(_) | Self::List(_) | Self::Can(_) | Self::TypeCheck(_))
    }

    /// Whether it changes the scratch copy and sends nothing.
    pub fn is_file_edit(self) -> bool {
        matches!(self, Self::Write(_) | Self::Edit(_) | Self::Move(_) | Self::Remove(_))
    }

    /// The manifests that it takes.
    pub fn manifests(self) -> Option<&'a Node> {
        match self {
            Self::Apply(node) | Self::Create(node) => Some(node),
            Self::Replace(node) | Self::Delete(node) => Some(node).filter(|node| !Target::is_written_in(node)),
            _ => None,
        }
    }
}

/// What a delete does with dependents.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Cascade {
    Background,
    Foreground,
    Orphan,
}

/// A length of time, such as `10s` or `2m`. A bare number is seconds.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["string", "number"]))]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = humantime::parse_duration(&text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
        parsed.map(Self).map_err(|_| format!("`{text}` is not a length of time; write it like `10s` or `2m`"))
    }
}

/// One live object.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Target {
    /// `KIND/NAME`, as kubectl takes it.
    pub object: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// A subresource of it.
    pub subresource: Option<String>,
}

impl Target {
    /// Whether a node names a live object, and not a manifest.
    pub fn is_written_in(node: &Node) -> bool {
        node.get("object").is_some() && node.get("kind").is_none()
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(untagged, inline)]
enum Short<T> {
    Scalar(String),
    Map(T),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Short<Target>")]
struct TargetForm(Target);

impl From<Short<Target>> for TargetForm {
    fn from(form: Short<Target>) -> Self {
        Self(match form {
            Short::Scalar(object) => Target { object, ..Target::default() },
            Short::Map(target) => target,
        })
    }
}

/// The objects of one kind.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Collection {
    /// The kind, as kubectl takes it.
    #[serde(alias = "resource")]
    pub kind: String,
    /// The namespace.
    pub namespace: Option<String>,
    /// Lists every namespace.
    #[serde(default)]
    pub all_namespaces: bool,
    /// A label selector, such as `team=shop`.
    #[serde(default)]
    pub selector: String,
    /// A field selector, such as `metadata.name=settings`.
    #[serde(default)]
    pub field_selector: String,
}

/// A patch, of exactly one type.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Patch {
    /// `KIND/NAME`, as kubectl takes it.
    pub object: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// A subresource of it.
    pub subresource: Option<String>,
    /// A JSON merge patch. With none of the three types, `set` alone makes one.
    pub merge: Option<Node>,
    /// A JSON patch: a list of operations.
    pub json: Option<Node>,
    /// A strategic merge patch.
    pub strategic: Option<Node>,
}

/// A change of labels.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Label {
    /// `KIND/NAME`, as kubectl takes it.
    pub object: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// A subresource of it.
    pub subresource: Option<String>,
    /// The labels to set. `null` removes one.
    #[schemars(with = "IndexMap<String, Node>")]
    pub labels: IndexMap<String, Option<String>>,
}

/// A question for the authorizer. It may name a resource that only RBAC knows.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Can {
    /// The verb.
    pub verb: String,
    /// The resource, as kubectl takes it.
    pub resource: String,
    /// Its API group.
    #[serde(default)]
    pub group: String,
    /// One object's name.
    #[serde(default)]
    pub name: String,
    /// The namespace, or `""` for all of them at once.
    pub namespace: Option<String>,
    /// A subresource.
    pub subresource: Option<String>,
}

/// A CONNECT request. No stream is opened, so no command runs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Connect {
    /// `KIND/NAME`, as kubectl takes it.
    pub object: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// `exec` (the default), `attach`, `portforward` or `proxy`.
    pub subresource: Option<String>,
    /// The command that an exec asks for.
    #[serde(default)]
    pub command: Vec<String>,
    /// The container.
    #[serde(default)]
    pub container: String,
}

/// A type check.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct TypeCheck {
    /// The policy's name.
    pub policy: String,
    /// Real kinds to check a copy against. A policy with wildcard rules needs them.
    #[serde(default)]
    pub kinds: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Short<TypeCheck>")]
struct TypeCheckForm(TypeCheck);

impl From<Short<TypeCheck>> for TypeCheckForm {
    fn from(form: Short<TypeCheck>) -> Self {
        Self(match form {
            Short::Scalar(policy) => TypeCheck { policy, kinds: Vec::new() },
            Short::Map(check) => check,
        })
    }
}

/// A file to write.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Write {
    /// Its path in the scenario's folder.
    pub file: String,
    /// Text, or a value to write as YAML.
    pub content: Node,
}

/// Text to replace in a file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Edit {
    /// Its path in the scenario's folder.
    pub file: String,
    /// The text, which must be there. Every occurrence is replaced.
    pub replace: String,
    /// What to put in its place.
    pub with: String,
}

/// A file or folder to move.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Move {
    /// Its path in the scenario's folder.
    pub from: String,
    /// Its new path.
    pub to: String,
}
