//! The objects next to one that a scenario has sent, as one enforcer reads them.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::Enforcer;
use fencecheck_identity::User;
use fencecheck_kinds::{Edit, Operation, Target};
use fencecheck_policy::{BoundPolicy, Goal, Input, Proposal, Solver, Start, Surroundings};
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::Value;

use crate::subjects::Subjects;

/// One create, and the enforcer that refuses it.
pub struct Nearby {
    policies: Vec<BoundPolicy>,
    solver: Solver,
    start: Start,
}

impl Nearby {
    /// `user` creates an object of a kind in a namespace.
    pub async fn new(
        session: &Session<'_>,
        enforcer: &Enforcer,
        kind: &Resource,
        namespace: &str,
        user: &User,
    ) -> Result<Self> {
        let subjects = Subjects::read(session, &[enforcer.name().into()], &[]).await?;
        let guessed = subjects.reads().schema_of(&[Input::Object]);
        let schema = Rc::new(session.schema_of(kind).await?.with_guesses(&guessed));
        let namespaces = session.admin().list(&Resource::namespaces().list("")).await?;
        let target = Target { kind: kind.clone(), subresource: String::new(), operation: Operation::Create };
        let (object, completed, namespace, user) = (Value::Null, Value::Null, namespace.into(), user.clone());
        Ok(Self {
            policies: subjects.searched().cloned().collect(),
            solver: Solver::new(Surroundings { params: subjects.params, namespaces }),
            start: Start { target, schema, object, completed, namespace, user, is_user_fixed: true },
        })
    }

    fn proposal(&self, object: &Value) -> Proposal {
        Proposal::new(Rc::new(Start { object: object.clone(), ..self.start.clone() }), &self.solver.surroundings)
    }

    fn stays(&self, proposal: &Proposal) -> bool {
        proposal.changes().iter().all(|change| change.input == Input::Object)
            && proposal.namespace.name() == self.start.namespace
    }

    /// The objects like this one that the enforcer should look at and let by.
    pub fn passing(&self, object: &Value) -> Vec<Value> {
        let base = [self.proposal(object)];
        let passing = |policy: &BoundPolicy| {
            self.solver.propose(&Goal::passing(policy, &[]), &base, &HashSet::from([base[0].key()]), 1)
        };
        let all = self.policies.iter().flat_map(passing).filter(|proposal| self.stays(proposal));
        all.map(|proposal| proposal.written(Input::Object).clone()).collect()
    }

    /// Each edit that could give one of the enforcer's conditions another value, with the object that it makes.
    pub fn edits(&self, object: &Value) -> Vec<(Edit, Value)> {
        let base = self.proposal(object);
        let all = self
            .policies
            .iter()
            .flat_map(|policy| self.solver.neighbours(policy, &base))
            .filter(|proposal| self.stays(proposal));
        all.filter_map(|proposal| {
            Some((proposal.changes().last()?.edit.clone(), proposal.written(Input::Object).clone()))
        })
        .unique()
        .collect()
    }

    /// The texts that the enforcer compares a field of this name with, and those in its params.
    pub fn texts_near(&self, field: &str) -> Vec<String> {
        fn texts_in(value: &Value) -> Vec<String> {
            let inner = value
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !matches!(key.as_str(), "metadata" | "apiVersion" | "kind"));
            let inner = inner.map(|(_, field)| field).chain(value.list(""));
            value
                .text("")
                .split([',', ' ', '\n'])
                .filter(|text| !text.is_empty())
                .map(String::from)
                .chain(inner.flat_map(texts_in))
                .collect()
        }
        let of_policy = |policy: &BoundPolicy| {
            let reads = policy.reads();
            let own = reads.texts_of(field).into_iter().map(String::from).collect_vec();
            [own, texts_in(&self.solver.surroundings.params[policy.params].object)].concat()
        };
        self.policies.iter().flat_map(of_policy).unique().collect()
    }
}
