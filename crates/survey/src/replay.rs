//! Has the server judge each write of a timeline, from the state that the earlier ones left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_case::{Enforcer, Installed, Judgement, Ruling, cel, comparable, names_resource, replace_texts};
use fencecheck_events::{ClusterInfo, Event, Fault, Sink};
use fencecheck_explore::{controller_of, offspring, prerequisites};
use fencecheck_identity::User;
use fencecheck_runner::{Question, Reply, Worker};
use fencecheck_scenario::ADMIN;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::policies::Staging;
use crate::stage::Stage;
use crate::timeline::{Old, Packed, Timeline, Write};

const AT_ONCE: usize = 256;
const PROGRESS: Duration = Duration::from_secs(2);

/// What came of one judged write.
#[derive(Clone, Default)]
pub(crate) struct Ruled {
    pub judgement: Judgement,
    /// Its kind as the server has it, without verbs and subresources.
    pub kind: Option<Resource>,
    /// The kind that earned the ruling, when a controller makes it from the object.
    pub through: Option<String>,
    /// The object that would be stored, where an enforcer can change it.
    pub result: Option<Packed>,
}

/// The rulings on a timeline's judged writes, in order.
pub(crate) struct Replayed {
    pub cluster: ClusterInfo,
    pub rulings: Vec<Ruled>,
    pub installed: Installed,
    pub notes: Vec<String>,
}

struct Replay<'s, 'a> {
    stage: Stage<'s, 'a>,
    installed: Installed,
    /// The objects whose stored state may not be what a write met.
    unsure: HashSet<String>,
    keeps_results: bool,
}

/// `keeps_results` is for comparing what two sets of mutating enforcers make of a write.
pub(crate) async fn replay(
    worker: &mut Worker,
    staging: &Staging,
    timeline: &Timeline,
    keeps_results: bool,
    sink: Sink<'_>,
) -> Result<Replayed, Fault> {
    let mut session = worker.session(&staging.scenario, sink).await?;
    let replayed = async {
        let mut stage = Stage::set(&mut session, staging, &timeline.scenery).await?;
        stage.surveyor.begin().await?;
        let installed = stage.surveyor.session.installed().clone();
        let mut replay = Replay { stage, installed, unsure: HashSet::new(), keeps_results };
        let (mut rulings, mut shown) = (Vec::new(), Instant::now());
        let total = timeline.writes().filter(|it| it.is_judged).count();
        sink(Event::Progress(format!("judging {total} requests")));
        for chunk in timeline.waves.iter().flat_map(|wave| wave.chunks(AT_ONCE)) {
            rulings.extend(replay.take(chunk).await?);
            if shown.elapsed() > PROGRESS {
                sink(Event::Progress(format!("judged {} of {total}", rulings.len())));
                shown = Instant::now();
            }
        }
        if let Some(doubt) = &timeline.doubt {
            rulings.iter_mut().for_each(|it: &mut Ruled| it.judgement = Judgement::untested(doubt));
        }
        let Replay { stage, installed, .. } = replay;
        Ok(Replayed { cluster: stage.surveyor.cluster(), notes: stage.notes(), rulings, installed })
    };
    replayed.await.map_err(|error| session.fault(error))
}

fn question(user: Option<User>, request: Request) -> Question {
    Question { actor: ADMIN.into(), user, request }
}

impl Replay<'_, '_> {
    async fn take(&mut self, writes: &[Write]) -> Result<Vec<Ruled>> {
        let mut requests = Vec::new();
        for write in writes {
            requests.push(self.prepare(write).await?);
        }
        let judged = || writes.iter().zip(&requests).filter(|(write, _)| write.is_judged);
        let questions = judged().filter_map(|(write, it)| Some(question(write.user.clone(), it.clone().ok()?)));
        let mut replies = self.ask(questions.collect()).await?.into_iter();
        let (mut rulings, mut owners) = (Vec::new(), Vec::new());
        for (write, request) in judged() {
            let kind = self.stage.kind(&write.request.resource).await?;
            let kind = kind.map(|it| Resource { verbs: Vec::new(), subresources: Vec::new(), ..it });
            let mut ruled = Ruled { kind, ..Ruled::default() };
            match request {
                Err(why) => ruled.judgement = Judgement::untested(why),
                Ok(request) => {
                    let Reply { judgement, body } = replies.next().expect("each question has a reply");
                    let is_unsure = self.unsure.contains(&write.key()) && self.may_read_what_changes(write);
                    ruled.judgement = self.doubted(judgement, request, is_unsure);
                    ruled.result = self.result(&ruled.judgement, request, &body);
                    if write.is_object && ruled.judgement.verdict.goes_through() {
                        let object = if body.kind() == request.resource.kind {
                            body
                        } else {
                            request.payload().unwrap_or_default()
                        };
                        self.judge_an_update(write, request, &mut ruled).await?;
                        owners.push((rulings.len(), object));
                    }
                }
            }
            rulings.push(ruled);
        }
        self.judge_offspring(owners, &mut rulings).await?;
        for (write, request) in writes.iter().zip(&requests).filter(|(write, _)| write.is_stored) {
            let is_stored = match request {
                Ok(request) => self.stage.carry_out(request, !write.is_object).await?,
                Err(_) => false,
            };
            let is_whole = write.request.subresource.is_empty()
                && matches!(write.request.method, Method::Create | Method::Replace);
            if !is_stored && write.request.subresource.is_empty() {
                self.unsure.insert(write.key());
            } else if is_whole {
                self.unsure.remove(&write.key());
            }
        }
        Ok(rulings)
    }

