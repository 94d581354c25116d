//! Each rule by which `estate` loses nothing, on a real server.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use fencecheck_api::Object;
use fencecheck_cluster::{DEFAULT_VERSION, ServerSpec};
use rustix::process::Signal;

use crate::estate_converges::{APPLY, PLAN};
use crate::support::*;

pub const DESTROY: &str = "estate destroy -chdir=app -auto-approve";

pub fn with_root() -> Server {
    add_root(Server::new())
}

fn add_root(server: Server) -> Server {
    server.write("app/estate.yaml", "estate: app").write("app/a.yaml", config_map("a", ""));
    server
}

/// Runs a command up to its question, does something behind its back, and says yes.
pub fn after_the_plan(server: &Server, command: &str, meanwhile: &str) -> Ran {
    let mut child = server.command(command).stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("Plan:")));
    server.kubectl(meanwhile);
    child.stdin.take().unwrap().write_all(b"yes\n").unwrap();
    Ran::of(child)
}

#[test]
fn bad_input_stops_the_run_before_any_write() {
    let server = with_root();
    for (file, text, said) in [
        ("b.yaml", "kind: [".into(), "app/b.yaml:1: not valid YAML"),
        (
            "b.yaml",
            config_map("a", "namespace: default"),
            "app/b.yaml:2: configmap default/a is declared twice; the first is at app/a.yaml:2",
        ),
        ("b.yaml", config_map("b", "labels: {tofu-estate: net}"), "app/b.yaml:4: this manifest names estate `net`"),
        ("b.yaml", "apiVersion: v1\nkind: Nothing\nmetadata: {name: b}".into(), "no such kind"),
        ("b.yaml", "apiVersion: v1\nkind: Secret\nstringData: {a: hunter2 [}".into(), "app/b.yaml:3"),
        (
            "b.yaml",
            r#"{"apiVersion":"v1","kind":"Secret","stringData":{"a":"hunter2"},"metadata":{"name":"s","labels":{"tofu-estate":"net"}}}"#.into(),
            "names estate `net`",
        ),
        ("b.yaml", (config_map("b", "") + &config_map("c", "")).replace("---\n", ""), "app/b.yaml:6: this object has two `kind`"),
        ("b.yaml", "apiVersion: v1\nkind: List\nitems:\n  kind: ConfigMap".into(), "app/b.yaml:3: `items` must be a list"),
        ("estate.yaml", "estate: two words".into(), "app/estate.yaml:1: `two words` is not a valid estate name"),
        ("estate.yaml", "estate: app\nnamespacs: [default]".into(), "did you mean `namespace"),
        ("estate.yaml", "estate: app\nnamespaces: [other]".into(), "outside the `namespaces`"),
    ] {
        server.write(&format!("app/{file}"), text).run(APPLY).exits(1).says(said).never_says("hunter2");
        server.write("app/b.yaml", "");
    }
    assert!(!server.has("cm/a"));
}

#[test]
fn it_takes_nothing_from_another_estate_and_adopts_only_when_asked() {
    let server = with_root();
    server.apply(&config_map("a", "labels: {tofu-estate: net}"));
    server.run(&format!("{APPLY} -adopt")).exits(1).says("estate live-mv -from-estate=net a");
    server.run("estate live-mv -chdir=app old a").exits(1).says("belongs to estate net");
    server.run("estate live-mv -chdir=app -from-estate=other a").exits(1);
    let before = server.get("cm/a");
    server.run("estate live-mv -chdir=app -from-estate=net -dry-run a").exits(0).says("would move");
    assert_eq!(server.get("cm/a"), before);
    server.run("estate live-mv -chdir=app -from-estate=net a").exits(0);
    let mut moved = server.get("cm/a");
    assert_eq!(moved.label("tofu-estate"), Some("app"));
    moved["metadata"]["labels"] = before["metadata"]["labels"].clone();
    moved["metadata"]["resourceVersion"] = before.version().into();
    assert_eq!(moved, before);

    server.kubectl("label cm/a tofu-estate-");
    server.kubectl("annotate cm/a by-hand=yes");
    server.run(APPLY).exits(1).says("-adopt");
    server.run(&format!("{APPLY} -adopt")).exits(0).says("adopted").says("goes back to its default");
    server.run(PLAN).exits(0);
    assert_eq!(server.get("cm/a").uid(), before.uid());
}

