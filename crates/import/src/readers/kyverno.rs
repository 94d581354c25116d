//! `kyverno test`: a `kyverno-test.yaml` with the result that each resource must get from each policy.

use std::path::Path;

use fencecheck_api::Object;
use fencecheck_engines::{policy_words, with_one_rule};
use fencecheck_events::Cause;
use fencecheck_identity::User;
use fencecheck_manifest::{Node, Problem, documents};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Library, document, has_key, items, place, source};
use crate::suite::{Suite, Test, Verdict};

const TOOL: &str = "kyverno test";

/// By the policy's name, and by its form where it is Kyverno's: that policy, and its tests.
type ByPolicy = IndexMap<(String, Option<Value>), (Option<Node>, Vec<Test>)>;

pub(super) fn read(file: &Path) -> Result<Vec<Suite>, Problem> {
    let is_named = file.is_file() && file.file_stem().is_some_and(|it| it == "kyverno-test");
    if !(is_named || has_key(file, &["results"]) && has_key(file, &["policies"])) {
        return Ok(Vec::new());
    }
    documents(&source(file)?)?.iter().map(|root| suites(root, file)).flatten_ok().collect()
}

fn suites(root: &Node, file: &Path) -> Result<Vec<Suite>, Problem> {
    let policies = Library::listed(root, &["policies", "exceptions"], file)?;
    let resources = Library::listed(root, &["resources"], file)?;
    let params = Library::listed(root, &["paramResources", "clusterResources"], file)?;
    let beside = |key: &str| {
        let Some(named) = root.get(key).filter(|it| !it.is_null()) else { return Ok(Value::Null) };
        let read =
            document(&file.with_file_name(named.text().unwrap_or_default())).map_err(|it| it.or_at(&named.at))?;
        Ok::<_, Problem>(read.map_or(Value::Null, |it| it.json()))
    };
    let values = root.get("values").map_or_else(|| beside("variables"), |inline| Ok(inline.json()))?;
    let user: Option<User> = serde_json::from_value(beside("userinfo")?["userInfo"].clone())
        .map_err(|error| root.at_key("userinfo").problem(format!("in its `userInfo`: {error}")))?;
    let namespace = |name: &str| {
        let selected = values.list("/namespaceSelector").iter().find(|it| it["name"] == name);
        let declared = values.list("/namespaces").iter().find(|it| it.name() == name).map(|it| it["metadata"].clone());
        let metadata = declared.or(selected.map(|it| json!({"name": name, "labels": it["labels"]})));
        metadata
            .map(|it| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": it}))
            .or(resources.namespace(name))
    };
    let mut tests: ByPolicy = IndexMap::new();
    for result in items(root, "results")? {
        let written = result.json();
        let verdict = match written["result"].as_str().unwrap_or(written.text("/status")) {
            "pass" => Verdict::Allowed,
            "fail" | "warn" => Verdict::Fails,
            "skip" => Verdict::Skipped,
            "error" => Verdict::Errored,
            _ => return Err(result.at_key("result").problem("`result` is pass, fail, warn, skip or error")),
        };
        let mut patched = Library::default();
        for path in ["patchedResources", "patchedResource"].iter().filter_map(|key| result.get(key)) {
            patched.add(&file.with_file_name(path.text().unwrap_or_default())).map_err(|it| it.or_at(&path.at))?;
        }
        let original = original_of(&written, &policies);
        let rule = written.text("/rule");
        let lacks_the_rule = original.as_ref().is_some_and(|it| {
            it.pointer("/spec/rules").is_some() && !rule.is_empty() && with_one_rule(it, rule).is_none()
        });
        let key = (written.text("/policy").to_owned(), original.as_ref().map(Node::json));
        let (_, own) = tests.entry(key).or_insert((original, Vec::new()));
        for (name, found) in subjects(result, &resources)? {
            let mut test =
                Test { name, place: place(result), object: found.cloned(), user: user.clone(), ..Test::default() };
            test.flaw = found.is_none().then(|| "it is not among the resources".into());
            test.namespace =
                namespace(Some(test.subject().namespace()).filter(|it| !it.is_empty()).unwrap_or("default"));
            test.expected.verdict = verdict;
            let is_its_result =
                |it: &&Value| found.is_some_and(|own| own.kind() == it.kind() && own.name() == it.name());
            test.expected.result =
                patched.objects().find(is_its_result).filter(|_| verdict == Verdict::Allowed).cloned();
            test.make_it(operation_of(&written, test.subject().name(), &values));
            if lacks_the_rule {
                test.leave_out(Cause::Test, &format!("the policy has no rule `{rule}`"));
            }
            own.push(test);
        }
    }
    let suite = |((name, _), (original, tests)): ((String, _), (Option<Node>, Vec<Test>))| {
        let mut suite = match original {
            Some(original) => of_an_engine(original, &policies, tests)?,
            None => policies.suite(TOOL, &name, true, tests),
        };
        let takes = |it: &&Value| it.kind() == suite.policy.text("/spec/paramKind/kind");
        let given = params.objects().chain(policies.objects()).filter(takes).cloned().collect_vec();
        suite.around.extend(params.crds().chain(resources.crds()).chain(given));
        Ok(suite)
    };
    tests.into_iter().map(suite).collect()
}

/// The policy of Kyverno's that a result is about. A result is that of one rule, so the copy has no other.
fn original_of(result: &Value, policies: &Library) -> Option<Node> {
    let (namespace, name) = result.text("/policy").rsplit_once('/').unwrap_or(("", result.text("/policy")));
    let is_it =
        |it: &Value| policy_words(it).is_some() && it.name() == name && ["", it.namespace()].contains(&namespace);
    let found = policies.0.iter().find(|filed| is_it(&filed.object))?;
    let has_several = found.object.list("/spec/rules").len() > 1;
    has_several.then(|| with_one_rule(&found.node, result.text("/rule"))).flatten().or_else(|| Some(found.node.clone()))
}

fn of_an_engine(original: Node, policies: &Library, mut tests: Vec<Test>) -> Result<Suite, Problem> {
    let (object, is_an_exception) = (original.json(), |it: &Value| it.kind() == "PolicyException");
    let is_whole = policies.objects().any(|it| *it == object);
    let files = policies.files_of_only(|it| *it == object || is_an_exception(it)).filter(|_| is_whole);
    let exceptions = policies.0.iter().filter(|filed| is_an_exception(&filed.object)).map(|filed| filed.node.clone());
    for test in &mut tests {
        match (test.expected.verdict, object.kind().ends_with("MutatingPolicy")) {
            // Kyverno also skips where a pattern's anchor does not apply, which no request can tell from a pass.
            (Verdict::Skipped, false) => test.expected.verdict = Verdict::Allowed,
            (Verdict::Fails, true) => test.leave_out(Cause::Test, "it says only what the result is not"),
            _ => {}
        }
    }
    Suite::of_an_engine(TOOL, [original].into_iter().chain(exceptions).collect(), files, tests)
}

/// That of a result, or else what the values give its resource.
fn operation_of<'a>(result: &'a Value, resource: &str, values: &'a Value) -> &'a str {
    let of_policy = values.list("/policies").iter().filter(|it| it["name"] == result["policy"]);
    let own =
        of_policy.flat_map(|it| it.list("/resources")).filter(|it| it["name"] == resource).map(|it| &it["values"]);
    let mut named = own.chain([&values["globalValues"]]).filter_map(|it| it["request.operation"].as_str());
    result["operation"].as_str().or(named.next()).unwrap_or("CREATE")
}

/// The resources that a result is about, each in words. With none named, it is about all of its kind.
fn subjects<'a>(result: &Node, resources: &'a Library) -> Result<Vec<(String, Option<&'a Value>)>, Problem> {
    let written = result.json();
    let kind = written.text("/kind").rsplit('/').next().unwrap_or_default();
    let names = items(result, "resources")?.iter().chain(result.get("resource")).filter_map(Node::text);
    let named = names.map(|it| {
        let mut parts = it.rsplit('/');
        (kind, parts.next().unwrap_or_default(), parts.next().unwrap_or(written.text("/namespace")))
    });
    let specs = written.list("/resourceSpecs").iter().map(|it| (it.kind(), it.text("/name"), it.text("/namespace")));
    let mut wanted = named.chain(specs).collect_vec();
    wanted.extend(wanted.is_empty().then_some((kind, "", "")));
    let find = |(kind, name, namespace): (&str, &str, &str)| {
        let is_it = |it: &&Value| {
            let home = if it.namespace().is_empty() { "default" } else { it.namespace() };
            ["", it.kind()].contains(&kind) && ["", it.name()].contains(&name) && ["", home].contains(&namespace)
        };
        let found = resources
            .objects()
            .filter(is_it)
            .map(|it| (format!("{} {}", it.kind(), it.name()), Some(it)))
            .collect_vec();
        if found.is_empty() { vec![(format!("{kind} {name}"), None)] } else { found }
    };
    Ok(wanted.into_iter().flat_map(find).collect())
}