    async fn ask(&mut self, questions: Vec<Question>) -> Result<Vec<Reply>> {
        if questions.is_empty() {
            return Ok(Vec::new());
        }
        for Question { request, .. } in &questions {
            let Some(pod) = request.body.as_ref().filter(|it| Resource::pods().is_kind_of(it)) else { continue };
            let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": pod.namespace()}});
            for needed in prerequisites(pod).into_iter().chain([account]) {
                self.stage.supply(&needed).await?;
            }
        }
        self.stage.await_caches().await?;
        self.stage.surveyor.ask(questions).await
    }

    /// The request as this server needs it, with its namespace and its old object stored, or why there is none.
    async fn prepare(&mut self, write: &Write) -> Result<Result<Request, String>> {
        if let Some(flaw) = &write.flaw {
            return Ok(Err(flaw.clone()));
        }
        let wanted = &write.request.resource;
        let Some(kind) = self.stage.kind(wanted).await? else {
            let name = if wanted.plural.is_empty() { &wanted.kind } else { &wanted.plural };
            return Ok(Err(format!(
                "the server has no {name} in {}; if that is a custom kind, add its CRD",
                wanted.api_version()
            )));
        };
        let mut request = write.request_for(&kind);
        self.stage.supply_namespace(&request.namespace).await?;
        if request.name.is_empty() {
            return Ok(Ok(request));
        }
        let read = kind.get(&request.namespace, &request.name);
        let mut live = self.stage.surveyor.session.admin().find(&read).await?;
        if let (None, Old::Known(old) | Old::Guessed(old)) = (&live, &write.old) {
            for needed in prerequisites(&old.value()) {
                self.stage.supply(&needed).await?;
            }
            self.stage.await_caches().await?;
            self.stage.put(&old.value(), false).await?;
            self.unsure.extend(matches!(write.old, Old::Guessed(_)).then(|| write.key()));
            live = self.stage.surveyor.session.admin().find(&read).await?;
        }
        match (live, request.method, &mut request.body) {
            (None, Method::Patch(PatchType::Apply), _) => {}
            (None, ..) => return Ok(Err("the object as it was before this write is not known".into())),
            (Some(live), Method::Replace | Method::Patch(PatchType::Json), Some(body))
                if body["metadata"].is_object() =>
            {
                // A Scale or a status carries its object's version.
                body["metadata"]["resourceVersion"] = live.version().into();
                if request.method != Method::Replace {
                    *body = json!([{"op": "replace", "path": "", "value": body.take()}]);
                }
            }
            _ => {}
        }
        Ok(Ok(request))
    }

    /// A patch leaves the fields that it does not name as they were, so for those any state of the object will do.
    fn may_read_what_changes(&self, write: &Write) -> bool {
        let is_read = |field: &String| {
            let mut expressions = self.installed.holders().flat_map(|(_, it)| cel::expressions(it));
            field == "labels"
                || expressions.any(|it| {
                    it.contains(field.as_str())
                        || it.contains("oldObject.spec ")
                        || it.trim_end().ends_with("oldObject.spec")
                })
        };
        self.installed.has_webhooks() || write.touched.as_ref().is_none_or(|fields| fields.iter().any(is_read))
    }

    fn result(&self, judgement: &Judgement, request: &Request, body: &Value) -> Option<Packed> {
        let is_wanted = self.keeps_results && judgement.verdict.goes_through() && body.kind() != "Status";
        let mut result = is_wanted.then(|| comparable(body, request.body.as_ref().unwrap_or(&Value::Null)))?;
        // A mutation can copy a param's value. Of a Secret itself only the paths are ever shown.
        if !request.resource.is(&Resource::secrets()) {
            replace_texts(&mut result, &|text| Some(self.stage.surveyor.session.hide_secrets(text, request)));
        }
        Some(Packed::new(&result))
    }

