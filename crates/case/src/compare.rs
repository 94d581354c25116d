//! Compares objects that the server has returned, apart from what it fills in anew each time.

use std::fmt;
use std::sync::LazyLock;

use fencecheck_api::Object;
use itertools::Itertools;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

const BOOKKEEPING: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
const ALLOCATED: [&str; 6] = [
    "/status",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/healthCheckNodePort",
    "/metadata/annotations/deployment.kubernetes.io~1revision",
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
];
const JOB_IDENTITY: [&str; 2] = ["controller-uid", "batch.kubernetes.io~1controller-uid"];

static TOKEN_VOLUME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^kube-api-access-[a-z0-9]{5}$").expect("the pattern is fixed"));

/// One place where two objects differ. `None` is an absent value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// Its JSON Pointer.
    pub path: String,
    /// The first object's value.
    pub first: Option<Value>,
    /// The second object's.
    pub second: Option<Value>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = [('-', &self.first), ('+', &self.second)].into_iter();
        let mut lines = sides.filter_map(|(mark, value)| Some(format!("{mark} {}: {}", self.path, value.as_ref()?)));
        f.write_str(&lines.join("\n"))
    }
}

/// Each place where two objects differ.
///
/// ```
/// let found = fencecheck_case::differences(&serde_json::json!({"a": [1]}), &serde_json::json!({"a": [1, 2]}));
/// assert_eq!(found[0].to_string(), "+ /a/1: 2");
/// ```
pub fn differences(first: &Value, second: &Value) -> Vec<Difference> {
    below(String::new(), Some(first), Some(second))
}

/// The same in an order in which they can be made. What is removed comes last, and the end of a list first.
pub fn differences_in_turn(from: &Value, to: &Value) -> Vec<Difference> {
    let (set, removed): (Vec<_>, Vec<_>) =
        differences(from, to).into_iter().partition(|difference| difference.second.is_some());
    set.into_iter().chain(removed.into_iter().rev()).collect()
}

/// The same as a JSON patch.
pub fn json_patch_between(from: &Value, to: &Value) -> Value {
    let operation = |Difference { path, first, second }: Difference| match second {
        None => serde_json::json!({"op": "remove", "path": path}),
        Some(value) => {
            let is_an_item =
                path.rsplit_once('/').is_some_and(|(list, _)| from.pointer(list).is_some_and(Value::is_array));
            serde_json::json!({"op": if is_an_item && first.is_some() { "replace" } else { "add" }, "path": path, "value": value})
        }
    };
    differences_in_turn(from, to).into_iter().map(operation).collect()
}

fn below(path: String, first: Option<&Value>, second: Option<&Value>) -> Vec<Difference> {
    match (first, second) {
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            let keys = a.keys().chain(b.keys()).unique();
            keys.flat_map(|key| {
                below(format!("{path}/{}", key.replace('~', "~0").replace('/', "~1")), a.get(key), b.get(key))
            })
            .collect()
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            (0..a.len().max(b.len())).flat_map(|at| below(format!("{path}/{at}"), a.get(at), b.get(at))).collect()
        }
        _ if first == second => Vec::new(),
        _ => vec![Difference { path, first: first.cloned(), second: second.cloned() }],
    }
}

fn remove(object: &mut Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
    object.pointer_mut(parent).and_then(Value::as_object_mut).map(|map| map.shift_remove(&key.replace("~1", "/")));
}

/// The object as it could be created again: without its bookkeeping, and without what was allocated to it unless
/// `written` has that too.
pub fn as_new(object: &Value, written: &Value) -> Value {
    let mut object = object.clone();
    let mut allocated = ALLOCATED.map(String::from).to_vec();
    allocated.extend((0..object.list("/spec/ports").len()).map(|at| format!("/spec/ports/{at}/nodePort")));
    if object.kind() == "Job" && object["spec"]["manualSelector"] != true {
        let labels = ["/metadata/labels", "/spec/template/metadata/labels"].into_iter().cartesian_product(JOB_IDENTITY);
        labels.for_each(|(labels, key)| remove(&mut object, &format!("{labels}/{key}")));
        remove(&mut object, "/spec/selector");
    }
    if object["spec"]["clusterIP"] == "None" {
        allocated.retain(|path| path != "/spec/clusterIP");
    }
    allocated.iter().filter(|path| written.pointer(path).is_none()).for_each(|path| remove(&mut object, path));
    BOOKKEEPING.iter().for_each(|key| remove(&mut object, &format!("/metadata/{key}")));
    for path in ["/metadata/annotations", "/metadata/labels"] {
        if object.pointer(path).and_then(Value::as_object).is_some_and(|map| map.is_empty()) {
            remove(&mut object, path);
        }
    }
    object
}

/// Changes each text in an object for which `new` has another.
pub fn replace_texts(object: &mut Value, new: &impl Fn(&str) -> Option<String>) {
    match object {
        Value::String(text) => *text = new(text).unwrap_or_else(|| std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_texts(item, new)),
        Value::Object(fields) => fields.values_mut().for_each(|value| replace_texts(value, new)),
        _ => {}
    }
}

/// As [`as_new`], and with the random part left out of each name that the server made up.
pub fn comparable(object: &Value, written: &Value) -> Value {
    let (mut steady, prefix) = (as_new(object, written), object.text("/metadata/generateName"));
    replace_texts(&mut steady, &|text| match text {
        _ if TOKEN_VOLUME.is_match(text) => Some("kube-api-access-".into()),
        _ if !prefix.is_empty() && text == object.name() => Some(prefix.into()),
        _ => None,
    });
    steady
}

/// The same of the result of a request. What a write to `status` leaves there is the writer's own.
pub fn comparable_result(object: &Value, written: &Value, subresource: &str) -> Value {
    let mut steady = comparable(object, written);
    if let Some(status) = object.get("status").filter(|_| subresource == "status") {
        steady["status"] = status.clone();
    }
    steady
}
