//! Autogen: a rule for Pods is applied to the templates of their controllers too.

use fencecheck_api::Resource;
use fencecheck_kinds::{WORKLOADS, built_in_kinds};
use fencecheck_manifest::{Node, Position};
use fencecheck_policy::FieldOf;
use itertools::Itertools;

use crate::native::{free_name, named};
use crate::rules::Rules;

const TEMPLATE: &str = "spec.template";
const CRON_JOB_TEMPLATE: &str = "spec.jobTemplate.spec.template";

/// The controllers that a policy covers. With none, autogen is off.
#[derive(Clone, Default)]
pub(super) struct Controllers(pub Vec<Resource>);

impl Controllers {
    pub(super) fn chosen(is_chosen: impl Fn(&Resource) -> bool) -> Self {
        Self(WORKLOADS[1..].iter().flat_map(|(_, kind)| built_in_kinds(kind)).filter(is_chosen).collect())
    }

    pub(super) fn are_none(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn rules(&self, operations: &[&str]) -> Rules {
        self.0.iter().map(|kind| Rules::of(&kind.group, "v1", &kind.plural, operations)).collect()
    }

    /// An expression with a branch for a Pod, and one for each place that a controller has its template in.
    pub(super) fn by_kind(&self, of_a_pod: String, of_a_template: impl Fn(&str) -> String) -> String {
        let (cron_jobs, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|kind| kind.kind == "CronJob");
        let mut branches = vec![("Pod", of_a_pod)];
        branches.extend(cron_jobs.first().map(|_| ("CronJob", of_a_template(CRON_JOB_TEMPLATE))));
        branches.extend(others.first().map(|_| ("", of_a_template(TEMPLATE))));
        let (_, last) = branches.pop().unwrap_or_default();
        branches.iter().map(|(kind, then)| format!("request.kind.kind == '{kind}' ? {then} :\n")).join("") + &last
    }

    /// The Pod, or the Pod template, in `object` or in `oldObject`.
    pub(super) fn pod_in(&self, object: &str) -> String {
        self.by_kind(format!("dyn({object})"), |template| format!("dyn({object}).{template}"))
    }
}

/// The variables that hold the Pod or the template, under names that the author's do not have.
pub(super) struct PodVariables([(&'static str, String); 2]);

impl PodVariables {
    pub(super) fn beside(authors: &[Node]) -> Self {
        Self([("object", "pod"), ("oldObject", "oldPod")].map(|(object, name)| (object, free_name(name, authors))))
    }

    /// The one for `object` or `oldObject`.
    pub(super) fn of(&self, object: &str) -> String {
        format!("variables.{}", self.0[usize::from(object != self.0[0].0)].1)
    }

    /// Those that some items use.
    pub(super) fn used_by(&self, items: &[&Node], controllers: &Controllers, origin: &Position) -> Vec<Node> {
        let used = self
            .0
            .iter()
            .filter(|(object, _)| !controllers.are_none() && items.iter().any(|item| item.mentions(&self.of(object))));
        used.map(|(object, name)| named(name, controllers.pod_in(object), origin)).collect()
    }
}

/// Whether Kyverno moves a field into the template. It replaces text, so it misses any other spelling.
pub(super) fn is_moved(field: &FieldOf<'_>) -> bool {
    ["object.spec", "object.metadata", "oldObject.spec", "oldObject.metadata"].contains(&field.text)
}

/// Whether the next field of the path is this one.
pub(super) fn goes_on_to(field: &FieldOf<'_>, next: &str) -> bool {
    let rest = field.after.strip_prefix('.').and_then(|after| after.strip_prefix(next));
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
}
