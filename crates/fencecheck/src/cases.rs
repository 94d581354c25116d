//! Has a real server find the cases of some policies, for `init`, and for the search of Rego to start from.

use anyhow::Result;
use fencecheck_api::{Method, Object};
use fencecheck_case::{Gap, Rego, Translation};
use fencecheck_events::{Event, Fault};
use fencecheck_explore::{Aim, Findings, Needs, Search, explore};
use fencecheck_manifest::{Node, Problem};
use fencecheck_runner::{PolicySet, Pool, Session, Surveyor, Worker};
use itertools::Itertools;
use serde_json::Value;

use crate::output::complain;
use crate::scaffold;

/// Whether an object is a policy that something here can judge.
pub fn is_searched(object: &Value) -> bool {
    scaffold::is_policy(object) && Gap::of(object).is_none() || Rego::of(object).is_some()
}

/// The inner error is a manifest of the user's that the server rejects.
async fn set_up_and_search(
    session: &mut Session<'_>,
    nodes: &[Node],
    needs: &Needs,
    seeds: &[Value],
) -> Result<Result<Findings, Problem>> {
    let mut surveyor = Surveyor::new(session);
    if let Err(problem) = needs.set_up(&mut surveyor, nodes).await? {
        return Ok(Err(problem));
    }
    let policies =
        nodes.iter().map(Node::json).filter(is_searched).map(|policy| policy.name().to_owned()).unique().collect();
    complain("searching for cases");
    let variants = fencecheck_mutate::variants(surveyor.session.installed(), nodes);
    let (seeds, made_up) = (seeds.to_vec(), needs.params.clone());
    explore(&mut surveyor, &Search { aim: Aim::NewTest, policies, variants, seeds, made_up, ..Search::default() })
        .await
        .map(Ok)
}

pub async fn of(pool: &mut Pool, nodes: &[Node], needs: &Needs, seeds: &[Value]) -> Result<Findings> {
    let scenario = needs.scenario("(the new scenario)", nodes)?;
    let progress = |event: Event| {
        if let Event::Progress(what) = event {
            complain(what);
        }
    };
    let work = async |worker: &mut Worker, scenario: &_, ()| -> Result<_, Fault> {
        let mut session = worker.session(scenario, &progress).await?;
        set_up_and_search(&mut session, nodes, needs, seeds).await.map_err(|error| session.fault(error))
    };
    let searched = pool.run(vec![(&scenario, ())], work).await.remove(0);
    Ok(searched.map_err(|fault| anyhow::Error::msg(fault.message))??)
}

/// For each constraint that is judged by its Rego and has CEL too, the objects that the search of that CEL creates.
pub async fn from_the_other_forms(pool: &mut Pool, set: &PolicySet) -> Result<Vec<(String, Vec<Value>)>> {
    let (in_cel, mut all) = (set.in_cel()?.unwrap_or_default(), Vec::new());
    for name in set.engines.in_rego() {
        let is_its_own = |node: &&Node| {
            Translation::of(&node.json()).is_some_and(|it| it.policy == name) && Rego::of(&node.json()).is_none()
        };
        let nodes = in_cel.iter().filter(is_its_own).cloned().collect_vec();
        let objects = nodes.iter().map(Node::json).collect_vec();
        if objects.iter().any(is_searched) {
            let cases = of(pool, &nodes, &Needs::of(&objects), &[]).await?.cases.into_iter();
            let creates =
                cases.map(|case| case.request).filter(|it| it.method == Method::Create && it.subresource.is_empty());
            all.push((name, creates.filter_map(|request| request.body).collect()));
        }
    }
    Ok(all)
}
