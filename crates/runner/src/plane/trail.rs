//! Follows the audit log of a cluster of ours, and keeps what later questions need.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use fencecheck_api::{Object, Poll};
use fencecheck_case::{Answer, Enforcer, Outcome, Reader, Refusal};
use fencecheck_cluster::{AuditEntry, AuditLog, Authorship};

use crate::helper::DEADLINE;

/// A write that may have been stored.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Trace {
    /// The kind's full name.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub is_by_control_plane: bool,
}

pub(crate) struct Trail {
    log: AuditLog,
    pub authorship: Authorship,
    /// The writes that no reset has looked at yet.
    pub writes: BTreeSet<Trace>,
    /// The enforcers that an Audit binding has recorded as saying no.
    pub auditors: BTreeSet<Enforcer>,
    /// The control plane's own writes that an enforcer has stopped, without their retries.
    pub stopped: Vec<StoppedWrite>,
}

/// A write of a controller's that an enforcer refused, or failed on.
#[derive(Clone)]
pub struct StoppedWrite {
    /// The write.
    pub entry: AuditEntry,
    /// What stopped it.
    pub refusal: Refusal,
}

impl StoppedWrite {
    /// The name of its object, or the start of a name that the server was to choose.
    pub fn name(&self) -> &str {
        let AuditEntry { request_object, object_ref, .. } = &self.entry;
        request_object["metadata"]["generateName"].as_str().unwrap_or(&object_ref.name)
    }

    fn is_a_retry_of(&self, earlier: &Self) -> bool {
        let what = |write: &Self| (write.entry.uri.split('?').next().map(String::from), write.name().to_owned());
        (&self.entry.verb, &self.entry.user, &self.refusal, what(self))
            == (&earlier.entry.verb, &earlier.entry.user, &earlier.refusal, what(earlier))
    }
}

impl Trail {
    pub(super) fn new(log: AuditLog) -> Self {
        let (writes, auditors, stopped) = Default::default();
        Self { log, authorship: Authorship::default(), writes, auditors, stopped }
    }

    /// Hands over the scenario's requests that the log has gained.
    pub(crate) async fn read(&mut self, reader: Reader<'_>, mut visit: impl FnMut(AuditEntry)) -> Result<()> {
        let learn = |entry: AuditEntry| {
            let is_by_control_plane = self.authorship.is_control_plane(&entry);
            let mut answer = Answer::default();
            reader.add_annotations(&mut answer, &entry.annotations);
            self.auditors.extend(answer.at_work().cloned());
            if entry.may_have_stored() {
                let (kind, target) = (entry.kind(), &entry.object_ref);
                let namespace = if kind == "namespaces" { String::new() } else { target.namespace.clone() };
                self.writes.insert(Trace { kind, namespace, name: target.name.clone(), is_by_control_plane });
            }
            if !is_by_control_plane {
                visit(entry);
            } else if entry.code() >= 400
                && let Some(Outcome::Refused(refusal)) = reader.in_text(entry.response_status.text("/message"))
                && refusal.layer.enforcer().is_some()
            {
                let write = StoppedWrite { entry, refusal };
                self.stopped
                    .extend((!self.stopped.iter().any(|earlier| write.is_a_retry_of(earlier))).then_some(write));
            }
        };
        self.log.read(learn).await
    }

    /// The entries with these ids. One can be written a moment after its response is sent.
    pub(crate) async fn entries(&mut self, reader: Reader<'_>, mut ids: HashSet<&str>) -> Result<Vec<AuditEntry>> {
        let poll = Poll::new("the audit log to show each request", DEADLINE);
        let mut entries = Vec::new();
        loop {
            self.read(reader, |entry| entries.extend(ids.remove(entry.id.as_str()).then_some(entry))).await?;
            if ids.is_empty() {
                return Ok(entries);
            }
            poll.again().await?;
        }
    }
}
