//! `warned` and `noWarnings`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::statement::Statement;
use crate::answer::Answer;
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_admission, needs_one_write, qualified, says};
use crate::enforcer::Enforcer;

/// The answer carries this warning.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Warned {
    /// The policy's name. Leave it out for a warning from elsewhere.
    policy: Option<String>,
    /// The webhook's name.
    webhook: Option<String>,
    /// The binding's name.
    binding: Option<String>,
    /// Text that the warning must hold.
    message: String,
}

fn needs_warnings(kind: ActionKind) -> Option<String> {
    (kind == ActionKind::Review).then(|| "an access review has no warnings".into())
}

impl Claim for Warned {
    fn topic(&self) -> Topic {
        Topic::Warnings
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        match (&self.policy, &self.binding) {
            (Some(_), _) if self.webhook.is_some() => Some("name one `policy` or one `webhook`".into()),
            (None, None) if self.webhook.is_some() => needs_one_write(kind),
            (None, _) if self.message.is_empty() => Some("`warned` needs `policy`, `webhook` or `message`".into()),
            (None, Some(_)) => Some("`binding` goes with `policy`".into()),
            (None, None) => needs_warnings(kind),
            (Some(_), None) if kind == ActionKind::TypeCheck => None,
            (Some(_), _) => needs_admission(kind),
        }
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let Some(by) = self.enforcer() else {
            let held = answer.warnings.iter().any(|warning| says(&warning.text, &self.message));
            let actual = if held { "warned" } else { "no such warning" };
            return vec![Finding::new(held, qualified(&"warned", None, &self.message), actual)];
        };
        let statement = Statement { by, binding: self.binding.clone(), message: self.message.clone() };
        let mut finding = statement.among("warned", &answer.policy_warnings().collect::<Vec<_>>());
        if !finding.held && statement.among("warned", &answer.dropped_warnings().collect::<Vec<_>>()).held {
            finding.actual =
                "a warning that the server dropped, so nobody sees it; give the validation a `message`".into();
        }
        vec![finding]
    }

    fn enforcer(&self) -> Option<Enforcer> {
        self.policy.clone().map(Enforcer::Policy).or(self.webhook.clone().map(Enforcer::Webhook))
    }
}

/// The answer carries no warning, and the server dropped none.
#[derive(Debug, Default, JsonSchema)]
pub(crate) struct NoWarnings;

impl Claim for NoWarnings {
    fn topic(&self) -> Topic {
        Topic::Warnings
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_warnings(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let arrived = answer.warnings.first().map(|warning| format!("warned: {}", warning.text));
        let dropped = answer.dropped_warnings().next().map(|_| "a warning that the server dropped".into());
        vec![Finding::unless("no warning", arrived.or(dropped))]
    }
}
