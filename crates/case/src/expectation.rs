//! All that is claimed of one answer, and the judging of it.

use std::borrow::Cow;
use std::rc::Rc;

use fencecheck_manifest::{Node, Problems, decode, known_entries};
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Map;

use crate::answer::{Answer, Caveat, Outcome};
use crate::claim::{ActionKind, Claim, Expected, Finding, Topic};
use crate::claims::{Allowed, ComesOutOtherwise, KEYS, NoWarnings, NotFound};
use crate::enforcer::Enforcer;

/// The claims under one `expect`. With none about the outcome, the request must be allowed.
#[derive(Clone, Debug, Default)]
pub struct Expectation(Vec<Rc<dyn Claim>>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Word {
    Allowed,
    NotFound,
}

impl Expectation {
    /// The default.
    pub fn allowed() -> Self {
        Self::default()
    }

    /// Whether it claims no more than [`Self::allowed`].
    pub fn is_only_allowed(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads the value of `expect` for an action of this kind, and records what is wrong with it.
    pub fn read(node: &Node, kind: ActionKind, problems: &mut Problems) -> Self {
        let mut claims: Vec<(&Node, Rc<dyn Claim>)> = Vec::new();
        if node.text().is_none() {
            let names = KEYS.iter().map(|key| key.name).collect_vec();
            let entries = known_entries(node, &names, problems);
            for (key, entry) in
                KEYS.iter().filter_map(|key| Some((key, entries.iter().find(|it| it.name() == key.name)?)))
            {
                // An empty value would otherwise fall back to "allowed" and pass.
                if entry.value.is_null() {
                    problems.add(entry.no_value());
                } else if key.name == "allowed" && entry.value.json() == false {
                    problems.add(entry.key.at.problem("say which layer must refuse, such as `refused: {rbac: true}`"));
                } else {
                    entry.value.blank_entries().for_each(|blank| problems.add(blank.no_value()));
                    claims.extend((key.read)(&entry.value, problems).map(|claim| (&entry.key, claim)));
                }
            }
        } else if let Some(Word::NotFound) = decode(node, problems) {
            claims.push((node, Rc::new(NotFound)));
        }
        for (written, claim) in &claims {
            claim.flaw(kind).into_iter().for_each(|flaw| problems.add(written.at.problem(flaw)));
        }
        let expectation = Self(claims.into_iter().map(|(_, claim)| claim).collect());
        if let Some(cause) = expectation.contradiction(kind) {
            problems.add(node.at.problem(cause));
        }
        expectation
    }

    fn contradiction(&self, kind: ActionKind) -> Option<&'static str> {
        let is_refusal = self.refusal().is_some();
        let success = Answer { exit: Some(0), ..Answer::default() };
        Some(match kind {
            ActionKind::Given => "`given` goes past every policy and webhook, so it has no answer to expect",
            ActionKind::File => "a change to a file has no answer to expect",
            ActionKind::Process => "`start` and `stop` have no answer to expect; `ready` takes an action that has",
            _ if self.about(Topic::Outcome).count() > 1 => "a request has one outcome, and this expects two",
            _ if self.about(Topic::Warnings).count() > 1 => "`warned` and `noWarnings` cannot both hold",
            _ if is_refusal
                && [Topic::Body, Topic::Mutation, Topic::SecondPass].into_iter().any(|it| self.reads(it)) =>
            {
                "a refused request has no object to look into; read it back with `get`"
            }
            _ if is_refusal
                && self.about(Topic::Exit).flat_map(|claim| claim.judge(&success)).any(|finding| finding.held) =>
            {
                "a program that is refused does not exit with 0"
            }
            _ => return None,
        })
    }

    /// The same, and with no claim about warnings, that there are none.
    pub fn forbidding_other_warnings(mut self) -> Self {
        if !self.reads(Topic::Warnings) {
            self.0.push(Rc::new(NoWarnings));
        }
        self
    }

    /// The claims that read one part of the answer.
    pub fn about(&self, topic: Topic) -> impl Iterator<Item = &dyn Claim> {
        self.0.iter().map(Rc::as_ref).filter(move |claim| claim.topic() == topic)
    }

    /// Whether any claim reads this part of the answer.
    pub fn reads(&self, topic: Topic) -> bool {
        self.about(topic).next().is_some()
    }

    /// How the request must be turned away, or `None` when it must not be.
    pub fn refusal(&self) -> Option<Expected> {
        self.0.iter().find_map(|claim| claim.refusal())
    }

    /// Every enforcer that it names.
    pub fn enforcers(&self) -> impl Iterator<Item = Enforcer> {
        self.0.iter().filter_map(|claim| claim.enforcer())
    }

    /// The enforcer that the negative control takes away.
    pub fn control(&self) -> Option<Enforcer> {
        self.0.iter().find_map(|claim| claim.control())
    }

    /// The enforcer that must change the object.
    pub fn mutator(&self) -> Option<Enforcer> {
        self.0.iter().find_map(|claim| claim.mutator())
    }

    /// What must hold of the same request once its enforcer is gone.
    pub fn for_control(&self) -> Self {
        Self(self.mutator().into_iter().map(|enforcer| Rc::new(ComesOutOtherwise(enforcer)) as Rc<dyn Claim>).collect())
    }

    /// The file that holds the object which must come back.
    pub fn file(&self) -> Option<&str> {
        self.0.iter().find_map(|claim| claim.file())
    }

    /// The enforcers whose claims the answer does not bear out.
    pub fn disappointed_in(&self, answer: &Answer) -> Vec<Enforcer> {
        let failed = self.0.iter().filter(|claim| claim.judge(answer).iter().any(|finding| !finding.held));
        failed.filter_map(|claim| claim.enforcer()).unique().collect()
    }

    /// The answer's caveats that no claim expects.
    pub fn unclaimed<'a>(&'a self, answer: &'a Answer) -> impl Iterator<Item = &'a Caveat> {
        answer.caveats.iter().filter(|caveat| !self.0.iter().any(|claim| claim.accounts_for(caveat)))
    }

    /// The first claim that fails, or else all of them together.
    pub fn judge(&self, answer: &Answer) -> Finding {
        let is_implied = !self.reads(Topic::Outcome) && !self.reads(Topic::Exit);
        let mut findings = if is_implied { Allowed.judge(answer) } else { Vec::new() };
        findings.extend(self.0.iter().flat_map(|claim| claim.judge(answer)));
        if let Some(failed) = findings.iter().position(|finding| !finding.held) {
            return findings.swap_remove(failed);
        }
        // "Allowed" goes without saying when there is more to say.
        let skipped = usize::from(findings.len() > 1 && answer.outcome == Outcome::Allowed && !self.reads(Topic::Exit));
        let told = &findings[skipped..];
        Finding::new(true, told.iter().map(|it| &it.expected).join(", "), told.iter().map(|it| &it.actual).join(", "))
    }

    /// As [`Self::judge`], and a caveat that leaves the claim unproven fails it too.
    pub fn judge_strictly(&self, answer: &Answer) -> Finding {
        let finding = self.judge(answer);
        match self.unclaimed(answer).find(|caveat| caveat.fails_strict()) {
            Some(caveat) if finding.held => Finding::new(
                false,
                finding.expected + ", with no caveat (--strict)",
                format!("{}, but {caveat}", finding.actual),
            ),
            _ => finding,
        }
    }
}

impl JsonSchema for Expectation {
    fn schema_name() -> Cow<'static, str> {
        "Expectation".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut properties: Map<_, _> =
            KEYS.iter().map(|key| (key.name.into(), (key.schema)(generator).into())).collect();
        properties.insert("eventually".into(), json_schema!({"type": ["string", "number"]}).into());
        json_schema!({
            "type": ["string", "object"],
            "pattern": "^(allowed|notFound)$",
            "properties": properties,
            "additionalProperties": false,
        })
    }
}
