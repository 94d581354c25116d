//! `diff pod-security:LEVEL POLICY`: where a copy of the Pod Security Standards differs from the server's own.

mod controls;

use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_api::{Object, PatchType, Request, Resource};
use fencecheck_case::{Gap, Judgement, Layer, Objection, Outranked, Ruling};
use fencecheck_events::{ChangeReport, ClusterInfo, Fault, Remarks, Sink, Survey, Surveyed};
use fencecheck_explore::{Guess, Needs};
use fencecheck_identity::User;
use fencecheck_kinds::{namespace, wanted_labels};
use fencecheck_manifest::Problem;
use fencecheck_runner::{Pool, Question, Session, Worker, kubectl_command};
use fencecheck_scenario::ADMIN;
use itertools::{Itertools, izip};
use serde_json::{Value, json};

use crate::policies::{Policies, Staging};
use crate::stage::Stage;
use controls::{Example, container, examples, restricted_pod};

const PREFIX: &str = "pod-security:";
const NAMESPACE: &str = "sample";
const USER: &str = "someone";
/// The stored Pod that gets the ephemeral containers.
const RUNNING: &str = "running";

/// A level of the Pod Security Standards.
#[derive(Clone, Copy)]
pub struct Level(&'static str);

impl Level {
    /// `None` for an ordinary path.
    pub fn named_by(argument: &Path) -> Result<Option<Self>, Problem> {
        let Some(name) = argument.to_str().and_then(|text| text.strip_prefix(PREFIX)) else { return Ok(None) };
        let level = ["baseline", "restricted"].into_iter().find(|level| *level == name).map(Self);
        level
            .map(Some)
            .ok_or_else(|| Problem::new(format!("`{name}` is no level; write {PREFIX}baseline or {PREFIX}restricted")))
    }
}

/// One side of such a diff.
pub struct PodSecuritySide {
    level: Option<Level>,
    policies: Policies,
}

impl PodSecuritySide {
    /// A level.
    pub fn at(level: Level) -> Self {
        Self { level: Some(level), policies: Policies::default() }
    }

    /// Policies that are meant to copy one.
    pub fn of(policies: Policies) -> Result<Self, Problem> {
        policies.require_an_enforcer(&Policies::default())?;
        Ok(Self { level: None, policies })
    }

    /// An untranslated rule cannot take back what another policy has against a Pod, unless it could change the Pod.
    fn with_its_objection(&self, mut judgement: Judgement) -> Judgement {
        let could_change_it = || self.policies.objects.iter().filter_map(Gap::of).any(|gap| gap.mutates);
        if judgement.verdict == Ruling::Untested && !judgement.outranked.is_empty() && !could_change_it() {
            let Outranked { verdict, objection } = judgement.outranked.remove(0);
            return Judgement { verdict, first: objection, ..Judgement::default() };
        }
        judgement
    }

    /// A namespace that each binding selects, or that has the level.
    fn namespace(&self) -> Value {
        let (mut home, places) = (namespace(NAMESPACE), ["/spec/matchConstraints", "/spec/matchResources"]);
        let matchings =
            self.policies.objects.iter().cartesian_product(places).filter_map(|(object, at)| object.pointer(at));
        for (key, value) in matchings.flat_map(|matching| wanted_labels(&matching["namespaceSelector"])) {
            if key == "kubernetes.io/metadata.name" {
                home["metadata"]["name"] = value.into();
            } else if home.label(&key).is_none() && !key.starts_with("pod-security.kubernetes.io/") {
                home["metadata"]["labels"][key] = value.into();
            }
        }
        if let Some(Level(level)) = self.level {
            home["metadata"]["name"] = level.into();
            home["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = level.into();
        }
        home
    }
}

/// One request for one example.
struct Trial {
    control: &'static str,
    words: String,
    request: Request,
}

fn merged(mut base: Value, patch: &Value) -> Value {
    if !patch.is_null() {
        json_patch::merge(&mut base, patch);
    }
    base
}

/// A container's setting is tried in each place that a container can be in. The server rejects those that it cannot be.
fn trials_of(Example { control, pod, container: own, words }: Example) -> Vec<Trial> {
    let (pods, pod) = (Resource::pods(), merged(restricted_pod(), &pod));
    let [first, other] = ["main", "other"].map(|name| merged(container(name), &own));
    let with = |list: &str, items: Value| pods.create(merged(pod.clone(), &json!({"spec": {list: items}})));
    let debug = pods.patch("", RUNNING, PatchType::Strategic, json!({"spec": {"ephemeralContainers": [other]}}));
    let all = match own {
        Value::Null => vec![("a Pod", pods.create(pod.clone()))],
        _ => vec![
            ("a container", with("containers", json!([first]))),
            ("a second container", with("containers", json!([container("main"), other]))),
            ("an init container", with("initContainers", json!([other]))),
            ("an ephemeral container", debug.with_subresource("ephemeralcontainers")),
        ],
    };
    all.into_iter().map(|(place, request)| Trial { control, words: format!("{place} {words}"), request }).collect()
}

fn in_namespace(request: &Request, namespace: &str) -> Request {
    Request { namespace: namespace.into(), ..request.clone() }.with_query("fieldValidation", "Strict")
}

async fn move_in(stage: &mut Stage<'_, '_>, home: &Value) -> Result<()> {
    let (metadata, roles) = (|name: &str| json!({"name": name, "namespace": home.name()}), Resource::roles());
    let rule =
        json!({"apiGroups": [""], "resources": ["pods", "pods/ephemeralcontainers"], "verbs": ["create", "patch"]});
    let objects = [
        home.clone(),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata("default")}),
        json!({"apiVersion": roles.api_version(), "kind": "Role", "metadata": metadata(USER), "rules": [rule]}),
        json!({"apiVersion": roles.api_version(), "kind": "RoleBinding", "metadata": metadata(USER),
            "roleRef": {"kind": "Role", "name": USER}, "subjects": [{"kind": "User", "name": USER}]}),
        merged(restricted_pod(), &json!({"metadata": metadata(RUNNING)})),
    ];
    for object in &objects {
        if !stage.put(object, true).await? {
            bail!("the server will not store the {} {}", object.kind(), object.name());
        }
    }
    Ok(())
}

