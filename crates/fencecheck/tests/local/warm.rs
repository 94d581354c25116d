//! `--warm` reuses a control plane, gives the verdicts of a cold run, and leaves nothing once it is idle.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_second_run_sees_the_edit_on_the_same_control_plane_which_then_ends_by_itself() {
    let sandbox = Sandbox::with(&["examples/immutable-field"]);
    let run = "fencecheck run immutable-field --cluster local";
    sandbox.run(&format!("{run} --warm")).exits(0).says("cluster: starting");
    sandbox.edit("immutable-field/policy.yaml", "[Deny]", "[Warn]");
    let ran =
        sandbox.run(&format!("{run} --warm=1s --format json --junit r.xml")).exits(1).never_says("cluster: starting");
    assert_eq!(ran.json()["exitCode"], 1);
    assert!(sandbox.read("r.xml").contains("<failure"));
    wait_until("the warm process to end", || sandbox.processes().is_empty());
    sandbox.assert_clean();
}

#[test]
fn ctrl_c_and_clean_each_end_it() {
    let sandbox = Sandbox::new();
    let child = sandbox.start_endless("--cluster local --warm");
    signal(child.id(), Signal::INT);
    Ran::of(child).exits(130);
    sandbox.assert_clean();
    sandbox
        .write("scenario.yaml", "version: 1\nsteps: [{name: s, do: [{get: ns/default}]}]")
        .run("fencecheck run --cluster local --warm")
        .exits(0);
    sandbox.run("fencecheck clean").exits(0).says("1 warm process(es) ended");
    sandbox.assert_clean();
}

#[test]
fn a_folder_that_takes_anothers_place_is_the_one_that_runs() {
    let sandbox = Sandbox::with(&["examples/immutable-field"]);
    let run = |idle: &str| {
        let mut command = sandbox.command(&format!("fencecheck run --cluster local --warm={idle}"));
        Ran::of(command.current_dir(sandbox.path("immutable-field")).spawn().unwrap())
    };
    run("2m").exits(0);
    sandbox.run("mv immutable-field old").exits(0);
    sandbox.run("cp -R old immutable-field").exits(0);
    sandbox.edit("immutable-field/policy.yaml", "[Deny]", "[Warn]");
    run("1s").exits(1).never_says("cluster: starting");
    sandbox.assert_clean();
}

#[test]
fn impact_and_explain_answer_after_each_edit_as_a_cold_run_does() {
    let sandbox = Sandbox::with(&["examples"]);
    let (policy, objects) = ("examples/image-registries/policy.yaml", "examples/impact/manifests");
    let ask = |command: &str, flag: &str| {
        sandbox.run(&format!("fencecheck {command} {policy} --objects {objects} --cluster local --format json {flag}"))
    };
    let before = ask("impact", "--warm").exits(1).says("cluster: starting").json();
    sandbox.edit(policy, "registry.example.com/", "elsewhere.example.com/");
    let after = ask("impact", "--warm").exits(1).never_says("cluster: starting").json();
    assert_ne!(before["impact"], after["impact"]);
    let explained = ask("explain", "--warm=0s").exits(1).never_says("cluster: starting").json();
    assert_eq!(explained, ask("explain", "").json());
    sandbox.assert_clean();
    for flag in ["--warm", "--watch"] {
        sandbox.local(&format!("impact {policy} --objects - {flag}")).exits(2).says("standard input");
        sandbox.local(&format!("impact {policy} --from-context live {flag}")).exits(2).says("cannot be used with");
        for command in ["run examples/immutable-field", &format!("impact {policy} --objects {objects}")] {
            sandbox.local(&format!("{command} --kubernetes 1.29 {flag}")).exits(2).says("1.30 or later");
        }
    }
}

#[test]
fn explain_watches_the_policy_and_the_objects() {
    let sandbox = Sandbox::new();
    let object = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"key": "old"}}"#;
    sandbox.write("policy.yaml", policy("keys", "object.data.key == 'old'")).write("objects/a.json", object);
    let mut watch = sandbox.watch("explain policy.yaml --objects objects");
    watch.next_run().says("objects: 1 allowed");
    for (file, old, new, said) in [
        ("policy.yaml", "'old'", "'new'", r#"object.data.key is "old""#),
        ("policy.yaml", "[Deny]", "[Deny", "not valid YAML"),
        ("policy.yaml", "[Deny", "[Deny]", "objects: 1 refused"),
        ("objects/a.json", "old", "new", "objects: 1 allowed"),
    ] {
        sandbox.edit(file, old, new);
        watch.next_run().says(said).never_says("starting");
    }
    // As a chart is rendered again.
    sandbox.run("cp -R objects new").exits(0);
    sandbox.run("sh -c 'rm -R objects && mv new objects'").exits(0);
    while !watch.next_run().stdout.contains("objects: 1 allowed") {}
    sandbox.edit("objects/a.json", "new", "old");
    while !watch.next_run().stdout.contains("objects: 1 refused") {}
    watch.stop();
    sandbox.assert_clean();
}
