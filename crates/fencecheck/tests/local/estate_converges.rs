//! `estate` converges on real manifests, with the controllers running.

use fencecheck_api::Object;
use fencecheck_cluster::ServerSpec;

use crate::support::*;

pub const APPLY: &str = "estate apply -chdir=app -auto-approve";
pub const PLAN: &str = "estate plan -chdir=app -detailed-exitcode";

fn with_many_kinds(minor: &'static str) -> Server {
    let server = Server::start(Sandbox::new(), minor, &ServerSpec::default());
    server.write("app/estate.yaml", "estate: app").write("app/all.yaml", include_str!("../fixtures/many-kinds.yaml"));
    server
        .run(PLAN)
        .exits(2)
        .says("Plan: 22 to add, 0 to change, 0 to destroy.")
        .never_says("hunter2")
        .never_says("aHVudGVy");
    server.run("estate plan -chdir=app -json").exits(0).never_says("hunter2").never_says("aHVudGVy");
    server.run(APPLY).exits(0).says("22 added");
    let has_copies = || {
        server.has("-n shop pvc/data-store-0")
            && server.has("-n shop endpoints/web")
            && server.get("clusterrole/aggregated")["rules"].is_array()
    };
    wait_until("the controllers' work", has_copies);
    server
}

#[test]
fn many_kinds_apply_in_one_go_plan_empty_and_are_destroyed() {
    for minor in ["1.30", "1.34"] {
        let server = with_many_kinds(minor);
        server
            .run(PLAN)
            .exits(0)
            .says("No changes.")
            .never_says("partial")
            .says("data-store-0 has the label but was not applied");
        assert_eq!(
            server.get("-n shop deployment/web")["spec"]["template"]["spec"]["volumes"][0]["secret"]["defaultMode"],
            420
        );
        let destroyed = server.run("estate destroy -chdir=app -auto-approve").exits(0).says("22 destroyed");
        let destroyed = destroyed.says("shop/data-store-0 will be deleted with its namespace").stdout;
        let at = |text: &str| destroyed.find(&format!("{text}: destroyed")).unwrap();
        assert!(at("widget shop/dial") < at("widgets.example.com") && at("deployment shop/web") < at("namespace shop"));
        assert!(!server.has("ns/shop ns/other crd/widgets.example.com clusterrole/aggregated"));
    }
}

