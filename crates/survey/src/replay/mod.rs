//! Has the server judge each write of a timeline, from the state that the earlier ones left.

mod access;
mod asked;
mod history;
mod lifecycle;
mod past;
mod state;
mod traced;

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Bound, Judgement, Ruling, comparable_result, replace_texts};
use fencecheck_events::{ClusterInfo, EnforcerReport, Event, Fault, Remarks, Sink};
use fencecheck_kinds::{Schema, prerequisites};
use fencecheck_runner::{Reply, Worker};
use serde_json::{Value, json};

use crate::doubt::{FromClasses, Unknowns, takes_a_namespace};
use crate::engines;
use crate::policies::Staging;
use crate::ruled::{Enforcers, Ruled};
use crate::stage::Stage;
use crate::tally::Tally;
use crate::timeline::{Access, Packed, Surroundings, Timeline, Write};
use access::Grants;
use asked::Asked;
use lifecycle::Created;
use state::Replay;
pub(crate) use traced::Traced;

const AT_ONCE: usize = 256;
const PROGRESS: Duration = Duration::from_secs(2);

/// The rulings on a timeline's judged writes, in order.
pub(crate) struct Replayed {
    pub cluster: ClusterInfo,
    pub rulings: Vec<Ruled>,
    pub enforcers: Rc<[Bound]>,
    pub policies: Vec<EnforcerReport>,
    /// The policies of other engines that a scenario stored.
    pub not_run: Vec<Value>,
    pub remarks: Remarks,
    pub traced: Traced,
    /// For each traced enforcer, the schemas of the kinds that it names.
    pub schemas: Vec<Vec<Schema>>,
}

/// What a replay learns beside each verdict.
#[derive(Default)]
pub(crate) struct Extras {
    /// What mutating enforcers make of each write.
    pub results: bool,
    /// Why each verdict was given.
    pub explanations: bool,
    /// Which conditions decided, in the enforcers of these names.
    pub coverage: Vec<String>,
}

pub(crate) async fn replay(
    worker: &mut Worker,
    staging: &Staging,
    timeline: &Timeline,
    extras: &Extras,
    sink: Sink<'_>,
) -> Result<Replayed, Fault> {
    let mut session = worker.session(&staging.scenario, sink).await?;
    let replayed = async {
        let mut stage = Stage::set(&mut session, staging, &timeline.scenery).await?;
        let (traced, keeps_results) = (Traced::begin(&mut stage.surveyor, &extras.coverage).await?, extras.results);
        if extras.explanations {
            stage.surveyor.explain().await?;
        }
        stage.surveyor.begin().await?;
        let (enforcers, not_run) = (Enforcers::of(&stage.surveyor), engines::stored(stage.surveyor.session).await?);
        let (history, stored_for_an_update) = Default::default();
        let (grants, surroundings) = (Grants::new(&enforcers), timeline.surroundings);
        let mut replay =
            Replay { stage, enforcers, surroundings, grants, history, stored_for_an_update, keeps_results, traced };
        let (rulings, tally) = replay.take_all(timeline, sink).await?;
        let policies = tally.reports(&mut replay.stage.surveyor).await?;
        let mut remarks = replay.stage.remarks();
        remarks.made_up.extend(replay.grants.made_up());
        let (cluster, enforcers) = (replay.stage.surveyor.cluster(), Rc::clone(&replay.enforcers.all));
        let mut schemas = Vec::new();
        for (policy, _) in &replay.traced.0 {
            schemas.push(replay.stage.surveyor.schemas_of(policy).await?);
        }
        Ok(Replayed { cluster, rulings, enforcers, policies, not_run, remarks, traced: replay.traced, schemas })
    };
    replayed.await.map_err(|error| session.fault(error))
}

impl Replay<'_, '_> {
    async fn take_all(&mut self, timeline: &Timeline, sink: Sink<'_>) -> Result<(Vec<Ruled>, Tally)> {
        let (mut rulings, mut tally, mut shown) = (Vec::new(), Tally::default(), Instant::now());
        let total = timeline.writes().filter(|it| it.is_judged).count();
        sink(Event::Progress(format!("judging {total} requests")));
        for chunk in timeline.waves.iter().flat_map(|wave| wave.chunks(AT_ONCE)) {
            let mut ruled = self.take(chunk).await?;
            if let Some(doubt) = &timeline.doubt {
                ruled.iter_mut().for_each(|it| it.doubt(doubt));
            }
            tally.add(&self.enforcers.all, &mut ruled);
            rulings.extend(ruled);
            if shown.elapsed() > PROGRESS {
                sink(Event::Progress(format!("judged {} of {total}", rulings.len())));
                shown = Instant::now();
            }
        }
        Ok((rulings, tally))
    }