#[test]
fn an_object_that_changes_hands_after_the_plan_is_left_alone() {
    let server = with_root();
    server.write("theirs.yaml", config_map("a", "labels: {tofu-estate: net}").replace("value", "theirs"));
    let (apply, destroy) = ("estate apply -chdir=app", "estate destroy -chdir=app");
    let is_theirs = || assert_eq!(server.get("cm/a").label("tofu-estate"), Some("net"));
    after_the_plan(&server, apply, "create -f theirs.yaml").exits(1).says("created by someone else");
    is_theirs();
    for (command, said) in [(apply, "belongs to estate net"), (destroy, "was not deleted")] {
        server.kubectl("label cm/a tofu-estate=app --overwrite");
        after_the_plan(&server, command, "label cm/a tofu-estate=net --overwrite").exits(1).says(said);
        is_theirs();
    }
    server.kubectl("label cm/a tofu-estate=app --overwrite");
    server.edit("theirs.yaml", "net", "app");
    after_the_plan(&server, destroy, "replace --force -f theirs.yaml").exits(1).says("was not deleted");
    after_the_plan(&server, destroy, "annotate cm/a harmless=yes").exits(0);
    assert!(!server.has("cm/a"));
}

#[test]
fn the_sweep_spares_controllers_copies_and_says_what_it_could_not_see() {
    let server = with_root();
    for name in ["statefulset", "service"] {
        server.write(
            &format!("app/{name}.yaml"),
            std::fs::read(repository().join(format!("scenarios/common/{name}.yaml"))).unwrap(),
        );
    }
    server.kubectl("create ns shop");
    server.run(APPLY).exits(0);
    wait_until("the copies", || server.has("-n shop pvc/data-store-0") && server.has("-n shop endpoints/web"));
    server.remove("app/statefulset.yaml");
    server.remove("app/service.yaml");
    server.run(APPLY).exits(0).says("0 added, 0 changed, 2 destroyed");
    assert!(!server.get("-n shop pvc/data-store-0").is_terminating());

    server.run(&format!("{PLAN} --as nobody")).exits(1).says("cannot list configmaps, which this root declares");
    server.kubectl("create clusterrole some --verb=get,list --resource=configmaps");
    server.kubectl("create clusterrolebinding some --clusterrole=some --user=some");
    server.run(&format!("{PLAN} --as some")).exits(0).says("secrets, ").says("No changes. The sweep was partial.");
    server.apply(
        "apiVersion: apiregistration.k8s.io/v1\nkind: APIService\nmetadata: {name: v1.down.example.com}\n\
         spec: {group: down.example.com, version: v1, service: {namespace: default, name: none}, groupPriorityMinimum: 1, versionPriority: 1}",
    );
    wait_until("the group to be reported", || server.run(PLAN).stdout.contains("down.example.com/v1 (not answering)"));
}

#[test]
fn it_will_not_delete_a_namespace_or_crd_that_holds_another_estates_objects() {
    let server = with_root();
    server.write("app/crd.yaml", std::fs::read(repository().join("scenarios/common/widgets.yaml")).unwrap());
    server.write("app/ns.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: shared}").run(APPLY).exits(0);
    server.apply("apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: theirs, labels: {tofu-estate: net}}");
    server.run(DESTROY).exits(1).says("would also delete widget default/theirs (estate net)");
    server.kubectl("delete widget/theirs");
    server.write("theirs.yaml", config_map("theirs", "namespace: shared, labels: {tofu-estate: net}"));
    after_the_plan(&server, "estate destroy -chdir=app", "create -f theirs.yaml")
        .exits(1)
        .says("configmap shared/theirs (estate net)");
    server.run(DESTROY).exits(1).says("will not delete namespace shared");

    server.kubectl("delete -f theirs.yaml");
    server.write("app/a.yaml", config_map("a", "namespace: shared")).run(APPLY).exits(0);
    server.remove("app/ns.yaml");
    server.run(APPLY).exits(1).says("configmap shared/a (still declared)");
    server.kubectl("create clusterrole some --verb=get,list,delete --resource=configmaps,namespaces,crds");
    server.kubectl("create clusterrolebinding some --clusterrole=some --user=some");
    server.run(&format!("{DESTROY} --as some")).exits(1).says("it may hold another estate's objects");
    assert!(!server.get("ns/shared").is_terminating());
}

