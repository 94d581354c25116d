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

#[test]
fn the_readme_opens_with_a_real_finding() {
    let sandbox = Sandbox::with(&["examples"]);
    let ran = sandbox.local("review examples/review/policy.yaml --html r.html").exits(1);
    let page = sandbox.read("r.html");
    assert!(page.contains("A policy has flaws") && page.contains("debug-container in no-privileged</h3>"), "{page}");
    let first = ran.stdout.split_once("\n\n").unwrap().1.split_once("    repeat:").unwrap().0;
    assert_shown_in_readme("review", first);
    ran.says("findings: 2 hole, 1 lockout");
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

    sandbox.write("p.yaml", policy_on("owned", "resourcequotas", "CREATE", "object.metadata.?labels.?team.hasValue()"));
    sandbox.local("review p.yaml").exits(3).says("it matches no UPDATE of resourcequotas");

    let flawed = example("update-after-create").flawed();
    sandbox.write("pair/create.yaml", &flawed);
    sandbox.write("pair/update.yaml", flawed.replace("example", "later").replace("CREATE", "UPDATE"));
    sandbox.local("review pair --shard 1/2").exits(0).says("example leaves the route update-after-create to later");
    let in_default =
        "[Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}";
    sandbox.edit("pair/update.yaml", "[Deny]", in_default);
    sandbox.local("review pair --shard 1/2").exits(1).says("update-after-create in example");
}

#[test]
fn a_new_hole_is_not_hidden_by_the_baseline_nor_an_error_by_a_cap_or_by_made_up_params() {
    let sandbox = Sandbox::new();
    sandbox.write("all/hole/p.yaml", example("scale").flawed());
    sandbox.write("known.yaml", "# Ours.\n[]\n");
    sandbox.local("review all --write-baseline known.yaml").exits(0);
    assert!(sandbox.read("known.yaml").starts_with("# Ours.") && sandbox.read("known.yaml").contains("check: scale"));
    sandbox.edit("all/hole/p.yaml", "<= 5\n", "<= 5\n  - expression: object.?spec.?replicas.orValue(0) != 3\n");
    let cap = "validations:\n  - expression: size(object.spec.?tls.orValue([])) <= 10\n";
    sandbox.write("all/cost/p.yaml", example("cost-limit").flawed().replace("validations:\n", cap));
    let converts = "!object.?data.?n.hasValue() || int(object.data.n) <= params.spec.most";
    let unbound = policy_on("most", "configmaps", "CREATE", converts).split("\n---").next().unwrap().to_owned();
    sandbox.write("all/params/p.yaml", unbound + "\n  paramKind: {apiVersion: example.com/v1, kind: Limit}\n");
    let report = sandbox.local("review all --baseline known.yaml --format json").exits(1).json();
    assert_eq!(checks_in(&report, "all/hole/p.yaml"), ["scale"].into());
    assert!(checks_in(&report, "all/cost/p.yaml").contains("cost-limit"));
    assert!(
        report.texts("/unjudged").iter().any(|what| what.contains("a folder that has its params too")),
        "{report:#}"
    );
}

#[test]
fn a_policy_on_content_that_exempts_a_caller_is_no_guard_and_harder_flaws_are_found() {
    let sandbox = Sandbox::new();
    let exempting = "object.spec.type != 'LoadBalancer' || 'system:masters' in request.userInfo.groups";
    sandbox.write("all/exempt/p.yaml", policy_on("p", "services", "CREATE, UPDATE", exempting));
    let pattern = "object.spec.containers.all(c, c.image.matches('^hub.corp.example/'))";
    sandbox.write("all/dot/p.yaml", policy_on("p", "pods", "CREATE", pattern));
    let days =
        "\n  variables: [{name: days, expression: \"object.metadata.?annotations.?days.orValue('1')\"}]\n  validations";
    sandbox.write(
        "all/days/p.yaml",
        policy_on("p", "secrets", "CREATE, UPDATE", "int(variables.days) <= 30").replace("\n  validations", days),
    );
    let text = "!has(object.spec.hostPID) || object.spec.hostPID != 'true'";
    sandbox.write("all/text/p.yaml", policy_on("p", "pods", "CREATE", text));
    let report = sandbox.local("review all --format json").exits(1).json();
    assert_eq!(checks_in(&report, "all/exempt/p.yaml"), [].into());
    for (folder, check) in [("dot", "lookalike"), ("days", "bad-value"), ("text", "never-fails")] {
        assert!(checks_in(&report, &format!("all/{folder}/p.yaml")).contains(check), "{folder}: {report:#}");
    }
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

#[test]
fn run_and_impact_blame_the_mutation_for_an_object_that_it_made_invalid() {
    let sandbox = Sandbox::new();
    let secret = |name: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}");
    sandbox.write("policy.yaml", example("invalid-result").flawed());
    sandbox.write("objects.yaml", format!("{}\n---\n{}", secret("valid"), secret("NOT_VALID")));
    let report = sandbox.local("impact policy.yaml --objects objects.yaml --format json").exits(1).json();
    let verdicts = report.list("/impact").iter().map(|it| (it.text("/verdict"), it.text("/policy")));
    assert_eq!(verdicts.collect::<Vec<_>>(), [("errored", "example"), ("untested", "")]);
    let step = |expect: &str| format!("- {{name: s, do: [{{create: {}, expect: {expect}}}]}}\n", secret("valid"));
    let steps = ["{errored: {policy: example}}", "{refused: {schema: true}}", "allowed"].map(step).concat();
    sandbox.write("scenario.yaml", format!("version: 1\nsetup: [{{apply: policy.yaml}}]\nsteps:\n{steps}"));
    sandbox.local("run").exits(1).says("made invalid by policy example").says("steps: 1 failed, 2 ok");
}
