//! The built-in kinds and the types of their fields, for work that has no server to ask.
//!
//! `just docs` writes `built_in.txt` from a server's OpenAPI document. A line is `kind GROUP KIND PLURAL SCOPE TYPE`, or
//! `type TYPE FIELD:TYPE…`. `[` before a type makes it a list, and `{` a map.

use std::collections::HashMap;
use std::sync::LazyLock;

use fencecheck_api::Resource;
use itertools::Itertools;

const TABLE: &str = include_str!("built_in.txt");

static KINDS: LazyLock<Vec<(Resource, &str)>> = LazyLock::new(|| {
    let kind = |line: &'static str| {
        let [group, kind, plural, scope, root] = line.strip_prefix("kind ")?.split(' ').collect_array()?;
        let (group, kind, plural) = (group.replace("core", ""), kind.into(), plural.into());
        Some((Resource { group, kind, plural, namespaced: scope == "Namespaced", ..Resource::default() }, root))
    };
    TABLE.lines().filter_map(kind).collect()
});

static FIELDS: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| TABLE.lines().filter_map(|line| line.strip_prefix("type ")?.split_once(' ')).collect());

/// Each built-in kind of this name, with no version.
pub fn built_in_kinds(kind: &str) -> Vec<Resource> {
    KINDS.iter().map(|(known, _)| known).filter(|known| known.kind == kind).unique_by(|it| &it.group).cloned().collect()
}

/// The name of each built-in kind.
pub fn built_in_kind_names() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|(known, _)| known.kind.as_str()).unique()
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are those of the OpenAPI types")]
pub enum FieldType {
    Boolean,
    Integer,
    String,
    Quantity,
    List,
    Object,
    /// It is not known, or not the same in each kind.
    Any,
}

/// One place in the objects of some kinds. The default is a place of which nothing is known.
#[derive(Clone, Debug, Default)]
pub struct Field(Vec<&'static str>);

impl Field {
    /// The whole object.
    pub fn root_of<'a>(kinds: impl IntoIterator<Item = &'a Resource>) -> Self {
        let roots = |kind: &Resource| {
            let known = KINDS.iter().filter(|(known, _)| known.is(kind)).map(|(_, root)| *root).collect_vec();
            if known.is_empty() { vec!["any"] } else { known }
        };
        Self(kinds.into_iter().flat_map(roots).collect())
    }

    /// The value of a label or an annotation, in whatever kind.
    pub fn label() -> Self {
        Self(vec!["string"])
    }

    /// What is under a key, in the kinds that have it.
    pub fn child(&self, key: &str) -> Self {
        let of = |parent: &&'static str| {
            let declared = || FIELDS.get(parent)?.split(' ').find_map(|it| it.strip_prefix(key)?.strip_prefix(':'));
            if *parent == "any" { Some("any") } else { parent.strip_prefix('{').or_else(declared) }
        };
        Self(self.0.iter().filter_map(of).unique().collect())
    }

    /// Whether each valid object has this key here. It knows that of a Pod, and of any kind's metadata.
    pub fn always_has(&self, key: &str) -> bool {
        let has_it = |parent: &&str| match (parent.strip_prefix("core.v1.").unwrap_or_default(), key) {
            ("Pod", "spec") | ("PodSpec", "containers" | "securityContext") | ("ContainerPort", "containerPort") => {
                true
            }
            ("Container" | "EphemeralContainer" | "Volume", "name") | ("Container", "image") => true,
            (_, "metadata") => KINDS.iter().any(|(_, root)| root == parent),
            _ => false,
        };
        !self.0.is_empty() && self.0.iter().all(has_it)
    }

    /// An item of the list.
    pub fn item(&self) -> Self {
        Self(self.0.iter().map(|list| list.strip_prefix('[').unwrap_or("any")).collect())
    }

    /// Its type.
    pub fn holds(&self) -> FieldType {
        let of = |name: &&str| match *name {
            "boolean" => FieldType::Boolean,
            "integer" => FieldType::Integer,
            "string" => FieldType::String,
            "quantity" => FieldType::Quantity,
            "any" => FieldType::Any,
            list if list.starts_with('[') => FieldType::List,
            _ => FieldType::Object,
        };
        self.0.iter().map(of).all_equal_value().unwrap_or(FieldType::Any)
    }
}
