//! Tells from the server's words which layer answered.

use std::fmt;
use std::sync::LazyLock;

use fencecheck_api::{Request, Response};
use fencecheck_scenario::Layer;
use regex::{Captures, Regex};

/// A layer's "no".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Which layer.
    pub layer: Layer,
    /// The binding, for a policy.
    pub binding: String,
    /// The layer's own words.
    pub message: String,
}

/// What became of a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// It succeeded.
    #[default]
    Allowed,
    /// A layer that we know turned it away.
    Refused(Refusal),
    /// It failed some other way, described here.
    Failed(String),
}

impl Outcome {
    /// Reads an answer.
    pub fn of(request: &Request, response: &Response) -> Self {
        if response.is_success() {
            return Self::Allowed;
        }
        let message: &str = response.message();
        let by = |layer: Layer| Self::Refused(Refusal { layer, binding: String::new(), message: message.into() });
        match (Refusal::in_text(message), response.code) {
            (Some(refusal), _) => Self::Refused(refusal),
            _ if request.is_connect() && PAST_ADMISSION.is_match(message) => Self::Allowed,
            (_, 422) => by(Layer::Schema),
            (_, 404) => by(Layer::NotFound),
            (_, 409) => by(Layer::Conflict),
            (_, 403) => by(Layer::Admission),
            (_, code) => Self::Failed(format!("failed with HTTP {code}")),
        }
    }

    /// The layer that turned it away.
    pub fn layer(&self) -> Option<&Layer> {
        match self {
            Self::Refused(refusal) => Some(&refusal.layer),
            _ => None,
        }
    }

    /// The policy that turned it away, whatever it said.
    pub fn policy(&self) -> Option<&str> {
        self.layer()?.policy()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allowed => f.write_str("allowed"),
            Self::Refused(refusal) => refusal.layer.fmt(f),
            Self::Failed(how) => f.write_str(how),
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

/// One alternative for each layer. The leftmost match decides, because what follows a layer's opening words is text
/// that a webhook, a policy or the object itself chose, and may imitate another layer.
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?:is forbidden: |is invalid: (?:\* )?: )?ValidatingAdmissionPolicy '(?<policy>[^']+)' (?:with binding '(?<binding>[^']+)' )?denied request: "#,
        r#"|admission webhook "(?<webhook>[^"]+)" denied the request"#,
        r#"|(?<rbac>User "[^"]*" cannot \w+ (?:resource|path) |is attempting to grant RBAC permissions)"#,
        r#"|(?<security>violates PodSecurity ")"#,
        r#"|(?<quota>is forbidden: (?:exceeded quota|failed quota|status unknown for quota|insufficient quota))"#,
        r#"|(?<schema>is invalid:|strict decoding error|cannot be handled as a |error validating data|failed to create typed patch object|error decoding patch)"#,
        r#"|(?<unreached>failed calling webhook ")"#,
        r#"|(?<missing>\(NotFound\))|(?<conflict>\((?:AlreadyExists|Conflict)\))"#,
    ))
});

static CEL_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?s)^\[?(?:expression '.*' resulted in error: |compilation (?:error|failed)|composited variable |validation failed due to running out of cost budget|unexpected internal error|runtime cost could not be calculated|failed to evaluate |failed to prepare)",
    )
});

static WARNING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)^Validation failed for ValidatingAdmissionPolicy '([^']+)' with binding '([^']+)': (.*)")
});

/// What the server says to a CONNECT that admission let through, when there is no node or no stream.
static PAST_ADMISSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "does not have a host assigned|Upgrade request required|no endpoints available|address not allowed|error dialing backend|error trying to reach service|unable to upgrade connection",
    )
});

impl Refusal {
    /// The refusal in a server's message, or in a line that a program made of one.
    pub(crate) fn in_text(text: &str) -> Option<Self> {
        let found: Captures = DENIAL.captures(text)?;
        let group = |name: &str| found.name(name).map(|it| it.as_str());
        if let Some(policy) = group("policy") {
            return Some(Self::by_policy(
                policy,
                group("binding").unwrap_or_default(),
                &text[found.get_match().end()..],
            ));
        }
        let simple = [
            ("rbac", Layer::Rbac),
            ("security", Layer::PodSecurity),
            ("quota", Layer::Quota),
            ("schema", Layer::Schema),
            ("missing", Layer::NotFound),
            ("conflict", Layer::Conflict),
        ];
        let simple: Option<Layer> = simple.into_iter().find(|(name, _)| group(name).is_some()).map(|(_, layer)| layer);
        let layer: Layer = group("webhook").map(|name| Layer::Webhook(name.into())).or(simple)?;
        Some(Self { layer, binding: String::new(), message: text.into() })
    }

    /// What a Warn binding's warning would have been as a refusal.
    pub(crate) fn in_warning(text: &str) -> Option<Self> {
        WARNING.captures(text).map(|found| Self::by_policy(&found[1], &found[2], &found[3]))
    }

    /// The server opens a CEL error and a broken configuration with the same words as a real "no".
    pub(crate) fn by_policy(policy: &str, binding: &str, message: &str) -> Self {
        let layer: Layer = if message.starts_with("failed to configure ") {
            Layer::Misconfigured(policy.into())
        } else if CEL_ERROR.is_match(message) {
            Layer::Errored(policy.into())
        } else {
            Layer::Policy(policy.into())
        };
        Self { layer, binding: binding.into(), message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DENIED: &str = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no";

    #[test]
    fn another_layer_cannot_pass_for_a_policy_by_quoting_one() {
        let layer = |text: String| Refusal::in_text(&text).map(|refusal| refusal.layer);
        assert_eq!(layer(format!("pods \"x\" is forbidden: {DENIED}")), Some(Layer::Policy("p".into())));
        assert_eq!(layer(format!("The pods \"x\" is invalid: : {DENIED}")), Some(Layer::Policy("p".into())));
        assert_eq!(
            layer(format!("admission webhook \"w\" denied the request: {DENIED}")),
            Some(Layer::Webhook("w".into()))
        );
        assert_eq!(
            layer(format!("Pod \"x\" is invalid: metadata.labels: Invalid value: \"{DENIED}\"")),
            Some(Layer::Schema)
        );
        assert_eq!(layer(format!("Internal error occurred: failed calling webhook \"w\": {DENIED}")), None);
    }
}
