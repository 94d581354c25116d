//! gator: a `Suite` of Gatekeeper's constraints, each with its template and the objects that it is tried on.

use std::path::Path;

use fencecheck_api::Object;
use fencecheck_events::Cause;
use fencecheck_manifest::{Node, Problem, documents};
use itertools::Itertools;
use serde_json::Value;

use super::{Library, has_key, items, place, source};
use crate::suite::{Suite, Test, Verdict};

pub(super) fn read(file: &Path) -> Result<Vec<Suite>, Problem> {
    if !has_key(file, &["tests"]) || !source(file)?.text.contains("test.gatekeeper.sh/") {
        return Ok(Vec::new());
    }
    let mut suites = Vec::new();
    for root in documents(&source(file)?)?.iter().filter(|root| root.json().group() == "test.gatekeeper.sh") {
        for test in items(root, "tests")? {
            suites.push(suite(test, is_set(root, "skip"), file)?);
        }
    }
    Ok(suites)
}

fn is_set(node: &Node, key: &str) -> bool {
    node.get(key).is_some_and(|value| value.json() == true)
}

/// The file that a key names, which has to hold one object.
fn named_by(node: &Node, key: &str, file: &Path) -> Result<Library, Problem> {
    let (mut library, at) = (Library::default(), node.at_key(key));
    let path =
        node.get(key).and_then(Node::text).ok_or_else(|| at.problem(format!("`{key}` must be the path of a file")))?;
    library.add(&file.with_file_name(path)).map_err(|problem| problem.or_at(at))?;
    if library.0.len() == 1 { Ok(library) } else { Err(at.problem(format!("{path} must hold exactly one object"))) }
}

fn suite(test: &Node, is_skipped: bool, file: &Path) -> Result<Suite, Problem> {
    let mut parts = named_by(test, "constraint", file)?;
    parts.0.extend(named_by(test, "template", file)?.0);
    if parts.0[0].object.group() != "constraints.gatekeeper.sh" {
        return Err(test.at_key("constraint").problem("this file holds no constraint"));
    }
    let mut tests: Vec<Test> = items(test, "cases")?.iter().map(|node| case(node, file)).try_collect()?;
    let flaws = [
        (
            is_set(test, "invalid"),
            Cause::Test,
            "it expects Gatekeeper to reject the constraint, and Gatekeeper is not run",
        ),
        (is_skipped || is_set(test, "skip"), Cause::Test, "gator skips it"),
        (test.get("expansion").is_some(), Cause::Untranslated, "it uses one of Gatekeeper's expansions"),
    ];
    let Some((_, cause, why)) = flaws.into_iter().find(|(is_so, ..)| *is_so) else {
        return Suite::of_an_engine("gator", parts.nodes(), Some(parts.files()), tests);
    };
    let whole = Test { name: test.json().text("/name").into(), place: place(test), ..Test::default() };
    tests.extend(tests.is_empty().then_some(whole));
    tests.iter_mut().for_each(|test| test.leave_out(cause, why));
    Ok(Suite { tool: "gator", tests, ..Suite::default() })
}

fn case(node: &Node, file: &Path) -> Result<Test, Problem> {
    let mut test = Test { name: node.json().text("/name").into(), place: place(node), ..Test::default() };
    let subject = named_by(node, "object", file)?.0.remove(0);
    if subject.object.kind() == "AdmissionReview" {
        take_the_request(&mut test, &subject.node)?;
    } else {
        test.object = Some(subject.object);
    }
    test.inventory = Library::listed(node, &["inventory"], file)?.objects().cloned().collect();
    let is_its_namespace =
        |object: &&Value| object.kind() == "Namespace" && object.name() == test.subject().namespace();
    test.namespace = test.inventory.iter().find(is_its_namespace).cloned();
    take_the_assertions(&mut test, node)?;
    if is_set(node, "skip") {
        test.leave_out(Cause::Test, "gator skips it");
    }
    Ok(test)
}

fn take_the_request(test: &mut Test, review: &Node) -> Result<(), Problem> {
    let request = &review.json()["request"];
    let given = |key: &str| Some(request[key].clone()).filter(Value::is_object);
    (test.object, test.old) = (given("object"), given("oldObject"));
    test.user = serde_json::from_value(request["userInfo"].clone())
        .map_err(|error| review.at_key("request").problem(format!("in its `userInfo`: {error}")))?;
    test.subresource = request.text("/subResource").into();
    test.make_it(request.text("/operation"));
    Ok(())
}

/// How many violations an assertion counts. `None` is any number but 0.
fn count_of(assertion: &Node) -> Result<Option<u64>, Problem> {
    let Some(written) = assertion.get("violations").filter(|it| !it.is_null()) else { return Ok(None) };
    match written.json() {
        Value::Bool(is_any) => Ok((!is_any).then_some(0)),
        word if word == "yes" => Ok(None),
        word if word == "no" => Ok(Some(0)),
        number => number.as_u64().map(Some).ok_or_else(|| written.at.problem("`violations` is yes, no or a number")),
    }
}

fn take_the_assertions(test: &mut Test, case: &Node) -> Result<(), Problem> {
    let of = |assertion: &Node| Ok((count_of(assertion)?, assertion.json().text("/message").to_owned()));
    let assertions: Vec<(Option<u64>, String)> =
        items(case, "assertions")?.iter().map(of).collect::<Result<_, Problem>>()?;
    let Some((_, first)) =
        assertions.iter().filter(|(count, _)| *count != Some(0)).min_by_key(|(_, message)| message.is_empty())
    else {
        if !assertions.iter().any(|(_, message)| message.is_empty()) {
            test.leave_out(Cause::Test, "no assertion says whether the object has any violation");
        }
        return Ok(());
    };
    test.expected.verdict = Verdict::Fails;
    let is_plain = !first.contains(|c: char| r"\^$*+?()[]{}|".contains(c));
    test.expected.message = if is_plain { first.clone() } else { String::new() };
    if assertions
        .iter()
        .any(|(count, message)| count.is_some() || ![&test.expected.message, ""].contains(&message.as_str()))
    {
        test.repairs
            .push("left out each count of violations, and each message but the first that is plain text".into());
    }
    Ok(())
}
