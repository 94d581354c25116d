//! What was written against a release keeps working. `released/COMMIT` holds that release's files, unchanged.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use serde_json::Value;

use crate::support::*;

fn fields(value: &Value, path: String) -> BTreeSet<String> {
    match value {
        Value::Object(map) => map.iter().flat_map(|(key, below)| fields(below, format!("{path}/{key}"))).collect(),
        Value::Array(items) => items.iter().flat_map(|item| fields(item, format!("{path}/*"))).collect(),
        _ => [path].into(),
    }
}

#[test]
fn the_scenarios_of_2290c4f_keep_their_verdicts_and_json_fields() {
    let sandbox = Sandbox::with(&["crates/fencecheck/tests/released/2290c4f/."]);
    let report = sandbox.local("run scenarios examples --both --strict --format json").exits(0).json();
    let line = |scenario: &Value| {
        let steps: Vec<_> = scenario.list("/steps").iter().map(|step| step.text("/verdict")).collect();
        format!("{} {}: {}\n", scenario.text("/name"), scenario.text("/verdict"), steps.join(" "))
    };
    assert_eq!(report.list("/scenarios").iter().map(line).collect::<String>(), sandbox.read("verdicts.txt"));
    let (released, current) = (sandbox.read("json-fields.txt"), fields(&report, String::new()));
    released.lines().for_each(|field| assert!(current.contains(field), "{field}"));
    sandbox.run("fencecheck mutate scenarios --list --accept ci/accepted-mutants.yaml").exits(0);
}

/// `stored.json` is what that release's `estate apply` and `estate grant` left on a server, with `root` as the root.
#[test]
fn the_objects_and_grants_that_2290c4f_stored_plan_empty() {
    let server =
        Server::start(Sandbox::with(&["crates/fencecheck/tests/released/2290c4f/."]), "1.34", &Default::default());
    let stored: Vec<Value> = serde_json::from_str(&server.read("stored.json")).unwrap();
    for object in stored {
        server.write("object.json", object.to_string());
        wait_until(object.name(), || server.run("kubectl create -f object.json").code == 0);
        let owners = serde_json::json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
        server.write("owners.json", owners.to_string());
        server.kubectl("patch -f object.json --type=merge --patch-file=owners.json");
    }
    server.run("estate plan -chdir=root -detailed-exitcode").exits(0).says("No changes.");
    server.run("estate can-use app ci/deployer").exits(0);
    server.run("estate list").exits(0).says("ci/deployer");
    server.run("estate revoke app ci/deployer").exits(0);
    server.run("estate destroy -chdir=root -auto-approve").exits(0).says("22 destroyed");
}
