//! `review`, and `diff` against Pod Security.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use fencecheck_review::CHECKS;
use serde_json::{Value, json};

use crate::support::*;

fn example(name: &str) -> &'static fencecheck_review::Example {
    &CHECKS.iter().find(|check| check.name == name).unwrap().example
}

fn checks_in<'a>(report: &'a Value, file: &str) -> BTreeSet<&'a str> {
    report.list("/findings").iter().filter(|it| it["file"] == file).map(|it| it.text("/check")).collect()
}

/// A scenario with the step that a finding offers.
fn pasted(finding: &Value, policy: &str) -> String {
    let step = finding.text("/step");
    let caller = step.lines().find_map(|line| line.strip_prefix("# Under `principals`: "));
    let principals = caller.map(|caller| format!("principals:\n  {caller}\n")).unwrap_or_default();
    format!("version: 1\n{principals}setup:\n- apply: ../../{policy}\nsteps:\n{step}")
}

#[test]
fn each_check_finds_the_flaw_in_its_example_and_not_in_the_mended_one() {
    let sandbox = Sandbox::new();
    for check in CHECKS {
        assert_ne!(check.example.flawed(), check.example.mended(), "{}", check.name);
        sandbox.write(&format!("all/{}/flawed/p.yaml", check.name), check.example.flawed());
        sandbox.write(&format!("all/{}/mended/p.yaml", check.name), check.example.mended());
    }
    let ran = sandbox.local("review all --format json").exits(1).says(&format!("[{0}/{0}]", CHECKS.len() * 2));
    let report = ran.never_says("did not finish").json();
    let file = |name: &str, form: &str| format!("all/{name}/{form}/p.yaml");
    let is_right = |name: &str| {
        checks_in(&report, &file(name, "flawed")).contains(name)
            && !checks_in(&report, &file(name, "mended")).contains(name)
    };
    assert_eq!(CHECKS.iter().map(|check| check.name).filter(|name| !is_right(name)).collect::<Vec<_>>(), [""; 0]);

    let own = |name: &str| {
        report.list("/findings").iter().find(|it| it["check"] == name && it["file"] == file(name, "flawed")).unwrap()
    };
    for name in
        ["unserved-rule", "unknown-field", "absent-account", "debug-container", "update-after-create", "frozen-object"]
    {
        let added: Vec<_> =
            example(name).diff().lines().filter(|line| line.starts_with('+')).map(String::from).collect();
        assert!(own(name).text("/diff").contains(&added[0]), "{:#}", own(name));
    }
    // The same edit closes nothing where the expression does not read ephemeral containers.
    let blind = report.list("/findings").iter().filter(|it| it["file"] == file("init-container", "flawed"));
    assert!(blind.filter(|it| it["check"] == "debug-container").map(|it| &it["diff"]).eq([&Value::Null]));
    assert!(own("cost-limit").text("/message").contains("with 3 tls makes the policy err, and is stopped"));
    assert!(checks_in(&report, &file("owner", "mended")).is_empty());

    let names = ["debug-container", "collection-delete", "garbage-collector", "stuck-finalizer", "new-namespace"];
    for (name, form) in names.iter().flat_map(|name| [(name, "flawed"), (name, "mended")]) {
        sandbox.write(&format!("{form}/{name}/scenario.yaml"), pasted(own(name), &file(name, form)));
    }
    sandbox.local("run mended").exits(0);
    sandbox.local("run flawed").exits(1).says(&format!("scenarios: {} failed", names.len()));
}

#[test]
fn a_baseline_accepts_what_it_names_and_sarif_has_each_finding() {
    let sandbox = Sandbox::new();
    sandbox.write("a b/one/p.yaml", example("never-fails").flawed());
    sandbox.write("a b/two/p.yaml", example("unknown-field").flawed().replace("example", "other"));
    let first = sandbox.local("review 'a b' --shard 1/2 --write-baseline known.yaml").exits(0);
    first.says("findings: 1 accepted, in 1 policy");
    sandbox.edit("known.yaml", "It was found when the baseline was written.", "It is on its way out.");
    sandbox.edit("a b/one/p.yaml", "spec:\n  matchC", "# Its lines move.\nspec:\n  matchC");
    sandbox.local("review 'a b' --baseline known.yaml --sarif out.sarif").exits(1).says("findings: 1 accepted, 1 dead");

    let sarif: Value = serde_json::from_str(&sandbox.read("out.sarif")).unwrap();
    let [new, known] = sarif.list("/runs/0/results") else { panic!("{sarif:#}") };
    let at = json!({"artifactLocation": {"uri": "a%20b/two/p.yaml"}, "region": {"startLine": 9}});
    assert_eq!((&new["ruleId"], &new["locations"][0]["physicalLocation"]), (&json!("unknown-field"), &at));
    assert_eq!(known["suppressions"][0]["justification"], "It is on its way out.");

    sandbox.local("review 'a b' --shard 2/2 --write-baseline known.yaml").exits(0);
    assert!(["It is on its way out.", "unknown-field"].iter().all(|text| sandbox.read("known.yaml").contains(text)));
    sandbox.local("review 'a b' --write-baseline 'a b/one/p.yaml'").exits(2).says("is no baseline of a review");
    sandbox.write("known.yaml", "- {policy: a, check: init-containers, reason: ' '}");
    sandbox
        .local("review 'a b' --baseline known.yaml")
        .exits(2)
        .says("did you mean `init-container`")
        .says("needs a reason");
}

#[test]
fn what_was_not_reached_is_no_pass_and_a_hole_that_a_neighbour_closes_is_none() {
    let sandbox = Sandbox::new();
    let unreachable = "object.metadata.name.size() < 300";
    sandbox.write("p.yaml", policy_on("short", "secrets", "CREATE", unreachable));
    sandbox.local("review p.yaml").exits(3).says("did not reach a write that validations[0] of short refuses");

    let flawed = example("update-after-create").flawed();
    sandbox.write("pair/create.yaml", &flawed);
    sandbox.write("pair/update.yaml", flawed.replace("example", "later").replace("CREATE", "UPDATE"));
    sandbox.local("review pair --shard 1/2").exits(0).says("example leaves the route update-after-create to later");
}

#[test]
fn a_copy_of_pod_security_is_compared_with_the_servers_own_control_by_control() {
    let sandbox = Sandbox::new();
    let controls = |arguments: &str, new: &str| {
        let report = sandbox.local(&format!("diff {arguments} --format json")).exits(1).json();
        let changes = report.list("/changes").iter().filter(|change| change["new"] == new);
        changes.map(|change| change.text("/control")).collect::<Vec<_>>().join(" ")
    };
    let strict = "!object.spec.?hostNetwork.orValue(false) && !has(object.spec.securityContext.runAsUser)";
    sandbox.write("all.yaml", policy_on("all", "pods", "CREATE", "true"));
    sandbox.write("strict.yaml", policy_on("strict", "pods", "CREATE", strict));
    assert_eq!(
        controls("pod-security:restricted all.yaml", "allowed"),
        "allowPrivilegeEscalation appArmorProfile capabilities_baseline capabilities_restricted hostNamespaces \
         hostPathVolumes hostPorts hostProbesAndHostLifecycle privileged procMount restrictedVolumes runAsNonRoot runAsUser \
         seLinuxOptions seccompProfile_baseline seccompProfile_restricted sysctls windowsHostProcess"
    );
    assert_eq!(controls("pod-security:baseline strict.yaml", "refused"), "runAsUser");
    sandbox.local("diff pod-security:baseline pod-security:baseline").exits(0);
    sandbox.local("diff pod-security:strict all.yaml").exits(2).says("is no level");
}