    /// None of the writes depends on another.
    async fn take(&mut self, writes: &[Write]) -> Result<Vec<Ruled>> {
        let mut prepared = Vec::new();
        for write in writes {
            prepared.push(self.readings(write).await?);
        }
        let judged = writes.iter().zip(&prepared).filter(|(write, _)| write.is_judged);
        let asked = judged.flat_map(|(write, readings)| readings.iter().flatten().map(|request| write.asked(request)));
        let mut replies = self.ask(asked.collect()).await?.into_iter();

        let (mut rulings, mut created, mut forked) = (Vec::new(), Vec::new(), HashSet::new());
        for (write, readings) in writes.iter().zip(&mut prepared).filter(|(write, _)| write.is_judged) {
            let kind = self.stage.kind(&write.request.resource).await?;
            let mut ruled = match readings {
                Err(why) => self.untested(write, kind.as_ref(), Judgement::untested(why)),
                Ok(readings) => {
                    let replies = replies.by_ref().take(readings.len()).collect();
                    let past::Chosen { reply, is_forked, is_disputed } = past::choose(readings, replies);
                    let mut ruled = self.rule_on(write, &readings[0], &reply);
                    is_disputed.then(|| ruled.doubt(past::TWO_READINGS));
                    if ruled.judgement.verdict != Ruling::Untested {
                        self.traced.add(&reply);
                    }
                    forked.extend(is_forked.then(|| write.key()));
                    if write.is_object && reply.judgement.goes_through() {
                        let (at, request) = (rulings.len(), readings[0].clone());
                        created.push(Created { at, write, request, reply, is_offspring: false });
                    }
                    ruled
                }
            };
            ruled.kind = kind.map(|it| Resource { verbs: Vec::new(), subresources: Vec::new(), ..it });
            rulings.push(ruled);
        }
        self.judge_offspring(&created, &mut rulings).await?;
        self.judge_updates(&created, &mut rulings).await?;
        for (write, readings) in writes.iter().zip(&prepared).filter(|(write, _)| write.is_stored) {
            let request = readings.iter().flatten().next();
            self.carry_out(write, request, forked.contains(&write.key())).await?;
        }
        Ok(rulings)
    }

    /// `served` is the write's kind, where the server has it.
    fn untested(&self, write: &Write, served: Option<&Resource>, judgement: Judgement) -> Ruled {
        let wanted = &write.request.resource;
        let kinds = match served {
            Some(kind) => vec![kind.clone()],
            None if !wanted.plural.is_empty() => vec![wanted.clone()],
            // It may be a built-in kind under an old `apiVersion`.
            None => {
                let namesakes =
                    self.stage.surveyor.session.discovery().resources.iter().filter(|it| it.kind == wanted.kind);
                namesakes
                    .filter(|_| wanted.has_built_in_group())
                    .cloned()
                    .chain(self.enforcers.guesses(wanted))
                    .collect()
            }
        };
        let could_match = |bound: &Bound, kind: &Resource| match write.is_object {
            true => Enforcers::could_match_object(bound, kind),
            false => Enforcers::could_match(bound, &Request { resource: kind.clone(), ..write.request.clone() }),
        };
        self.enforcers.untested(judgement, |bound| kinds.iter().any(|kind| could_match(bound, kind)))
    }

    fn rule_on(&self, write: &Write, request: &Request, reply: &Reply) -> Ruled {
        if !reply.judgement.goes_through()
            && !reply.judgement.verdict.is_against()
            && !reply.judgement.is_untranslated()
        {
            return self.untested(write, Some(&request.resource), reply.judgement.clone());
        }
        let unknown = Unknowns {
            groups: write.lacks_groups,
            authority: write.user.as_ref().is_some_and(|user| self.grants.was_authorized_elsewhere(user)),
            ..self.history.unknowns(write, request, &self.enforcers, self.unknowns(request, reply))
        };
        Ruled { result: self.result(request, reply), ..self.enforcers.rule_on(request, reply, unknown) }
    }