#[test]
fn a_held_delete_and_a_half_refused_apply_say_so_and_finish_next_time() {
    let server = with_root();
    server.write("app/held.yaml", config_map("held", "finalizers: [example.com/hold]")).run(APPLY).exits(0);
    server.remove("app/held.yaml");
    server.write("app/b.yaml", config_map("b", "") + &config_map("c", "namespace: missing"));
    server
        .run(APPLY)
        .exits(1)
        .says("configmap default/b: added")
        .says("1 added, 0 changed, 0 destroyed; 1 failed, 1 not tried");
    assert!(!server.get("cm/held").is_terminating());

    server.kubectl("create ns missing");
    server
        .run(&format!("{APPLY} -timeout=200ms"))
        .exits(1)
        .says("missing/c: added")
        .says("held by the finalizer example.com/hold");
    server.kubectl(r#"patch cm/held --type=merge -p '{"metadata":{"finalizers":null}}'"#);
    server.run(PLAN).exits(0);
}

#[test]
fn an_apply_that_is_killed_or_throttled_finishes_and_long_lists_are_paged() {
    let flags = [("enable-priority-and-fairness".into(), "true".into())].into();
    let server =
        add_root(Server::start(Sandbox::new(), DEFAULT_VERSION, &ServerSpec { flags, ..ServerSpec::default() }));
    server.write("app/many.yaml", (0..1200).map(|number| config_map(&format!("c{number}"), "")).collect::<String>());
    for sent in [Signal::KILL, Signal::INT] {
        let mut child = server.start(APPLY);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let first = lines.find(|line| line.ends_with(": added")).unwrap();
        signal(child.id(), sent);
        assert_eq!(lines.any(|line| line.starts_with("Apply interrupted")), sent == Signal::INT);
        assert!(!child.wait().unwrap().success());
        assert!(server.has(&first.replace("configmap default", "cm").replace(": added", "")));
    }
    server.run(APPLY).exits(0);
    server.run(PLAN).exits(0);

    // One seat and no queue, so the server itself answers 429 to requests that overlap.
    server.apply(
        "apiVersion: flowcontrol.apiserver.k8s.io/v1\nkind: PriorityLevelConfiguration\nmetadata: {name: narrow}\n\
         spec: {type: Limited, limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}\n---\n\
         apiVersion: flowcontrol.apiserver.k8s.io/v1\nkind: FlowSchema\nmetadata: {name: narrow}\n\
         spec: {matchingPrecedence: 2, priorityLevelConfiguration: {name: narrow}, rules: [{subjects: [{kind: User, user: {name: slow}}], \
         resourceRules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*'], namespaces: ['*'], clusterScope: true}]}]}",
    );
    server.kubectl("create clusterrolebinding slow --clusterrole=cluster-admin --user=slow");
    server.write("app/many.yaml", server.read("app/many.yaml").replacen("value", "other", 40));
    server.run(&format!("{APPLY} --as slow")).exits(0).says("40 changed").never_says("partial");
    let metrics = server.kubectl("get --raw /metrics");
    assert!(
        metrics
            .lines()
            .any(|line| line.starts_with("apiserver_flowcontrol_rejected_requests_total{flow_schema=\"narrow\""))
    );
}
