//! Which paths of its inputs a policy reads, and as what.

use std::mem::discriminant;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cel::{Expr, Input};
use crate::flow::{Path, Step, Usage, paths_read};
use crate::policy::{Policy, Role};

/// What a policy reads.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub(crate) all: Vec<(Path, Usage)>,
    /// It has an expression that cannot be read, which could read anything.
    is_partial: bool,
}

impl Policy {
    /// What all of its expressions read.
    pub fn reads(&self) -> Reads {
        let mut reads = Reads::default();
        // A variable counts where it is used.
        for part in self.parts.iter().filter(|part| part.role != Role::Variable) {
            let usage = if matches!(part.role, Role::Message | Role::AuditAnnotation | Role::Mutation) {
                Usage::Anything
            } else {
                Usage::Flag
            };
            match &part.tree {
                Ok(tree) => reads.all.extend(paths_read(tree, usage)),
                Err(_) => reads.is_partial = true,
            }
        }
        reads.all = reads.all.into_iter().unique().collect();
        reads
    }
}

impl Reads {
    /// What a policy's manifest reads.
    pub fn of(policy: &Value) -> Self {
        Policy::read(policy).reads()
    }

    pub(crate) fn of_tree(condition: &Expr) -> Self {
        Self { all: paths_read(condition, Usage::Flag), is_partial: false }
    }

    /// What one match condition reads.
    pub fn of_condition(expression: &str) -> Self {
        Self::of(&json!({"spec": {"matchConditions": [{"expression": expression}]}}))
    }

    /// What several read between them.
    pub fn together(all: impl IntoIterator<Item = Self>) -> Self {
        let add = |sum: Self, more: Self| Self {
            all: [sum.all, more.all].concat(),
            is_partial: sum.is_partial || more.is_partial,
        };
        all.into_iter().fold(Self::default(), add)
    }

    pub(crate) fn of_input(&self, input: Input) -> impl Iterator<Item = (&[Step], &Usage)> {
        let own = self.all.iter().filter(move |(path, _)| discriminant(&path.input) == discriminant(&input));
        own.map(|(path, usage)| (&path.steps[..], usage))
    }

    /// Whether the value at a path could matter: it is read, or something below it, or all of something above it.
    pub fn may_read(&self, input: Input, fields: &[&str]) -> bool {
        let agrees = |(step, field): (&Step, &&str)| !matches!(step, Step::Field(name) if name != field);
        let overlaps = |(steps, usage): (&[Step], &Usage)| {
            let depth = match usage {
                Usage::Presence => steps.len(),
                Usage::Collection | Usage::Size => steps.len() + 1,
                _ => usize::MAX,
            };
            steps.iter().zip(fields).all(agrees) && fields.len() <= depth
        };
        self.is_partial || self.of_input(input).any(overlaps)
    }

    /// Whether a path that is read has a field of this name.
    pub fn names(&self, field: &str) -> bool {
        self.is_partial || self.all.iter().any(|(path, _)| path.steps.contains(&Step::Field(field.into())))
    }

    /// Whether the authorizer is asked.
    pub fn authorizer(&self) -> bool {
        self.may_read(Input::Authorizer, &[])
    }

    /// Whether it could matter who is asking.
    pub fn caller(&self) -> bool {
        self.authorizer() || self.may_read(Input::Request, &["userInfo"])
    }

    /// Whether the object's name could matter.
    pub fn name(&self) -> bool {
        self.may_read(Input::Request, &["name"])
            || [Input::Object, Input::OldObject].iter().any(|input| self.may_read(*input, &["metadata", "name"]))
    }

    /// Whether a dry run could be told from a write.
    pub fn dry_run(&self) -> bool {
        self.may_read(Input::Request, &["dryRun"]) || self.may_read(Input::Request, &["options", "dryRun"])
    }

    /// Whether an impersonation extra could be noticed.
    pub fn extra(&self) -> bool {
        self.may_read(Input::Request, &["userInfo", "extra"])
    }

    /// The texts that a path is compared with.
    pub fn compared_with(&self, input: Input, fields: &[&str]) -> Vec<&str> {
        let wanted = fields.iter().map(|field| Step::Field((*field).into())).collect_vec();
        let usages = self.of_input(input).filter(|(steps, _)| *steps == wanted).map(|(_, usage)| usage);
        usages.filter_map(|usage| if let Usage::Like(value) = usage { value.as_str() } else { None }).unique().collect()
    }

    /// The texts that any field of this name is compared with.
    pub fn texts_of(&self, field: &str) -> Vec<&str> {
        let is_named = |path: &Path| {
            path.steps.iter().rfind(|step| matches!(step, Step::Field(_))) == Some(&Step::Field(field.into()))
        };
        let usages = self.all.iter().filter(|(path, _)| is_named(path)).map(|(_, usage)| usage);
        usages.filter_map(|usage| if let Usage::Like(value) = usage { value.as_str() } else { None }).unique().collect()
    }

    /// The keys that are read of the labels of any of these inputs.
    pub fn label_keys(&self, inputs: &[Input]) -> Vec<&str> {
        let paths = self.all.iter().map(|(path, _)| path).filter(|path| inputs.contains(&path.input));
        let keys = paths.flat_map(|path| path.steps.iter().tuple_windows()).filter_map(|steps| match steps {
            (Step::Field(map), Step::Field(key)) if map == "labels" => Some(key.as_str()),
            _ => None,
        });
        keys.unique().collect()
    }

    /// The path of each list or map of `object` that is gone through, with `0` for any item above it.
    pub fn collections(&self) -> Vec<Vec<String>> {
        self.paths_used_as(&[Usage::Collection])
    }

    /// The same of each text of `object` that is converted to a number or a quantity.
    pub fn conversions(&self) -> Vec<Vec<String>> {
        self.paths_used_as(&[Usage::Digits, Usage::Quantity])
    }

    fn paths_used_as(&self, usages: &[Usage]) -> Vec<Vec<String>> {
        let own = self.all.iter().filter(|(path, usage)| path.input == Input::Object && usages.contains(usage));
        own.map(|(path, _)| path.keys()).unique().collect()
    }

    /// Whether anything of `object` is read beside its kind and its metadata.
    pub fn content(&self) -> bool {
        let is_content = |step: &Step| !matches!(step, Step::Field(name) if ["metadata", "kind", "apiVersion"].contains(&name.as_str()));
        self.is_partial || self.of_input(Input::Object).any(|(steps, _)| steps.first().is_some_and(is_content))
    }

    /// Every text that anything is compared with.
    pub fn texts(&self) -> Vec<&str> {
        let texts =
            self.all.iter().filter_map(|(_, usage)| if let Usage::Like(it) = usage { it.as_str() } else { None });
        texts.unique().collect()
    }
}
