//! kaptest: one file that lists policies, resources and tests. It uses no binding and no `matchConstraints`.

use std::path::Path;

use fencecheck_api::Object;
use fencecheck_identity::User;
use fencecheck_manifest::{Node, Problem};
use itertools::Itertools;
use serde_json::Value;

use super::{Library, document, has_key, items, place};
use crate::suite::{Suite, Test, Verdict};

const SUITES: [&str; 3] = ["testSuites", "vapTestSuites", "mapTestSuites"];
/// kaptest's README has the first of each pair, and kaptest reads the second.
const MISNAMED: [(&str, &str); 2] = [("/params", "param"), ("/userInfo/user", "name")];

pub(super) fn read(file: &Path) -> Result<Vec<Suite>, Problem> {
    let is_one = file.is_file() && file.ends_with("kaptest.yaml") || has_key(file, &SUITES);
    let Some(root) = (if is_one { document(file)? } else { None }) else { return Ok(Vec::new()) };
    let policies = Library::listed(&root, &["policies", "validatingAdmissionPolicies"], file)?;
    let resources = Library::listed(&root, &["resources"], file)?;
    let mut suites = Vec::new();
    for suite in SUITES.iter().map(|key| items(&root, key)).flatten_ok() {
        let suite = suite?;
        let name =
            suite.get("policy").and_then(Node::text).ok_or_else(|| suite.at.problem("`policy` is missing here"))?;
        let param_kind =
            policies.policies().find(|it| it.name() == name).map_or("", |it| it.text("/spec/paramKind/kind"));
        let tests = items(suite, "tests")?.iter().map(|it| test(it, param_kind, &resources)).try_collect()?;
        let mut suite = policies.suite("kaptest", name, false, tests);
        suite.around.extend(resources.crds());
        suites.push(suite);
    }
    suites.retain(|it| !it.tests.is_empty());
    Ok(suites)
}

fn test(node: &Node, param_kind: &str, resources: &Library) -> Result<Test, Problem> {
    let (written, mut flaw) = (node.json(), None);
    let mut find = |key: &str, kind: &str| {
        let wanted = node.get(key).filter(|it| !it.is_null())?;
        let field = |key: &str| wanted.get(key).and_then(Node::text).unwrap_or_default();
        let kind = if kind.is_empty() { field("kind") } else { kind };
        let is_it = |it: &&Value| {
            let version = it.text("/apiVersion").rsplit('/').next().unwrap_or_default();
            let optional = [("namespace", it.namespace()), ("group", it.group()), ("version", version)];
            it.kind() == kind
                && it.name() == field("name")
                && optional.iter().all(|(key, own)| ["", own].contains(&field(key)))
        };
        let found = resources.objects().filter(is_it).exactly_one().map_err(Iterator::count);
        let cause =
            |count: usize| format!("`{key}` names {kind} {}, and the resources have {count} of those", field("name"));
        found.map_err(|count| flaw = Some(cause(count))).ok().cloned()
    };
    let (object, old, mut result) = (find("object", ""), find("oldObject", ""), find("expectObject", ""));
    let params = if param_kind.is_empty() { None } else { find("param", param_kind) };
    if let Some((result, object)) =
        result.as_mut().zip(object.as_ref()).filter(|_| written["disableNameOverwrite"] != true)
    {
        result["metadata"]["name"] = object.name().into();
    }
    let mut test = Test { place: place(node), object, old, params, flaw, ..Test::default() };
    test.expected.result = result;
    test.expected.verdict = match written.text("/expect") {
        "admit" | "mutate" => Verdict::Allowed,
        "deny" => Verdict::Refused,
        "skip" => Verdict::Skipped,
        "error" => Verdict::Errored,
        _ => return Err(node.at_key("expect").problem("`expect` is admit, deny, skip, error or mutate")),
    };
    if !param_kind.is_empty() && written["param"].is_null() {
        test.flaw = Some("the policy takes params, and the test has no `param`".into());
    }
    for (wrong, right) in MISNAMED.iter().filter(|(wrong, _)| written.pointer(wrong).is_some()) {
        let wrong = wrong.rsplit('/').next().unwrap_or_default();
        test.flaw = Some(format!("kaptest ignores `{wrong}`, although its README has it; write `{right}`"));
    }
    if let Some(user) = node.get("userInfo").filter(|it| !it.is_null()) {
        let read: User =
            serde_json::from_value(user.json()).map_err(|error| user.at.problem(format!("in `userInfo`: {error}")))?;
        test.user = Some(User { username: written.text("/userInfo/name").into(), ..read });
    }
    test.namespace = resources.namespace(test.subject().namespace());
    test.ignores_namespace_selectors = true;
    let about = if written["object"].is_object() { &written["object"] } else { &written["oldObject"] };
    let with = test
        .params
        .iter()
        .map(|it| format!(" with {}", it.name()))
        .chain(test.user.iter().map(|it| format!(" as {}", it.username)));
    test.name =
        format!("{} of {} {}{}", test.operation().to_lowercase(), about.kind(), about.text("/name"), with.format(""))
            .trim_end()
            .into();
    Ok(test)
}
