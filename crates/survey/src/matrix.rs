//! `matrix`: who can do what to which object, and what stops the others?

use std::path::PathBuf;

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_case::{Judgement, Ruling, as_new, comparable};
use fencecheck_events::{Fault, MatrixCell, Sink, Survey, Surveyed};
use fencecheck_manifest::{Problem, did_you_mean};
use fencecheck_runner::{Pool, Question, Session, Surveyor, Worker, take_steps};
use fencecheck_scenario::{ADMIN, Scenario};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::doubt::Unknowns;
use crate::engines;
use crate::matrix_file::Saved;
use crate::ruled::{Enforcers, Ruled};
use crate::tally::{Tally, has_judged_nothing, name_gaps};

const MARK: &str = "fencecheck-matrix";

/// Which grid to make, and what to do with it.
#[derive(Default)]
pub struct Grid {
    /// The id, number or name of the last step to run first.
    pub after: Option<String>,
    /// The principals, in place of all that are declared.
    pub actors: Vec<String>,
    /// The kinds of object, as kubectl takes them, in place of all.
    pub kinds: Vec<String>,
    /// A file to compare it with.
    pub check: Option<PathBuf>,
    /// A file to save it in.
    pub write: Option<PathBuf>,
}

impl Grid {
    fn steps_to_run(&self, scenario: &Scenario) -> Result<usize, Problem> {
        let Some(word) = self.after.as_deref() else { return Ok(0) };
        let by_id = scenario.steps.iter().find(|it| it.id.as_deref() == Some(word));
        let step = by_id.or_else(|| scenario.steps.iter().find(|it| it.number.to_string() == word || it.name == word));
        let hint = did_you_mean(word, scenario.steps.iter().filter_map(|it| it.id.as_deref()));
        let cause = format!("{} has no step with the id, number or name `{word}`{hint}", scenario.at.source.name);
        step.map(|it| it.number).ok_or_else(|| Problem::new(cause))
    }

    fn actors(&self, scenario: &Scenario) -> Result<Vec<String>, Problem> {
        let declared = scenario.principals.iter().map(|it| it.name.clone()).collect_vec();
        if let Some(unknown) = self.actors.iter().find(|it| *it != ADMIN && !declared.contains(it)) {
            let hint = did_you_mean(unknown, declared.iter().map(String::as_str));
            return Err(Problem::new(format!("`{unknown}` is not among the principals{hint}")));
        }
        let chosen = [self.actors.iter().unique().cloned().collect(), declared].into_iter().find(|it| !it.is_empty());
        Ok(chosen.unwrap_or_else(|| vec![ADMIN.into()]))
    }
}

/// Runs a scenario up to the chosen moment, and then tries every write as a dry run.
pub async fn matrix(pool: &mut Pool, scenario: &Scenario, grid: &Grid, sink: Sink<'_>) -> Result<Survey> {
    let (steps, actors) = (grid.steps_to_run(scenario)?, grid.actors(scenario)?);
    let saved = grid.check.as_deref().map(Saved::read).transpose()?;
    let work = async |worker: &mut Worker, scenario: &Scenario, ()| -> Result<_, Fault> {
        let mut session = worker.session(scenario, sink).await?;
        let cells = cells(&mut session, steps, &actors, &grid.kinds).await;
        cells.map_err(|error| session.fault(error))
    };
    let mut survey = pool.run(vec![(scenario, ())], work).await.remove(0)?;
    if let Surveyed::Matrix { matrix, differences } = &mut survey.found {
        let now = Saved::of(matrix);
        *differences = saved.map(|saved| saved.differences(&now)).unwrap_or_default();
        grid.write.iter().try_for_each(|path| now.write(path))?;
    }
    Ok(survey)
}

async fn cells(session: &mut Session<'_>, steps: usize, actors: &[String], kinds: &[String]) -> Result<Survey> {
    let mut surveyor = Surveyor::new(session);
    take_steps(surveyor.session, steps).await?;
    surveyor.begin().await?;
    let mut objects = surveyor.made().await?;
    let served = surveyor.session.discovery();
    let unknown = |word: &String| Problem::new(format!("the server has no kind `{word}`"));
    let wanted: Vec<_> = kinds.iter().map(|word| served.named(word).ok_or_else(|| unknown(word))).try_collect()?;
    objects.retain(|(kind, _)| wanted.is_empty() || wanted.iter().any(|it| it.is(kind)));
    if objects.is_empty() {
        bail!(Problem::new("the scenario has made no such object by then; --after STEP picks a later moment"));
    }
    let (enforcers, mut matrix, mut rulings) = (Enforcers::of(&surveyor), Vec::new(), Vec::new());
    for (name, kind, object) in named(&objects) {
        for ((verb, ways), actor) in writes(kind, object).into_iter().cartesian_product(actors) {
            let ruled = try_ways(&mut surveyor, &enforcers, actor, ways).await?;
            let Judgement { verdict, first, is_let_by, .. } = ruled.judgement.clone().counting_rbac();
            rulings.push(ruled);
            matrix.push(MatrixCell {
                actor: actor.clone(),
                verb,
                object: format!("{}/{name}", kind.kind).to_lowercase(),
                namespace: object.namespace().into(),
                verdict,
                by: first.policy,
                is_let_by,
                message: if verdict == Ruling::Allowed { String::new() } else { first.message },
            });
        }
    }
    let (mut tally, not_run) = (Tally::default(), engines::stored(surveyor.session).await?);
    tally.add(&enforcers.all, &mut rulings);
    let mut survey = Survey::new(surveyor.cluster(), Surveyed::Matrix { matrix, differences: Vec::new() });
    survey.policies = tally.reports(&mut surveyor).await?;
    let gaps = rulings.iter().filter(|it| it.is_a_gap() && !it.judgement.is_unauthorized).count();
    name_gaps(&mut survey.remarks, gaps, has_judged_nothing(&survey.policies, &rulings));
    survey.remarks.notes.extend(surveyor.session.engines.notes());
    survey.remarks.unjudged.extend(not_run.iter().map(engines::not_run));
    survey.policies.extend(not_run.iter().map(|policy| engines::report(policy, rulings.len())));
    if enforcers.all.is_empty() {
        survey.remarks.notes.push("no policy or webhook is installed by then, so only RBAC answers".into());
    }
    Ok(survey)
}

