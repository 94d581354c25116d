//! The fields that a policy reads of an object, and that none of its kinds has.

use fencecheck_kinds::{Holds, Schema};
use itertools::Itertools;

use crate::bound::{BoundPolicy, Location};
use crate::cel::{Expr, Input, Op};
use crate::flow::{Path, paths_of};

/// One such field.
#[derive(Clone, Debug)]
pub struct UnknownField {
    /// Its own name.
    pub name: String,
    /// Each path that its parent may be at, with `0` for any item.
    pub parents: Vec<Vec<String>>,
    /// Where it is read.
    pub location: Location,
}

impl BoundPolicy {
    /// `schemas` are those of all the kinds that its rules name.
    pub fn unknown_fields(&self, schemas: &[Schema]) -> Vec<UnknownField> {
        let mut found = Vec::new();
        for tree in self.parsed.parts.iter().filter_map(|part| part.tree.as_ref().ok()) {
            visit(tree, &mut Vec::new(), &mut |node, loops| found.extend(unknown(node, loops, schemas)));
        }
        found
    }
}

/// Each node with the macros around it. A variable is visited where it is defined.
fn visit<'t>(node: &'t Expr, loops: &mut Vec<&'t Expr>, each: &mut impl FnMut(&Expr, &[&Expr])) {
    each(node, loops);
    for (at, part) in node.parts.iter().enumerate().filter(|_| !matches!(node.op, Op::Variable(_))) {
        let depth = loops.len();
        loops.extend((at > 0 && matches!(node.op, Op::Loop { .. })).then_some(node));
        visit(part, loops, each);
        loops.truncate(depth);
    }
}

fn unknown(node: &Expr, loops: &[&Expr], schemas: &[Schema]) -> Option<UnknownField> {
    let (Op::Select(name) | Op::OptionalSelect(name)) = &node.op else { return None };
    let paths = paths_of(node, loops);
    let is_of_an_object = |path: &Path| matches!(path.input, Input::Object | Input::OldObject);
    let keys = paths.iter().map(Path::keys).unique().collect_vec();
    let is_known = |keys: &Vec<String>| schemas.iter().any(|schema| schema.holds_at(keys).is_some());
    // CEL spells some characters of a name with two underscores.
    if !paths.iter().all(is_of_an_object) || keys.iter().any(is_known) || name.contains("__") {
        return None;
    }
    let has_fields = |parent: &&[String]| schemas.iter().any(|schema| schema.holds_at(parent) == Some(Holds::Fields));
    let parents = keys.iter().filter_map(|keys| Some(keys.split_last()?.1)).filter(has_fields);
    let parents = parents.map(<[String]>::to_vec).collect_vec();
    (!parents.is_empty()).then(|| UnknownField { name: name.clone(), parents, location: node.location() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_unknown_only_where_its_parent_is_known_and_no_kind_has_it() {
        let fields = |properties| json!({"type": "object", "properties": properties});
        let items = json!({"type": "array", "items": fields(json!({"image": {"type": "string"}}))});
        let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let schemas = [json!({"containers": items, "data": texts}), json!({"replicas": {"type": "integer"}})]
            .map(|spec| Schema::new(fields(json!({"spec": fields(spec)}))));
        for (expression, names) in [
            ("object.spec.containers.all(c, c.image != '') && object.spec.replicas > 0", ""),
            ("object.spec.containers.all(c, c.?imgae.orValue('') != '')", "imgae"),
            ("variables.all.exists(c, has(c.nope.below))", "nope"),
            ("has(oldObject.sepc.replicas) || object.spec.data.anything == params.nope", "sepc"),
        ] {
            let variables = [json!({"name": "all", "expression": "object.spec.containers"})];
            let policy = json!({"spec": {"variables": variables, "validations": [{"expression": expression}]}});
            let found = BoundPolicy::new(&policy, &json!({})).unknown_fields(&schemas);
            assert_eq!(found.iter().map(|field| &field.name).join(" "), names, "{expression}");
        }
    }
}
