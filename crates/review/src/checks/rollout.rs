use anyhow::Result;
use fencecheck_api::{Api, Object, Resource};
use fencecheck_events::FindingKind;
use fencecheck_explore::Found;
use fencecheck_kinds::{Operation, child, pod_spec_pointer, sample, transplant};
use fencecheck_probe::with;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::check::{Check, Example, Looks};
use crate::controllers::{Work, exists};
use crate::finding::Finding;
use crate::review::{Review, is_a, is_allowed};
use crate::trial::Trial;

pub(super) const CHECK: Check = Check {
    name: "rollout",
    kind: FindingKind::Lockout,
    reason: "Controllers write a workload's ReplicaSets, Pods and endpoints under their own names. A policy that refuses them accepts the Deployment, and nothing runs.",
    fix: "Exempt that controller by name, and judge the workload that it acts for.",
    example: Example {
        spec: "
  validations:
  - expression: request.userInfo.username == 'ci'",
        mend: ["== 'ci'", "in ['ci', 'system:serviceaccount:kube-system:replicaset-controller']"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const WRITTEN: [&str; 9] = [
    "pods",
    "pods/status",
    "replicasets.apps",
    "replicasets.apps/status",
    "deployments.apps/status",
    "deployments.apps/scale",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "services/status",
];
const REVISION: &str = "example.com/revision";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let operations = [Operation::Create, Operation::Update, Operation::Delete];
    let is_concerned = WRITTEN.iter().any(|resource| review.takes(resource, &operations));
    let (Some(case), Some(kind)) = (model(review).filter(|_| is_concerned), review.kind("deployments.apps")) else {
        return Ok(Vec::new());
    };
    let (deployment, mut around) = (deployment(review, &case, &kind), Trial::from(&case));
    around.given.clone_from(&case.params);
    if !is_compliant(review, &around, &kind, &deployment).await? {
        review.leave_unjudged("no Deployment was found that it allows together with its Pods, so none was rolled out");
        return Ok(Vec::new());
    }
    let work =
        Work { words: "a rollout", namespace: deployment.namespace(), names: &[deployment.name()], controller: None };
    for revision in ["1", "2"] {
        let revised = with(&deployment, &child("/spec/template/metadata/annotations", REVISION), Some(revision.into()));
        review.surveyor.store(&kind.apply(revised, "fencecheck")).await?.into_body()?;
        if let Some(write) =
            review.watch(&work, async |admin| has_rolled_out(admin, &deployment, revision).await).await?
        {
            return Ok(vec![
                review.lockout(&write, &around, "a Deployment that the policy allows never rolls out").await?,
            ]);
        }
    }
    endpoints(review, &work, &around, &deployment).await
}

fn allowed_creates<'r>(review: &'r Review<'_, '_>) -> impl Iterator<Item = &'r Found> + Clone {
    review
        .judged
        .iter()
        .filter(|it| is_a(Operation::Create, it) && is_allowed(it) && it.case.target.kind.namespaced)
        .map(|it| &it.case)
}

/// An allowed Pod, or else an allowed workload, or else any request in the policy's sight.
fn model(review: &Review<'_, '_>) -> Option<Found> {
    let workloads =
        allowed_creates(review).filter(|case| case.request.body.as_ref().and_then(pod_spec_pointer).is_some());
    let best = workloads.min_by_key(|case| !case.target.kind.is(&Resource::pods()));
    best.cloned().or_else(|| review.case_in_a_namespace()).filter(|case| case.target.kind.namespaced)
}

/// It has what the policy wants of each kind, since its labels and annotations are handed down.
fn deployment(review: &Review<'_, '_>, model: &Found, kind: &Resource) -> Value {
    let allowed = allowed_creates(review)
        .unique_by(|case| case.target.kind.full_name())
        .filter_map(|case| case.request.body.as_ref());
    let shell = allowed.clone().find(|object| kind.is_kind_of(object)).cloned().unwrap_or_else(|| sample(kind));
    let pod = model.request.body.as_ref().filter(|body| pod_spec_pointer(body).is_some());
    let mut deployment = pod.and_then(|pod| transplant(pod, &shell)).unwrap_or(shell);
    for (object, map) in allowed.cartesian_product(["labels", "annotations"]) {
        for (key, value) in object["metadata"][map].as_object().into_iter().flatten() {
            deployment["metadata"][map][key] = value.clone();
            deployment["spec"]["template"]["metadata"][map][key] = value.clone();
        }
    }
    let name = format!("{}-web", pod.map_or("sample", Object::name).trim_end_matches('-'));
    (deployment["metadata"]["name"], deployment["metadata"]["namespace"]) =
        (name.as_str().into(), model.request.namespace.as_str().into());
    deployment["spec"]["template"]["metadata"]["labels"]["rollout"] = "web".into();
    deployment["spec"]["selector"] = json!({"matchLabels": {"rollout": "web"}});
    // No Pod becomes ready without a node, and a rolling update would wait for one.
    deployment["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
    deployment
}

/// Whether the caller may create it, and would be allowed its Pod too. Otherwise a refusal is the policy at work.
async fn is_compliant(
    review: &mut Review<'_, '_>,
    around: &Trial,
    kind: &Resource,
    deployment: &Value,
) -> Result<bool> {
    let pods = review.kind("pods").unwrap_or_else(Resource::pods);
    let mut pod = transplant(deployment, &sample(&pods)).unwrap_or_default();
    (pod["metadata"]["name"], pod["metadata"]["namespace"]) =
        (format!("{}-pod", deployment.name()).into(), deployment.namespace().into());
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": deployment.name(), "uid": "0", "controller": true}]);
    for create in [kind.create(deployment.clone()), pods.create(pod)] {
        let trial = review.as_a_writer(around.sending(create)).await?;
        if !review.ask(&trial).await?.judgement.goes_through() {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn has_rolled_out(admin: &Api, deployment: &Value, revision: &str) -> Result<bool> {
    let pods =
        admin.list(&Resource::pods().list(deployment.namespace()).with_query("labelSelector", "rollout=web")).await?;
    let mut living = pods.iter().filter(|pod| !pod.is_terminating()).peekable();
    Ok(deployment["spec"]["replicas"] == 0
        || living.peek().is_some() && living.all(|pod| pod["metadata"]["annotations"][REVISION] == revision))
}

async fn endpoints(
    review: &mut Review<'_, '_>,
    work: &Work<'_>,
    around: &Trial,
    deployment: &Value,
) -> Result<Vec<Finding>> {
    let kinds = ["services", "endpoints", "endpointslices.discovery.k8s.io"].map(|name| review.kind(name));
    let [Some(services), Some(endpoints), Some(slices)] = kinds else { return Ok(Vec::new()) };
    let (mut service, name) = (sample(&services), deployment.name());
    (service["metadata"], service["spec"]["selector"]) = (deployment["metadata"].clone(), json!({"rollout": "web"}));
    let is_concerned = [&endpoints, &slices].iter().any(|kind| review.takes(&kind.full_name(), &[Operation::Create]));
    if !is_concerned {
        return Ok(Vec::new());
    }
    review.surveyor.give(&service).await?;
    let its_slices =
        slices.list(work.namespace).with_query("labelSelector", &format!("kubernetes.io/service-name={name}"));
    let is_served = async |admin: &Api| {
        Ok(exists(admin, &endpoints, work.namespace, name).await? && !admin.list(&its_slices).await?.is_empty())
    };
    let Some(write) = review.watch(work, is_served).await? else { return Ok(Vec::new()) };
    Ok(vec![review.lockout(&write, around, "a Service gets no endpoints").await?])
}