async fn answers(stage: &mut Stage<'_, '_>, side: &PodSecuritySide, trials: &[Trial]) -> Result<Vec<Judgement>> {
    let (home, user) = (side.namespace(), User::named(USER));
    let question = |trial: &Trial| Question {
        actor: ADMIN.into(),
        user: Some(user.clone()),
        request: in_namespace(&trial.request, home.name()),
    };
    let questions = trials.iter().map(question).collect_vec();
    let Some(Level(level)) = side.level else {
        return Ok(stage
            .surveyor
            .ask(questions)
            .await?
            .into_iter()
            .map(|reply| side.with_its_objection(reply.judgement))
            .collect());
    };
    let responses = stage.surveyor.rehearse_past(&questions, fencecheck_runner::Past::All).await?;
    let judge = |(question, (response, _)): (&Question, (_, _))| {
        let answer = stage.surveyor.session.read(&question.request, response)?;
        let Some(refusal) = answer.outcome.refusal().filter(|refusal| refusal.layer == Layer::PodSecurity) else {
            return Ok(Judgement::of(&answer));
        };
        let first = Objection { policy: format!("{PREFIX}{level}"), message: refusal.message.clone(), enforcer: None };
        Ok(Judgement { verdict: Ruling::Refused, first, ..Judgement::default() })
    };
    questions.iter().zip(responses).map(judge).collect()
}

async fn ask_both(
    session: &mut Session<'_>,
    staging: &Staging,
    scenery: &[Value],
    sides: &[PodSecuritySide; 2],
    trials: &[Trial],
) -> Result<(ClusterInfo, [Vec<Judgement>; 2])> {
    let mut stage = Stage::set(session, staging, scenery).await?;
    for home in sides.iter().map(PodSecuritySide::namespace).unique() {
        move_in(&mut stage, &home).await?;
    }
    stage.surveyor.begin().await?;
    let both = [answers(&mut stage, &sides[0], trials).await?, answers(&mut stage, &sides[1], trials).await?];
    Ok((stage.surveyor.cluster(), both))
}

/// A warning or an audit record is a policy's no, for one that is not enforced yet.
fn objects(judgement: &Judgement) -> bool {
    !judgement.is_let_by && !matches!(judgement.verdict, Ruling::Allowed | Ruling::Mutated)
}

