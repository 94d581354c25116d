//! Scenarios that share a control plane get the verdicts that they would get alone.

use fencecheck_api::Object;
use fencecheck_cluster::AuditEntry;

use crate::outcomes::fixtures;
use crate::support::*;

#[test]
fn every_fixture_holds_on_one_shared_server_in_any_order() {
    let sandbox = fixtures();
    for copy in ["params", "custom-params"] {
        sandbox.run(&format!("cp -R fixtures/holds/{copy} fixtures/holds/{copy}-again")).exits(0);
    }
    for seed in [1, 2] {
        sandbox
            .local(&format!("run fixtures/holds -j1 --shuffle {seed}"))
            .exits(0)
            .says("scenarios: 10 ok")
            .never_says("cannot reuse");
    }
}

#[test]
fn nothing_that_a_scenario_leaves_reaches_the_next() {
    let sandbox = fixtures();
    let scenario = "version: 1
principals: {reader: {serviceAccount: team/reader}}
steps:
  - name: the cluster is fresh
    do:
      - {list: {kind: validatingadmissionpolicies}, expect: {count: 0}}
      - {list: {kind: pods, allNamespaces: true}, expect: {count: 0}}
      - {as: reader, can: {verb: get, resource: pods}, expect: {refused: {rbac: true}}}
      - {get: clusterrole/view, expect: {notMatches: leftovers}}
      - {get: ns/default, expect: {absent: [/metadata/labels/changed]}}
  - name: and is left in a mess
    do:
      - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: team, finalizers: [example.com/forever]}}
      - run: [kubectl, create, deployment, web, --image=web]
      - {list: {kind: pods}, expect: {count: 1}, eventually: 20s}
      - run: [kubectl, create, clusterrolebinding, reader, --clusterrole=view, --serviceaccount=team:reader]
      - create:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata: {name: extra, labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}
          rules: [{apiGroups: [''], resources: [leftovers], verbs: [get]}]
      - {as: reader, can: {verb: get, resource: leftovers}}
      - apply: ../policy.yaml
      - {delete: {object: cm/held, namespace: team}, expect: {refused: {policy: keep}}}
";
    sandbox.write("suite/policy.yaml", policy("keep", "false"));
    for name in ["a", "b", "d"] {
        sandbox.write(&format!("suite/{name}/scenario.yaml"), scenario);
    }
    sandbox.write(
        "suite/c/scenario.yaml",
        format!("{scenario}      - label: {{object: ns/default, labels: {{changed: x}}}}"),
    );
    let ran = sandbox.local("run suite -j1").exits(0).says("changed the built-in namespaces default");
    assert_eq!(ran.stderr.matches("starting").count(), 2, "{}", ran.stderr);
}

#[test]
fn a_reset_never_frees_a_name_that_the_namespace_controller_may_be_sweeping() {
    let sandbox = Sandbox::new();
    let scenario = |actions: &str| format!("version: 1\nsteps: [{{name: s, do: [{actions}]}}]");
    let create = |name: &str| {
        format!("{{create: {{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, finalizers: [a.io/held]}}}}}}")
    };
    let actions = format!("{}, {}, {{delete: {{object: ns/deleted}}}}", create("left"), create("deleted"));
    let (runs, copy) = (sandbox.temporary.path().display(), sandbox.shown("audit.log"));
    let copy_log = format!("cp $(find {runs} -name audit.log) {copy}");
    sandbox.write("suite/a/scenario.yaml", scenario(&actions));
    sandbox.write("suite/b/scenario.yaml", scenario(&format!("{{run: [sh, -c, '{copy_log}']}}")));
    sandbox.local("run suite -j1").exits(0).never_says("cannot reuse");

    // The race is too rare to wait for, so this checks the order that rules it out.
    let log = sandbox.read("audit.log");
    let entries: Vec<AuditEntry> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let first = |verb: &str, name: &str| {
        let is_it = |it: &AuditEntry| it.verb == verb && it.object_ref.name == name;
        let finalizes = |it: &AuditEntry| it.object_ref.subresource == "finalize";
        entries.iter().position(|it| is_it(it) && (verb == "delete" || finalizes(it))).unwrap()
    };
    assert!(first("update", "left") < first("delete", "left"));
    assert!(entries[first("update", "deleted")].user.username.ends_with("namespace-controller"));
}

