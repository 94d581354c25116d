//! What an action comes down to, whichever verb it was written with.

use fencecheck_api::Method;
use fencecheck_case::{ActionKind, Service};
use serde_json::Value;

use crate::action::Action;
use crate::manifests::{Launch, Manifests, Overrides, Sending};

/// The few things that the runner knows how to do.
#[derive(Clone, Debug)]
pub enum Operation {
    /// Sends a request for each object in some manifests.
    Send(Manifests),
    /// Sends one request.
    Call(Call),
    /// Asks the authorizer.
    Review(Review),
    /// Has a policy type-checked.
    TypeCheck(TypeCheck),
    /// Runs a program.
    Run(Program),
    /// Starts a webhook's process.
    Start(Box<Webhook>),
    /// Kills the one of this name.
    Stop(String),
    /// Changes the scratch copy.
    File(FileChange),
}

impl Operation {
    /// What its answer holds.
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Send(Manifests { sending: Sending::Given, .. }) => ActionKind::Given,
            Self::Send(_) => ActionKind::Write,
            Self::Call(call) => call.action,
            Self::Review(_) => ActionKind::Review,
            Self::TypeCheck(_) => ActionKind::TypeCheck,
            Self::Run(_) => ActionKind::Program,
            Self::Start(_) | Self::Stop(_) => ActionKind::Process,
            Self::File(_) => ActionKind::File,
        }
    }

    /// The webhook that it starts.
    pub fn webhook(&self) -> Option<&Webhook> {
        match self {
            Self::Start(webhook) => Some(webhook),
            _ => None,
        }
    }

    /// Its manifests, when it has some.
    pub fn manifests(&self) -> Option<&Manifests> {
        match self {
            Self::Send(manifests) => Some(manifests),
            _ => None,
        }
    }
}

/// A request whose kind the server has still to look up.
#[derive(Clone, Debug)]
pub struct Call {
    /// What its answer holds.
    pub action: ActionKind,
    /// What it does.
    pub method: Method,
    /// The kind, as kubectl takes it.
    pub kind: String,
    /// Empty for a collection.
    pub name: String,
    /// Where.
    pub scope: Scope,
    /// Empty for the object itself.
    pub subresource: String,
    /// Query parameters. An empty value is left out.
    pub query: Vec<(&'static str, String)>,
    /// What it carries.
    pub body: Body,
}

impl Call {
    /// Whether its kind is ValidatingAdmissionPolicy or the binding of one.
    pub fn is_about_validating_policies(&self) -> bool {
        self.kind.to_lowercase().starts_with("validatingadmissionpolic")
    }
}

/// The namespace that an action names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// None, so `default` for a kind that needs one.
    Unnamed,
    /// This one.
    Namespace(String),
    /// All of them.
    Everywhere,
}

impl Scope {
    /// As a request takes it.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Unnamed => "default",
            Self::Namespace(name) => name,
            Self::Everywhere => "",
        }
    }
}

/// A request's body.
#[derive(Clone, Debug)]
pub enum Body {
    /// There is none.
    Empty,
    /// This value.
    Value(Value),
    /// The live object, with these changes.
    Live(Overrides),
}

/// A question for the authorizer. An empty field was not given.
#[derive(Clone, Debug)]
pub struct Review {
    /// Such as `get`.
    pub verb: String,
    /// The API group.
    pub group: String,
    /// The resource, as kubectl takes it.
    pub resource: String,
    /// A subresource.
    pub subresource: String,
    /// One object's name.
    pub name: String,
    /// The namespace, which is empty for all of them at once.
    pub namespace: Option<String>,
}

/// A type check.
#[derive(Clone, Debug)]
pub struct TypeCheck {
    /// The policy's name.
    pub policy: String,
    /// Real kinds to check a copy against.
    pub kinds: Vec<String>,
}

/// A program that acts with the principal's kubeconfig.
#[derive(Clone, Debug)]
pub struct Program {
    /// The program and its arguments.
    pub arguments: Vec<String>,
    /// How it is started.
    pub launch: Launch,
}

/// A webhook to run as a local process.
#[derive(Clone, Debug)]
pub struct Webhook {
    /// The name that `stop` takes.
    pub name: String,
    /// What to run. Its time-out is for getting ready.
    pub program: Program,
    /// The Service that it stands in for.
    pub serves: Service,
    /// Its own port, when it cannot be told one.
    pub port: Option<u16>,
    /// Whose kubeconfig it gets.
    pub actor: Option<String>,
    /// The Secrets that it reads from files.
    pub secrets: Vec<SecretCopy>,
    /// What must hold before the scenario goes on.
    pub ready: Option<Action>,
}

impl Webhook {
    /// The `${name}`s that the runner fills in.
    pub const GIVEN: [&str; 5] = ["port", "cert", "key", "certDir", "kubeconfig"];

    pub(crate) fn takes(&self, given: &str) -> bool {
        self.program
            .arguments
            .iter()
            .chain(self.program.launch.env.values())
            .any(|it| it.contains(&format!("${{{given}}}")))
    }

    /// Whether it presents the certificate that the runner makes, and not one of its own.
    pub fn has_our_certificate(&self) -> bool {
        self.takes("cert") || self.takes("certDir")
    }
}

/// A Secret whose keys become files.
#[derive(Clone, Debug)]
pub struct SecretCopy {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Where, relative to the scenario's folder.
    pub folder: String,
}

/// A change to the scratch copy. Paths are relative to the scenario's folder.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant is the action of the same name")]
pub enum FileChange {
    Write { file: String, text: String },
    Edit { file: String, replace: String, with: String },
    Move { from: String, to: String },
    Remove { file: String },
}
