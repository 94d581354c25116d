//! The file that accepts missed mutants, each with a reason.

use std::path::Path;

use fencecheck_manifest::{Node, Position, Problems, Source, decode, documents};
use serde::Deserialize;

use crate::mutant::Mutant;

#[derive(Deserialize)]
struct Written {
    policy: String,
    mutant: String,
    reason: String,
}

pub(crate) struct Accepted {
    pub policy: String,
    pub mutant: String,
    pub reason: String,
    pub at: Position,
}

impl Accepted {
    pub(crate) fn names(&self, mutant: &Mutant) -> bool {
        self.policy == mutant.policy && self.mutant == mutant.description
    }

    pub(crate) fn read(path: &Path) -> Result<Vec<Self>, Problems> {
        let mut problems: Problems = Problems::default();
        let mut entries: Vec<Self> = Vec::new();
        for document in documents(&Source::read(path, &path.display().to_string())?)? {
            for node in decode::<Vec<Node>>(&document, &mut problems).unwrap_or_default() {
                let Some(Written { policy, mutant, reason }) = decode(&node, &mut problems) else { continue };
                if reason.trim().is_empty() {
                    problems.add(node.at_key("reason").problem("an accepted mutant needs a reason"));
                }
                entries.push(Self {
                    policy,
                    mutant: mutant.trim().into(),
                    reason: reason.trim().into(),
                    at: node.at_key("mutant").clone(),
                });
            }
        }
        problems.or(Some(entries))
    }
}
