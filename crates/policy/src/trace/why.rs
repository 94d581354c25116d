//! A trace as an author reads it: the clauses that decided, down to their conditions.

use itertools::Itertools;

use super::heard::Mark;
use super::marked::{Marked, Trace};
use crate::bound::{BoundPolicy, Clause, Location};
use crate::cel::{Macro, Op};
use crate::logic::Logic;

/// The budget of items that are shown of one list, and of characters of one value.
const MOST_ITEMS: usize = 5;
const LONGEST_VALUE: usize = 200;

/// One line of an explanation.
#[derive(Clone, Debug)]
pub struct Reason {
    /// How many lines it stands under.
    pub depth: usize,
    /// The expression, rule or selector term.
    pub words: String,
    /// What it came to.
    pub mark: Mark,
    /// The item that the lines under it are about, such as `containers[1]`.
    pub item: String,
    /// Each operand that it read, with its value.
    pub values: Vec<(String, String)>,
    /// Where it is written.
    pub location: Location,
}

/// What one clause of a policy did to a request.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Such as `validations[0]` or `namespaceSelector`.
    pub part: String,
    /// Whether it only chooses which requests the policy looks at.
    pub is_scope: bool,
    /// What it came to.
    pub mark: Mark,
    /// The name of the params, if any.
    pub params: String,
    /// Where it is written.
    pub location: Location,
    /// Why.
    pub reasons: Vec<Reason>,
}

impl Trace {
    /// The clauses that kept the request out of scope, or else each validation that did not pass, or else all of them.
    /// `hides_texts` leaves out the values and keys, as for a Secret.
    pub fn why(&self, policy: &BoundPolicy, hides_texts: bool) -> Vec<Verdict> {
        let is_in_scope = self.is_in_scope();
        let (clauses, marked) = match is_in_scope {
            Mark::Is(true) if policy.validations.is_empty() && !policy.branches.is_empty() => {
                (&policy.branches, &self.branches)
            }
            Mark::Is(true) if !policy.validations.is_empty() => (&policy.validations, &self.validations),
            _ => (&policy.scope, &self.scope),
        };
        let all_hold = marked.iter().all(|clause| clause.mark == Mark::Is(true));
        let is_scope = std::ptr::eq(clauses, &policy.scope);
        let counts = |mark: Mark| {
            all_hold || if is_scope { mark == is_in_scope } else { mark != Mark::Is(true) || policy.mutates() }
        };
        let verdict = |(clause, marked): (&Clause, &Marked)| {
            let mut writer = Writer { hides_texts, reasons: Vec::new() };
            writer.add(marked, 0, true);
            let (part, params) = (clause.name.clone(), self.params.clone());
            Verdict { part, is_scope, mark: marked.mark, params, location: clause.location(), reasons: writer.reasons }
        };
        clauses.iter().zip(marked).filter(|(_, marked)| counts(marked.mark)).map(verdict).collect()
    }
}

struct Writer {
    hides_texts: bool,
    reasons: Vec<Reason>,
}

/// The parts that CEL evaluates, and with an error also those after it.
fn evaluated(marked: &Marked, settled_by: bool) -> &[Marked] {
    let last = marked.parts.iter().position(|part| part.mark == Mark::Is(settled_by));
    &marked.parts[..last.map_or(marked.parts.len(), |at| at + 1)]
}

fn is_written(marked: &Marked) -> bool {
    !marked.node.written.pointer.is_empty()
}

impl Writer {
    fn line(&mut self, marked: &Marked, depth: usize, words: String) -> &mut Reason {
        let location = marked.node.location();
        self.reasons.push(Reason {
            depth,
            words,
            mark: marked.mark,
            item: String::new(),
            values: Vec::new(),
            location,
        });
        self.reasons.last_mut().expect("one was pushed")
    }