/// RBAC grants `update` and `patch` apart, and either will do.
async fn try_ways(
    surveyor: &mut Surveyor<'_, '_>,
    enforcers: &Enforcers,
    actor: &str,
    ways: Vec<Request>,
) -> Result<Ruled> {
    let mut ruled = Ruled::default();
    for request in ways {
        let question = Question { actor: actor.into(), user: None, request: request.clone() };
        let unknown = Unknowns { params: true, ..Unknowns::default() };
        ruled = enforcers.rule_on(&request, &surveyor.ask(vec![question]).await?[0], unknown);
        if !ruled.judgement.is_unauthorized {
            break;
        }
    }
    Ok(ruled)
}

/// Each object under a name that is the same in every run. Generated ones are `PREFIX*`, numbered by their content.
fn named(objects: &[(Resource, Value)]) -> Vec<(String, &Resource, &Value)> {
    let steady = |object: &Value| {
        let prefix = object["metadata"]["generateName"].as_str().filter(|it| object.name().starts_with(it));
        prefix.map_or_else(|| object.name().to_owned(), |prefix| format!("{prefix}*"))
    };
    let place = |(kind, object): &&(Resource, Value)| (kind.full_name(), object.namespace().to_owned(), steady(object));
    let sorted = objects.iter().sorted_by_cached_key(|it| (place(it), comparable(&it.1, &Value::Null).to_string()));
    let mut named = Vec::new();
    for ((.., name), namesakes) in &sorted.chunk_by(place) {
        let numbered = |number: usize| if number == 1 { name.clone() } else { format!("{name} ({number})") };
        named.extend(namesakes.zip(1..).map(|((kind, object), number)| (numbered(number), kind, object)));
    }
    named
}

/// Each thing that can be done to an object, with the requests that would do it.
fn writes(kind: &Resource, object: &Value) -> Vec<(String, Vec<Request>)> {
    let (namespace, name) = (object.namespace(), object.name());
    let mut changed = object.clone();
    changed["metadata"]["annotations"][MARK] = "tried".into();
    changed["metadata"]["managedFields"] = Value::Null;
    // A controller may write in between.
    if kind.takes_unconditional_updates() {
        changed["metadata"]["resourceVersion"] = Value::Null;
    }
    let change = |subresource: &str, patch: Value, whole: Value| {
        let ways = [kind.patch(namespace, name, PatchType::Merge, patch), kind.replace(whole)];
        ways.map(|it| it.with_subresource(subresource)).to_vec()
    };
    let annotate =
        |subresource: &str| change(subresource, json!({"metadata": {"annotations": {MARK: "tried"}}}), changed.clone());
    let post = |subresource: &str| kind.request(Method::Create, namespace, name).with_subresource(subresource);
    let about = |api_version: &str, kind: &str, key: &str, value: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, key: value});
    let mut all = vec![
        ("create".into(), vec![kind.create(as_new(object, &Value::Null))]),
        ("update".into(), annotate("")),
        ("delete".into(), vec![kind.delete(namespace, name)]),
    ];
    for subresource in kind.subresources.iter().map(|it| it.name.as_str()).sorted() {
        let ways = match subresource {
            // One only reads, and the other has no dry run.
            "log" | "proxy" => continue,
            "scale" => {
                let spec = json!({"replicas": object["spec"]["replicas"].as_i64().unwrap_or_default() + 1});
                change(subresource, json!({"spec": spec}), about("autoscaling/v1", "Scale", "spec", spec))
            }
            "eviction" => vec![post(subresource).with_body(about("policy/v1", "Eviction", "deleteOptions", json!({})))],
            "binding" => vec![post(subresource).with_body(about("v1", "Binding", "target", json!({"name": MARK})))],
            "token" => vec![post(subresource).with_body(json!({"spec": {}}))],
            "exec" | "attach" | "portforward" => {
                let request = post(subresource).with_query("stdout", "true").with_query("command", "true");
                vec![request.with_query("container", object.text("/spec/containers/0/name"))]
            }
            "finalize" => annotate(subresource).split_off(1),
            _ => annotate(subresource),
        };
        all.push((subresource.into(), ways));
    }
    all
}