    /// What is not known about the surroundings of a request.
    fn unknowns(&self, request: &Request, reply: &Reply) -> Unknowns {
        let is_made_up = |name: &str| {
            self.stage.is_stand_in(&Resource::namespaces(), "", name) || self.history.is_unsure_of_namespace(name)
        };
        let bindings = self.enforcers.all.iter().filter(|it| takes_a_namespace(it)).flat_map(|it| &it.binding);
        let mut namespaces = bindings.map(|it| it.text("/spec/paramRef/name")).chain([request.namespace.as_str()]);
        let is_partial = self.surroundings != Surroundings::Whole;
        Unknowns {
            namespace_labels: is_partial && namespaces.any(is_made_up),
            params: self.surroundings == Surroundings::Partial,
            class: if is_partial { self.made_up_by_classes(request, reply) } else { FromClasses::default() },
            ..Unknowns::default()
        }
    }

    /// A class that is made up for a Pod which states what it gets from it is as good as the real one.
    fn made_up_by_classes(&self, request: &Request, reply: &Reply) -> FromClasses {
        let sent = request.body.as_ref().unwrap_or(&Value::Null);
        let pod = [&reply.body, sent].into_iter().find(|it| Resource::pods().is_kind_of(it));
        let needed = pod.map(prerequisites).unwrap_or_default();
        let is_made_up = |kind: &str| {
            needed.iter().filter(|it| it.kind() == kind).any(|class| {
                let kind = self.stage.surveyor.session.discovery().of(class);
                kind.is_some_and(|kind| self.stage.is_stand_in(kind, "", class.name()))
            })
        };
        let is_stated = |field: &str| request.method == Method::Create && !sent["spec"][field].is_null();
        FromClasses {
            priority: is_made_up("PriorityClass") && !is_stated("priority"),
            overhead: is_made_up("RuntimeClass") && !is_stated("overhead"),
            scheduling: is_made_up("RuntimeClass"),
        }
    }

    /// The replies, in order, once each request has what it needs to get as far as admission.
    async fn ask(&mut self, mut asked: Vec<Asked>) -> Result<Vec<Reply>> {
        if asked.is_empty() {
            return Ok(Vec::new());
        }
        for one in &mut asked {
            if let Some(pod) = one.request.body.as_ref().filter(|it| Resource::pods().is_kind_of(it)) {
                let metadata = json!({"name": "default", "namespace": pod.namespace()});
                let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
                for needed in prerequisites(pod).into_iter().chain([account]) {
                    self.stage.supply(&needed).await?;
                }
            }
            if one.access == Access::Granted {
                self.grants.permit(&mut self.stage.surveyor, one).await?;
            }
        }
        self.stage.await_caches().await?;
        let mut replies = self.stage.surveyor.ask(asked.iter().map(Asked::question).collect()).await?;

        let is_in_the_way = |at: &usize| {
            replies[*at].judgement.is_unauthorized && matches!(asked[*at].access, Access::OnDemand | Access::Logged)
        };
        let refused: Vec<usize> = (0..asked.len()).filter(is_in_the_way).collect();
        for at in &refused {
            self.grants.permit(&mut self.stage.surveyor, &mut asked[*at]).await?;
        }
        if !refused.is_empty() {
            let again = self.stage.surveyor.ask(refused.iter().map(|at| asked[*at].question()).collect()).await?;
            refused.into_iter().zip(again).for_each(|(at, reply)| replies[at] = reply);
        }
        Ok(replies)
    }

    fn result(&self, request: &Request, Reply { judgement, body, .. }: &Reply) -> Option<Packed> {
        let is_wanted = self.keeps_results && judgement.verdict.goes_through() && body.kind() != "Status";
        let mut result = is_wanted
            .then(|| comparable_result(body, request.body.as_ref().unwrap_or(&Value::Null), &request.subresource))?;
        // A mutation can copy a param's value. Of a Secret itself only the paths are ever shown.
        if !request.resource.is(&Resource::secrets()) {
            replace_texts(&mut result, &|text| Some(self.stage.surveyor.session.hide_secrets(text, request)));
        }
        Some(Packed::new(&result))
    }
}
