//! The rules that one action must follow, beyond its shape.

use std::path::{Component, Path};

use fencecheck_manifest::{Node, Problem, Problems, decode};
use jsonptr::Pointer;

use crate::{ActionSpec, Target, Verb};

const VERBS: &str = "apply, create, replace, patch, label, delete, deleteCollection, get, list, can, connect, \
                     typeCheck, run, write, edit, move, remove or replay";

/// Maps whose values are text, and whose keys often hold a slash.
const TEXT_MAPS: [&str; 3] = ["/metadata/labels/", "/metadata/annotations/", "/matchLabels/"];

/// The keys that only some verbs take. Passing over one in silence could turn a dry run into a write.
const KEYS: [(&str, &[&str]); 13] = [
    ("set", &["apply", "create", "replace", "patch"]),
    ("unset", &["apply", "create", "replace"]),
    ("substitute", &["apply", "create", "replace", "delete"]),
    ("dryRun", &["apply", "create", "replace", "patch", "label", "delete", "deleteCollection"]),
    ("serverSide", &["apply"]),
    ("cascade", &["delete", "deleteCollection"]),
    ("subresource", &["apply", "create", "replace", "patch", "label", "get", "can", "connect"]),
    (
        "namespace",
        &[
            "apply",
            "create",
            "replace",
            "patch",
            "label",
            "delete",
            "deleteCollection",
            "get",
            "list",
            "can",
            "connect",
        ],
    ),
    ("eventually", &["get", "list", "can"]),
    ("timeout", &["run", "apply", "create", "replace", "delete"]),
    ("env", &["run", "apply", "create", "replace", "delete"]),
    ("stdin", &["run"]),
    ("save", &["apply", "create", "replace", "patch", "label", "get", "list", "run"]),
];

const EXPECT_KEYS: [(&str, &[&str]); 4] =
    [("exit", &["run"]), ("exitCode", &["run"]), ("count", &["list", "run"]), ("eventually", &["get", "list", "can"])];

/// Whether a verb's key takes `dryRun`.
pub(crate) fn has_dry_run(verb: &str) -> bool {
    KEYS.iter().any(|(key, verbs)| *key == "dryRun" && verbs.contains(&verb))
}

/// Records what is wrong with an action. False when it has no single verb, and so cannot be used at all.
pub(crate) fn action(spec: &ActionSpec, node: &Node, problems: &mut Problems) -> bool {
    let (key, verb) = match spec.verbs()[..] {
        [only] => only,
        [] => {
            // A misspelt verb has been reported already, as an unknown key.
            if !problems.0.iter().flat_map(|it| &it.at).any(|at| node.entries().iter().any(|it| it.key.at == *at)) {
                problems.add(node.at.problem(format!("this action does nothing; it needs one of {VERBS}")));
            }
            return false;
        }
        [(first, _), (second, _), ..] => {
            let cause: String = format!("`{first}` and `{second}` are two actions; start each with its own `-`");
            problems.add(node.at_key(second).problem(cause));
            return false;
        }
    };
    let expect: Option<&Node> = node.get("expect");
    let rules = KEYS.iter().map(|rule| (Some(node), rule)).chain(EXPECT_KEYS.iter().map(|rule| (expect, rule)));
    for (within, (option, verbs)) in rules {
        if let Some(entry) = within.and_then(|it| it.entry(option)).filter(|_| !verbs.contains(&key)) {
            problems.add(
                entry.key.at.problem(format!("`{option}` does not go with `{key}`, only with {}", verbs.join(", "))),
            );
        }
    }
    if let Err(problem) = operand(verb, spec, problems) {
        problems.add(problem.or_at(node.at_key(key)));
    }
    if let Some(expect) = expect {
        expectation(spec, expect, problems);
    }
    let pointers = [
        ("set", spec.set.keys().collect::<Vec<&String>>()),
        ("unset", spec.unset.iter().collect()),
        ("save", spec.save.values().collect()),
    ];
    pointers.into_iter().for_each(|(key, paths)| check_pointers(paths, node, key, problems));
    true
}

