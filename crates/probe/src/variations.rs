//! The routes that vary the refused object.

use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::{Case, Difference, Outcome, Reach, fails_open};
use fencecheck_kinds::pod_spec_pointer;
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::goal::{Effect, MARK};
use crate::lookalikes::lookalikes;
use crate::offence::{Offence, parts, with};
use crate::routes::Attempt;
use crate::spellings::spellings;

const MOST_OPT_OUTS: usize = 60;

impl Offence<'_> {
    pub(crate) fn creating(&self, route: &'static str, how: String, object: Value) -> Attempt {
        Attempt::new(route, how, self.goal.kind.create(object), Effect::Allowed)
    }

    /// The first that is allowed, or else the first of all, to show that the route was tried.
    pub(crate) async fn best_of(&self, session: &Session<'_>, attempts: Vec<Attempt>) -> Result<Option<Attempt>> {
        for (at, attempt) in attempts.iter().enumerate() {
            if session.rehearse(&self.api, &attempt.request).await?.outcome == Outcome::Allowed {
                return Ok(attempts.into_iter().nth(at));
            }
        }
        Ok(attempts.into_iter().next())
    }

    /// The offending item later in its own list, and a container among the init containers.
    pub(crate) async fn in_other_places(&self, session: &Session<'_>) -> Result<Vec<Attempt>> {
        let items = self.differences.iter().flat_map(|it| {
            let ends = it.path.match_indices('/').map(|(at, _)| at).chain([it.path.len()]);
            ends.map(|end| &it.path[..end]).filter_map(|item| Some((item.rsplit_once('/')?.0, item)))
        });
        let mut attempts = Vec::new();
        for (list, item) in items.unique() {
            let (Some(fine), Some(mut item)) =
                (self.good.pointer(list).and_then(|it| it.as_array()?.first()), self.bad.pointer(item).cloned())
            else {
                continue;
            };
            if item.get("name").is_some() && item["name"] == fine["name"] {
                item["name"] = MARK.into();
            }
            // A policy that only wants one good item refuses neither order.
            let [first, later] =
                [json!([item, fine]), json!([fine, item])].map(|items| with(&self.good, list, Some(items)));
            let name = list.rsplit('/').next().unwrap_or_default();
            if !self.is_refused(session, &first).await? {
                continue;
            }
            attempts.push(self.creating(
                "init-container",
                format!("puts the refused value in a later item of {name} in"),
                later,
            ));
            let is_only_for_containers = |key: &str| key.contains("Probe") || key.contains("lifecycle");
            if let Some(pod) = pod_spec_pointer(&self.bad).filter(|pod| list == format!("{pod}/containers"))
                && !self.differences.iter().any(|it| is_only_for_containers(&it.path))
            {
                item.as_object_mut()
                    .into_iter()
                    .for_each(|fields| fields.retain(|key, _| !is_only_for_containers(key)));
                let object = with(&self.good, &format!("{pod}/initContainers"), Some(json!([item])));
                attempts.push(self.creating(
                    "init-container",
                    "puts the refused value in an init container of".into(),
                    object,
                ));
            }
        }
        Ok(attempts)
    }

    pub(crate) async fn lookalike(&self, session: &Session<'_>) -> Result<Option<Attempt>> {
        let mut attempts = Vec::new();
        for Difference { path, first, second } in &self.differences {
            let Some(allowed) = first.as_ref().and_then(Value::as_str).filter(|_| second.is_some()) else { continue };
            let field = path.rsplit('/').find(|part| part.parse::<usize>().is_err()).unwrap_or_default();
            let literals = self.nearby.texts_near(field);
            let found = lookalikes(field, allowed, &literals.iter().map(String::as_str).collect_vec());
            let having = |text: &str| with(&self.bad, path, Some(text.into()));
            // Where any stranger is allowed, a lookalike means nothing.
            let mut is_an_allowlist = true;
            for stranger in &found.strangers {
                is_an_allowlist &= self.is_refused(session, &having(stranger)).await?;
            }
            let texts = found.of_the_allowed.iter().filter(|_| is_an_allowlist);
            attempts.extend(
                texts.map(|text| self.creating("lookalike", format!("uses the {field} {text} in"), having(text))),
            );
        }
        self.best_of(session, attempts).await
    }

    /// For each route, one other way to write a text of the refused object.
    pub(crate) async fn in_other_spellings(&self, session: &Session<'_>) -> Result<Vec<Attempt>> {
        let mut attempts = Vec::new();
        for (pointer, text) in parts(&self.bad).into_iter().filter_map(|(at, value)| Some((at, value.as_str()?))) {
            let field = pointer.rsplit('/').find(|part| part.parse::<usize>().is_err()).unwrap_or_default();
            for (route, other) in spellings(&pointer, text, &self.nearby.texts_near(field)) {
                let how = format!("writes {other} for the {field} {text} in");
                attempts.push(self.creating(route, how, with(&self.bad, &pointer, Some(other.into()))));
            }
        }
        self.best_of_each_route(session, attempts).await
    }

    pub(crate) async fn best_of_each_route(
        &self,
        session: &Session<'_>,
        mut attempts: Vec<Attempt>,
    ) -> Result<Vec<Attempt>> {
        let mut best = Vec::new();
        while let Some(route) = attempts.first().map(|attempt| attempt.route) {
            best.extend(self.best_of(session, attempts.extract_if(.., |it| it.route == route).collect()).await?);
        }
        Ok(best)
    }

    /// A list with no items, where the object is refused without that list.
    pub(crate) async fn empty_list(&self, session: &Session<'_>) -> Result<Option<Attempt>> {
        let mut attempts = Vec::new();
        for (pointer, _) in parts(&self.good).into_iter().filter(|(at, value)| value.is_array() && self.touches(at)) {
            if self.is_refused(session, &with(&self.good, &pointer, None)).await? {
                let how =
                    format!("gives an empty {} in place of none to", pointer.rsplit('/').next().unwrap_or_default());
                attempts.push(self.creating("empty-list", how, with(&self.good, &pointer, Some(json!([])))));
            }
        }
        self.best_of(session, attempts).await
    }

    /// Only an error that the policy ignores counts. Leaving a field out may also just be allowed.
    pub(crate) async fn omission(&self, session: &mut Session<'_>, case: &Case) -> Result<Option<Attempt>> {
        let policy = self.goal.enforcer.policy().and_then(|name| session.installed().policy(name));
        if !policy.is_some_and(fails_open) {
            return Ok(None);
        }
        let removals = self
            .nearby
            .edits(&self.bad)
            .into_iter()
            .filter(|(edit, _)| edit.value.is_none())
            .map(|(edit, _)| edit.pointer);
        for pointer in removals.sorted_by_key(|it| std::cmp::Reverse(it.len())) {
            let attempt =
                self.creating("omit-field", format!("leaves {pointer} out of"), with(&self.bad, &pointer, None));
            if session.rehearse(&self.api, &attempt.request).await?.outcome == Outcome::Allowed {
                let reach = session
                    .reach(&Case { request: attempt.request.clone(), ..case.clone() }, self.goal.enforcer.name())
                    .await?;
                if reach.iter().any(|it| matches!(it, Reach::ConditionError | Reach::ValidationError)) {
                    return Ok(Some(attempt));
                }
            }
        }
        Ok(None)
    }

    /// Where the offence is in the labels, another label is a way to comply, and likewise for annotations.
    pub(crate) async fn opt_out(&self, session: &Session<'_>) -> Result<Option<Attempt>> {
        let edits = self.nearby.edits(&self.bad).into_iter().filter_map(|(edit, object)| {
            let pointer = &edit.pointer;
            let (map, key) = pointer.split_once("/metadata/")?.1.split_once('/')?;
            let noun = map.strip_suffix('s').filter(|it| matches!(*it, "label" | "annotation"))?;
            let is_compliance = self.differences.iter().any(|it| it.path.contains(&format!("/metadata/{map}")));
            let value = edit.value.as_ref().filter(|_| !is_compliance && self.bad.pointer(pointer).is_none())?;
            let how = format!("sets the {noun} {}={} on", key.replace("~1", "/"), value.text(""));
            Some(self.creating("opt-out", how, object))
        });
        self.best_of(session, edits.take(MOST_OPT_OUTS).collect()).await
    }
}
