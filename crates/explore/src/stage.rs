//! Puts cases to the server, each with what it needs there.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Object, Request, Resource};
use fencecheck_case::{Judgement, as_new};
use fencecheck_identity::User;
use fencecheck_kinds::{Target, sample};
use fencecheck_output::make_up_secrets;
use fencecheck_policy::{Heard, Input, Reads, Start};
use fencecheck_runner::{Past, Question, Reply, Surveyor};
use fencecheck_scenario::ADMIN;
use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::access::Right;
use crate::case::{Found, identity};

pub(crate) struct Stage<'r, 's, 'a> {
    pub surveyor: &'r mut Surveyor<'s, 'a>,
    /// The rights that RBAC turned out to lack.
    pub made_up: IndexSet<Right>,
    /// Whether a user may be given a right.
    may_grant: bool,
    /// Whether mutating policies are traced too, which takes a request that goes past them.
    traces_mutators: bool,
    needs: HashSet<Value>,
}

/// What came of a case.
pub(crate) struct Answered {
    pub reply: Reply,
    pub subresource: String,
    /// The object and the trace before any mutation.
    pub unmutated: Option<(Value, Heard)>,
}

fn question(case: &Found) -> Question {
    Question { actor: ADMIN.into(), user: case.user.clone(), request: case.request.clone() }
}

impl<'r, 's, 'a> Stage<'r, 's, 'a> {
    pub(crate) fn new(surveyor: &'r mut Surveyor<'s, 'a>, may_grant: bool, traces_mutators: bool) -> Self {
        let (made_up, needs) = Default::default();
        Self { surveyor, made_up, may_grant, traces_mutators, needs }
    }

    /// The first request for a target, from a seed of its kind if the server takes one. The flag says that it took none.
    pub(crate) async fn start(&mut self, target: &Target, seeds: &[Value], reads: &Reads) -> Result<(Start, bool)> {
        let (kind, user) = (&target.kind, User::default());
        let start = |schema, object: Value, completed| Start {
            target: target.clone(),
            schema: Rc::new(schema),
            object,
            completed,
            namespace: "default".into(),
            user,
            is_user_fixed: true,
        };
        if let Some((object, schema)) = target.own_kind() {
            return Ok((start(schema, object.clone(), object), false));
        }
        let guessed = reads.schema_of(&[Input::Object, Input::OldObject]);
        let schema = self.surveyor.session.schema_of(kind).await?.with_guesses(&guessed);
        let seed =
            seeds.iter().find(|seed| kind.is_kind_of(seed) && seed["apiVersion"] == kind.api_version()).map(as_a_start);
        for object in seed.iter().cloned().chain([sample(kind)]) {
            let mut written = object.clone();
            schema.repair(&mut written);
            if let Some(completed) = self.completed(kind, &written).await? {
                let has_passed_over = seed.as_ref().is_some_and(|seed| *seed != object);
                return Ok((start(schema, object, completed), has_passed_over));
            }
        }
        Ok((start(schema, sample(kind), Value::Null), seed.is_some()))
    }

