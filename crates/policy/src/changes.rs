//! Where the logic of two policies differs.

use std::collections::HashSet;

use fencecheck_api::Object;
use itertools::Itertools;

use crate::bound::{BoundPolicy, all_of};
use crate::cel::{Input, Macro, Tree};
use crate::logic::{Logic, sites};

/// How two nodes differ.
pub(crate) enum Apart {
    Same,
    /// Both negate something.
    Negations,
    /// Both are `&&` or both are `||`, or one is a part of the other.
    Junctions {
        settled_by: bool,
        common: Vec<Tree>,
        own: Vec<Tree>,
        theirs: Vec<Tree>,
    },
    /// Both are a `? :`.
    Choices,
    /// Both are this quantifier, over the same list.
    Tests(Macro),
    Wholly,
}

pub(crate) fn apart(one: &Tree, other: &Tree) -> Apart {
    let is_among = |node: &Tree, parts: &[Tree]| parts.iter().any(|part| part.key == node.key);
    let junctions = |settled_by: bool, own: &[Tree], theirs: &[Tree]| {
        let (common, rest) = own.iter().cloned().partition(|part| is_among(part, theirs));
        Apart::Junctions {
            settled_by,
            common,
            own: rest,
            theirs: theirs.iter().filter(|part| !is_among(part, own)).cloned().collect(),
        }
    };
    match (one.logic(), other.logic()) {
        _ if one.key == other.key => Apart::Same,
        (Logic::Junction(own), _) if is_among(other, &one.parts) => {
            junctions(own, &one.parts, std::slice::from_ref(other))
        }
        (_, Logic::Junction(theirs)) if is_among(one, &other.parts) => {
            junctions(theirs, std::slice::from_ref(one), &other.parts)
        }
        (Logic::Junction(own), Logic::Junction(theirs)) if own == theirs => junctions(own, &one.parts, &other.parts),
        (Logic::Not, Logic::Not) => Apart::Negations,
        (Logic::If, Logic::If) => Apart::Choices,
        (Logic::Quantifier(kind), _) if one.op == other.op && one.parts[0].key == other.parts[0].key => {
            Apart::Tests(kind)
        }
        _ => Apart::Wholly,
    }
}

fn places_in(tree: &Tree) -> Vec<u64> {
    sites(tree).iter().map(|site| site.condition.place()).collect()
}

fn changed(one: &Tree, other: &Tree) -> Vec<u64> {
    let in_pairs =
        |own: &[Tree], theirs: &[Tree]| own.iter().zip(theirs).flat_map(|(one, other)| changed(one, other)).collect();
    match apart(one, other) {
        Apart::Same => Vec::new(),
        Apart::Negations | Apart::Choices => in_pairs(&one.parts, &other.parts),
        Apart::Tests(_) => changed(&one.parts[1], &other.parts[1]),
        Apart::Junctions { own, theirs, .. } if own.len() == theirs.len() => in_pairs(&own, &theirs),
        Apart::Junctions { own, .. } => own.iter().flat_map(places_in).collect(),
        Apart::Wholly => places_in(one),
    }
}

impl BoundPolicy {
    /// The places of its conditions that stand in logic which the other lacks. With no other, that is all of them.
    pub fn changed_from(&self, other: Option<&Self>) -> HashSet<u64> {
        match other.filter(|other| self.acts_like(other)) {
            Some(other) => changed(&self.lets_by, &other.lets_by).into_iter().collect(),
            None => self.clauses().flat_map(|clause| places_in(&clause.tree)).collect(),
        }
    }

    /// Whether both do the same to a request that they do not let by.
    pub fn acts_like(&self, other: &Self) -> bool {
        let actions = |policy: &Self| {
            policy.binding.texts("/spec/validationActions").into_iter().map(String::from).sorted().collect_vec()
        };
        actions(self) == actions(other) && self.writes_like(other)
    }

    /// Whether both look at the same requests.
    pub fn has_the_scope_of(&self, other: &Self) -> bool {
        all_of(&self.scope).key == all_of(&other.scope).key
    }

    /// The places of the conditions in its rules, selectors and match conditions.
    pub fn places_in_scope(&self) -> HashSet<u64> {
        self.scope.iter().flat_map(|clause| places_in(&clause.tree)).collect()
    }

    /// Whether both are one policy, whose expressions can come to the same through either binding.
    pub fn validates_like(&self, other: &Self) -> bool {
        let may_meet_a_selector = || {
            let (reads, objects) = (self.reads(), [Input::Object, Input::OldObject]);
            let mut fields = objects.into_iter().cartesian_product(["labels", "namespace", "name"]);
            reads.may_read(Input::Namespace, &[])
                || reads.may_read(Input::Request, &["namespace"])
                || fields.any(|(input, field)| reads.may_read(input, &["metadata", field]))
        };
        (self.name(), self.params) == (other.name(), other.params)
            && self.rules().eq(other.rules())
            && !may_meet_a_selector()
    }

    /// Whether both have the same logic, whatever their names, messages and layout.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self.lets_by.key == other.lets_by.key && self.acts_like(other)
    }

    /// Whether both have the same mutations.
    pub fn writes_like(&self, other: &Self) -> bool {
        self.patches().map(|patch| patch.key).eq(other.patches().map(|patch| patch.key))
    }

    /// Whether both compute the same audit annotations. One that fails can fail the request.
    pub fn annotates_like(&self, other: &Self) -> bool {
        let computed = |policy: &Self| -> HashSet<u64> {
            policy.annotations().filter(|value| value.literal().is_none()).map(|value| value.key).collect()
        };
        computed(self) == computed(other)
    }
}
