//! The one place where the server's words are read.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fencecheck_api::{Method, Object, Request, Response};
use fencecheck_policy::Heard;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::answer::{Answer, Caveat, Failure, Layer, Outcome, Refusal, Warning};
use crate::enforcer::Enforcer;
use crate::installed::Installed;
use crate::mechanism::Mechanism;
pub use crate::mechanisms::validating_policy::{
    default_message, error_message, failed_variables, is_about_message_expressions,
};
use crate::mechanisms::{MECHANISMS, validating_policy};
use crate::translation::{Gap, Translation};

const VALIDATION_FAILURE: &str = "validation.policy.admission.k8s.io/validation_failure";
const FAILED_OPEN: &str = "failed-open.";
const MUTATION: &str = "mutation.webhook.admission.k8s.io/";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

/// What some opening words mean.
enum Meaning {
    Enforcer(&'static dyn Mechanism),
    Layer(Layer),
    Failure(Failure),
}

/// The leftmost match decides, because what follows a layer's opening words is text that a webhook, a policy or the
/// object itself chose, and may imitate another layer. Of two that start together, the earlier here wins.
static OPENINGS: LazyLock<Vec<(Regex, Meaning)>> = LazyLock::new(|| {
    let built_in = [
        (
            r#"User "(?:[^"\\]|\\.)*" cannot \w+ (?:resource|path) |is attempting to grant RBAC permissions"#,
            Meaning::Layer(Layer::Rbac),
        ),
        (r#"violates PodSecurity ""#, Meaning::Layer(Layer::PodSecurity)),
        (
            "is forbidden: (?:exceeded quota|failed quota|status unknown for quota|insufficient quota)",
            Meaning::Layer(Layer::Quota),
        ),
        (
            r"(?s)is forbidden: \[?(?:expression '.*' resulted in error|validation failed due to running out of cost|compilation error)",
            Meaning::Failure(Failure::CelError),
        ),
        (
            "(?:is invalid: )?the server rejected our request due to an error in our request|error decoding patch",
            Meaning::Failure(Failure::PatchNotApplied),
        ),
        (
            "is invalid:|strict decoding error|cannot be handled as a |error validating data|failed to create typed patch object",
            Meaning::Layer(Layer::Schema),
        ),
        (r"\(NotFound\)", Meaning::Layer(Layer::NotFound)),
        (r"\((?:AlreadyExists|Conflict)\)", Meaning::Layer(Layer::Conflict)),
    ];
    let enforcers = MECHANISMS.iter().map(|mechanism| (mechanism.opening(), Meaning::Enforcer(*mechanism)));
    enforcers.chain(built_in).map(|(opening, meaning)| (pattern(opening), meaning)).collect()
});

/// How a CRD's validation rule reports that it could not be evaluated.
static RULE_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        " evaluating rule: |call arguments did not match a supported|no further validation rules will be run|rule compile error|rule compiler initialization error|messageExpression evaluation failed",
    )
});

static REFUSED_READ: LazyLock<Regex> = LazyLock::new(|| pattern(r#"" cannot (get|list|watch) (?:resource|path) "#));

static WARNING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)^Validation failed for ValidatingAdmissionPolicy '([^']+)' with binding '([^']+)': (.*)")
});

/// What the server says to a CONNECT that admission let through, when there is no node or no stream.
static PAST_ADMISSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "does not have a host assigned|Upgrade request required|no endpoints available|address not allowed|error dialing backend|error trying to reach service|unable to upgrade connection",
    )
});

/// How a call fails before the webhook's process has seen it.
static NEVER_REACHED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "failed calling webhook .*(fencecheck's proxy|proxyconnect|x509: |tls: |TLS handshake|gave HTTP response|connection reset)",
    )
});

/// Whether a webhook was to be called, and the call did not get as far as its process.
pub fn never_reached(response: &Response) -> bool {
    NEVER_REACHED.is_match(response.message())
}

static BAD_PATCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "^Internal error occurred: (.* operation does not apply|error in .* for path|testing value .* failed|.*cannot unmarshal )",
    )
});

/// The webhook whose patch could not be applied. The error does not name it, but it is the last that the audit log has.
pub fn webhook_with_a_bad_patch(response: &Response, annotations: &BTreeMap<String, String>) -> Option<Enforcer> {
    let turn = |key: &str| -> Option<(u32, u32)> {
        let (round, index) = key.strip_prefix(MUTATION)?.strip_prefix("round_")?.split_once("_index_")?;
        round.parse().ok().zip(index.parse().ok())
    };
    let (_, last) = annotations.iter().filter_map(|(key, call)| Some((turn(key)?, call))).max()?;
    let call: Value = serde_json::from_str(last).ok()?;
    (response.code == 500 && BAD_PATCH.is_match(response.message()))
        .then(|| Enforcer::Webhook(call.text("/webhook").into()))
}