#[test]
fn file_edits_and_hand_edits_are_drift_and_other_controllers_fields_are_not() {
    let server = with_many_kinds("1.34");
    let converges = |shown: &[&str]| {
        shown
            .iter()
            .fold(server.run(PLAN).exits(2).says("1 to change"), |ran, text| ran.says(text))
            .never_says("hunter")
            .never_says("aHVudGVy");
        server.run(APPLY).exits(0);
        server.run(PLAN).exits(0);
    };
    for (edit, shown) in [
        ("set image deployment/web web=web:2", r#"containers[name=web].image: "web:2" -> "web:1""#),
        ("set env deployment/web ADDED=1", "- spec.template.spec.containers[name=web].env[name=ADDED]"),
        ("set env deployment/web POD-", "+ spec.template.spec.containers[name=web].env[1]"),
        ("scale deployment/web --replicas=3", "spec.replicas: 3 -> 1"),
        ("annotate service/web note=x", "- metadata.annotations.note"),
        (r#"patch service/web -p '{"spec":{"selector":{"more":"x"}}}'"#, "~ spec.selector"),
        (r#"patch cm/text -p '{"data":{"empty":null}}'"#, "+ data.empty"),
        (r#"patch cm/text -p '{"data":{"lines":"one\nthree\n"}}'"#, "- three\n        + two"),
        (
            r#"patch secret/login -p '{"stringData":{"password":"hunter3"}}'"#,
            "data.password: (sensitive value) -> (sensitive value)",
        ),
        (r#"patch widget/dial --type=merge -p '{"spec":{"parts":["a"],"extra":true}}'"#, "- spec.extra"),
        (r#"patch pdb/web --type=merge -p '{"spec":{"selector":null}}'"#, "+ spec.selector"),
        (r#"patch netpol/web -p '{"spec":{"egress":[{"to":[{"namespaceSelector":{}}]}]}}'"#, "~ spec.egress"),
        (
            r#"patch deployment/web --type=json -p '[{"op":"move","from":"/spec/template/spec/containers/0/env/1","path":"/spec/template/spec/containers/0/env/0"}]'"#,
            r#"env[*].name: ["POD","EMPTY"] -> ["EMPTY","POD"]"#,
        ),
    ] {
        server.kubectl(&format!("-n shop {edit}"));
        converges(&[shown]);
    }
    assert_eq!(server.get("-n shop deployment/web").list("/spec/template/spec/containers/0/env").len(), 2);

    server.edit("app/all.yaml", ", user: root", "");
    converges(&["- data.user"]);
    assert!(server.get("-n shop secret/login")["data"].get("user").is_none());

    server.kubectl(r#"-n shop patch deployment/web --subresource=scale --field-manager=autoscaler --type=merge -p '{"spec":{"replicas":2}}'"#);
    server.kubectl("-n shop annotate deployment/web --field-manager=operator seen=yes");
    server.run(PLAN).exits(0).says("spec.replicas is left to autoscaler");
    server.edit("app/all.yaml", "image: web:1", "image: web:3");
    let plan = server.run("estate plan -chdir app -json").exits(0).json();
    assert_eq!(
        plan["changes"][0]["fields"],
        serde_json::json!([{"path": "spec.template.spec.containers[name=web].image", "before": "web:1", "after": "web:3"}])
    );
    converges(&[]);
    let web = server.get("-n shop deployment/web");
    assert_eq!((&web["spec"]["replicas"], web.text("/metadata/annotations/seen")), (&2.into(), "yes"));
}

#[test]
fn rendered_and_json_manifests_apply_after_a_yes_and_a_plan_needs_only_reads() {
    let server = Server::start(Sandbox::with(&["crates/fencecheck/tests/fixtures"]), "1.34", &ServerSpec::default());
    server.write("app/estate.yaml", "estate: app").write("app/nested/sample.json", server.read("fixtures/sample.json"));
    server.write(
        "app/helm.yml",
        server.run("helm template fixtures/holds/rendered/chart --set name=none").exits(0).stdout,
    );
    server.write("app/kustomize.yaml", server.kubectl("kustomize fixtures/holds/rendered/kustomize"));
    server.feed("estate apply -chdir=app", "y\n").exits(1).says("nothing was written");
    assert!(!server.has("cm/sample"));
    server.feed("estate --chdir app apply", "yes\n").exits(0).says("(block nested/sample)").says("3 added");

    server.kubectl("create clusterrole reader --verb=get,list --resource='*.*'");
    server.kubectl("create clusterrolebinding reader --clusterrole=reader --group=readers");
    server.run(&format!("{PLAN} --as reader --as-group readers")).exits(0);
    server.edit("app/nested/sample.json", "value", "other");
    let coloured = |flags: &str| {
        Ran::of(server.command(&format!("{PLAN} {flags}")).env("CLICOLOR_FORCE", "1").spawn().unwrap()).exits(2)
    };
    coloured("").says("\u{1b}[33m~");
    coloured("-no-color").never_says("\u{1b}");
    server.run("estate plan -detailed-exitcod").exits(1);
}

#[test]
fn an_object_moves_to_a_new_version_in_the_apply_that_adds_it() {
    let server = Server::start(Sandbox::with(&["scenarios/common"]), "1.34", &ServerSpec::default());
    server.write("app/estate.yaml", "estate: app").write("app/crd.yaml", server.read("common/widgets.yaml"));
    server.write("app/dial.yaml", "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: dial}");
    server.run(APPLY).exits(0);
    let second = "    - { name: v2, served: true, storage: false, schema: { openAPIV3Schema: { type: object } } }";
    server.write("app/crd.yaml", server.read("app/crd.yaml") + second).edit("app/dial.yaml", "/v1", "/v2");
    server.run(APPLY).exits(0).says("0 added, 2 changed");
    server.run(PLAN).exits(0);
}

#[test]
fn a_hand_edit_that_an_apply_could_not_undo_is_still_drift() {
    let server = Server::new();
    server.write("app/estate.yaml", "estate: app").write("app/a.yaml", config_map("a", "labels: {tier: one}"));
    server.run(APPLY).exits(0);
    server.kubectl("label cm/a tier=two --overwrite --field-manager=operator");
    server.kubectl(r#"patch cm/a -p '{"data":{"key":"by-hand"}}'"#);
    server.kubectl(r#"patch cm/a --field-manager=operator -p '{"immutable":true}'"#);
    server.run(APPLY).exits(1).says("immutable");
    server.run(PLAN).exits(2).says(r#"data.key: "by-hand" -> "value""#).says("tier is left to operator");
}
