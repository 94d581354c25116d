//! `landed`.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::{Answer, Caveat};
use crate::claim::{ActionKind, Claim, Finding, Topic};

/// Exactly these objects, each as `KIND/NAME`, were written although the action was refused.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(extend("type" = ["string", "array"]))]
pub(crate) struct Landed(Vec<String>);

impl Claim for Landed {
    fn topic(&self) -> Topic {
        Topic::AuditLog
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        (!matches!(kind, ActionKind::Program | ActionKind::Write))
            .then(|| "`landed` goes with a refused `run` or `deleteCollection`".into())
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let writes = answer.caveats.iter().flat_map(|caveat| match caveat {
            Caveat::Landed(writes) => writes.as_slice(),
            _ => &[],
        });
        let listed = |names: Vec<String>| match names.into_iter().sorted().dedup().join(", ").as_str() {
            "" => "nothing landed".to_owned(),
            names => format!("{names} landed"),
        };
        let expected = listed(self.0.iter().map(|name| name.to_lowercase()).collect());
        let actual = listed(writes.map(|write| format!("{}/{}", write.kind, write.name).to_lowercase()).collect());
        match answer.outcome.refusal() {
            Some(_) => vec![Finding::new(expected == actual, expected, actual)],
            None => vec![Finding::new(false, expected + " before a refusal", answer.outcome.to_string())],
        }
    }

    fn accounts_for(&self, caveat: &Caveat) -> bool {
        matches!(caveat, Caveat::Landed(_))
    }
}