    /// `is_whole` says that the line above is about just this node, so a junction needs no line of its own.
    fn add(&mut self, marked: &Marked, depth: usize, is_whole: bool) {
        match (marked.node.logic(), &marked.parts[..]) {
            (Logic::Quantifier(kind), _) => self.add_items(marked, kind, depth),
            (Logic::Condition, _) | (_, []) => self.add_condition(marked, marked, depth),
            (Logic::Not, [inner]) if !is_written(marked) => self.add(inner, depth, is_whole),
            (Logic::Not, [inner])
                if inner.node.logic() == Logic::Condition
                    && inner.node.written.pointer == marked.node.written.pointer =>
            {
                self.add_condition(marked, inner, depth)
            }
            (logic, _) => {
                let has_line = is_written(marked) && (!is_whole || logic == Logic::Not);
                has_line.then(|| self.line(marked, depth, marked.node.words()));
                let shown: Vec<&Marked> = match logic {
                    Logic::Junction(settled_by) if is_written(marked) => evaluated(marked, settled_by).iter().collect(),
                    Logic::Junction(_) => marked.parts.iter().filter(|part| part.mark == marked.mark).collect(),
                    _ => [0]
                        .into_iter()
                        .chain(marked.branch().filter(|_| logic == Logic::If))
                        .map(|at| &marked.parts[at])
                        .collect(),
                };
                shown.into_iter().for_each(|part| self.add(part, depth + usize::from(has_line), logic == Logic::Not));
            }
        }
    }

    fn add_condition(&mut self, marked: &Marked, condition: &Marked, depth: usize) {
        if matches!(marked.node.op, Op::Term(_)) && marked.node.ways().is_empty() {
            return;
        }
        let shortened = |(words, value): &(String, String)| match value.chars().count() > LONGEST_VALUE {
            true => (words.clone(), format!("{value:.LONGEST_VALUE$}…")),
            false => (words.clone(), value.clone()),
        };
        let values = condition.values.iter().filter(|_| !self.hides_texts).map(shortened).collect();
        self.line(marked, depth, marked.node.words()).values = values;
    }

    fn add_items(&mut self, marked: &Marked, kind: Macro, depth: usize) {
        let (list, words) = (marked.node.parts[0].words(), marked.node.words());
        let head = words.split_once(&list).and_then(|(_, rest)| rest.split_once(',')).map_or("", |(head, _)| head);
        let words = match (head, kind) {
            ("", _) => words.clone(),
            (_, Macro::NoneOf) => format!("size({list}.filter(…)) == 0"),
            _ if head.starts_with(".filter") => format!("{list}.filter(…).{}(…)", kind.name(1)),
            _ => format!("{list}{head}, …)"),
        };
        let matching = marked.parts.iter().filter(|part| part.mark == Mark::Is(true)).count();
        let among = if kind == Macro::ExistsOne && matching > 1 {
            format!(", one of {matching} that match")
        } else {
            String::new()
        };
        let settles = |part: &Marked| {
            part.mark == if marked.mark == Mark::Error { Mark::Error } else { Mark::Is(kind.settled_by().0) }
        };
        let mut shown = marked.parts.iter().positions(settles).collect_vec();
        if shown.is_empty() {
            shown = (0..marked.parts.len()).collect();
        }
        if shown.is_empty() {
            self.line(marked, depth, words.clone()).item =
                if matches!(marked.mark, Mark::Is(_)) { "no item".into() } else { String::new() };
        }
        let name = list.rsplit('.').next().filter(|name| name.chars().all(char::is_alphanumeric)).unwrap_or("item");
        for at in shown.iter().take(MOST_ITEMS) {
            let label = Some(marked.labels[*at].as_str()).filter(|label| !label.is_empty() && !self.hides_texts);
            let item = label.map_or(format!("{name}[{at}]"), |label| serde_json::Value::from(label).to_string());
            self.line(marked, depth, words.clone()).item = item + &among;
            self.add(&marked.parts[*at], depth + 1, true);
        }
        if shown.len() > MOST_ITEMS {
            self.line(marked, depth, words).item = format!("{} more items", shown.len() - MOST_ITEMS);
        }
    }
}