#[test]
fn a_scenario_that_deletes_every_binding_does_not_spoil_the_next() {
    let sandbox = fixtures();
    sandbox.run("cp -R fixtures/holds/params fixtures/holds/params-later").exits(0);
    let first = "fixtures/holds/params/scenario.yaml";
    let last_step = "  - {name: s, do: [{deleteCollection: {kind: validatingadmissionpolicybindings}}]}\n";
    sandbox.write(first, sandbox.read(first) + last_step);
    sandbox.local("run fixtures/holds --filter params -j1").exits(0).says("deleted a helper policy");
}

#[test]
fn parallel_scenarios_are_printed_one_after_another() {
    let sandbox = Sandbox::new();
    for name in ["a", "b", "c", "d"] {
        let step = format!("  - {{name: in-{name}, do: [{{run: [kubectl, get, ns]}}]}}\n");
        sandbox.write(&format!("scenarios/{name}/scenario.yaml"), format!("version: 1\nsteps:\n{}", step.repeat(4)));
    }
    let ran = sandbox.local("run -j2").exits(0);
    let blocks: Vec<_> = ran.stdout.split("scenario: ").skip(1).collect();
    assert_eq!(blocks.len(), 4);
    for block in blocks {
        assert_eq!(block.matches(&format!("in-{}", &block[..1])).count(), 4, "{}", ran.stdout);
    }
}

#[test]
fn shards_divide_a_suite_and_a_filter_picks_by_name() {
    let sandbox = Sandbox::new();
    for name in ["apple", "banana", "cherry"] {
        sandbox.write(
            &format!("scenarios/{name}/scenario.yaml"),
            "version: 1\nsteps: [{name: s, do: [{get: ns/default}]}]",
        );
    }
    let names = |arguments: &str| {
        let report = sandbox.local(&format!("run --format json {arguments}")).exits(0).json();
        report.list("/scenarios").iter().map(|it| it.text("/name").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names("--shard 1/2"), ["apple", "cherry"]);
    assert_eq!(names("--shard 2/2"), ["banana"]);
    assert!(names("--shard 4/4").is_empty());
    assert_eq!(names("--filter err"), ["cherry"]);
    sandbox.local("run --filter grape").exits(2);
    sandbox.local("run --shard 3/2").exits(2);
    sandbox.local("run banan").exits(2).says("did you mean `banana`?");
}

#[test]
fn several_versions_end_in_a_table() {
    let sandbox = Sandbox::with(&["examples"]);
    let ran = sandbox.local("run examples/immutable-field --kubernetes 1.30,1.33").exits(0);
    ran.says("  scenario         1.30.3    1.33.4\n  immutable-field  ok        ok\n");
    sandbox.local("run examples/immutable-field --kubernetes 1.29").exits(2).says("ValidatingAdmissionPolicy v1");
}

#[test]
fn the_table_of_versions_shows_a_missed_control() {
    let sandbox = Sandbox::with(&["examples"]);
    let policy = "examples/immutable-field/policy.yaml";
    let first = sandbox.read(policy);
    sandbox.write(policy, format!("{first}---\n{}", first.replace("immutable-team", "second")));
    let ran = sandbox.local("run examples/immutable-field --both --kubernetes 1.30,1.33").exits(1);
    ran.says("  immutable-field  missed    missed\n");
}

#[test]
fn watch_reruns_on_each_save_against_the_same_server() {
    let sandbox = Sandbox::with(&["examples"]);
    let policy = "examples/immutable-field/policy.yaml";
    let mut watch = sandbox.watch("run examples/immutable-field");
    watch.next_run().says("scenarios: 1 ok");
    for (old, new, said) in [
        ("[Deny]", "[Warn]", "scenarios: 1 failed"),
        ("[Warn]", "[Warn", "not valid YAML"),
        ("[Warn", "[Deny]", "scenarios: 1 ok"),
    ] {
        sandbox.edit(policy, old, new);
        watch.next_run().says(said).never_says("starting");
    }
    watch.stop();
    sandbox.assert_clean();
}
