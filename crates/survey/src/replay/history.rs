//! How sure a replay can be of the objects that it has stored.

use std::collections::{HashMap, HashSet};

use fencecheck_api::{Method, Request};
use fencecheck_policy::{Input, Reads};
use itertools::Itertools;

use crate::doubt::Unknowns;
use crate::ruled::Enforcers;
use crate::timeline::{Access, Old, Write};

/// Why what is stored may not be what the next write met.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unsure {
    /// The next write's own result stands in.
    Guessed,
    /// An earlier write could not be replayed.
    Stale,
    /// A patch has several results, of which one is stored.
    Forked,
}

/// What is known of the stored objects, by their keys.
#[derive(Default)]
pub(super) struct History {
    pub(super) unsure: HashMap<String, Unsure>,
    /// Those whose every write has been replayed, so that each field has its real manager.
    pub(super) with_managers: HashSet<String>,
    /// Those whose status someone supplied, or whose writes to it are in the log.
    pub(super) with_status: HashSet<String>,
}

/// Whether a request leaves nothing of the old object.
pub(super) fn is_whole(request: &Request) -> bool {
    let replaces_all = request.body.as_ref().is_some_and(|patch| patch[0]["path"] == "");
    request.subresource.is_empty() && (matches!(request.method, Method::Create | Method::Replace) || replaces_all)
}

impl History {
    pub(super) fn is_unsure_of_namespace(&self, name: &str) -> bool {
        !self.unsure.is_empty() && self.unsure.contains_key(&format!("namespaces  {name}"))
    }

    /// Controllers change a status by writes that a log often leaves out.
    fn lacks_status(&self, write: &Write, request: &Request) -> bool {
        write.access == Access::Logged
            && request.method != Method::Create
            && request.resource.subresources.iter().any(|it| it.name == "status")
            && request.subresource != "status"
            && write.old_status.is_none()
            && !matches!(write.old, Old::Known(_))
            && !self.with_status.contains(&write.key())
    }

    /// `others`, with what is not known about the object of a write.
    pub(super) fn unknowns(
        &self,
        write: &Write,
        request: &Request,
        enforcers: &Enforcers,
        others: Unknowns,
    ) -> Unknowns {
        let others = Unknowns { status: self.lacks_status(write, request), ..others };
        let Some(unsure) = self.unsure.get(&write.key()).filter(|_| request.method != Method::Create) else {
            return others;
        };
        Unknowns {
            old_object: *unsure != Unsure::Guessed || may_read_what_changes(write, enforcers),
            new_object: matches!(request.method, Method::Patch(_))
                && !is_whole(request)
                && request.subresource != "scale",
            reading: *unsure == Unsure::Forked,
            ..others
        }
    }
}

/// A patch leaves the fields that it does not name as they were, so for those any state of the object will do.
fn may_read_what_changes(write: &Write, enforcers: &Enforcers) -> bool {
    let is_read = |path: &Vec<String>| {
        let path = path.iter().map(String::as_str).collect_vec();
        // An object selector reads the labels.
        path.iter().zip(["metadata", "labels"]).all(|(one, other)| *one == other)
            || enforcers.all.iter().any(|bound| Reads::of(&bound.policy).may_read(Input::OldObject, &path))
    };
    enforcers.all.iter().any(|bound| bound.is_webhook())
        || write.touched.as_ref().is_none_or(|all| all.iter().any(is_read))
}
