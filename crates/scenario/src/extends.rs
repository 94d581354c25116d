//! `extends`: the steps of another scenario, put to another enforcer.

use std::collections::BTreeSet;

use fencecheck_manifest::{Entry, Node, Problems, Shape};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// Another scenario whose principals, setup, steps and control this one runs too.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Extension {
    /// Its file. Every other path is then relative to that file's folder.
    pub scenario: String,
    /// For each policy that its expectations name, the webhook that must answer instead.
    #[serde(default)]
    webhooks: IndexMap<String, String>,
    /// Words to replace in it.
    #[serde(default)]
    substitute: IndexMap<String, Node>,
    /// The action to take in place of each of its own, by `id`.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, crate::action::Action>")]
    actions: IndexMap<String, Node>,
}

impl Extension {
    /// One scenario from the two. `own` is the one that extends `base`.
    pub(crate) fn merge(&self, own: &Node, mut base: Node, problems: &mut Problems) -> Node {
        let written = own.get("extends").unwrap_or(own);
        let mut unused = |section: &str, key: &str| {
            let at = written.get(section).unwrap_or(written).at_key(key);
            problems.add(at.problem(format!("{} has no `{key}` that this could replace", self.scenario)));
        };
        self.substitute.keys().filter(|word| !base.mentions(word)).for_each(|word| unused("substitute", word));
        base.substitute(&self.substitute.clone().into_iter().collect::<Vec<_>>());
        let mut used = BTreeSet::new();
        self.rewrite(&mut base, "", &mut used);
        let keys =
            self.webhooks.keys().map(|key| ("webhooks", key)).chain(self.actions.keys().map(|key| ("actions", key)));
        keys.filter(|(section, key)| !used.contains(&(*section, key.to_string())))
            .for_each(|(section, key)| unused(section, key));

        ["name", "claim"].iter().for_each(|key| base.remove(key));
        for mut entry in own.entries().iter().filter(|entry| entry.name() != "extends").cloned() {
            let (ours, theirs) = (&entry.value, base.get(entry.name()));
            entry.value.shape = match (entry.name(), &ours.shape, theirs) {
                ("setup" | "tools", Shape::List(items), Some(theirs)) => Shape::List([items, theirs.items()].concat()),
                ("steps", Shape::List(items), Some(theirs)) => Shape::List([theirs.items(), items].concat()),
                ("principals", Shape::Map(entries), Some(theirs)) => {
                    let mut all = theirs.clone();
                    entries.iter().for_each(|it| all.put(it.clone()));
                    all.shape
                }
                (_, shape, _) => shape.clone(),
            };
            base.put(entry);
        }
        Node { at: own.at.clone(), ..base }
    }

    /// `key` is the one that the node, or the list that holds it, stands under.
    fn rewrite(&self, node: &mut Node, key: &str, used: &mut BTreeSet<(&'static str, String)>) {
        let id = node.entry("id").filter(|_| matches!(key, "do" | "setup")).cloned();
        if let Some((id, (name, action))) =
            id.and_then(|id| Some((id.clone(), self.actions.get_key_value(id.value.text()?)?)))
        {
            *node = action.clone();
            node.put(id);
            used.insert(("actions", name.clone()));
            return;
        }
        match &mut node.shape {
            Shape::List(items) => items.iter_mut().for_each(|item| self.rewrite(item, key, used)),
            Shape::Map(claims) if key == "expect" => claims.iter_mut().for_each(|claim| self.redirect(claim, used)),
            Shape::Map(entries) => {
                let holds_actions =
                    |name: &str| matches!(name, "setup" | "steps" | "break" | "do" | "cases" | "expect");
                for entry in
                    entries.iter_mut().filter(|it| holds_actions(it.name()) || key == "break" && it.name() == "remove")
                {
                    let key = entry.name().to_owned();
                    self.rewrite(&mut entry.value, &key, used);
                }
            }
            Shape::Scalar { .. } => {
                if let Some(webhook) = node.text().filter(|_| key == "remove").and_then(|name| self.webhooks.get(name))
                {
                    *node = Node::from_json(&json!(webhook), &node.at);
                }
            }
        }
    }

    fn redirect(&self, claim: &mut Entry, used: &mut BTreeSet<(&'static str, String)>) {
        let policy = claim.value.get("policy").and_then(Node::text);
        if let Some((policy, webhook)) = policy.and_then(|name| self.webhooks.get_key_value(name)) {
            claim.value.remove("policy");
            claim.value.put(Node::from_json(&json!({"webhook": webhook}), &claim.value.at).entries()[0].clone());
            used.insert(("webhooks", policy.clone()));
        }
    }
}