    /// A yes that may not hold for the real write is no verdict, and neither is a call to a process that nobody runs.
    fn doubted(&self, judgement: Judgement, request: &Request, is_unsure: bool) -> Judgement {
        let scenario = self.stage.surveyor.session.scenario;
        if let (Ruling::Errored, Some(webhook @ Enforcer::Webhook(_))) = (judgement.verdict, &judgement.first.enforcer)
            && scenario.webhooks().next().is_none()
            && self.installed.specs_of(webhook).any(|it| it["clientConfig"]["service"].is_object())
        {
            return Judgement::untested(&format!("no process serves {webhook}; name a scenario whose setup starts it"));
        }
        if !judgement.verdict.goes_through() {
            return judgement;
        }
        let policies = || self.installed.policies().iter().chain(self.installed.mutating_policies());
        let matching = || policies().filter(|it| names_resource(it, &request.resource));
        let reads_old = |policy: &Value| {
            let selects = |spec: &Value| spec.to_string().contains(r#""objectSelector":{""#);
            cel::expressions(policy).any(|it| it.contains("oldObject"))
                || self.installed.specs_of(&Enforcer::Policy(policy.name().into())).any(selects)
        };
        let meets_old = request.method != Method::Create && self.installed.may_match(&request.resource, None);
        match matching().find(|it| cel::may_notice_dry_run(it)) {
            Some(policy) => {
                Judgement::untested(&format!("policy {} reads `dryRun`, and this was a dry run", policy.name()))
            }
            None if meets_old && request.deletes_a_collection() => {
                Judgement::untested("the objects that this delete of a collection met are not known")
            }
            None if meets_old && is_unsure && (self.installed.has_webhooks() || matching().any(reads_old)) => {
                Judgement::untested("the object as it was before this write is not known")
            }
            None => judgement,
        }
    }

    /// An enforcer that lets every create by may still stop each later update of the object.
    async fn judge_an_update(&mut self, write: &Write, create: &Request, ruled: &mut Ruled) -> Result<()> {
        let (kind, name) = (&create.resource, create.object_name());
        let Some(object) =
            create.body.as_ref().filter(|_| !name.is_empty() && self.installed.treats_updates_apart(kind))
        else {
            return Ok(());
        };
        let judgement = if self.stage.put(object, false).await? {
            let update = kind.patch(&create.namespace, name, PatchType::Merge, json!({}));
            let reply = self.ask(vec![question(write.user.clone(), update.clone())]).await?.remove(0);
            self.doubted(reply.judgement, &update, false)
        } else {
            Judgement::untested("it could not be stored, so no update of it was judged")
        };
        // An owner's controller need not be allowed to update what it creates.
        if judgement.verdict > ruled.judgement.verdict && !judgement.is_unauthorized {
            ruled.judgement = judgement;
        }
        Ok(())
    }

    /// Follows each workload down to its Pods. `owners` have the place of their ruling.
    async fn judge_offspring(&mut self, mut owners: Vec<(usize, Value)>, rulings: &mut [Ruled]) -> Result<()> {
        while !owners.is_empty() {
            let (mut asked, mut questions) = (Vec::new(), Vec::new());
            for (at, owner) in std::mem::take(&mut owners) {
                for child in offspring(&owner) {
                    let kind = self.stage.surveyor.session.discovery().of(&child);
                    match kind.filter(|kind| self.installed.may_match(kind, Some("CREATE"))) {
                        Some(kind) => {
                            let request = kind.create(child);
                            questions.push(question(controller_of(owner.kind()).map(|it| it.0), request.clone()));
                            asked.push((at, request));
                        }
                        None => owners.push((at, child)),
                    }
                }
            }
            for ((at, request), reply) in asked.into_iter().zip(self.ask(questions).await?).collect_vec() {
                let (judgement, ruled) = (self.doubted(reply.judgement, &request, false), &mut rulings[at]);
                if judgement.verdict.goes_through() {
                    if judgement.verdict == Ruling::Mutated && ruled.judgement.verdict == Ruling::Allowed {
                        ruled.result = self.result(&judgement, &request, &without_owner(reply.body.clone()));
                    }
                    owners.push((at, reply.body));
                }
                if judgement.verdict > ruled.judgement.verdict {
                    (ruled.judgement, ruled.through) = (judgement, Some(request.resource.kind));
                }
            }
        }
        Ok(())
    }
}

/// An owner's uid and a Job's labels are new in each dry run.
fn without_owner(mut child: Value) -> Value {
    let uid = child.text("/metadata/ownerReferences/0/uid").to_owned();
    replace_texts(&mut child, &|text| (text == uid).then(String::new));
    child["metadata"]["ownerReferences"] = Value::Null;
    child
}