/// Of the Pods that show the same of one control, the first is the change and the others are its detail.
fn changes(trials: &[Trial], [old, new]: &[Vec<Judgement>; 2], namespace: &str) -> Vec<ChangeReport> {
    let judged =
        izip!(trials, old, new).filter(|(_, old, new)| ![old, new].iter().any(|side| side.verdict == Ruling::Untested));
    let differing = judged.filter(|(_, old, new)| objects(old) != objects(new));
    let by_control = differing.into_group_map_by(|(trial, old, _)| (!objects(old), trial.control));
    let change = |alike: Vec<(&Trial, &Judgement, &Judgement)>| {
        let (trial, before, after) = alike[0];
        ChangeReport {
            request: format!("{}: {}", trial.control, trial.words),
            actor: USER.into(),
            control: Some(trial.control),
            old: before.verdict,
            new: after.verdict,
            before: before.clone(),
            after: after.clone(),
            detail: alike[1..].iter().map(|(trial, ..)| format!("also {}", trial.words)).join("\n"),
            command: kubectl_command(&in_namespace(&trial.request, namespace).rehearsal(), Some(&User::named(USER))),
            place: None,
        }
    };
    by_control.into_iter().sorted_by_key(|(key, _)| *key).map(|(_, alike)| change(alike)).collect()
}

/// A sentence for each untranslated part, with the controls that nothing else keeps.
fn left_to_the_untranslated(trials: &[Trial], [old, new]: &[Vec<Judgement>; 2]) -> Vec<String> {
    let pairs = izip!(trials, old, new).flat_map(|(trial, old, new)| [(trial, old, new), (trial, new, old)]);
    let open = pairs.filter(|(_, own, _)| own.is_untranslated());
    let by_part = open.into_group_map_by(|(_, own, _)| &own.first.message).into_iter().sorted_by_key(|(why, _)| *why);
    let sentence = |(why, all): (&String, Vec<(&Trial, &Judgement, &Judgement)>)| {
        let controls =
            all.iter().filter(|(.., other)| objects(other)).map(|(trial, ..)| trial.control).unique().join(", ");
        if controls.is_empty() {
            why.clone()
        } else {
            format!("{why}; no other policy refuses each Pod that breaks {controls}")
        }
    };
    by_part.map(sentence).collect()
}

/// At least one of the sides is a level.
pub async fn diff_pod_security(pool: &mut Pool, sides: &[PodSecuritySide; 2], sink: Sink<'_>) -> Result<Survey> {
    let own = sides.iter().find(|side| side.level.is_none()).unwrap_or(&sides[1]);
    let (needs, mut remarks) = (Needs::of(&own.policies.objects), Remarks::default());
    let (home, scenery) = (own.namespace(), [&needs.before[..], &needs.params].concat());
    let staging = own.policies.staging(&needs.bindings, &scenery)?;
    let plain = Example {
        control: "every control",
        pod: Value::Null,
        container: Value::Null,
        words: "that meets `restricted`".into(),
    };
    let mut trials = [plain].into_iter().chain(examples()).flat_map(trials_of).collect_vec();
    let work = async |worker: &mut Worker, scenario: &_, ()| -> Result<_, Fault> {
        let mut session = worker.session(scenario, sink).await?;
        ask_both(&mut session, &staging, &scenery, sides, &trials).await.map_err(|error| session.fault(error))
    };
    let (cluster, both) = pool.run(vec![(&staging.scenario, ())], work).await.remove(0)?;
    remarks.unjudged.extend(left_to_the_untranslated(&trials, &both));
    let is_whole = remarks.unjudged.is_empty();
    if both.iter().any(|side| side[0].verdict != Ruling::Untested && (!side[0].goes_through() || objects(&side[0]))) {
        trials.truncate(1);
        remarks.unjudged.push("the plainest Pod is not let by, so no control could be compared; give only the policies that copy Pod Security".into());
    }
    let is_judged = |at: &usize| both.iter().all(|side| side[*at].verdict != Ruling::Untested);
    let judged = (0..trials.len()).filter(is_judged).map(|at| trials[at].control).collect_vec();
    let untried =
        trials.iter().map(|trial| trial.control).unique().filter(|control| is_whole && !judged.contains(control));
    remarks
        .unjudged
        .extend(untried.map(|control| format!("this server takes no Pod that shows the control {control}")));
    remarks.made_up.extend(needs.guesses.iter().map(Guess::to_string));
    remarks.notes.extend(own.policies.notes.iter().cloned());
    let found = Surveyed::Diff { changes: changes(&trials, &both, home.name()), tried: judged.len(), untested: 0 };
    Ok(Survey { remarks, ..Survey::new(cluster, found) })
}