    async fn completed(&mut self, kind: &Resource, object: &Value) -> Result<Option<Value>> {
        let create =
            Request { namespace: if kind.namespaced { "default" } else { "" }.into(), ..kind.create(object.clone()) };
        self.supply_account(&create).await?;
        let question = Question { actor: ADMIN.into(), user: None, request: create };
        let (response, _) = self.surveyor.rehearse_past(&[question], Past::All).await?.remove(0);
        let mut completed = Some(response.body).filter(|_| response.code < 300);
        completed.iter_mut().for_each(|body| {
            drop(body["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("managedFields")))
        });
        Ok(completed)
    }

    /// A server that only judges has no controller to make one.
    async fn supply_account(&mut self, request: &Request) -> Result<()> {
        let metadata = json!({"name": "default", "namespace": request.namespace});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        if request.resource.is(&Resource::pods()) { self.supply(&account).await } else { Ok(()) }
    }

    async fn supply(&mut self, object: &Value) -> Result<()> {
        if let Some(kind) =
            self.surveyor.session.discovery().of(object).cloned().filter(|_| self.needs.insert(object.clone()))
        {
            self.surveyor.store(&kind.create(object.clone())).await?;
        }
        Ok(())
    }

    /// The answers, in the order of the cases.
    pub(crate) async fn ask(&mut self, cases: &[&Found]) -> Result<Vec<Answered>> {
        let mut answers = Vec::new();
        for wave in waves(cases) {
            let mut ready = Vec::new();
            for at in wave {
                match self.prepare(cases[at]).await? {
                    None => ready.push(at),
                    Some(status) => answers.push((at, unstorable(status))),
                }
            }
            let asked = self.ask_wave(&ready.iter().map(|at| cases[*at]).collect_vec()).await?;
            answers.extend(ready.into_iter().zip(asked));
        }
        Ok(answers.into_iter().sorted_by_key(|(at, _)| *at).map(|(_, answer)| answer).collect())
    }

    async fn prepare(&mut self, case: &Found) -> Result<Option<Value>> {
        for object in case.needs.iter().cloned().chain(case.rights.iter().flat_map(Right::objects)) {
            self.supply(&object).await?;
        }
        self.supply_account(&case.request).await?;
        for object in case.given() {
            if let Some(status) = self.surveyor.give(object).await? {
                return Ok(Some(status));
            }
        }
        Ok(None)
    }

    async fn ask_wave(&mut self, cases: &[&Found]) -> Result<Vec<Answered>> {
        let mut replies = self.surveyor.ask(cases.iter().copied().map(question).collect()).await?;
        let lacking = replies.iter().positions(|reply| reply.judgement.is_unauthorized && self.may_grant).collect_vec();
        for case in lacking.iter().map(|at| cases[*at]) {
            let Some(right) = case.user.as_ref().map(|user| Right::to_send(&user.username, &case.target)) else {
                continue;
            };
            for object in right.objects() {
                self.supply(&object).await?;
            }
            self.made_up.insert(right);
        }
        let again = self.surveyor.ask(lacking.iter().map(|at| question(cases[*at])).collect()).await?;
        lacking.into_iter().zip(again).for_each(|(at, reply)| replies[at] = reply);
        let questions = cases.iter().copied().filter(|_| self.traces_mutators).map(question).collect_vec();
        let mut unmutated = self.surveyor.rehearse_past(&questions, Past::All).await?.into_iter();
        let answered = |(reply, case): (Reply, &&Found)| Answered {
            reply,
            subresource: case.target.subresource.clone(),
            unmutated: unmutated.next().map(|(response, heard)| (response.body, heard)),
        };
        Ok(replies.into_iter().zip(cases).map(answered).collect())
    }

    /// What comes of creating what a create of the case's came to.
    pub(crate) async fn second_pass(&mut self, case: &Found, result: &Value) -> Result<Reply> {
        let again = case.request.clone().with_body(as_new(result, case.request.body.as_ref().unwrap_or(&Value::Null)));
        self.prepare(case).await?;
        Ok(self.surveyor.ask(vec![Question { request: again, ..question(case) }]).await?.remove(0))
    }
}

fn as_a_start(seed: &Value) -> Value {
    let mut object = as_new(seed, &Value::Null);
    object["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("namespace"));
    // What the search finds is printed and written to files.
    make_up_secrets(&mut object);
    object
}

fn unstorable(status: Value) -> Answered {
    let reply = Reply { judgement: Judgement::untested(status.text("/message")), body: status, ..Reply::default() };
    Answered { reply, unmutated: None, subresource: String::new() }
}

/// The places of some cases, in groups within which none needs another form of an object than the others.
pub fn waves(cases: &[&Found]) -> Vec<Vec<usize>> {
    let mut waves: Vec<(HashMap<String, &Value>, Vec<usize>)> = Vec::new();
    for (at, case) in cases.iter().enumerate() {
        let agrees = |stored: &HashMap<String, &Value>| {
            case.given().all(|object| stored.get(&identity(object)).is_none_or(|own| *own == object))
        };
        let wave = waves.iter().position(|(stored, _)| agrees(stored)).unwrap_or(waves.len());
        waves.resize_with(waves.len().max(wave + 1), Default::default);
        waves[wave].0.extend(case.given().map(|object| (identity(object), object)));
        waves[wave].1.push(at);
    }
    waves.into_iter().map(|(_, places)| places).collect()
}