fn operand(verb: Verb<'_>, spec: &ActionSpec, problems: &mut Problems) -> Result<(), Problem> {
    let fail = |cause: &str| Err(Problem::new(cause));
    match verb {
        Verb::Replace(node) | Verb::Delete(node) if Target::is_written_in(node) => {
            decode::<Target>(node, problems).map_or(Ok(()), |target| object_name(&target.object))
        }
        Verb::Patch(patch) => match [&patch.merge, &patch.json, &patch.strategic].into_iter().flatten().count() {
            0 if spec.set.is_empty() => fail("a patch needs `merge`, `json` or `strategic`"),
            0 | 1 => object_name(&patch.object),
            _ => fail("a patch takes only one of `merge`, `json` and `strategic`"),
        },
        Verb::Label(label) if label.labels.is_empty() => fail("`labels` is empty"),
        Verb::Label(label) => object_name(&label.object),
        Verb::Get(target) => object_name(&target.object),
        Verb::Connect(connect) => match connect.subresource.as_deref().or(spec.subresource.as_deref()) {
            None | Some("exec" | "attach" | "portforward" | "proxy") => object_name(&connect.object),
            Some(_) => fail("`connect` goes to exec, attach, portforward or proxy"),
        },
        Verb::DeleteCollection(it) if it.all_namespaces => fail("a collection is deleted in one namespace at a time"),
        Verb::Run([]) => fail("`run` needs a program"),
        Verb::Run([only])
            if only.contains(' ') && !only.contains('/')
                || only.starts_with("kubectl ")
                || only.starts_with("estate ") =>
        {
            fail("`run` takes a list of arguments, such as [kubectl, get, pods]; no shell splits it")
        }
        Verb::Write(write) => own_file(&write.file),
        Verb::Edit(edit) if edit.replace.is_empty() => fail("`replace` is empty"),
        Verb::Edit(edit) => own_file(&edit.file),
        Verb::Move(paths) => own_file(&paths.from).and(own_file(&paths.to)),
        Verb::Remove(path) => own_file(path),
        _ => Ok(()),
    }
}

fn object_name(object: &str) -> Result<(), Problem> {
    match object.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() && !name.contains('/') => Ok(()),
        _ => Err(Problem::new(format!(
            "`{object}` does not name an object; write KIND/NAME, such as configmap/settings"
        ))),
    }
}

fn own_file(path: &str) -> Result<(), Problem> {
    let mut parts = Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
    if parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_))) {
        return Ok(());
    }
    Err(Problem::new(format!("`{path}` is not inside the scenario's folder, and only files there can be changed")))
}

fn expectation(spec: &ActionSpec, node: &Node, problems: &mut Problems) {
    let (expect, verb) = (&spec.expect, spec.verb());
    let mut fail = |key: &str, cause: &str| problems.add(node.at_key(key).problem(cause));
    if verb.is_file_edit() {
        fail("", "a change to a file has no answer to expect");
    }
    // An empty value would otherwise fall back to "allowed" and pass.
    for entry in node.entries().iter().filter(|entry| entry.value.is_null()) {
        fail(entry.name(), &format!("`{}` has no value; is the next line indented under it?", entry.name()));
    }
    let refusals: usize = expect.refusals().len();
    if expect.refused.as_ref().is_some_and(|refused| refused.layers().len() != 1) {
        fail(
            "refused",
            "`refused` names exactly one layer: policy, rbac, webhook, schema, podSecurity, quota, admission, notFound or conflict",
        );
    } else if refusals + usize::from(expect.allowed == Some(true)) > 1 {
        fail("", "a request has one outcome, and this expects two");
    }
    if expect.allowed == Some(false) {
        fail("allowed", "say which layer must refuse, such as `refused: {rbac: true}`");
    }
    for (key, _) in
        expect.policy_keys().iter().filter(|(_, named)| named.as_ref().is_some_and(|it| it.policy.is_none()))
    {
        fail(key, &format!("`{key}` needs `policy`"));
    }
    if expect.warned.as_ref().is_some_and(|it| it.policy.is_none() && it.message.is_empty()) {
        fail("warned", "`warned` needs `policy` or `message`");
    }
    if refusals > 0 && (expect.reads_body() || !spec.save.is_empty()) {
        fail("", "a refused request has no object to look into; read it back with `get`");
    }
    if refusals > 0 && expect.exit == Some(0) {
        fail("exit", "a program that is refused does not exit with 0");
    }
    let asks_admission: bool = !expect.policies().is_empty();
    if verb.is_read() && asks_admission && !(matches!(verb, Verb::TypeCheck(_)) && refusals == 0) {
        fail("", "admission never sees a read, so no policy can answer this");
    }
    for (key, pattern) in [("matches", &expect.matches), ("notMatches", &expect.not_matches)] {
        if let Some(Err(error)) = pattern.as_deref().map(regex::Regex::new) {
            fail(key, &format!("not a regular expression: {}", error.to_string().lines().last().unwrap_or_default()));
        }
    }
    check_pointers(expect.fields.keys(), node, "fields", problems);
    check_pointers(&expect.absent, node, "absent", problems);
}

fn check_pointers<'a>(paths: impl IntoIterator<Item = &'a String>, node: &Node, key: &str, problems: &mut Problems) {
    for path in paths {
        let cause: &str = match Pointer::parse(path) {
            Err(_) => "is not a JSON Pointer; write it like /data/mode, with ~1 for a / in a key",
            // Such a pointer finds nothing, so `absent` would always hold.
            _ if TEXT_MAPS.iter().filter_map(|map| path.split_once(map)).any(|(_, key)| key.contains('/')) => {
                "points inside a label or annotation; write ~1 for the / in its key"
            }
            _ => continue,
        };
        let at = node.get(key).and_then(|it| it.entry(path)).map_or(node.at_key(key), |entry| &entry.key.at);
        problems.add(at.problem(format!("`{path}` {cause}")));
    }
}