/// Whether a mutating policy has still to learn the schema of a new custom kind.
pub fn is_kind_unready(response: &Response) -> bool {
    response.code == 503 && response.message().contains("There can be a delay")
}

/// The policy, the binding and the message of a Warn binding's warning.
pub fn split_warning(text: &str) -> Option<[&str; 3]> {
    WARNING.captures(text).map(|found| found.extract().1)
}

/// Whether the server would drop a warning with this text.
pub fn is_droppable(text: &str) -> bool {
    text.contains(char::is_control)
}

/// Reads the server's words. It knows what the authors wrote, so that their words are never taken for the server's.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a Installed);

impl Reader<'_> {
    /// All that a response shows.
    pub fn answer(self, request: &Request, response: Response) -> Answer {
        let outcome = self.outcome(request, &response);
        let webhook =
            outcome.layer().and_then(Layer::denier).filter(|it| it.policy().is_none() && response.code >= 500);
        let mut answer = Answer {
            caveats: webhook.cloned().map(Caveat::MayHaveCrashed).into_iter().collect(),
            outcome,
            warnings: response.warnings.iter().map(|text| self.warning(text)).collect(),
            text: if response.is_success() { String::new() } else { response.message().into() },
            subresource: request.subresource.clone(),
            body: response.body,
            ..Answer::default()
        };
        self.set_stand_ins_aside(&mut answer);
        answer
    }

    /// A stand-in's warning is no verdict. It says that the request is one that an untranslated policy could match.
    pub fn set_stand_ins_aside(self, answer: &mut Answer) {
        for warning in std::mem::take(&mut answer.warnings) {
            match warning.policy.as_ref().and_then(|said| self.untranslated(said.layer.policy()?)) {
                Some(caveat) => answer.caveats.push(caveat),
                None => answer.warnings.push(warning),
            }
        }
    }

    fn untranslated(self, policy: &str) -> Option<Caveat> {
        Some(Caveat::Untranslated { stand_in: Enforcer::Policy(policy.into()), gap: Gap::of(self.0.policy(policy)?)? })
    }

    /// A violation of a constraint in Rego opens with its name in brackets.
    fn by_constraint(self, text: &str) -> Option<Refusal> {
        let enforcer = Enforcer::Webhook(text.strip_prefix('[')?.split_once("] ")?.0.into());
        self.0.rego_of(&enforcer).map(|_| Refusal::by(Layer::Denied(enforcer), text))
    }

    /// Which layer answered a request.
    pub fn outcome(self, request: &Request, response: &Response) -> Outcome {
        if response.is_success() {
            return Outcome::Allowed;
        }
        let message = response.message();
        if request.is_connect() && self.in_text(message).is_none() && PAST_ADMISSION.is_match(message) {
            return Outcome::Allowed;
        }
        match self.status(response.code, &response.body) {
            Outcome::Failed(Failure::Status(400 | 422)) if matches!(request.method, Method::Patch(_)) => {
                Outcome::Failed(Failure::PatchNotApplied)
            }
            outcome => outcome,
        }
    }

    /// Whether the server was overloaded or broken, and so gave no verdict. An eviction's 429 is its budget's answer,
    /// and a conversion webhook is the scenario's own.
    pub fn is_unwell(self, request: &Request, response: &Response) -> bool {
        (response.code >= 500 || response.code == 429 && request.subresource != "eviction")
            && matches!(self.outcome(request, response), Outcome::Failed(_))
            && !response.message().contains("webhook")
    }

    /// Which layer a failure's `Status` comes from.
    pub fn status(self, code: u16, status: &Value) -> Outcome {
        let message = status.as_str().unwrap_or_else(|| status.text("/message"));
        let causes = status.list("/details/causes");
        let by = |layer| Outcome::Refused(Refusal::by(layer, message));
        match (self.in_text(message), code) {
            // One rule's error does not undo another's refusal.
            (Some(Outcome::Failed(Failure::CelError)), 422)
                if causes.iter().any(|cause| !self.is_rule_error(cause.text("/message"))) =>
            {
                by(Layer::Schema)
            }
            // What a mutation has left cannot be decoded. The request's own faults are 400.
            (Some(outcome), 500)
                if outcome.layer() == Some(&Layer::Schema) && message.contains("strict decoding error") =>
            {
                Outcome::Failed(Failure::Status(code))
            }
            (Some(outcome), _) => outcome,
            (None, 404) => by(Layer::NotFound),
            (None, 409) => by(Layer::Conflict),
            (None, 403) => by(Layer::Admission),
            (None, _) => Outcome::Failed(Failure::Status(code)),
        }
    }

    /// What a server's message says, or a line that a program made of one.
    pub fn in_text(self, text: &str) -> Option<Outcome> {
        let found =
            OPENINGS.iter().filter_map(|(opening, meaning)| Some((opening.find(text)?.start(), opening, meaning)));
        let (_, opening, meaning) = found.min_by_key(|(start, ..)| *start)?;
        Some(match meaning {
            Meaning::Enforcer(mechanism) => {
                Outcome::Refused(self.by_enforcer(*mechanism, &opening.captures(text)?, text))
            }
            Meaning::Layer(Layer::Schema) if self.is_rule_error(text) => Outcome::Failed(Failure::CelError),
            Meaning::Layer(layer) => Outcome::Refused(Refusal::by(layer.clone(), text)),
            Meaning::Failure(failure) => Outcome::Failed(failure.clone()),
        })
    }

    fn by_enforcer(self, mechanism: &dyn Mechanism, opening: &Captures, text: &str) -> Refusal {
        let rest = &text[opening.get_match().end()..];
        let layer = mechanism.recognise(opening, rest, &|enforcer: &Enforcer| self.0.policy(enforcer.policy()?));
        let message = if layer.policy().is_some() { rest } else { text };
        Refusal {
            binding: opening.name("binding").map_or("", |name| name.as_str()).into(),
            ..Refusal::by(layer, message)
        }
    }

    /// An author's own message counts only where the server has put no error before it.
    fn is_rule_error(self, message: &str) -> bool {
        let authored = self.0.rule_messages.iter().filter(|own| RULE_ERROR.is_match(own));
        RULE_ERROR.is_match(&authored.fold(message.to_owned(), |text, own| text.replace(own, "")))
    }

    /// A `Warning` header.
    pub fn warning(self, text: &str) -> Warning {
        let policy = split_warning(text).map(|[policy, binding, message]| self.by_policy(policy, binding, message));
        Warning { text: text.into(), policy: policy.or_else(|| self.by_constraint(text)) }
    }

    /// What a validating policy's message amounts to.
    pub fn by_policy(self, policy: &str, binding: &str, message: &str) -> Refusal {
        let layer = validating_policy::layer(policy, self.0.policy(policy), message);
        Refusal { layer, binding: binding.into(), message: message.into() }
    }

    /// Adds what the annotations of an audit entry say.
    pub fn add_annotations<'e>(
        self,
        answer: &mut Answer,
        annotations: impl IntoIterator<Item = (&'e String, &'e String)>,
    ) {
        for (key, value) in annotations {
            if key == VALIDATION_FAILURE {
                let failures: Value = serde_json::from_str(value).unwrap_or_default();
                let read = |it: &Value| self.by_policy(it.text("/policy"), it.text("/binding"), it.text("/message"));
                answer.audits.extend(failures.list("").iter().map(read));
            }
            if let Some((enforcer, Translation::AUDIT_KEY)) = key.split_once('/') {
                // The server leaves out warnings when there are many.
                answer.caveats.extend(self.untranslated(enforcer).filter(|caveat| !answer.caveats.contains(caveat)));
                answer.audits.extend(self.by_constraint(value));
            }
            let failed_open = Caveat::FailedOpen { enforcer: Enforcer::webhook(value), cause: String::new() };
            if key.starts_with(FAILED_OPEN) && !answer.caveats.contains(&failed_open) {
                answer.caveats.push(failed_open);
            }
            if key.starts_with(MUTATION) {
                let call: Value = serde_json::from_str(value).unwrap_or_default();
                let webhook = Enforcer::Webhook(call.text("/webhook").into());
                answer
                    .mutators
                    .extend((call["mutated"] == true && !answer.mutators.contains(&webhook)).then_some(webhook));
            }
            answer.annotations.push((key.clone(), value.clone()));
        }
        answer.heard.extend(Heard::take_from(&mut answer.annotations));
    }

    /// Whether a statement reads like an error, and could also be the result of a `messageExpression`.
    pub fn is_ambiguous(self, statement: &Refusal) -> bool {
        let policy = statement.layer.policy().and_then(|name| self.0.policy(name));
        statement.layer.is_fault()
            && policy.is_some_and(|policy| validating_policy::could_be_computed(policy, &statement.message))
    }

    /// The verb, when RBAC refused a read.
    pub fn refused_read(refusal: &Refusal) -> Option<&str> {
        let found = REFUSED_READ.captures(&refusal.message).filter(|_| refusal.layer == Layer::Rbac)?;
        Some(found.get(1)?.as_str())
    }
}
