//! Copies of a policy that refuse nothing, and write what each validation came to into the audit log.
//!
//! Warnings would not do, as the server cuts them off at about fifty.

use std::collections::HashMap;

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::Answer;
use fencecheck_runner::{Session, helper_metadata};
use serde_json::{Value, json};

/// A policy may have twenty audit annotations, and one of ours says that it ran.
const MOST_VALIDATIONS: usize = 19;

/// A policy with its bindings, as it is or with a change.
#[derive(Clone)]
pub struct Variant {
    /// The policy.
    pub policy: Value,
    /// Its bindings.
    pub bindings: Vec<Value>,
}

/// What one validation came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mark {
    Passes,
    Fails,
    Errs,
}

/// The marks of a copy's validations, or `None` when it did not run.
pub(crate) type Marks = Option<Vec<Mark>>;

pub(crate) struct Guide {
    /// The name of the policy that it is a copy of.
    pub policy: String,
    name: String,
    bindings: usize,
    validations: usize,
    ignores_errors: bool,
}

impl Guide {
    /// `None` when the server will not have it.
    pub(crate) async fn install(session: &mut Session<'_>, name: String, variant: &Variant) -> Result<Option<Self>> {
        let mut spec = variant.policy["spec"].clone();
        let (mut variables, mut annotations) =
            (spec.list("/variables").to_vec(), vec![json!({"key": "ran", "valueExpression": "'y'"})]);
        for (at, validation) in spec.list("/validations").iter().take(MOST_VALIDATIONS).enumerate() {
            variables.push(json!({"name": format!("fencecheck{at}"), "expression": validation["expression"]}));
            annotations.push(
                json!({"key": at.to_string(), "valueExpression": format!("variables.fencecheck{at} ? 'y' : 'n'")}),
            );
        }
        let guide = Self {
            policy: variant.policy.name().into(),
            bindings: variant.bindings.len(),
            validations: annotations.len() - 1,
            ignores_errors: spec["failurePolicy"] == "Ignore",
            name,
        };
        spec["variables"] = variables.into();
        spec["auditAnnotations"] = annotations.into();
        spec["validations"] = Value::Null;
        spec["failurePolicy"] = "Ignore".into();
        // The controller manager spends no type check on a wildcard.
        for rule in spec["matchConstraints"]["resourceRules"].as_array_mut().into_iter().flatten() {
            rule["apiVersions"] = json!(["*"]);
        }
        let policy = json!({"metadata": helper_metadata(&guide.name), "spec": spec});
        if !session.write_as_admin(&Resource::policies().create(policy)).await?.is_success() {
            return Ok(None);
        }
        for (at, binding) in variant.bindings.iter().enumerate() {
            let mut spec = binding["spec"].clone();
            spec["policyName"] = guide.name.as_str().into();
            spec["validationActions"] = json!(["Audit"]);
            let binding = json!({"metadata": helper_metadata(&format!("{}-{at}", guide.name)), "spec": spec});
            session.write_as_admin(&Resource::policy_bindings().create(binding)).await?;
        }
        Ok(Some(guide))
    }

    /// Spares the server its work. Nothing waits for that.
    pub(crate) async fn retire(&self, session: &Session<'_>) -> Result<()> {
        for at in 0..self.bindings {
            session.admin().send(&Resource::policy_bindings().delete("", &format!("{}-{at}", self.name))).await?;
        }
        Ok(())
    }

    pub(crate) fn marks(&self, annotations: &HashMap<&str, &str>) -> Marks {
        annotations.get(format!("{}/ran", self.name).as_str())?;
        // With several params, the values are joined.
        let mark = |at: usize| match annotations.get(format!("{}/{at}", self.name).as_str()) {
            Some(values) if values.contains('n') => Mark::Fails,
            Some(_) => Mark::Passes,
            None => Mark::Errs,
        };
        Some((0..self.validations).map(mark).collect())
    }

    /// What the policy would do with these marks.
    pub(crate) fn verdict(&self, marks: &Marks) -> Mark {
        let counts = |mark: &&Mark| **mark == Mark::Fails || **mark == Mark::Errs && !self.ignores_errors;
        marks.iter().flatten().find(counts).copied().unwrap_or(Mark::Passes)
    }
}

pub(crate) fn annotations(answer: &Answer) -> HashMap<&str, &str> {
    answer.annotations.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}
