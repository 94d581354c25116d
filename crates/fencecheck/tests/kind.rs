//! The kind tier: real kind clusters. It needs kind and Docker, and `just test-kind` runs it.

mod support;

use std::collections::BTreeSet;

use fencecheck_api::Object;
use rustix::process::Signal;
use support::*;

/// The containers of fencecheck's clusters, whatever state they are in.
fn containers() -> BTreeSet<String> {
    duct::cmd!("docker", "ps", "--all", "--filter", "name=fencecheck-", "--format", "{{.Names}}")
        .read()
        .unwrap()
        .lines()
        .map(String::from)
        .collect()
}

fn leaving_nothing(sandbox: &Sandbox, test: impl FnOnce()) {
    let before = containers();
    test();
    assert_eq!(containers(), before);
    assert!(!sandbox.path("kubeconfig").exists());
    sandbox.assert_clean();
}

#[test]
fn every_shipped_scenario_holds_and_every_control_catches() {
    let sandbox = Sandbox::with(&["live", "scenarios", "examples"]);
    leaving_nothing(&sandbox, || {
        let report = sandbox.run("fencecheck run scenarios examples --both --format json").exits(0).json();
        for scenario in report.list("/scenarios") {
            let verdict = if scenario["negativeControl"] == true { "caught" } else { "ok" };
            assert_eq!(
                (scenario.text("/cluster/kind"), scenario.text("/verdict")),
                ("kind", verdict),
                "{}",
                scenario["name"]
            );
        }
    });
}

#[test]
fn impact_gives_the_verdicts_that_it_gives_on_the_local_cluster() {
    let sandbox = Sandbox::with(&["examples"]);
    leaving_nothing(&sandbox, || {
        let ran =
            sandbox.run("fencecheck impact examples/image-registries/policy.yaml --objects examples/impact/manifests");
        ran.exits(1).says("cluster: kind").says("1 allowed, 1 refused, 1 untested");
    });
}

#[test]
fn a_failure_and_an_image_that_cannot_be_had_leave_no_container() {
    let sandbox = Sandbox::with(&["live", "scenarios"]);
    leaving_nothing(&sandbox, || {
        let run = format!("fencecheck run {CLAIM} --cluster kind --credential token");
        sandbox.edit(FENCE, "[CREATE, UPDATE, DELETE]", "[CREATE, UPDATE]").run(&run).exits(1).says("FAIL    6");
        sandbox.run(&format!("{run} --kind-image localhost:1/none")).exits(3).says("--kind-image");
    });
}

#[test]
fn ctrl_c_leaves_no_container_during_creation_or_after_it() {
    let sandbox = Sandbox::new();
    leaving_nothing(&sandbox, || {
        let child = sandbox.start_endless("--cluster kind");
        signal(child.id(), Signal::INT);
        Ran::of(child).exits(130);

        let before = containers();
        let child = sandbox.start("fencecheck run --cluster kind");
        wait_until("the node's container", || containers() != before);
        signal(child.id(), Signal::INT);
        Ran::of(child).exits(130);
    });
}

#[test]
fn clean_removes_a_killed_runs_cluster_and_a_kept_one_only_by_name() {
    let sandbox = Sandbox::new();
    leaving_nothing(&sandbox, || {
        let before = containers().len();
        let child = sandbox.start_endless("--cluster kind");
        signal(child.id(), Signal::KILL);
        Ran::of(child);
        sandbox.write("scenario.yaml", "version: 1\nsteps: [{name: s, do: [{get: ns/default}]}]");
        let kept = sandbox.run("fencecheck run --cluster kind --keep").exits(0).stdout;
        assert_eq!(containers().len(), before + 2);
        sandbox.run("fencecheck clean").exits(0).says("removed the kind cluster of a killed run");
        assert_eq!(containers().len(), before + 1);
        sandbox.run(kept.lines().find(|line| line.contains("fencecheck clean")).unwrap()).exits(0);
    });
}
